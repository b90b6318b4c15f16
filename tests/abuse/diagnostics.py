"""Fuzz targets for the model `uds`: ISO-TP frames, whole requests, trouble codes and the layout's lists."""

import json
from contextlib import contextmanager, suppress

from sims import Bench, BenchError
from sims.protocols.isotp import frames
from sims.protocols.uds.dtcs import MOST_DTCS, as_text, parse_dtcs
from sims.protocols.uds.layout import read_layout
from tests.protocols.uds.conftest import IDENTIFIERS, ROUTINES
from virtual_bus.model.frames import CanFrame

LISTS = {"identifiers": IDENTIFIERS, "routines": ROUTINES, "sessions": [1, 2, 3], "security_levels": [1]}
OPTIONS = {"uds": LISTS | {"longest_message": 400}}
SEPARATOR = b"\xfe"
# Each frame costs time, so these keep a run short however long its input is.
MOST_FRAMES = 16
MOST_REQUESTS = 8


@contextmanager
def _ecu():
    """Yield a bench and a client. Afterwards the ECU must still answer, and describe its whole log."""
    with Bench("uds", clock="virtual", options=OPTIONS, values={"uds": {"dtcs": "P0301"}}) as bench:
        node = bench["uds"].connect()
        yield bench, node
        bench.advance(20)
        assert {frame.id for frame in node.read()} <= {0x7E8}
        node.write(CanFrame.parse("7E0#023E00"))
        assert node.read() == [CanFrame.parse("7E8#027E00CCCCCCCCCC")]
        runner = bench["uds"]._runner
        assert runner.failure is None
        for entry in bench["uds"].traffic:
            assert not runner.meaning_of(entry).startswith("(describing it raised")


def isotp_frames(data):
    """Each piece is a byte of flags, and then a frame."""
    with _ecu() as (bench, node):
        for flags, *payload in filter(None, data.split(SEPARATOR)[:MOST_FRAMES]):
            is_fd = bool(flags & 1)
            padded = frames.pad(bytes(payload[: 64 if is_fd else 8]), 0, 0)
            node.write(CanFrame(0x7DF if flags & 2 else 0x7E0, padded, fd=is_fd))
            bench.advance((flags >> 4) / 10)


def uds_requests(data):
    """Each piece is a request. It goes in one CAN FD frame, since `isotp_frames` covers the transport."""
    with _ecu() as (bench, node):
        for request in filter(None, data.split(SEPARATOR)[:MOST_REQUESTS]):
            (single,) = frames.segment(request[:62], 64)
            node.write(CanFrame(0x7E0, frames.pad(single, 0, 0), fd=True))
            if any(frame.data[0] >> 4 == frames.Kind.FIRST for frame in node.read()):
                node.write(CanFrame(0x7E0, b"\x30\0\0", fd=True))
            bench.advance(0.5)


def trouble_codes(data):
    with suppress(BenchError):
        dtcs = parse_dtcs(data.decode("latin-1"))
        assert len(dtcs) <= MOST_DTCS
        assert all(len(bytes(dtc)) == 4 for dtc in dtcs)
        assert parse_dtcs(as_text(dtcs)) == dtcs


def uds_layouts(data):
    try:
        lists = json.loads(data)
    except (ValueError, RecursionError):
        return
    try:
        layout = read_layout(LISTS | lists if isinstance(lists, dict) else LISTS)
    except BenchError:
        return
    for identifier in layout.identifiers.values():
        assert len(identifier.encode(identifier.as_value().default)) == identifier.size


def _pieces(*texts):
    return SEPARATOR.join(map(bytes.fromhex, texts))


SEEDS = {
    isotp_frames: [
        _pieces("00 0322F190", "10 300114", "00 300000", "02 023E80"),
        _pieces(
            "00 10142EF190414141", "00 2141414141414141", "00 2241414141414141", "01 000922F190F40C01010200"
        ),
    ],
    uds_requests: [
        _pieces("1003", "2701", "270201020304", "2E01013DCCCCCD", "220200F190", "1101"),
        _pieces("1902FF", "1906030100FF", "14FFFFFF", "31010203", "31030203", "1002", "8502", "280301"),
    ],
    trouble_codes: [b"P0301 U0100-87:08, 0x03011C b1234"],
    uds_layouts: [json.dumps(LISTS).encode()],
}
