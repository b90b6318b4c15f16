"""Writes CAN logs, mostly through python-can. Each frame is in the file before the next one comes."""

import logging
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import can

from sims.recordings.buses import BusView
from sims.recordings.formats.can_logs.blf import flush_blf
from sims.recordings.formats.can_logs.candump import candump_line
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError
from virtual_bus.model.frames import CanFrame
from virtual_bus.recording import Header
from virtual_bus.time.timeline import DEFAULT_EPOCH, SECOND

_CANNOT_HOLD = {".csv": ("fd",), ".trc": ("fd", "remote", "error")}
"""For each suffix, the flags of the frames that cannot be written in that format."""

logger = logging.getLogger("otdp_sim")


class CanLogWriter:
    def __init__(self, path: Path, header: Header) -> None:
        if others := [name for name, device in header.devices.items() if device.link not in ("can", "none")]:
            logger.warning("a CAN log holds only CAN traffic, and leaves out %s", ", ".join(others))
        self._bus = BusView(header)
        self._suffix = path.suffix.lower()
        self._start = (datetime.fromisoformat(header.epoch) if header.epoch else DEFAULT_EPOCH).timestamp()
        self._writer: Any = can.Logger(path)
        self._complete_bytes = 0
        self._last_frame_start = 0

    def write(self, event: Entry) -> None:
        if not isinstance(frame := event.data, CanFrame) or not self._bus.see(event):
            return
        if any(getattr(frame, flag) for flag in _CANNOT_HOLD.get(self._suffix, ())):
            raise BenchError(f"a {self._suffix} file cannot hold the frame {frame}; use .log, .asc or .blf")
        timestamp = self._start + event.ns / SECOND
        # The log is written from the client's side, so what a device sends counts as received.
        received = event.kind == "out"
        if self._suffix == ".log":
            self._writer.file.write(candump_line(timestamp, frame, received=received))
        else:
            message = frame.to_message()
            message.timestamp = timestamp
            message.is_rx = received
            self._writer.on_message_received(message)
        if self._suffix == ".blf":
            flush_blf(self._writer)
        self._writer.file.flush()
        self._last_frame_start = self._complete_bytes
        self._complete_bytes = os.fstat(self._writer.file.fileno()).st_size

    def close(self) -> None:
        self._writer.stop()

    def cut_short(self) -> None:
        """Mark the log as incomplete by ending it with one zero byte. Our readers refuse such a log."""
        with suppress(OSError), open(os.dup(self._writer.file.fileno()), "wb", buffering=0) as file:
            with suppress(OSError), self._writer.file:
                self._writer.stop()
            try:
                # Cut back to the last whole frame. Then grow the file by one byte, which reads as zero.
                file.truncate(self._complete_bytes)
                file.truncate(self._complete_bytes + 1)
            except OSError:  # There is no room even for that byte, so the last frame is dropped.
                file.truncate(self._last_frame_start)
                file.truncate(self._last_frame_start + 1)
