"""CAN logs in other tools' formats, mostly through python-can. Every frame in one counts as the device's."""

import csv
import logging
from base64 import b64decode
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import dropwhile
from pathlib import Path
from typing import Any

import can

from sims.replay.candump import candump_line, read_candump
from virtual_bus.errors import BenchError, quote
from virtual_bus.frames import CanFrame
from virtual_bus.recording import Header, RecordedDevice, Recording
from virtual_bus.recording.reading import LATEST_S
from virtual_bus.timeline import DEFAULT_EPOCH, SECOND
from virtual_bus.traffic import Entry

DEVICE = "can"

_CSV_COLUMNS = ["timestamp", "arbitration_id", "extended", "remote", "error", "dlc", "data"]
_CSV_FLAGS = {"0": "0", "1": "1", "false": "0", "true": "1"}
_CANNOT_HOLD = {".csv": ("fd",), ".trc": ("fd", "remote", "error")}

logger = logging.getLogger("otdp_sim")


def read_can_log(path: Path) -> Recording:
    def events() -> Iterator[Entry]:
        count = ns = 0
        try:
            for count, (timestamp, frame) in enumerate(_frames(path), 1):
                if count == 1:
                    start = timestamp
                if not abs(since := timestamp - start) <= LATEST_S:
                    raise ValueError(f"the next is more than {LATEST_S} s from the first")
                ns = max(ns, round(since * 1e6) * 1000)  # A float holds today's date to the microsecond.
                yield Entry(count, ns, DEVICE, "out", 0, frame)
        except Exception as error:  # python-can's readers raise whatever their parsing happens to.
            raise BenchError(f"{path}: cannot read this CAN log beyond frame {count}: {error}") from None
        if not count:
            raise BenchError(f"{path}: there is no CAN frame in it, if it is in the {path.suffix} format")

    return Recording(path, Header({DEVICE: RecordedDevice(link="can")}), events, "frame")


def _frames(path: Path) -> Iterator[tuple[float, CanFrame]]:
    suffix = path.suffix.lower()
    reader: Any = can.io.MESSAGE_READERS[suffix]
    with path.open("rb") if suffix == ".blf" else path.open(encoding="utf-8-sig", errors="replace") as file:
        lines: Any = file
        if suffix == ".log":
            yield from read_candump(lines, path)
            return
        for message in reader(_plain_csv(lines) if suffix == ".csv" else file):
            if message.is_fd and not message.dlc:
                message.is_remote_frame = False  # python-can takes an empty FD frame in ASC for one.
            yield message.timestamp, CanFrame.from_message(message).checked()


def _plain_csv(lines: Iterable[str]) -> Iterator[str]:
    """As python-can wrote it, after a spreadsheet has had it."""
    numbered = dropwhile(lambda line: "arbitration_id" not in line[1].lower(), enumerate(lines, 1))
    number, header = next(numbered, (0, ""))
    separator = max(",;\t", key=header.count)
    names = [name.strip().lower() for name in next(csv.reader([header], delimiter=separator), [])]
    if not set(_CSV_COLUMNS) <= set(names):
        raise ValueError(f"it needs a header with the columns {', '.join(_CSV_COLUMNS)}")
    yield header
    for number, line in numbered:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
        if any(cells):
            row = dict(zip(names, cells, strict=False))
            time, identifier, *flags, length, data = (row.get(name, "") for name in _CSV_COLUMNS)
            if len(cells) < len(names) - 1 or any(cells[len(names) :]):
                raise ValueError(f"line {number} has {len(cells)} cells, and the header {len(names)}")
            if stray := [flag for flag in flags if flag.lower() not in _CSV_FLAGS]:
                raise ValueError(f"line {number}: expected 0 or 1, found {quote(stray[0])}")
            flags = [_CSV_FLAGS[flag.lower()] for flag in flags]
            if flags[1:] == ["0", "0"] and str(len(b64decode(data, validate=True))) != length:
                raise ValueError(f"line {number}: the data is not {quote(length)} bytes in base64")
            yield ",".join([time.replace(",", "."), identifier, *flags, length, data])


class CanLogWriter:
    def __init__(self, path: Path, header: Header) -> None:
        if others := [name for name, device in header.devices.items() if device.link != "can"]:
            logger.warning("%s holds only CAN traffic, and leaves out %s", path, ", ".join(others))
        self._suffix = path.suffix.lower()
        self._start = (datetime.fromisoformat(header.epoch) if header.epoch else DEFAULT_EPOCH).timestamp()
        self._writer: Any = can.Logger(path)

    def write(self, event: Entry) -> None:
        if not isinstance(frame := event.data, CanFrame):
            return
        if any(getattr(frame, flag) for flag in _CANNOT_HOLD.get(self._suffix, ())):
            raise BenchError(f"a {self._suffix} file cannot hold the frame {frame}; use .log, .asc or .blf")
        timestamp, received = self._start + event.ns / SECOND, event.kind == "out"
        if self._suffix == ".log":
            self._writer.file.write(candump_line(timestamp, frame, received=received))
        else:
            message = frame.to_message()
            message.timestamp, message.is_rx = timestamp, received
            self._writer.on_message_received(message)
        if self._suffix == ".blf":
            self._writer._flush()  # It would hold back 128 KiB, which a kill would lose.
        self._writer.file.flush()

    def close(self) -> None:
        self._writer.stop()
