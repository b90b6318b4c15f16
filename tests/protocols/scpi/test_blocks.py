"""Blocks, as IEEE 488.2 defines them (7.7.6, 8.7.9 and 8.7.10). PyVISA writes and reads them for us."""

import random
import socket
import tracemalloc
import zlib
from itertools import pairwise

import pytest
import serial
from hypothesis import given
from hypothesis import strategies as st
from pyvisa.util import to_ieee_block

from sims.otdp.descriptors import descriptor_path
from sims.protocols.scpi.framer import ScpiFramer
from tests.clients import PATIENCE, Socket, ask, need, open_port, open_visa
from tests.protocols.scpi.instrument import Source
from tests.usb_host import UsbHost
from virtual_bus import Value
from virtual_bus.model.events import Control

MIB = 1 << 20
AWKWARD = [
    b"\n",
    b"\r\n",
    b";",
    b",",
    b'"',
    b"'",
    b" #15",
    b" #0",
    b"\0",
    b"\xff",
    b"\nVOLT 5\n",
    b"\x11\x13",
]


def block(data):
    return to_ieee_block(data, "B")


def any_bytes(source):
    count = source.choice([0, 1, 2, 30, 400])
    return b"".join(source.choice([*AWKWARD, source.randbytes(20)]) for _ in range(count))


def cut(source, data):
    """Some cuts fall near the start, where the header is."""
    places = [source.randint(0, min(most, len(data))) for most in (20, 24, 24, MIB, MIB)]
    return [data[a:b] for a, b in pairwise([0, *sorted(places), len(data)]) if a < b]


def on_stream(open_client):
    def exchange(device, closing):
        client = closing(open_client(device.endpoint))

        def send(pieces, size):
            for piece in pieces:
                client.write(piece)
                device.get("level")  # The bench reads its links dry first, so each piece is one read.
            return client.read(size)

        return send

    return exchange


def in_memory(device, _):
    client = device.connect()
    return lambda pieces, _: [*map(client.write, pieces), client.read()][-1]


def by_visa(device, closing):
    visa = closing(open_visa(device.endpoint))
    visa.read_termination = None

    def send(pieces, _):
        visa.write_raw(b"".join(pieces))
        return visa.read_raw()

    return send


def by_usb(device, closing):
    host = closing(UsbHost(device.endpoint))

    def send(pieces, _):
        for number, piece in enumerate(pieces, 1):
            host.send(piece, end=number == len(pieces))
        return host.receive()

    return send


def by_datagram(device, closing):
    client = closing(socket.socket(type=socket.SOCK_DGRAM))
    client.settimeout(PATIENCE)
    client.connect((device.endpoint.host, device.endpoint.port))
    return lambda pieces, size: client.send(b"".join(pieces)) and client.recv(size + 1)


STREAMS = {
    "memory:": in_memory,
    "tcp://127.0.0.1:0": on_stream(Socket),
    "pty:": on_stream(open_port),
    "rfc2217://127.0.0.1:0": on_stream(lambda at: serial.serial_for_url(at.url, timeout=PATIENCE)),
    "socat:PTY,link={directory}/source": on_stream(open_port),
}
MESSAGE_LINKS = {
    "udp://127.0.0.1:0": by_datagram,
    "vxi11://127.0.0.1:0": by_visa,
    "hislip://127.0.0.1:0": by_visa,
    "usbtmc://127.0.0.1:0": by_usb,
}
"""These mark the end of a message, and split it as they please."""


@pytest.fixture
def send(start, closing, tmp_path, link):
    if link.startswith("socat"):
        need("socat")
    device = start(Source, links={"source": link.format(directory=tmp_path)})["source"]
    return (STREAMS | MESSAGE_LINKS)[link](device, closing)


@pytest.mark.parametrize("link", STREAMS | MESSAGE_LINKS)
def test_any_bytes_split_anywhere_come_back(send):
    source = random.Random(0)
    for _ in range(40):
        data = any_bytes(source)
        line = b'TRAC:DATA " #11",%b;DATA? " #11";:VOLT?;:SYST:ERR:COUN?\n' % block(data)
        expected = block(data) + b";0;0\n"
        assert send(cut(source, line), len(expected)) == expected


@pytest.mark.parametrize("link", MESSAGE_LINKS)
def test_where_the_end_is_marked_an_indefinite_block_and_a_string_hold_newlines(send):
    data = b"".join(AWKWARD) + b"\n"
    assert send([b'LAB "a\nVOLT 5\n";LAB?;:TRAC:DATA "a",#0%b\n' % data], 99) == b'"a\nVOLT 5\n"\n'
    assert send([b'VOLT?;TRAC:DATA? "a",ON\n'], 99) == b"0;#0%b\n" % data


@given(st.data(), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
def test_how_the_bytes_are_split_changes_nothing(data, terminator, marks_ends):
    stream = b"".join(
        data.draw(st.lists(st.sampled_from([*AWKWARD, b"VOLT", b" #2", b"1", b" #9999999999"])))
    )

    def framed(pieces):
        framer = ScpiFramer(terminator, 24)
        framer.marks_ends = marks_ends
        return [message for piece in pieces for message in framer.feed(piece)] + list(framer.end())

    assert framed([stream]) == framed([bytes([byte]) for byte in stream])


def test_on_a_stream_a_newline_ends_an_indefinite_block(talk):
    assert talk(b'TRAC:DATA "a",#0x;"\xff #15\nTRAC:DATA? "a"') == '#18x;"\xff #15'


def test_a_value_of_bytes_is_written_and_read_as_a_block(talk_to):
    setup = Value(b"")
    assert talk_to(setup=setup, commands={"SETup": setup})("SET #12\n;;SET?;*RST;SET?") == "#12\n;;#10"


def test_no_response_may_follow_an_indefinite_block(talk):
    assert talk('TRAC:DATA "a",#11x;DATA? "a",ON;*IDN?;:VOLT 1') == "#0x"
    assert (talk.errors(), talk("VOLT?")) == ([-440], "1")


@pytest.mark.parametrize("source", ["reference-psu", descriptor_path("reference-psu")])
def test_the_bytes_of_a_block_are_never_run_as_commands(start, closing, source):
    psu = closing(Socket(start(source, links={"psu": "tcp://127.0.0.1:0"})["psu"].endpoint))
    assert ask(psu, "MMEM:DATA #210a\nVOLT 7\nb\nVOLT #11\n\nVOLT?;SYST:ERR:ALL?") == (
        '0;-113,"Undefined header",-168,"Block data not allowed"'
    )


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('TRAC:DATA "a",#12abc', -161),
        ('TRAC:DATA "a",#2x', -161),
        ('TRAC:DATA "a",5', -104),
        ('TRAC:DATA "a",#H15', -104),
        ("TRAC:DATA #11a,#11b", -168),
        ("LAB a #11b", -161),
        ("VOLT? #11a", -168),
    ],
)
def test_a_faulty_block_is_queued(talk, line, code):
    talk(line)
    assert talk.errors() == [code]


def test_a_message_that_ends_inside_its_block_is_invalid(talk):
    talk('TRAC:DATA "a",#15ab')
    talk.client.signal(Control.END)
    assert talk.errors() == [-161]


def test_a_block_in_a_line_that_is_too_long_is_skipped_too(talk_to):
    talk = talk_to(line_limit=32)
    assert talk("LAB " + "x" * 40 + ",#18\nVOLT 5\n\nVOLT?") == "0"
    assert talk.errors() == [-363]


def stream_block(client, size, rest=b"\n"):
    piece = b"\nVOLT 5\n" * (MIB // 8)
    for at in range(0, size, MIB):
        client.write(piece[: size - at])
    client.write(rest)


def test_a_large_block_is_kept_exactly_as_far_as_it_has_come():
    framer, start = ScpiFramer(b"\n", 64), b"DATA #8%d" % (40 * MIB)
    assert not framer.feed(start + b"abc")
    assert framer.pending == start + b"abc"
    rest = b"x" * (40 * MIB - 3) + b",#12de"
    assert framer.feed(rest + b"\nVOLT?\n") == [start + b"abc" + rest, b"VOLT?"]


@pytest.fixture
def peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def test_a_block_past_the_limit_is_refused_at_its_header_and_not_kept(talk, peak):
    talk.client.write(b'TRAC:DATA "a",#9%d' % (256 * MIB + 1))
    assert talk.poll() == 4
    stream_block(talk.client, 256 * MIB + 1)
    assert (talk.errors(), talk("VOLT?")) == ([-223], "0")
    assert peak() < 16 * MIB


def test_the_largest_block_goes_in_and_out_in_three_times_its_size(start, closing, peak):
    size = 256 * MIB
    client = closing(Socket(start(Source)["source"].endpoint))
    client.write(b'TRAC:DATA "a",#9%d' % size)
    stream_block(client, size, b';DATA? "a"\n')
    assert client.read(11) == b"#9268435456"
    assert {zlib.crc32(client.read(MIB)) for _ in range(256)} == {zlib.crc32(b"\nVOLT 5\n" * (MIB // 8))}
    assert client.read(1) == b"\n"
    assert peak() < 3 * size + 16 * MIB
