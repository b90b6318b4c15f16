"""Writes a recording. An event is with the kernel when `write` returns, so a kill loses none."""

import json
import re
from contextlib import suppress
from json.encoder import encode_basestring
from pathlib import Path

from virtual_bus.recording import FORMAT, FORMAT_KEY, Header
from virtual_bus.timeline import SECOND
from virtual_bus.traffic import Entry

_BYTES_A_LINE = 1 << 20
_ASCII_TEXT = re.compile(rb"[\t\n\r -~]*")


def as_text(data: bytes) -> str | None:
    """None if it is binary."""
    if _ASCII_TEXT.fullmatch(data):
        return data.decode()
    with suppress(UnicodeDecodeError):
        if re.sub("[\t\n\r]", "", text := data.decode()).isprintable():
            return text
    return None


class Writer:
    def __init__(self, path: Path, header: Header) -> None:
        self._file = path.open("wb", buffering=0)
        self._whole = 0
        devices = {
            name: {"link": device.link} | device.model_dump(exclude_defaults=True)
            for name, device in header.devices.items()
        }
        fields = {FORMAT_KEY: FORMAT, "seed": header.seed, "epoch": header.epoch, "devices": devices}
        try:
            self._put(json.dumps({key: field for key, field in fields.items() if field is not None}))
        except OSError:
            self.close()
            raise

    def write(self, event: Entry) -> None:
        _, ns, device, kind, connection, data = event
        head = f'{{"time": {ns // SECOND}.{f"{ns % SECOND:09}".rstrip("0") or 0}'
        if connection:
            head = f'{head}, "device": "{device}", "connection": {connection}'
        elif device:
            head = f'{head}, "device": "{device}"'
        if type(data) is bytes:
            for start in range(0, len(data), _BYTES_A_LINE):
                if (text := as_text(piece := data[start : start + _BYTES_A_LINE])) is None:
                    self._put(f'{head}, "{kind}_hex": "{piece.hex()}"}}')
                else:
                    self._put(f'{head}, "{kind}": {encode_basestring(text)}}}')
        else:
            fields = data if kind == "control" else {kind: True if kind in ("open", "end") else str(data)}
            self._put(f"{head}, {json.dumps(fields)[1:]}")

    def close(self) -> None:
        self._file.close()

    def _put(self, line: str) -> None:
        data = f"{line}\n".encode()
        try:
            written = self._file.write(data)
            while written < len(data):  # The disk is nearly full, and the next write will say so.
                written += self._file.write(data[written:])
        except OSError:
            with suppress(OSError):
                self._file.truncate(self._whole)
            raise
        self._whole += written
