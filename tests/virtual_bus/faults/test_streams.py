"""Each fault of a byte stream, as PyVISA, pyserial or a plain socket sees it."""

import os
import socket

import pytest
import serial

from sims import BenchError
from tests.clients import PSU_IDENTITY, Socket, ask, connect, is_quiet, open_port, open_visa

IDENTITY = PSU_IDENTITY.encode() + b"\n"


@pytest.fixture(params=["tcp://127.0.0.1:0", "pty:"])
def rig(request, start, closing):
    bench = start("reference-psu", links={"psu": request.param})
    return bench, bench["psu"], closing(connect(bench["psu"].endpoint))


def test_a_delayed_reply_comes_on_the_millisecond_and_ahead_of_later_ones(rig):
    bench, psu, client = rig
    psu.set("voltage_setpoint", 5)
    psu.inject("delay", ms=300, on="MEAS:VOLT?")
    client.write(b"MEAS:VOLT?\nVOLT?\n")
    bench.advance(0.299)
    assert is_quiet(client)
    assert psu.traffic.output == b""
    bench.advance(0.001)
    assert [client.readline(), client.readline()] == [b"0\n", b"5\n"]


def test_jitter_stays_in_its_bounds_and_keeps_the_order(rig):
    bench, psu, client = rig
    psu.inject("delay", ms=100, jitter_ms=50)
    for second in range(10):
        client.write(f"VOLT {second};VOLT?\n".encode())
        bench.advance(1)
    assert [client.readline() for _ in range(10)] == [f"{second}\n".encode() for second in range(10)]
    late = {round(entry.time % 1, 6) for entry in psu.traffic if entry.kind == "out"}
    assert len(late) == 10
    assert 0.1 <= min(late) <= max(late) <= 0.15


@pytest.mark.parametrize(("direction", "setpoint"), [("request", "0"), ("reply", "5")])
def test_a_lost_request_differs_from_a_lost_reply(rig, direction, setpoint):
    _, psu, client = rig
    psu.inject("drop", on="VOLT 5", direction=direction)
    client.write(b"VOLT 5;*IDN?\n")
    assert ask(client, "VOLT?") == setpoint


@pytest.mark.parametrize(
    ("kind", "settings", "seen"),
    [
        ("truncate", {"keep": 4}, b"OTDP"),
        ("truncate", {}, IDENTITY[:20]),
        ("corrupt", {"at": 0, "mask": 0x20}, b"o" + IDENTITY[1:]),
        ("replace", {"data": "9.9E37\n"}, b"9.9E37\n"),
        ("replace", {"data": b"\xff\x00"}, b"\xff\x00"),
        ("replace", {"hex": "ff 00"}, b"\xff\x00"),
        ("duplicate", {}, IDENTITY * 2),
        ("oversize", {"size": 100_000}, IDENTITY[:-1].ljust(99_999, b"0") + b"\n"),
        ("noise", {"data": "BOOT\n"}, b"BOOT\n" + IDENTITY),
    ],
    ids=lambda argument: str(argument)[:20],
)
def test_a_reply_is_altered_and_the_next_is_not(rig, kind, settings, seen):
    _, psu, client = rig
    fault = psu.inject(kind, on="*IDN?", **settings)
    client.write(b"*IDN?\nVOLT?\n")
    assert client.read(len(seen) + 2) == seen + b"0\n"
    assert fault.hits == 1


def test_by_default_corruption_is_one_bit_and_leaves_the_line_whole(rig):
    _, psu, client = rig
    psu.inject("corrupt")
    for _ in range(50):
        client.write(b"*IDN?\n")
        assert (int.from_bytes(client.readline()) ^ int.from_bytes(IDENTITY)).bit_count() == 1


def test_a_split_reply_comes_in_slow_pieces(rig):
    bench, psu, client = rig
    psu.inject("split", size=16, ms=20)
    client.write(b"*IDN?\n")
    for start in (0, 16):
        assert client.read(16) == IDENTITY[start : start + 16]
        bench.advance(0.019)
        assert is_quiet(client)
        bench.advance(0.001)
    assert client.readline() == IDENTITY[32:]


def test_noise_that_is_aimed_at_nothing_comes_at_once_and_once(rig):
    _, psu, client = rig
    psu.inject("noise", size=5)
    assert len(client.read(5)) == 5
    assert ask(client, "VOLT?") == "0"


def test_a_power_cycle_forgets_settings_but_not_the_world(start, closing):
    bench = start(values={"psu": {"voltage_setpoint": 2}})
    psu = closing(open_visa(bench["psu"].endpoint))
    digitiser = closing(open_port(bench["capture_device"].endpoint))
    psu.write("VOLT 7;:OUTP 1;BOGUS")
    bench["capture_device"].set("voltage", 1.5)
    for name in ("psu", "capture_device"):
        bench[name].inject("power_cycle")
    assert psu.query("VOLT?;:OUTP?;:SYST:ERR?") == '2;0;0,"No error"'
    assert ask(digitiser, "V?") == "1500"


def test_a_tcp_client_sees_a_close_or_a_reset(bench):
    psu = bench["psu"]
    psu.inject("disconnect", on="VOLT?")
    psu.inject("disconnect", on="OUTP?", how="reset")
    with Socket(psu.endpoint) as client:
        client.write(b"VOLT?\n")
        assert client.read() == b""
    with Socket(psu.endpoint) as client:
        client.write(b"OUTP?\n")
        with pytest.raises(ConnectionResetError):
            client.read()
    with Socket(psu.endpoint) as client:
        assert ask(client, "*IDN?") == PSU_IDENTITY


def test_a_pty_is_unplugged_and_comes_back_at_the_same_path(bench):
    digitiser = bench["capture_device"]
    with open_port(digitiser.endpoint) as port:
        digitiser.inject("disconnect", ms=500)
        with pytest.raises(serial.SerialException):
            port.read()
    bench.advance(0.499)
    assert not os.path.lexists(digitiser.endpoint.path)
    bench.advance(0.001)
    with open_port(digitiser.endpoint) as port:
        assert ask(port, "V?") == "3300"


def test_a_refusal_spares_old_clients_and_ends_when_cleared(bench, closing):
    psu = bench["psu"]
    old = closing(Socket(psu.endpoint))
    fault = psu.inject("refuse")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((psu.endpoint.host, psu.endpoint.port))
    assert ask(old, "VOLT?") == "0"
    fault.clear()
    assert ask(closing(Socket(psu.endpoint)), "VOLT?") == "0"


def test_a_counted_refusal_turns_away_that_many(bench):
    psu = bench["psu"]
    fault = psu.inject("refuse", times=2)
    for _ in range(2):
        with pytest.raises(ConnectionResetError), Socket(psu.endpoint) as client:
            client.read()
    with Socket(psu.endpoint) as client:
        assert ask(client, "VOLT?") == "0"
    assert fault.hits == 2


@pytest.mark.parametrize(
    ("device", "kind", "settings", "message"),
    [
        ("psu", "dealy", {}, 'did you mean "delay"'),
        ("psu", "delay", {}, '"ms" is missing'),
        ("psu", "delay", {"ms": 1, "time": 1}, 'did you mean "times"'),
        ("psu", "delay", {"ms": -1}, "ms: should be greater than or equal to 0"),
        ("psu", "drop", {"match": "("}, "not a regular expression"),
        ("psu", "drop", {"probability": 50}, "probability"),
        ("psu", "replace", {}, '"data" is missing'),
        ("psu", "split", {"direction": "request"}, "cannot take the direction"),
        ("psu", "remote", {}, "unknown kind of fault"),
        ("controller", "refuse", {}, "a port cannot refuse"),
    ],
)
def test_a_bad_fault_is_refused_with_its_cause(bench, device, kind, settings, message):
    with pytest.raises(BenchError, match=f"^{device}: .*{message}"):
        bench[device].inject(kind, **settings)
    assert bench[device].faults == []


def test_a_fault_armed_after_a_split_still_sees_the_whole_reply(rig):
    bench, psu, client = rig
    psu.inject("split")
    psu.inject("truncate", keep=4)
    client.write(b"*IDN?\n")
    bench.advance(1)
    assert psu.traffic.output == client.read(4) == b"OTDP"


@pytest.mark.parametrize(
    ("data", "replies"), [("V?", b"3300\n"), ("V?\n", b"3300\n"), ("CAP? 2\nV?", b"1,2\n3300\n")]
)
def test_a_request_is_replaced_with_or_without_its_terminator(bench, closing, data, replies):
    digitiser = bench["capture_device"]
    digitiser.inject("replace", data=data, direction="request")
    closing(open_port(digitiser.endpoint)).write(b"ID?\n")
    assert digitiser.traffic.output == replies
