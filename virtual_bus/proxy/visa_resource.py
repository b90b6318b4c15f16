"""A real instrument, opened with PyVISA. Its calls block, so they take turns on a thread of their own."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import pyvisa
from pyvisa.constants import VI_TMO_INFINITE, ResourceAttribute, SerialTermination, StatusCode

from virtual_bus.errors import BenchError
from virtual_bus.time.loop import Loop
from virtual_bus.visa_names import VisaName

USUAL_TIMEOUT_MS = 10_000
_SHORTEST_READ_MS = 20
_LISTEN_S = 0.005
"""How often the thread polls a serial port or a socket, and checks for a close while it waits."""
_CLOSE_S = 15
"""How long `close` waits for the remaining jobs."""
_MESSAGE_CHUNK = (8 << 20) + 1
"""The chunk size for reading a message.

PyVISA-py cuts a USB reply at this size, and overlooks the end of a reply whose length is a multiple of it.
The size is large and odd, so that such a reply is unlikely.
"""
_SOCKET_CHUNK = 1024

logger = logging.getLogger("otdp_sim")


class Job(NamedTuple):
    action: Callable[[], Any]
    """The blocking call, which runs on the instrument's thread."""
    then: Callable[[Any], object]
    """Gets the action's result or exception. It runs on the bench's thread, before the next job begins."""
    is_order: bool = False
    """Whether the client takes it as done once it has been sent, as with a write."""


class Instrument:
    def __init__(self, library: Any, name: VisaName, spelling: str, loop: Loop) -> None:
        try:
            self._resource: Any = pyvisa.ResourceManager(library).open_resource(spelling)
            if name.interface == "ASRL":
                # A serial read must not stop at a terminator, since the bytes are forwarded as they come.
                self._resource.set_visa_attribute(ResourceAttribute.asrl_end_in, SerialTermination.none)
            # With END not suppressed, a read of a socket returns as soon as no more data is waiting.
            elif name.is_stream:
                self._resource.set_visa_attribute(ResourceAttribute.suppress_end_enabled, False)
        except Exception as error:  # Backends raise anything, a bare Exception included.
            raise BenchError(f"cannot open it: {getattr(error, 'strerror', None) or error}") from None
        self.listener: Callable[[Any], object] | None = None
        """If set, this function gets what a serial port or a socket sends between jobs."""
        self.lost_order: str | None = None
        """Why an order did not reach the instrument, if the bench closed before `Job.then` could be told."""
        self._name = name
        self._loop = loop
        self._timeout_ms: int | None = None
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.submit = self._jobs.put
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="otdp-sim visa", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Finish the waiting jobs, so that all that a driver has written reaches the instrument."""
        self._closing = True
        self._jobs.put(None)
        self._thread.join(_CLOSE_S)
        if self._thread.is_alive():
            self.lost_order = "it is still busy"

    # Actions

    def write(self, data: bytes) -> None:
        self._with_timeout(USUAL_TIMEOUT_MS).write_raw(data)

    def clear(self) -> None:
        self._with_timeout(USUAL_TIMEOUT_MS).clear()

    def trigger(self) -> None:
        self._with_timeout(USUAL_TIMEOUT_MS).assert_trigger()

    def poll(self) -> int:
        return int(self._with_timeout(USUAL_TIMEOUT_MS).read_stb())

    def read(self, timeout_ms: int) -> bytes:
        """Read one message, or what has come on a socket. Return no bytes if the time runs out."""
        if self._closing:
            return b""
        resource = self._with_timeout(max(timeout_ms, _SHORTEST_READ_MS))
        try:
            if self._name.is_stream:
                return bytes(resource.visalib.read(resource.session, _SOCKET_CHUNK)[0])
            return bytes(resource.read_raw(_MESSAGE_CHUNK))
        except pyvisa.VisaIOError as error:
            if error.error_code != StatusCode.error_timeout:
                raise
            return b""

    def _listen(self) -> bytes:
        if self._name.interface == "ASRL":
            return bytes(self._with_timeout(USUAL_TIMEOUT_MS).read_bytes(self._resource.bytes_in_buffer))
        with self._resource.ignore_warning(StatusCode.success_max_count_read):
            return self.read(0)

    def _with_timeout(self, timeout_ms: int) -> Any:
        if timeout_ms != self._timeout_ms:
            self._timeout_ms = timeout_ms
            self._resource.timeout = None if timeout_ms >= VI_TMO_INFINITE else timeout_ms
        return self._resource

    # The thread

    def _work(self) -> None:
        """Run the jobs. Between jobs, poll a serial port or a socket, without pausing while data comes."""
        heard = False
        while True:
            try:
                job = self._jobs.get(block=not heard, timeout=_LISTEN_S if self._name.is_stream else None)
            except queue.Empty:
                listener = self.listener
                heard = listener is not None and bool(self._run(Job(self._listen, listener)))
                continue
            if job is None:
                break
            self._run(job)
        with suppress(Exception):  # The connection may have been lost, which has been reported.
            self._resource.close()

    def _run(self, job: Job) -> object:
        """Run a job's action, and wait until the bench's thread has passed the outcome to `job.then`."""
        try:
            outcome = job.action()
        except Exception as error:
            outcome = error
        handed_over = threading.Event()
        was_told = False

        def hand_over() -> None:
            nonlocal was_told
            try:
                if not self._closing:
                    was_told = True
                    self._loop.clock.sync()
                    job.then(outcome)
                    self._loop.clock.sync()
            finally:
                handed_over.set()

        with suppress(RuntimeError):  # The bench's loop has closed.
            self._loop.events.call_soon_threadsafe(hand_over)
        while not self._closing and not handed_over.wait(_LISTEN_S):
            pass
        if not was_told and isinstance(outcome, Exception):
            if job.is_order:
                self.lost_order = self.lost_order or str(outcome)
            else:
                logger.warning("%s: %s", self._name.canonical, outcome)
        return outcome
