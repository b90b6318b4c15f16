"""The control server's address and thread. It listens at once, and loads aiohttp for its first client."""

import asyncio
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self

from sims.control.access import Listening
from sims.files.registry import registered
from virtual_bus.errors import BenchError
from virtual_bus.links.net.tcp import reachable

if TYPE_CHECKING:
    from sims import Bench

USUAL_PORT = 5550
"""The default port. It is fixed so that a live page left open in a browser finds a restarted bench.

Any free port is used instead if this one is taken, or if the bench is `private`, which means that its default
addresses must not collide with those of other benches.
"""


class ControlServer:
    def __init__(
        self, bench: "Bench", listening: Listening | None = None, stop: Callable[[], object] | None = None
    ) -> None:
        """Start listening, and register the address so that commands can find the bench.

        The callback `stop` asks the bench's owner to close the bench, and then to close this server.
        """
        self._bench = bench
        self._stop = stop
        self._failure: str | None = None
        with ExitStack() as resources:
            self._socket, self._access = listening or _listen(private=bench.engine.private)
            resources.enter_context(self._socket)
            try:
                self._closing, close = map(resources.enter_context, socket.socketpair())
            except OSError as error:
                raise BenchError(f"cannot start the control server: {error}") from None
            self.url = f"http://{reachable(self._socket)[2]}"
            thread = threading.Thread(target=self._run, name="otdp-sim-control", daemon=True)
            thread.start()
            # These run in reverse order on closing: one byte wakes the thread through `_closing`, and the
            # thread then has up to 2 seconds to end.
            resources.callback(thread.join, 2)
            resources.callback(close.send, b"\0")
            resources.enter_context(registered(self.url))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Close the server. A client that has asked for the stop gets `error` in its answer."""
        self._failure = str(error) if error else None
        self._resources.close()

    def _run(self) -> None:
        """Wait for the first client and then serve, unless the server is closed before a client comes."""
        with selectors.DefaultSelector() as selector:
            for readable in (self._socket, self._closing):
                selector.register(readable, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select()]
        if self._closing not in ready:
            asyncio.run(self._serve())

    async def _serve(self) -> None:
        from aiohttp import web

        from sims.control.api import application

        closed = asyncio.Event()

        async def stop() -> str | None:
            if not self._stop:
                raise BenchError("this bench ends with the program that made it")
            self._stop()
            await closed.wait()
            return self._failure

        runner = web.AppRunner(
            application(self._bench, self._access, stop),
            access_log=None,
            auto_decompress=False,
            shutdown_timeout=0.1,
            handler_cancellation=True,
        )
        await runner.setup()
        site = web.SockSite(runner, self._socket)
        await site.start()
        self._closing.setblocking(False)
        await asyncio.get_running_loop().sock_recv(self._closing, 1)
        await site.stop()
        closed.set()
        await runner.cleanup()


def _listen(*, private: bool) -> Listening:
    if not private:
        with suppress(BenchError):
            return Listening.at(f"127.0.0.1:{USUAL_PORT}")
    return Listening.at("127.0.0.1:0")
