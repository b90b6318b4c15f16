"""The cases of caps.py that are settings or traffic.

A case is a generator that takes a size. It makes its input, yields, and then does the job that is measured.
A refusal is a `BenchError`, so a case raises one where a device refuses on the wire.
"""

import json
import socket
from contextlib import suppress
from pathlib import Path

from sims import Bench, BenchError
from sims.bench.timekeeper import Hang
from sims.cli.clock_server import offered
from sims.protocols.isotp import frames
from tests.abuse.unedited import CLOCK_REQUEST, RECORD, clock_answers
from virtual_bus.model.frames import CanFrame

MIB = 1 << 20


def _run_plant(values, seconds=10):
    with Bench(devices={"p": {"model": "plant", "values": values}}, clock="virtual") as bench:
        bench.advance(seconds)
        for name in values:
            bench["p"].get(name)


def _integrate(rate):
    _run_plant({"x": {"signal": "integrate", "rate": rate}})


def formula_length(characters):
    yield
    _integrate("max(" + "p.x," * (characters // 4 - 3) + "1)")


def formula_depth(levels):
    yield
    _integrate("sin(" * (levels - 1) + "t" + ")" * (levels - 1))


def formula_powers(levels):
    yield
    _integrate("1.1**" * (levels - 1) + "1.1")


def formula_comparisons(levels):
    """Each level is the middle of a chain, so it takes part in two comparisons."""
    yield
    _integrate("0<(" * (levels - 1) + "t" + ")<2" * (levels - 1))


def plant_states(count):
    """A row of lags, each of which follows the one before it."""
    values = {f"x{n + 1}": {"signal": "integrate", "rate": f"p.x{n} - p.x{n + 1}"} for n in range(count)}
    yield
    _run_plant({"x0": 1.0} | values)


def plant_delays(count):
    """Taps at many delays on one state."""
    values = {f"x{n}": {"signal": "delay", "source": "p.x0", "delay_s": n / 100} for n in range(1, count)}
    yield
    _run_plant({"x0": {"signal": "integrate", "rate": "1 - p.x0"}} | values)


def plant_delay_row(count):
    """A row of delays, each of which follows the one before it."""
    values = {f"x{n}": {"signal": "delay", "source": f"p.x{n - 1}", "delay_s": 2} for n in range(1, count)}
    yield
    _run_plant({"x0": {"signal": "integrate", "rate": "1 - p.x0"}} | values)


def plant_delay_length(seconds):
    delayed = {"signal": "delay", "source": "p.x", "delay_s": seconds}
    yield
    _run_plant({"x": {"signal": "integrate", "rate": "1 - p.x"}, "y": delayed}, min(2 * seconds, 86_400))


def plant_values(count):
    """A row of formulas, each of which reads the one before it."""
    values = {f"x{n}": {"signal": "formula", "expression": f"p.x{n - 1} + 1"} for n in range(1, count)}
    yield
    with Bench(devices={"p": {"model": "plant", "values": {"x0": 0.0} | values}}, clock="virtual") as bench:
        assert bench["p"].get(f"x{count - 1}") == count - 1


def isotp_message(length):
    """One request reads the same identifier over and over."""
    first, *rest = frames.segment(b"\x22" + b"\xf1\x90" * ((length - 1) // 2), 8)
    yield
    with Bench("uds", clock="virtual", options={"uds": {"longest_message": MIB}}) as bench:
        node = bench["uds"].connect()
        node.write(CanFrame(0x7E0, first))
        if node.read()[0].data[0] == 0x32:
            raise BenchError("the flow status overflow")
        for piece in rest:
            node.write(CanFrame(0x7E0, piece))
        assert node.read()


def _start_ecu(**settings):
    with Bench(devices={"ecu": {"model": "uds", **settings}}, clock="virtual"):
        pass


def uds_identifiers(count):
    identifiers = [{"name": f"v{n}", "id": n} for n in range(count)]
    yield
    _start_ecu(options={"identifiers": identifiers})


def uds_identifier_bytes(total):
    blocks = [{"name": f"v{n}", "id": n, "type": "bytes", "length": 0xFFFF} for n in range(total >> 16)]
    yield
    _start_ecu(options={"identifiers": blocks})


def uds_trouble_codes(count):
    codes = " ".join(f"0x{number:06X}" for number in range(count))
    yield
    _start_ecu(values={"dtcs": codes})


def clock_description(length):
    request = CLOCK_REQUEST.pack(1, 0, False, 0, length) + b"x" * min(length, MIB)
    yield
    _ask_clock(request)


def clock_time(nanoseconds):
    yield
    _ask_clock(CLOCK_REQUEST.pack(1, nanoseconds, False, 0, 0))


def _ask_clock(request):
    with (
        suppress(Hang),
        Bench("reference-psu", clock="auto", _command=["python"]) as bench,
        offered(bench.engine) as variables,
    ):
        answer = clock_answers(*variables.values(), request)
    if not answer:
        raise BenchError("the bench hangs up")


def otdp_unread_frames(count):
    """One client of the interface `otdp` sends frames, and another never reads them."""
    burst = RECORD.pack(0, 0x123, 0, 8, bytes(8)) * 1000
    yield
    with Bench(devices={"ecu": {"model": "uds", "link": "slcan://127.0.0.1:0"}}, clock="stepped") as bench:
        address = "127.0.0.1", int(bench["ecu"].endpoint.url.rpartition(":")[2])
        with socket.create_connection(address) as sender, socket.create_connection(address) as idler:
            for client in sender, idler:
                client.sendall(b"?otdp1\r")
            for _ in range(count // 10_000):
                for _ in range(10):
                    sender.sendall(burst)
                    bench.advance(0)
                if notes := [entry.text for entry in bench["ecu"].traffic.log if entry.kind == "note"]:
                    raise BenchError(notes[0])


def _tell_memory(messages):
    with Bench("scpi-memory", clock="virtual") as bench:
        client = bench["memory"].connect()
        for message in messages:
            client.write(message + b"\n")
            client.read()
            client.write(b"SYST:ERR?\n")
            if not (error := client.read()).startswith(b"0,"):
                raise BenchError(error.decode().strip())


def memory_headers(count):
    yield
    _tell_memory(b"H%d 1" % number for number in range(count))


def memory_channels(count):
    yield
    _tell_memory(b"SETP %d,5" % number for number in range(count - 1))


def memory_bytes(total):
    yield
    _tell_memory(b"H%d %s" % (number, b"x" * 100_000) for number in range(total // 100_000))


def memory_channel_list(total):
    """One command gives a long setting to a thousand channels."""
    yield
    _tell_memory([b"A %s,(@1:1000)" % (b"x" * (total // 1002))])


def memory_reply(length):
    """One message asks for a long setting over and over."""
    yield
    _tell_memory([b"A " + b"x" * 100_000, b"A?;" * (length // 100_001)])


def memory_path(characters):
    """Each command of one message goes on in the branch of the last, so its header is longer."""
    yield
    _tell_memory([b"A:B;" * (characters // 2 - 1)])


def memory_argument(length):
    """The arguments are slow for a pattern that backtracks. Past the line's limit, the setting is lost."""
    yield
    with Bench("scpi-memory", clock="virtual") as bench:
        client = bench["memory"].connect()
        for argument in b" " * length, b",(@" * (length // 3):
            client.write(b"A 1" + argument + b"1\nA?\n")
            if client.read() == b"0\n":
                raise BenchError("the line is discarded")


def _replay(ignore, requests):
    header = {"otdp_sim_recording": 1, "devices": {"a": {"link": "tcp"}}}
    events = [event for request in requests for event in ({"in": f"{request}\n"}, {"out": "1\n"})]
    Path("a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [header, *events]))
    yield
    with Bench("a.jsonl", clock="virtual", options={"a": {"ignore": ignore}}) as bench:
        client = bench["a"].connect()
        for request in requests:
            client.write(f"{request}\n".encode())
            assert client.read() == b"1\n"


def ignore_patterns(count):
    yield from _replay([f"^PING{number}$" for number in range(count)], [f"Q{n}?" for n in range(1000)])


def ignore_repeats(count):
    yield from _replay([f"x{{{count}}}"], ["Q?"])


def ignore_backtracking(length):
    yield from _replay(["^(a|aa)+$"], ["a" * length + "?"])


def driver_controls(count):
    Path("wide.py").write_text(
        "from pymeasure.instruments import Instrument\n"
        "class Wide(Instrument):\n"
        "    def __init__(self, adapter, **settings):\n"
        "        super().__init__(adapter, 'wide', includeSCPI=False, **settings)\n"
        f"for n in range({count}):\n"
        "    setattr(Wide, f'v{n}', Instrument.control(f'V{n}?', f'V{n} %g', ''))\n"
    )
    yield
    with Bench("driver:wide:Wide", clock="virtual"):
        pass


SIZES = {
    formula_length: (2000, 50_000_000),
    formula_depth: (100, 390),
    formula_powers: (100, 390),
    formula_comparisons: (10, 100),
    plant_states: (500, 9000),
    plant_delays: (500, 9000),
    plant_delay_row: (500, 9000),
    plant_delay_length: (86_400, 10**15),
    plant_values: (10_000, 200_000),
    isotp_message: (MIB, 5 * MIB),
    uds_identifiers: (10_000, 500_000),
    uds_identifier_bytes: (16 * MIB, 10_000 << 16),
    uds_trouble_codes: (1000, 2_000_000),
    clock_description: (1 << 16, 2**32 - 1),
    clock_time: (1 << 62, 2**63 - 1),
    otdp_unread_frames: (190_000, 100_000_000),
    memory_headers: (10_000, 10_000_000),
    memory_channels: (10_000, 10_000_000),
    memory_bytes: (16_000_000, 2000 * MIB),
    memory_channel_list: (16_000_000, 1000 * MIB),
    memory_reply: (16_000_000, 30_000 * MIB),
    memory_path: (256, 500_000),
    memory_argument: (MIB - 10, 50 * MIB),
    ignore_patterns: (100, 100_000),
    ignore_repeats: (99_000, 4_000_000_000),
    ignore_backtracking: (20, 1000),
    driver_controls: (1000, None),
}
"""For each case, the largest size that is allowed, and one far past it. A driver's size has no limit."""
