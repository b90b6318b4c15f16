"""Writes a recording. Nothing is buffered, so a killed process loses no event."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring
from pathlib import Path

from virtual_bus.core.traffic import Entry
from virtual_bus.model.events import BusEvent
from virtual_bus.recording import FORMAT_KEY, SETTINGS_NOTE, Header

_BYTES_PER_LINE = 1 << 20
"""An event with more bytes than this is written as several events."""
_STOPS_SHORT = b'{"end": false}\n'
"""The line that marks a recording as incomplete.

No other line is shorter, so on a full disk the mark fits in the place of any line.
"""
_ASCII_TEXT = b"\t\n\r" + bytes(range(0x20, 0x7F))


def as_text(data: bytes) -> str | None:
    """Decode printable UTF-8 text. Return None for binary data."""
    if not data.lstrip(_ASCII_TEXT):
        return data.decode()
    with suppress(UnicodeDecodeError):
        if re.sub("[\t\n\r]", "", text := data.decode()).isprintable():
            return text
    return None


@lru_cache
def _source_fields(device: str, connection: int) -> str:
    fields = {"device": device, "connection": connection}
    return "".join(f'"{key}": {json.dumps(field)}, ' for key, field in fields.items() if field)


def _members(kind: str, data: object) -> str:
    """The JSON members, without braces, for an event that holds neither bytes nor a bus event."""
    if kind == "control":
        fields = data
    elif kind in ("open", "end"):
        fields = {kind: True}
    else:
        fields = {kind: str(data)}
    return json.dumps(fields)[1:-1]


class Writer:
    def __init__(self, path: Path, header: Header) -> None:
        self._file = path.open("wb", buffering=0)
        self._complete_bytes = self._last_line_start = 0
        devices = {
            name: {"link": device.link}
            | device.model_dump(exclude_defaults=True, exclude={"serial_settings"})
            for name, device in header.devices.items()
        }
        self._format = max((device.format for device in header.devices.values()), default=1)
        fields = {FORMAT_KEY: self._format, "seed": header.seed, "epoch": header.epoch, "devices": devices}
        try:
            self._put(json.dumps({key: field for key, field in fields.items() if field is not None}) + "\n")
            for name, device in header.devices.items():
                if device.serial_settings:
                    note = {"device": name, "note": SETTINGS_NOTE + device.serial_settings}
                    self._put(json.dumps(note) + "\n")
        except OSError:
            self.close()
            raise

    def write(self, event: Entry) -> None:
        _, ns, device, kind, connection, data = event
        if type(data) is not bytes and isinstance(data, BusEvent):
            self._upgrade()
            what = f'"{kind}_event": "{data}"'
        elif type(data) is not bytes:
            what = _members(kind, data)
        elif len(data) > _BYTES_PER_LINE:
            for start in range(0, len(data), _BYTES_PER_LINE):
                self.write(event._replace(data=data[start : start + _BYTES_PER_LINE]))
            return
        elif (text := as_text(data)) is None:
            what = f'"{kind}_hex": "{data.hex()}"'
        else:
            what = f'"{kind}": {encode_basestring(text)}'
        # The last nine digits are the fraction of a second. A float would spell some times as 1e-05.
        digits = str(ns).zfill(10)
        time = f"{digits[:-9]}.{digits[-9:].rstrip('0') or 0}"
        self._put(f'{{"time": {time}, {_source_fields(device, connection)}{what}}}\n')

    def close(self) -> None:
        self._file.close()

    def cut_short(self) -> None:
        """Mark the recording as incomplete after a failed write, and close it.

        The mark replaces the partly written line if that is long enough, and otherwise the last whole line.
        """
        with suppress(OSError), self._file:
            # The mark overwrites existing bytes, since the file may be unable to grow.
            has_room = self._file.tell() - self._complete_bytes >= len(_STOPS_SHORT)
            start = self._file.seek(self._complete_bytes if has_room else self._last_line_start)
            # A copy-on-write file system may refuse the overwrite. One byte is then left, as a torn line.
            written = 1
            with suppress(OSError):
                written = self._file.write(_STOPS_SHORT)
            self._file.truncate(start + written)

    def _upgrade(self) -> None:
        """Change the header's format to 2, which a recording with bus events needs.

        The header of a pipe cannot be rewritten, but readers accept such a recording all the same.
        """
        if self._format < 2 and self._file.seekable():
            self._file.seek(len(f'{{"{FORMAT_KEY}": '))
            self._file.write(b"2")
            self._file.seek(self._complete_bytes)
        self._format = 2

    def _put(self, line: str) -> None:
        data = line.encode()
        written = self._file.write(data)
        while written < len(data):  # The disk is nearly full, and the next write will say so.
            written += self._file.write(data[written:])
        self._last_line_start = self._complete_bytes
        self._complete_bytes += written
