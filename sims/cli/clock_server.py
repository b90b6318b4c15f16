"""Offers the clock `auto` to a COMMAND. Its Python processes may have the clock one after another."""

import json
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sims.bench.engine import Engine
from sims.bench.timekeeper import USE_SPEED, BenchTimekeeper
from sims.client.clock.channel import ANSWER, LONGEST_DESCRIPTION, NO_LIMIT, REQUEST, VARIABLE
from sims.client.clock.timekeeper import Request
from virtual_bus.errors import BenchError, ModelError
from virtual_bus.system.native import peer_has_closed

_TICK_S = 0.05
"""How often the links are served while no process has the clock."""
_SECRET_PATIENCE_S = 5
_LATEST_TIME = 1 << 62


@contextmanager
def offered(engine: Engine) -> Iterator[dict[str, str]]:
    """Offer the clock within the block, and yield the variable by which a program finds it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = _ClockServer(BenchTimekeeper(engine), listener)
        try:
            yield {VARIABLE: f"{listener.getsockname()[1]}:{server.secret}"}
        finally:
            server.close()
        server.require_a_follower()


class _ClockServer:
    def __init__(self, timekeeper: BenchTimekeeper, listener: socket.socket) -> None:
        self.secret = secrets.token_hex(16)
        self._timekeeper = timekeeper
        self._listener = listener
        self._handing_over = threading.Lock()
        self._holder: tuple[socket.socket, threading.Thread] | None = None
        """The channel of the process that has the clock or had it last, and the thread that serves it."""
        self._is_closed = False
        self._door = threading.Thread(target=self._accept, name="otdp-sim clock", daemon=True)
        self._door.start()

    def close(self) -> None:
        with self._handing_over:
            self._is_closed = True

    def require_a_follower(self) -> None:
        if not self._holder:
            self._timekeeper.refuse(
                'no process of the command has followed the clock "auto". Only a Python that has otdp-sim '
                f"installed and reads PYTHONPATH can; for any other program, {USE_SPEED}"
            )

    def _accept(self) -> None:
        self._listener.settimeout(_TICK_S)
        # The listener and the bench are closed when the command has ended.
        with suppress(OSError, BenchError, ModelError):
            while not self._is_closed:
                try:
                    link, _ = self._listener.accept()
                except TimeoutError:
                    with self._handing_over:
                        if not self._is_closed and not (self._holder and self._holder[1].is_alive()):
                            self._timekeeper.serve_between_programs()
                    continue
                threading.Thread(target=self._meet, args=[link], name="otdp-sim clock", daemon=True).start()

    def _meet(self, link: socket.socket) -> None:
        with link, suppress(OSError, BenchError, ModelError):
            link.settimeout(_SECRET_PATIENCE_S)
            if secrets.compare_digest(link.recv(len(self.secret)), self.secret.encode()) and self._take(link):
                try:
                    self._serve(link)
                finally:
                    self._timekeeper.count_from_here()

    def _take(self, link: socket.socket) -> bool:
        """Give the clock to this process, unless another still has it."""
        with self._handing_over:
            if self._holder:
                channel, thread = self._holder
                if channel.fileno() >= 0 and not peer_has_closed(channel):
                    return False
                thread.join()
            self._holder = link, threading.current_thread()
            return True

    def _serve(self, link: socket.socket) -> None:
        link.settimeout(None)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(json.dumps(self._timekeeper.terms._asdict()).encode() + b"\n")
        while len(message := link.recv(REQUEST.size, socket.MSG_WAITALL)) == REQUEST.size:
            serial, until, stops_at_news, connections, length = REQUEST.unpack(message)
            if length > LONGEST_DESCRIPTION or until > _LATEST_TIME:
                return
            if length:
                self._timekeeper.report_hang(link.recv(length, socket.MSG_WAITALL).decode(errors="replace"))
            request = Request(None if until == NO_LIMIT else until, stops_at_news, connections)
            link.sendall(ANSWER.pack(serial, *self._timekeeper.run(request)))
