"""The web application: the routes, the page's files, and the guard that stands before them all."""

import asyncio
import threading
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from importlib import resources
from weakref import WeakSet

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from sims.bench import Bench
from sims.bench.bench import UnknownDevice
from sims.control import SERVER
from sims.control.access import TOKEN_VARIABLE, Access
from sims.control.events import push
from sims.control.routes import ID, ROUTES, Call
from sims.control.rows import Rows
from virtual_bus.errors import BenchError
from virtual_bus.links.net.gate import Gate

_LARGEST_BODY = 1 << 20
_PREFIX = "/api/v1/"

_HEADERS = {
    "Server": SERVER,
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def application(bench: Bench, access: Access, stop: Callable[[], Awaitable[str | None]]) -> web.Application:
    """Build the web application for a bench.

    `stop` stops the bench, waits until its addresses are free, and returns the failure's message, or None.
    """

    async def stopped(_: web.Request) -> web.Response:
        return web.json_response({"failure": await stop()})

    async def changes(request: web.Request) -> web.StreamResponse:
        call = Call(bench, request, b"", threading.Event())
        call.takes("after", "device", "text")
        rows = Rows(bench, request.query.get("device"), request.query.get("text", ""), call.count("after"))
        try:
            return await push(request, bench, app[ID], rows)
        finally:
            # Each letter typed into the filter opens a new stream. Searches of a full log must not pile up.
            rows.abandon()

    public: set[Handler] = set()
    # With real hardware and no token, only the user who started the bench is admitted. With a token, that
    # check is skipped: the user gave the token out, and its holder may be on another host.
    gate = Gate("the control address") if bench.engine.reaches_hardware and not access.token else None
    app = web.Application(middlewares=[_guard(access, public, gate)], client_max_size=_LARGEST_BODY)
    app.on_response_prepare.append(_add_headers)
    app[ID] = uuid.uuid4().hex
    # A long advance must not keep other callers waiting, so advances queue for a thread of their own.
    advancing = ThreadPoolExecutor(1)
    for route, action in ROUTES.items():
        method, path = route.split()
        executor = advancing if path == "advance" else None
        app.router.add_route(method, _PREFIX + path, _handler(bench, action, executor))
    app.router.add_route("GET", f"{_PREFIX}events", changes)
    app.router.add_route("POST", f"{_PREFIX}stop", stopped)
    for file in (resources.files(__package__) / "page").iterdir():
        public.add(page := _file(file.read_bytes(), _PAGE_TYPES[file.name.rpartition(".")[2]]))
        app.router.add_get("/" + file.name.removesuffix("index.html"), page)
    return app


def _handler(bench: Bench, action: Callable[[Call], object], executor: Executor | None) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        call = Call(bench, request, await request.read(), threading.Event())
        try:
            result = await asyncio.get_running_loop().run_in_executor(executor, action, call)
        finally:
            # If the client has left, this cancels an `advance` that is still running.
            call.abandoned.set()
        if isinstance(result, web.Response):
            return result
        return web.json_response({} if result is None else result)

    return handle


def _file(content: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if response.status == web.HTTPUnauthorized.status_code:
        response.headers["WWW-Authenticate"] = "Bearer"


def _guard(access: Access, public: set[Handler], gate: Gate | None) -> Middleware:
    """Make the middleware that admits or refuses each request, and turns errors into JSON responses.

    The `public` handlers need no token, because the page must load before it can ask the user for one.
    """

    owners_connections: WeakSet[asyncio.Transport] = WeakSet()

    def admit_user(connection: asyncio.Transport | None) -> None:
        """Refuse a connection from another user, if there is a `gate`. An admitted one is remembered."""
        if gate is None or connection in owners_connections:
            return
        if connection is None:
            raise web.HTTPForbidden(text="the client has left")
        if refusal := gate.refusal(connection.get_extra_info("socket")):
            raise web.HTTPForbidden(text=refusal)
        owners_connections.add(connection)

    def admit(request: web.Request) -> None:
        admit_user(request.transport)
        host, bearer = (request.headers.get(name, "") for name in ("Host", "Authorization"))
        if not access.admits_host(host):
            raise web.HTTPForbidden(text=f"the Host must be {access.hosts}")
        # A browser names the calling page in Origin. A request without that header passes this check.
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="no page but the bench's own may call it")
        if request.match_info.handler not in public and not access.admits_bearer(bearer):
            cause = "that is not the bench's token" if bearer else "the bench needs a bearer token"
            raise web.HTTPUnauthorized(text=f"{cause}; give the {TOKEN_VARIABLE} that it was started with")
        if (request.content_length or 0) > _LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(_LARGEST_BODY, request.content_length or 0)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            admit(request)
            return await handler(request)
        except web.HTTPException as error:
            status, cause = error.status, error.text
        except BenchError as error:
            status, cause = 404 if isinstance(error, UnknownDevice) else 400, str(error)
        except ConnectionError:
            status, cause = 400, "the body was cut short"
        except UnicodeEncodeError:
            status, cause = 400, "the body holds half a surrogate pair"
        except RecursionError:
            status, cause = 400, "the body is nested too deeply"
        return web.json_response({"error": cause}, status=status)

    return guard
