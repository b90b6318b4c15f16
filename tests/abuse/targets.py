"""The parsers that we wrote, each as a function of bytes that raises only if the parser is wrong."""

import ast
import re
from contextlib import suppress

from otdp_host import strict_json
from otdp_host.admission.derivations import operands
from otdp_host.envelopes import Event, Result
from sims import Bench, BenchError
from sims.bench.verdict import FalsePass
from sims.otdp.descriptors import VECTORS
from sims.recordings.replay.divergence import Divergence
from sims.sources import file_loader
from sims.verify import Verifier
from tests.abuse import diagnostics, files, unedited, wires
from tests.abuse.files import saved
from virtual_bus.links.can import slcan
from virtual_bus.model.events import Control
from virtual_bus.model.frames import CanFrame


def scpi(data):
    with Bench("reference-psu", clock="virtual") as bench:
        client = bench["psu"].connect()
        client.write(data + b"\n")
        assert client.read().isascii()
        client.signal(Control.CLEAR)  # It may have left a block open.
        client.write(b"*OPC?\n")
        assert client.read() == b"1\n"
        assert 0 <= bench["psu"].get("voltage_setpoint") <= 10


def envelopes(data):
    """Whatever the controller says must pass the host, which shares no code with it."""
    for line in data.split(b"\n"):
        with suppress(ValueError):
            Result.model_validate(strict_json.loads(line.decode()))
    with Bench("reference-controller", clock="virtual") as bench:
        client = bench["controller"].connect()
        client.write(data + b"\n")
        bench.advance(0.2)
        for line in client.read().split(b"\n")[:-1]:
            assert len(line) < 4096
            document = strict_json.loads(line.decode())
            (Result if "operation_id" in document else Event).model_validate(document)


def slcan_lines(data):
    for line in data.split(b"\r"):
        if frame := slcan.decode(line):
            assert slcan.encode(frame).upper() == line.upper() + b"\r"
            assert CanFrame.from_message(frame.to_message()) == frame == CanFrame.parse(str(frame))


def recordings(data):
    with saved(data, ".log" if data.startswith(b"(") else ".jsonl") as path, suppress(BenchError):
        events = list(file_loader(path).recording().events())
        for order in ("strict", "any"):
            names = file_loader(path).recording().header.devices
            options = {name: {"order": order} for name in names}
            with suppress(Divergence), Bench(path, clock="virtual", options=options) as bench:
                clients = {name: bench[name].connect() for name in bench}
                for event in events:
                    if event.kind == "in":
                        with suppress(ConnectionError, BlockingIOError):
                            clients[event.device].write(event.data)
                bench.advance(1)
        if events and events[-1].time < 10:
            with suppress(Divergence, FalsePass):  # These are the two ways in which `verify` says no.
                Verifier().verify(file_loader(path).recording())


def expressions(data):
    """What S19 accepts, Python parses too, and finds the same names in."""
    text = data.decode("latin-1")[:256]
    try:
        names = operands(text)
    except ValueError:
        return
    python = re.sub(r"[a-z]\w*|[\d.]+", lambda word: f"_{word[0]}" if word[0][0].isalpha() else "1", text)
    assert {node.id[1:] for node in ast.walk(ast.parse(python.strip())) if isinstance(node, ast.Name)} == set(
        names
    )


def _recorded(name):
    return (VECTORS / "recordings" / f"{name}.jsonl").read_bytes()


def _request(verb, arguments):
    return b'{"operation_id":"a","verb":"%s","arguments":{%s}}\n' % (verb, arguments)


SEEDS = {
    scpi: [
        b":SOUR1:VOLT:LEV 1.5e3 mV;:OUTP ON;*IDN?;MEAS:VOLT?\r\nSYST:ERR:ALL?",
        b'FORM REAL,64;:MMEM:DATA "#1",#210a\nVOLT 7\nb,(@1:3);*OPC;*WAI;DATA #0ab',
        b"VOLT MAX;VOLT? MIN;*ESE #H7F;*SRE #B11;*STB?;:STAT:OPER:ENAB 'a''b',\"c\"",
    ],
    envelopes: [
        _request(b"write", b'"parameter":"led_state","value":"red"') + _request(b"identify", b'"x-a-b":1'),
        _request(
            b"stream_subscribe",
            b'"subscription_id":"\\u00e9","parameters":["led_state"],"min_interval_ms":1e2',
        )
        + _request(b"stream_unsubscribe", b'"subscription_id":"s"'),
        b'{"operation_id":"a","verb":"read","status":"ok","data":{"parameter":"p","value":1,"unit":null,'
        b'"observed_at":"2026-01-01T00:00:00Z","age_ms":0,"quality":"valid","source":"device"}}',
    ],
    slcan_lines: [b"t1A2404D2FF9C\rr1238\rT1FFFFFFF0\r", b"B000001239" + b"AB" * 12],
    recordings: [
        *map(_recorded, ("psu-failures", "controller", "can-sensor-failures", "digitiser", "psu-hung-up")),
        b"(1.0) can0 123#R4\n(1.5) can0 1ABCDEF0##1AABB R\n",
    ],
    expressions: [b"-(volts * 0.5 + .25) / amps_2"],
    **diagnostics.SEEDS,
    **unedited.SEEDS,
    **wires.SEEDS,
    **files.SEEDS,
}
"""Where the fuzzer starts from."""
