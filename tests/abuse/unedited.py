"""Fuzz targets for formulas, the channel of the clock `auto`, and the records of the CAN interface `otdp`."""

import json
import math
import socket
import struct
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from sims import Bench, BenchError
from sims.bench.timekeeper import Hang
from sims.cli.clock_server import offered
from tests.abuse.wires import CUT
from virtual_bus.core.can_bus import CanBus, Node
from virtual_bus.links.can.record_adapter import RecordAdapter
from virtual_bus.model.formulas import Formula
from virtual_bus.time.timeline import Timeline

LONGEST_INPUT = 512
"""Some twenty records or requests. More would make a run slower, and reach no further code."""
RECORD = struct.Struct("<dIBB8s")
ECHO = 0x40
CLOCK_REQUEST = struct.Struct("<Bq?II")
CLOCK_ANSWER = struct.Struct("<BqI??")


def formulas(data):
    """A formula is refused, or gives finite results both for numbers and for arrays."""
    with suppress(BenchError):
        formula = Formula(data.decode("latin-1"), ["v"])
        levels = [1.5 + index for index in range(1 + len(formula.names))]
        result = formula(2.0, levels)
        assert math.isfinite(result)
        if not formula.compares_text:
            results = formula.over(np.full(3, 2.0), [np.full(3, level) for level in levels])
            assert results.shape == (3,)
            assert np.isfinite(results).all()


def _can_client(bus, timeline):
    """The bench's end of a client of `otdp`, and the bytes that it sends to that client."""
    sent = bytearray()
    transport = SimpleNamespace(write=sent.extend, queued=0)
    adapter = RecordAdapter(transport, Node(bus, hear=None), timeline, note=lambda text: None)
    assert sent == b"!otdp1\r"
    sent.clear()
    return adapter, sent


def can_records(data):
    """Whatever one client sends, another gets only whole records of valid frames, and is still served."""
    bus, timeline = CanBus([]), Timeline()
    abuser, _ = _can_client(bus, timeline)
    other, heard = _can_client(bus, timeline)
    for piece in data[:LONGEST_INPUT].split(CUT):
        abuser.receive(piece)
    last = RECORD.pack(0, 0x123, ECHO, 2, b"ok")
    other.receive(last)
    assert heard[-RECORD.size + 8 :] == last[8:]
    while heard:
        _, number, _, length, _ = RECORD.unpack_from(heard)
        assert number < 1 << 29
        assert length in (*range(9), 12, 16, 20, 24, 32, 48, 64)
        heard = heard[RECORD.size + max(0, length - 8) :]


def clock_answers(variable, data):
    port, secret = variable.split(":")
    with (
        socket.create_connection(("127.0.0.1", int(port)), timeout=15) as link,
        link.makefile("rb") as stream,
    ):
        link.sendall(secret.encode())
        assert "now" in json.loads(stream.readline())
        with suppress(OSError):  # The bench hangs up on a request that is past its limits.
            link.sendall(data)
            link.shutdown(socket.SHUT_WR)
            return stream.read()
    return b""


def clock_channel(data):
    """Answers are whole, time never runs backwards, and the next process gets the clock."""
    crashes = []
    with (
        patch("threading.excepthook", crashes.append),
        suppress(Hang),
        Bench("reference-psu", clock="auto", _command=["python"]) as bench,
    ):
        with offered(bench.engine) as variables:
            (variable,) = variables.values()
            answers = clock_answers(variable, data[:LONGEST_INPUT])
            last = clock_answers(variable, CLOCK_REQUEST.pack(7, 0, False, 0, 0))
        times = [now for _, now, *_ in CLOCK_ANSWER.iter_unpack(answers + last)]
        assert times == sorted(times)
        assert last[0] == 7
    assert not crashes


SEEDS = {
    formulas: [
        b"clip(10 * generator.output, -4, 4) + 1e-12 * (exp(v / 0.026) - 1)",
        b'min(a.b.c, d["e f"], 2) ** -0.5 if t % 3 < 1 <= v and not psu.mode == "CC" else log(pi) // 2',
        b"0 < (1 < (0 <= t < 3) + v < 4) < 2",
    ],
    can_records: [
        RECORD.pack(0, 0x7E0, ECHO, 3, b"\2\x3e\0") + CUT + RECORD.pack(0, 0x1FFFFFFF, 0x09, 4, b""),
        RECORD.pack(0, 1, 0x26, 12, bytes(8)) + CUT + bytes(4) + RECORD.pack(0, 0, 0xC0, 0, b""),
    ],
    clock_channel: [
        CLOCK_REQUEST.pack(1, 10**9, False, 0, 0) + CLOCK_REQUEST.pack(2, -1, True, 0, 0),
        CLOCK_REQUEST.pack(1, 0, False, 0, 5) + b"waits",
    ],
}
