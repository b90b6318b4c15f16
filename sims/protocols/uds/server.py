"""The rules that all services share: sessions, the order of checks, the suppress bit and slow answers."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar

from sims.protocols.uds.codes import (
    DEFAULT_SESSION,
    NEGATIVE,
    POSITIVE,
    SUPPRESS,
    UNSENT_IF_FUNCTIONAL,
    NegativeResponse,
    Nrc,
    Sid,
    code_name,
    require,
    require_length,
    service_name,
)
from sims.protocols.uds.faults import Pending, Refusing
from sims.protocols.uds.node import Request, UdsNode
from sims.protocols.uds.services import Service, services_of
from virtual_bus import Option, Value
from virtual_bus.model.surroundings import Process
from virtual_bus.time.timeline import Timer

_KEEP_ALIVE = bytes([Sid.TesterPresent, SUPPRESS])


@dataclass
class _Job:
    """A request that has yet to get its final response."""

    request: Request
    wants_silence: bool = False
    """Whether the request has the suppress bit, which asks for no positive response."""
    was_pending: bool = False
    """Whether "response pending" has been sent. The client then gets the final response in any case."""
    reminder: Timer | None = None


class UdsServer(UdsNode):
    """An ECU with no services. It works on one request at a time."""

    p2_ms = Option(50, minimum=1, maximum=0xFFFF)
    p2_star_ms = Option(5000, minimum=10, maximum=0xFFFF * 10, resolution=10)
    session_timeout_ms = Option(5000.0, minimum=1, maximum=86_400_000)
    """The silence (S3) after which the ECU returns to the default session."""

    active_session = Value(DEFAULT_SESSION, minimum=1, maximum=0x7E)
    security_level = Value(0, minimum=0, maximum=0x7D)
    """The level that is unlocked, as the sub-function that asks for its seed. It is 0 while none is."""

    faults: ClassVar = {
        "negative_response": "The request has no effect, and gets the negative response `code`.",
        "response_pending": 'The request takes `ms` longer, and gets "response pending" meanwhile.',
        "no_response": "The request takes effect, and gets no final response.",
    }

    _job: _Job | None = None
    _session_timer: Timer | None = None
    _must_reset = False
    _services: ClassVar[dict[int, tuple[Service, str]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._services = services_of(cls)

    # Sessions

    def enter_session(self, session: int) -> None:
        """Begin a session, at a client's request or after a time-out, and lock the ECU."""
        self.active_session = session
        self.security_level = 0

    def reset_after_response(self) -> None:
        """Restart the ECU once the request in hand has been answered."""
        self._must_reset = True

    def value_was_set(self, name: str) -> None:
        if name == "active_session":
            self._keep_session()

    def transfer_ended(self) -> None:
        self._keep_session()

    def _keep_session(self) -> None:
        """Restart the timer S3. When it runs out, the ECU returns to the default session."""
        if self._session_timer:
            self._session_timer.cancel()
        if self.active_session != DEFAULT_SESSION:
            self._session_timer = self.after(self.session_timeout_ms / 1000, self._time_out)

    def _time_out(self) -> None:
        if self._job or self.is_transferring:
            return  # The timer restarts when the request or the transfer ends.
        self.note(f"left session {self.active_session}: no request for {self.session_timeout_ms:g} ms (S3)")
        self.enter_session(DEFAULT_SESSION)

    # Requests

    def take_request(self, request: Request) -> None:
        with self._about(request.frame):
            if not self._job and not self.is_responding:
                self._begin(_Job(request))
            elif request.data == _KEEP_ALIVE:
                pass  # The session cannot time out while the ECU is busy, so a keep-alive needs no action.
            elif self.is_responding:
                self._ignore("ignored a request, because the last response is still on its way")
            else:
                self._respond(request, bytes([NEGATIVE, request.data[0], Nrc.BUSY_REPEAT_REQUEST]))

    def _begin(self, job: _Job) -> None:
        faults = self.device_runner.faults
        if isinstance(fault := faults.triggered("response_pending"), Pending):
            self._job = job
            self._say_pending(job)
            self.after(fault.ms / 1000, lambda: self._serve(job))
        else:
            self._serve(job)

    def _serve(self, job: _Job) -> None:
        self._job = None  # A service that raises must not leave the ECU busy.
        with self._about(job.request.frame):
            try:
                result = self._call_service(job)
            except NegativeResponse as refusal:
                result = refusal
            if not isinstance(result, Generator):
                self._finish(job, result)
                return
        self._job = job
        if not job.reminder:
            job.reminder = self.after(self.p2_ms / 2000, lambda: self._say_pending(job))
        self.device_runner.process(self._await_service(job, result), job.request.frame)

    def _call_service(self, job: _Job) -> object:
        """Make the checks that all services share, in the order of ISO 14229-1, and then call the service."""
        number, data = job.request.data[0], job.request.data[1:]
        if isinstance(fault := self.device_runner.faults.triggered("negative_response"), Refusing):
            raise NegativeResponse(fault.code)
        require(number in self._services, Nrc.SERVICE_NOT_SUPPORTED)
        service, method = self._services[number]
        job.wants_silence = service.subfunctions is not None and bool(data and data[0] & SUPPRESS)
        is_in_session = service.sessions is None or self.active_session in service.sessions
        require(is_in_session, Nrc.SERVICE_NOT_SUPPORTED_IN_ACTIVE_SESSION)
        self._require_security(service.security)
        if service.subfunctions is not None:
            require_length(data)
            data = bytes([data[0] & ~SUPPRESS]) + data[1:]
            require(data[0] in service.subfunctions, Nrc.SUB_FUNCTION_NOT_SUPPORTED)
        return getattr(self, method)(data)

    def _require_security(self, level: int) -> None:
        require(level in (0, self.security_level), Nrc.SECURITY_ACCESS_DENIED, f"level {level} is locked")

    def _await_service(self, job: _Job, work: Process[Any]) -> Process[None]:
        try:
            result = yield from work
        except NegativeResponse as refusal:
            result = refusal
        finally:
            self._job = None
        self._finish(job, result)

    # Responses

    def _say_pending(self, job: _Job) -> None:
        if job is self._job:
            job.was_pending = True
            job.reminder = self.after(self.p2_star_ms / 2000, lambda: self._say_pending(job))
            self._respond(job.request, bytes([NEGATIVE, job.request.data[0], Nrc.RESPONSE_PENDING]))

    def _finish(self, job: _Job, result: object) -> None:
        if job.reminder:
            job.reminder.cancel()
        self._keep_session()
        response = self._response_to(job, result)
        if response and not self.fault("no_response"):
            self._respond(job.request, response)
        if self._must_reset:
            self._stop_listening()
            self.device_runner.client.when_sent(self.device_runner.power_cycle)

    def _response_to(self, job: _Job, result: object) -> bytes | None:
        if isinstance(result, NegativeResponse):
            return self._negative_response_to(job, result)
        number = job.request.data[0]
        if not isinstance(result, bytes | bytearray):
            raise TypeError(f"{service_name(number)} must return bytes, not {type(result).__name__}")
        if len(result) >= self.longest_message:
            reason = f"its {len(result) + 1} bytes are more than the option longest_message allows"
            return self._negative_response_to(job, NegativeResponse(Nrc.RESPONSE_TOO_LONG, reason))
        return None if job.wants_silence and not job.was_pending else bytes([number | POSITIVE]) + result

    def _negative_response_to(self, job: _Job, refusal: NegativeResponse) -> bytes | None:
        number = job.request.data[0]
        line = f"{service_name(number)}: {code_name(refusal.code)}"
        if job.request.is_functional and refusal.code in UNSENT_IF_FUNCTIONAL and not job.was_pending:
            line += ", which is not sent in answer to a functional request"
            # With the suppress bit, success is silent too. The client is thus misled, which fails the run,
            # unless the request may have been meant for another device on the bus.
            if job.wants_silence and not self.device_runner.shares_a_line:
                self._ignore(line)
            else:
                self.note(line)
            return None
        if refusal.reason:
            self.note(f"{line}: {refusal.reason}")
        return bytes([NEGATIVE, number, refusal.code])
