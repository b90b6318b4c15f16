"""The routes of the control API, each a translation to one call on a `Bench`. `openapi.yaml` describes them.

Nothing that a request names is ever loaded or opened.
"""

import json
import re
import threading
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

from aiohttp import web

from sims.bench import Bench, DeviceHandle
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.schema import Table

ID = web.AppKey("id", str)
"""A random ID, by which an open page notices that the bench has been restarted."""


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

    def count(self, key: str) -> int:
        text = self.request.query.get(key, "0")
        if not re.fullmatch("[0-9]{1,18}", text):
            raise BenchError(f"{key}: expected a whole number, found {quote(text)}")
        return int(text)


class _Setting(Table):
    value: Any


class _Advance(Table):
    seconds: float


class _Clock(Table):
    clock: str | None = None
    speed: float | None = None


def _log(call: Call) -> object:
    for key in call.request.query:
        if key not in (known := ("after", "last", "device")):
            raise unknown("parameter", key, known)
    entries = call.bench.log(after=call.count("after"))
    if "device" in call.request.query:
        device = call.bench[call.request.query["device"]]
        entries = [entry for entry in entries if entry.device == device.name]
    return [_entry(entry) for entry in entries[-call.count("last") :]]


def _entry(entry: Entry) -> dict[str, Any]:
    exact = {"hex": entry.data.hex()} if isinstance(entry.data, bytes) else {}
    return {
        "serial": entry.serial,
        "time": entry.time,
        "device": entry.device,
        "connection": entry.connection,
        "kind": entry.kind,
        "text": entry.text,
    } | exact


def _set(call: Call) -> object:
    call.device.set(call.name, _Setting.parse(call.table()).value)
    return call.device.describe(call.name)


def _inject(call: Call) -> object:
    table = call.table()
    if not isinstance(table.get("kind"), str):
        raise BenchError(f'the key "kind" must name one of: {", ".join(call.device.fault_kinds)}')
    return call.device.inject(table.pop("kind"), **table).describe()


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
        raise web.HTTPServiceUnavailable(text="; ".join(found).encode(errors="replace").decode())
    return {"status": "ok"}


def _description(_: Call) -> object:
    import yaml

    return yaml.safe_load((resources.files(__package__) / "openapi.yaml").read_bytes())


ROUTES: dict[str, Callable[[Call], object]] = {
    "GET health": _health,
    "GET openapi.json": _description,
    "GET status": lambda call: call.bench.status() | {"id": call.request.app[ID]},
    "GET log": _log,
    "POST advance": _advance,
    "PUT clock": _set_clock,
    "POST reset": lambda call: call.bench.reset(),
    "POST devices/{device}/reset": lambda call: call.device.reset(),
    "GET devices/{device}/values/{name}": lambda call: call.device.describe(call.name),
    "PUT devices/{device}/values/{name}": _set,
    "GET devices/{device}/fault-kinds": lambda call: call.device.fault_kinds,
    "GET devices/{device}/faults": lambda call: [fault.describe() for fault in call.device.faults],
    "POST devices/{device}/faults": _inject,
    "DELETE devices/{device}/faults": lambda call: call.device.clear_faults(),
    "DELETE devices/{device}/faults/{name:[0-9]{1,9}}": _clear_fault,
}
