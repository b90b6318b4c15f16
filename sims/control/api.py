"""The routes of the control API, each a translation to one call on a `Bench`.

Nothing that a request names is ever loaded or opened, and requests from other web pages are refused.
"""

import asyncio
import json
import re
import threading
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from importlib import resources
from typing import Any, NamedTuple

from aiohttp import web

from sims.bench import Bench, DeviceHandle
from sims.bench.bench import UnknownDevice
from sims.control import SERVER
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.schema import Table

LARGEST_BODY = 1 << 20

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Server": SERVER,
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ID = web.AppKey("id", str)
"""A random ID, by which an open page notices that the bench has been restarted."""

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _Call(NamedTuple):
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
    clock: str
    speed: float | None = None


def _log(call: _Call) -> object:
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


def _set(call: _Call) -> object:
    call.device.set(call.name, _Setting.parse(call.table()).value)
    return call.device.describe(call.name)


def _inject(call: _Call) -> object:
    table = call.table()
    if not isinstance(table.get("kind"), str):
        raise BenchError(f'the key "kind" must name one of: {", ".join(call.device.fault_kinds)}')
    return call.device.inject(table.pop("kind"), **table).describe()


def _advance(call: _Call) -> object:
    call.bench.advance(_Advance.parse(call.table()).seconds, cancel=call.abandoned)
    return {"now": call.bench.now}


def _set_clock(call: _Call) -> None:
    wanted = _Clock.parse(call.table())
    call.bench.set_clock(wanted.clock, wanted.speed)


_ROUTES: dict[str, Callable[[_Call], object]] = {
    "GET status": lambda call: call.bench.status() | {"id": call.request.app[_ID]},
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
    "DELETE devices/{device}/faults/{name:[0-9]{1,9}}": lambda call: call.device.clear_faults(int(call.name)),
}


def application(bench: Bench) -> web.Application:
    app = web.Application(middlewares=[_guard], client_max_size=LARGEST_BODY)
    app[_ID] = uuid.uuid4().hex
    # A long advance must not keep other callers waiting, so advances queue for a thread of their own.
    advancing = ThreadPoolExecutor(1)
    for route, action in _ROUTES.items():
        method, path = route.split()
        executor = advancing if action is _advance else None
        app.router.add_route(method, f"/api/v1/{path}", _handler(bench, action, executor))
    for file in (resources.files(__package__) / "page").iterdir():
        page = _file(file.read_bytes(), _PAGE_TYPES[file.name.rpartition(".")[2]])
        app.router.add_get("/" + file.name.removesuffix("index.html"), page)
    return app


def _handler(bench: Bench, action: Callable[[_Call], object], executor: Executor | None) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        call = _Call(bench, request, await request.read(), threading.Event())
        try:
            result = await asyncio.get_running_loop().run_in_executor(executor, action, call)
        finally:
            call.abandoned.set()
        return web.json_response({} if result is None else result)

    return handle


def _file(content: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    try:
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="the Host must be 127.0.0.1 or localhost")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="no page but the bench's own may call it")
        if (request.content_length or 0) > LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(LARGEST_BODY, request.content_length or 0)
        response = await handler(request)
    except web.HTTPException as error:
        response = web.json_response({"error": error.text}, status=error.status)
    except BenchError as error:
        response = web.json_response(
            {"error": str(error)}, status=404 if isinstance(error, UnknownDevice) else 400
        )
    except ConnectionError:
        response = web.json_response({"error": "the body was cut short"}, status=400)
    except RecursionError:
        response = web.json_response({"error": "the body is nested too deeply"}, status=400)
    response.headers.update(_HEADERS)
    return response
