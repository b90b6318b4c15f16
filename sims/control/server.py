"""The control server's address and thread. It listens at once, and loads aiohttp for its first client."""

import asyncio
import selectors
import socket
import threading
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self

from sims.control.registry import registered
from virtual_bus.errors import BenchError

if TYPE_CHECKING:
    from sims import Bench

USUAL_PORT = 5550
"""Used if it is free and the bench is not private, so that an open page still works after a restart."""


class ControlServer:
    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        with ExitStack() as resources:
            try:
                self._socket = resources.enter_context(_listen(private=bench.engine.private))
                self._stopping, stop = map(resources.enter_context, socket.socketpair())
                self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
                resources.enter_context(registered(self.url))
            except OSError as error:
                raise BenchError(f"cannot start the control server: {error}") from None
            thread = threading.Thread(target=self._run, name="otdp-sim-control", daemon=True)
            thread.start()
            resources.callback(thread.join, 2)
            resources.callback(stop.send, b"\0")
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _run(self) -> None:
        with selectors.DefaultSelector() as selector:
            for readable in (self._socket, self._stopping):
                selector.register(readable, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select()]
        if self._stopping not in ready:
            asyncio.run(self._serve())

    async def _serve(self) -> None:
        from aiohttp import web

        from sims.control.api import application

        runner = web.AppRunner(
            application(self._bench),
            access_log=None,
            auto_decompress=False,
            shutdown_timeout=0.1,
            handler_cancellation=True,
        )
        await runner.setup()
        await web.SockSite(runner, self._socket).start()
        stopped = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._stopping, stopped.set)
        await stopped.wait()
        asyncio.get_running_loop().remove_reader(self._stopping)
        await runner.cleanup()


def _listen(*, private: bool) -> socket.socket:
    if not private:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", USUAL_PORT))
    return socket.create_server(("127.0.0.1", 0))
