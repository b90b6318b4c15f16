"""The clock's channel between a bench and its COMMAND: a TCP connection on loopback.

The program sends a secret from its environment. The bench answers with the `Terms` as a line of JSON, or
hangs up if another process has the clock. From then on, each request of the program's gets one answer.
"""

import atexit
import json
import os
import socket
import struct
import threading
from contextlib import ExitStack

from sims.client.clock.following import following
from sims.client.clock.timekeeper import Progress, Request, Terms
from virtual_bus.errors import BenchError

VARIABLE = "OTDP_SIM_CLOCK"
"""The environment variable that holds the channel's port and its secret, as PORT:SECRET."""
REQUEST = struct.Struct("<Bq?II")
"""A serial number, the fields of a `Request`, and a length. That many bytes follow, and describe a hang."""
ANSWER = struct.Struct("<BqI??")
"""The request's serial number, and the fields of a `Progress`."""
NO_LIMIT = -1
"""Stands for an `until` of None."""
LONGEST_DESCRIPTION = 1 << 16


class RemoteTimekeeper:
    def __init__(self, link: socket.socket, terms: Terms) -> None:
        self.terms = terms
        self._link = link
        self._serial = 0
        self._connections = 0

    def run(self, request: Request) -> Progress:
        self._connections = request.connections
        return self._ask(request, b"")

    def report_hang(self, description: str) -> None:
        request = Request(0, False, self._connections)
        self._ask(request, description.encode(errors="replace")[:LONGEST_DESCRIPTION])

    def _ask(self, request: Request, description: bytes) -> Progress:
        self._serial = (self._serial + 1) % 256
        until = NO_LIMIT if request.until is None else request.until
        fields = self._serial, until, request.stops_at_news, request.connections, len(description)
        try:
            self._link.sendall(REQUEST.pack(*fields) + description)
            # If Ctrl-C has cut the previous request short, its answer comes first.
            while True:
                serial, *progress = ANSWER.unpack(self._link.recv(ANSWER.size, socket.MSG_WAITALL))
                if serial == self._serial:
                    return Progress(*progress)
        except (ConnectionError, struct.error):
            raise BenchError("the bench has stopped") from None


def follow_the_command_clock() -> None:
    """Follow the clock that the environment names until this process ends, unless another process has it."""
    port, _, secret = os.environ[VARIABLE].partition(":")
    with ExitStack() as stack:
        try:
            link = stack.enter_context(socket.create_connection(("127.0.0.1", int(port))))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(secret.encode())
            with link.makefile("rb") as lines:
                line = lines.readline()
        except OSError:  # The bench has ended, or this process is in another network.
            return
        if not line:
            return
        stack.enter_context(following(RemoteTimekeeper(link, Terms(**json.loads(line)))))
        until_exit = stack.pop_all()
    process = os.getpid()

    def leave() -> None:
        if os.getpid() == process:  # A forked child inherits this handler, but not the clock.
            until_exit.close()

    atexit.register(leave)
    threading._register_atexit(_join_threads)  # type: ignore[attr-defined]  # noqa: SLF001


def _join_threads() -> None:
    """Wait for the other threads as Python does at its end, but with a wait that the clock can see."""
    main = threading.current_thread()
    while others := [thread for thread in threading.enumerate() if not thread.daemon and thread is not main]:
        others[0].join()
