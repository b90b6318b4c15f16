"""The routes of the control API, each a translation to one call on a `Bench`. `openapi.yaml` describes them.

Nothing that a request names is ever loaded or opened.
"""

import json
import re
import textwrap
import threading
import urllib.parse
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

from aiohttp import web

from sims.bench import Bench, DeviceHandle
from sims.bench.status import of_signal_kinds
from sims.control import rows, sending, snippets
from sims.control.events import whole_status
from sims.control.typed import parse_keys, parse_value
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.schema import Table

ID = web.AppKey("id", str)
"""A random ID, by which an open page notices that the bench has been restarted."""
_LONGEST_REMARKS = 600
"""The most characters in the header `Remarks`, which says what a downloaded recording or bench file lacks.

Clients limit the size of a header.
"""


class Call(NamedTuple):
    bench: Bench
    request: web.Request
    body: bytes
    abandoned: threading.Event
    """Set when the caller has gone."""

    @property
    def device(self) -> DeviceHandle:
        return self.bench[self.request.match_info["device"]]

    @property
    def name(self) -> str:
        return self.request.match_info["name"]

    def table(self) -> dict[str, Any]:
        try:
            table = json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise BenchError(f"the body is not JSON: {error}") from None
        if not isinstance(table, dict):
            raise BenchError(f"the body must be a JSON object, not {quote(table)}")
        return table

    def takes(self, *known: str) -> None:
        """Refuse the request if its query has a parameter that is not among `known`."""
        for key in self.request.query:
            if key not in known:
                raise unknown("parameter", key, known)

    def count(self, key: str) -> int:
        """Return the query parameter `key` as a whole number, or 0 if it is absent."""
        text = self.request.query.get(key, "0")
        if not re.fullmatch("[0-9]{1,18}", text):
            raise BenchError(f"{key}: expected a whole number, found {quote(text)}")
        return int(text)


class _Setting(Table):
    value: Any


# In this body and the next, "typed" is text as a user entered it, which is still to be parsed.
class _Typed(Table):
    typed: str | dict[str, str]


class _TypedKeys(Table):
    typed: dict[str, str]


class _Message(Table):
    text: str


class _Advance(Table):
    seconds: float


class _Clock(Table):
    clock: str | None = None
    speed: float | None = None


def _log(call: Call) -> object:
    call.takes("after", "last", "device", "serial", "whole")
    entries = call.bench.log(after=call.count("after"))
    if "device" in call.request.query:
        device = call.bench[call.request.query["device"]]
        entries = [entry for entry in entries if entry.device == device.name]
    if serial := call.count("serial"):
        entries = [entry for entry in entries if entry.serial == serial]
    # `last` is 0 if it is not given, and the slice then takes every entry.
    return [_entry(entry, whole=bool(call.count("whole"))) for entry in entries[-call.count("last") :]]


def _entry(entry: Entry, *, whole: bool) -> dict[str, Any]:
    exact = {"hex": entry.data.hex()} if isinstance(entry.data, bytes) else {}
    return rows.as_json(entry, whole=whole) | exact


def _recording(call: Call) -> web.Response:
    from sims.control.saving import recording

    call.takes("device")
    return _file(*recording(call.bench, call.request.query.get("device")), "application/x-ndjson")


def _bench_file(call: Call) -> web.Response:
    from sims.control.snapshot import bench_file

    call.takes()
    return _file(*bench_file(call.bench), "application/toml")


def _file(content: bytes, remarks: list[str], content_type: str) -> web.Response:
    response = web.Response(body=content, content_type=content_type)
    if remarks:
        shown = textwrap.shorten(" ".join(remarks), _LONGEST_REMARKS, placeholder=" (the file says more)")
        response.headers["Remarks"] = urllib.parse.quote(shown, safe=" ,", errors="replace")
    return response


def _set(call: Call) -> object:
    if "typed" in (table := call.table()):
        setting = _typed_setting(_Typed.parse(table).typed, call.device.describe(call.name).get("type"))
    else:
        setting = _Setting.parse(table).value
    call.device.set(call.name, setting)
    return call.device.describe(call.name)


def _typed_setting(typed: str | dict[str, str], kind: str | None) -> object:
    """Parse what a user has typed: one text, as `otdp-sim set` takes it, or the keys of a signal."""
    if isinstance(typed, str):
        return parse_value(typed, kind)
    keys = of_signal_kinds().get(typed.get("signal", ""), {}).get("keys", {})
    return parse_keys(typed, keys | {"value": {"type": kind}})


def _inject(call: Call) -> object:
    table = call.table()
    if not isinstance(kind := table.pop("kind", None), str):
        raise BenchError(f'the key "kind" must name one of: {", ".join(call.device.fault_kinds)}')
    if "typed" in table:
        keys = call.device.fault_kinds.get(kind, {}).get("keys", {})
        table = parse_keys(_TypedKeys.parse(table).typed, keys)
        kind = str(table.pop("kind", kind))
    return call.device.inject(kind, **table).describe()


def _send(call: Call) -> object:
    return sending.send(call.bench, call.device.name, _Message.parse(call.table()).text)


def _addresses(call: Call) -> object:
    forms = [*snippets.addresses(call.device.endpoint), *snippets.clients(call.device.endpoint)]
    return [{"label": label, "text": text} for label, text in forms]


def _clear_fault(call: Call) -> None:
    call.device.clear_faults(int(call.name))


def _advance(call: Call) -> object:
    call.bench.advance(_Advance.parse(call.table()).seconds, cancel=call.abandoned)
    return {"now": call.bench.now}


def _set_clock(call: Call) -> None:
    wanted = _Clock.parse(call.table())
    call.bench.set_clock(call.bench.clock if wanted.clock is None else wanted.clock, wanted.speed)


def _health(call: Call) -> object:
    engine = call.bench.engine

    def failures() -> list[str]:
        found = [engine.failure, *(runner.failure for runner in engine.runners.values())]
        return [failure for failure in found if failure]

    try:
        found = engine.change(failures)
    except BenchError as error:
        found = [str(error)]
    if found:
        # Encoding and decoding replaces any lone surrogate, which could not be sent as UTF-8.
        raise web.HTTPServiceUnavailable(text="; ".join(found).encode(errors="replace").decode())
    return {"status": "ok"}


def _description(_: Call) -> object:
    import yaml

    return yaml.safe_load((resources.files(__package__) / "openapi.yaml").read_bytes())


ROUTES: dict[str, Callable[[Call], object]] = {
    "GET health": _health,
    "GET openapi.json": _description,
    "GET status": lambda call: whole_status(call.bench, call.request.app[ID]),
    "GET log": _log,
    "GET recording": _recording,
    "GET bench.toml": _bench_file,
    "GET signal-kinds": lambda _: of_signal_kinds(),
    "POST advance": _advance,
    "PUT clock": _set_clock,
    "POST reset": lambda call: call.bench.reset(),
    "POST devices/{device}/reset": lambda call: call.device.reset(),
    "GET devices/{device}/addresses": _addresses,
    "POST devices/{device}/send": _send,
    "GET devices/{device}/values/{name}": lambda call: call.device.describe(call.name),
    "PUT devices/{device}/values/{name}": _set,
    "GET devices/{device}/fault-kinds": lambda call: call.device.fault_kinds,
    "GET devices/{device}/faults": lambda call: [fault.describe() for fault in call.device.faults],
    "POST devices/{device}/faults": _inject,
    "DELETE devices/{device}/faults": lambda call: call.device.clear_faults(),
    "DELETE devices/{device}/faults/{name:[0-9]{1,9}}": _clear_fault,
}
