"""Reads a recording, as a recorder wrote it or as somebody has edited it."""

import logging
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import from_json

from virtual_bus.core.traffic import Entry, Kind
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.links.registry import find_link
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.model.events import parse_event
from virtual_bus.model.frames import CanFrame
from virtual_bus.names import parse_known_name
from virtual_bus.recording import FORMAT_KEY, FORMATS, SETTINGS_NOTE, Header, RecordedDevice, Recording
from virtual_bus.schema import Table
from virtual_bus.time.timeline import SECOND

LONGEST_LINE = 32 << 20
LATEST_S = 10_000_000

_DATA: dict[str, Kind] = {
    "in": "in",
    "out": "out",
    "in_hex": "in",
    "out_hex": "out",
    "in_event": "in",
    "out_event": "out",
}
"""The keys of the events that cross the wire, each with its direction."""
_OTHERS: dict[str, tuple[Kind, tuple[type, ...]]] = {
    "open": ("open", (bool,)),
    "close": ("close", (str,)),
    "set": ("control", (str,)),
    "inject": ("control", (dict,)),
    "clear": ("control", (int, type(None))),
    "reset": ("control", (bool,)),
    "note": ("note", (str,)),
    "end": ("end", (bool,)),
}
"""The keys of the other events, each with its kind of log entry and the types that its value may have."""

logger = logging.getLogger("otdp_sim")


class _Header(Table):
    otdp_sim_recording: int
    seed: int | None = None
    epoch: str | None = None
    devices: dict[str, Any] = Field(min_length=1)


class Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._warned = False
        tables = self._tables()
        number, fields = next(tables, (1, {}))
        with place(f"{path}:{number}"):
            header = _header(fields)
        self._header_lines = 1
        """How many lines the header and the notes of serial settings take, blank lines apart."""
        for number, fields in tables:
            if not str(fields.get("note")).startswith(SETTINGS_NOTE):
                break
            with place(f"{path}:{number}"):
                _add_serial_settings(header.devices, fields)
            self._header_lines += 1
        self.recording = Recording(path, header, self._events)

    def _tables(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The JSON object on each line that is not blank, with its line number."""
        with self._path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1)
            for number, line in lines:
                try:
                    fields = from_json(line.encode(), allow_inf_nan=False)
                except ValueError as error:
                    if line.isspace():
                        continue
                    if len(line) == LONGEST_LINE:
                        cause = f"a line may take at most {LONGEST_LINE >> 20} MiB"
                    elif _is_torn(line) and all(rest.isspace() for _, rest in lines):
                        self._warn(f"{self._path}:{number}: the last line is torn, and is left out")
                        return
                    elif isinstance(error, UnicodeError):
                        cause = "it is not UTF-8 text; save it as UTF-8"
                    else:
                        cause = f"it is not JSON: {str(error).replace('line 1 ', '')}"
                    raise BenchError(f"{self._path}:{number}: {cause}") from None
                if type(fields) is not dict:
                    raise BenchError(f"{self._path}:{number}: expected a JSON object, found {quote(fields)}")
                yield number, fields

    def _warn(self, text: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("%s", text)

    def _events(self) -> Iterator[Entry]:
        on_can = {name: device.link == "can" for name, device in self.recording.header.devices.items()}
        default_device = next(iter(on_can)) if len(on_can) == 1 else ""
        tables = islice(self._tables(), self._header_lines, None)
        ns = 0
        for number, fields in tables:
            try:
                time = fields.pop("time", 0)
                device = fields.pop("device", default_device)
                connection = fields.pop("connection", 1)
                if (type(time) is not float and type(time) is not int) or not 0 <= time <= LATEST_S:
                    raise BenchError(f"time: expected 0 to {LATEST_S} seconds, found {quote(time)}")
                if type(connection) is not int or connection < 1:
                    raise BenchError(f"connection: expected a number from 1, found {quote(connection)}")
                if (stated := round(time * SECOND)) > ns:  # Time never goes back, even in an edited file.
                    ns = stated
                device, kind, connection, data = _event(fields, device, connection, on_can)
                # This is quicker than the constructor, and a recording may have millions of lines.
                yield tuple.__new__(Entry, (number, ns, device, kind, connection, data))
            except BenchError as error:
                raise BenchError(f"{self._path}:{number}: {error}") from None


def _is_torn(line: str) -> bool:
    """Whether the line is valid JSON that was cut off. A typing mistake must not be dropped as torn."""
    start = line.rstrip("\0\r\n")  # A power cut can leave zeros.
    try:
        from_json(start.encode(errors="ignore"))
    except ValueError as error:
        # A line that ends in a brace and a line end was written in full, so its fault is a typing mistake.
        finished = line.endswith("\n") and start.rstrip().endswith("}")
        return str(error).startswith("EOF") and not finished
    return False


def _header(fields: dict[str, Any]) -> Header:
    if FORMAT_KEY not in fields:
        raise BenchError(
            f'a recording starts with a header: {{"{FORMAT_KEY}": 1, "devices": {{"psu": {{}}}}}}'
        )
    if fields[FORMAT_KEY] not in FORMATS:
        raise BenchError(
            f"recording format {quote(fields[FORMAT_KEY])} is unknown: "
            f"this otdp-sim reads up to format {FORMATS[-1]}, and a newer one needs a newer otdp-sim"
        )
    header = _Header.parse(fields)
    devices = {}
    for name, table in header.devices.items():
        with place(f"devices.{name}"):
            devices[name] = _device(table)
    if header.epoch is not None and not _is_time_with_zone(header.epoch):
        raise BenchError(
            f'epoch: expected a time such as "2026-01-01T00:00:00Z", found {quote(header.epoch)}'
        )
    return Header(devices, header.seed, header.epoch)


def _device(table: Any) -> RecordedDevice:
    device = RecordedDevice.parse(table)
    if device.serial_settings is not None:
        raise BenchError(f'serial_settings: give them after the header, as {{"note": "{SETTINGS_NOTE}..."}}')
    if not device.has_link:
        return device
    with place("known_as"):
        for text in device.known_as:
            parse_known_name(text)
    # Format 1 has only the links tcp, pty and can, which need no check.
    if device.format > 1 and device.link != "can":
        with place("link"):
            link, _ = find_link(f"{device.link}:", bytes)
            if link.recorded_as != device.link:
                raise BenchError(f"{quote(device.link)} is not a link that a replay can take")
    return device


def _add_serial_settings(devices: dict[str, RecordedDevice], fields: Mapping[str, Any]) -> None:
    name = fields.get("device", next(iter(devices)) if len(devices) == 1 else None)
    if name is None:
        raise BenchError('the key "device" is missing')
    if type(name) is not str or name not in devices:
        raise unknown("device", str(name), devices)
    query = fields["note"].removeprefix(SETTINGS_NOTE).strip()
    LineSettings.parse(query)
    devices[name] = devices[name].model_copy(update={"serial_settings": query})


def _is_time_with_zone(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False


def _event(
    fields: dict[str, Any], device: Any, connection: int, on_can: Mapping[str, bool]
) -> tuple[str, Kind, int, Any]:
    """The device, kind, connection and data of one line's `Entry`."""
    if len(fields) == 1:
        (key,) = fields
    elif fields.keys() == {"set", "to"}:
        key = "set"
    else:
        raise _not_one_event(fields)
    found = fields[key]
    if (type(device) is not str or device not in on_can) and key not in ("note", "end"):
        if not device:
            raise BenchError('the key "device" is missing')
        raise unknown("device", str(device), on_can)
    if kind := _DATA.get(key):
        try:
            if on_can[device]:
                return device, kind, 0, CanFrame.parse(found)
            if key == kind:  # The keys "in" and "out" hold text.
                return device, kind, connection, found.encode()
            parse = parse_event if key.endswith("_event") else bytes.fromhex
            return device, kind, connection, parse(found)
        except (ValueError, TypeError, AttributeError) as error:
            cause = error if type(found) is str else "expected text"
            raise BenchError(f"{key}: {cause}, found {quote(found)}") from None
    if key not in _OTHERS:
        raise _not_one_event(fields)
    if key == "end" and found is False:
        raise BenchError(
            "the recording stops short here, because its recorder could write no more, as on a full disk;"
            " record it again, or delete this line to use the part before it"
        )
    kind, types = _OTHERS[key]
    if type(found) not in types or found is False or (key == "close" and found not in ("host", "device")):
        raise BenchError(f"{key} cannot be {quote(found)}")
    if kind in ("open", "close"):
        if on_can[device]:
            raise BenchError(f"a CAN device has no connection to {kind}")
        return device, kind, connection, "" if kind == "open" else found
    if key == "set" and "to" not in fields:
        raise BenchError('the key "to" is missing')
    if kind == "control":
        return device, kind, 0, fields
    # A note and the end belong to no device.
    return "", kind, 0, found if kind == "note" else ""


def _not_one_event(fields: Mapping[str, Any]) -> BenchError:
    known = ("time", "device", "connection", *_DATA, *_OTHERS, "to")
    if stray := [key for key in fields if key not in known]:
        return unknown("key", stray[0], known)
    return BenchError(f'expected one event, such as "in" or "out", found {quote(list(fields))}')
