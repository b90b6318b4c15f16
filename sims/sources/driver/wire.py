"""A VISA library with nothing behind it. It notes what a driver writes, and tries replies on the driver."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import pyvisa
from pyvisa.constants import ResourceAttribute, StatusCode
from pyvisa.highlevel import VisaLibraryBase
from pyvisa.util import LibraryPath

from sims.devices.memory import COMMON_REPLIES, ERROR_QUERIES, NO_ERROR, canonical
from sims.sources.driver.table import ECHO, Terminators

Slot = tuple[str, int]
"""A request, and the index of one line of its reply."""

_MOST_CALLS = 50_000
_MOST_REPEATS = 300
_MOST_LINES = 4
_MOST_REPAIRS = 40
_WIDE_LIMIT = "1000000000"
"""The answer to a driver that asks the instrument for the upper limit of a setting."""


class _Endless(BaseException):
    """The driver polls for a reply that it does not get. A driver's `except Exception` must not hide this."""


class Outcome(NamedTuple):
    """What came of one call into the driver."""

    result: Any
    error: BaseException | None
    writes: list[str]
    reads: dict[Slot, str]

    def lines(self, request: str) -> tuple[str, ...]:
        return tuple(line for (each, _), line in self.reads.items() if each == request)


class Wire:
    def __init__(self, given: Mapping[str, str]) -> None:
        self.known: dict[Slot, str] = {}
        """The replies that have satisfied the driver."""
        self.usual = "0"
        """The reply to try first on a new request."""
        self.resource: Any = None
        self._given = {canonical(query): reply for query, reply in given.items()}
        self._standard = COMMON_REPLIES | dict.fromkeys(ERROR_QUERIES, NO_ERROR)
        self._lucky = deque[str](maxlen=1)
        """The guess that last worked, which is tried first in the next search."""
        self._effort_left = 0
        self._begin({})
        self._replace_visa()

    @property
    def terminators(self) -> Terminators:
        return Terminators(self.resource.write_termination or "", self.resource.read_termination or "")

    def run(self, action: Callable[[], Any], trial: Mapping[Slot, str] | None = None) -> Outcome:
        """Call into the driver. The replies of `trial` outrank the known ones."""
        self._begin(trial or {})
        try:
            return Outcome(action(), None, self._writes, self._reads)
        except (Exception, SystemExit, _Endless) as error:
            return Outcome(None, error, self._writes, self._reads)

    def satisfy(
        self, action: Callable[[], Any], guesses: Callable[[Slot], Iterable[str]], effort: int
    ) -> Outcome:
        """Look for replies with which `action` ends well, and keep them.

        The search ends once the driver has made `effort` reads and writes.
        """
        outcome = self.run(action)
        self._effort_left = effort
        for _ in range(_MOST_REPAIRS):
            if not outcome.error or not (better := self._repair(action, outcome, guesses)):
                break
            outcome = better
        if not outcome.error:
            self.known.update(outcome.reads)
        return outcome

    def _repair(
        self, action: Callable[[], Any], failed: Outcome, guesses: Callable[[Slot], Iterable[str]]
    ) -> Outcome | None:
        """Change one reply, so that the driver ends well or at least gets further."""
        slots = list(failed.reads)[:-4:-1]
        slots += [slot for slot in failed.reads if "IDN" in slot[0].upper() and slot not in slots]
        further = None
        for slot in slots:
            for guess in dict.fromkeys([*self._lucky, *guesses(slot)]):
                if self._effort_left <= 0:
                    return further
                outcome = self.run(action, failed.reads | {slot: guess})
                self._effort_left -= self._calls
                if not outcome.error:
                    if guess not in self._lucky and "IDN" not in slot[0].upper():
                        self._lucky.appendleft(guess)
                    return outcome
                if _progress(outcome) > _progress(further or failed):
                    further = outcome
                    if len(outcome.reads) > len(failed.reads) + 1:
                        return further
            if further:
                break
        return further

    def _begin(self, trial: Mapping[Slot, str]) -> None:
        self._trial = trial
        self._writes: list[str] = []
        self._reads: dict[Slot, str] = {}
        self._slot: Slot = ("", 0)
        self._unread = b""
        self._calls = 0

    def _write(self, data: bytes) -> None:
        self._calls += 1
        if self._calls > _MOST_CALLS or len(self._writes) > _MOST_REPEATS + 3 * len(set(self._writes)):
            raise _Endless("it never stops asking")
        text = data.decode("latin-1").removesuffix(self.terminators.request)
        for request in filter(None, map(str.strip, text.split("\n"))):
            self._writes.append(request)
            self._slot, self._unread = (request, 0), b""

    def _read(self, count: int) -> tuple[bytes, StatusCode]:
        request, index = slot = self._slot
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise _Endless("it never stops reading")
        if not self._unread:
            # A driver that reads byte by byte, or without having asked, is waiting for silence.
            if not request or index >= _MOST_LINES or (index and count == 1):
                raise pyvisa.VisaIOError(StatusCode.error_timeout)
            key = canonical(request)
            usual = _WIDE_LIMIT if re.search(r"\? ?MAX|MAX(IMUM)?\?", key) else self.usual
            line = self._trial.get(slot, self.known.get(slot, self._standard.get(key, usual)))
            self._reads[slot] = line = self._given.get(key, line)
            self._slot = request, index + 1
            text = line.replace(ECHO, request) + (self.terminators.reply or "\n")
            self._unread = text.encode("latin-1", "replace")
        data, self._unread = self._unread[:count], self._unread[count:]
        return data, StatusCode.success_max_count_read if self._unread else StatusCode.success

    def _replace_visa(self) -> None:
        """Give every resource manager this wire, whichever library and name the driver asks for."""
        attributes: dict[Any, Any] = {}

        def succeed(*arguments: Any) -> StatusCode:
            return StatusCode.success

        def write(_: Any, session: int, data: bytes) -> tuple[int, StatusCode]:
            self._write(bytes(data))
            return len(data), StatusCode.success

        def open_session(_: Any, session: int, name: str, *arguments: Any) -> tuple[int, StatusCode]:
            attributes[ResourceAttribute.resource_name] = name
            return 2, StatusCode.success

        def set_attribute(_: Any, session: int, key: Any, state: Any) -> StatusCode:
            is_socket = attributes[ResourceAttribute.resource_name].endswith("SOCKET")
            if is_socket and key == ResourceAttribute.send_end_enabled:  # As PyVISA-py does.
                raise pyvisa.VisaIOError(StatusCode.error_nonsupported_attribute)
            attributes[key] = state
            return StatusCode.success

        idle = ("close", "clear", "flush", "disable_event", "discard_events", "assert_trigger", "unlock")
        methods = dict.fromkeys(idle, succeed) | {
            "get_library_paths": staticmethod(lambda: (LibraryPath("study"),)),
            "open_default_resource_manager": lambda _: (1, StatusCode.success),
            "list_resources": lambda *_: (),
            "open": open_session,
            "write": write,
            "read": lambda _, session, count: self._read(count),
            "read_stb": lambda *_: (0, StatusCode.success),
            "get_attribute": lambda _, session, key: (attributes.get(key, 0), StatusCode.success),
            "set_attribute": set_attribute,
        }
        library = type("StudyLibrary", (VisaLibraryBase,), methods)()
        manager: Any = pyvisa.ResourceManager
        new_manager, open_resource = manager.__new__, manager.open_resource

        def open_and_keep(*arguments: Any, **settings: Any) -> Any:
            self.resource = open_resource(*arguments, **settings)
            return self.resource

        manager.__new__ = staticmethod(lambda cls, *_, **__: new_manager(cls, library))
        manager.open_resource = open_and_keep


def _progress(outcome: Outcome) -> tuple[int, int]:
    """How far the driver got, as a key by which to compare outcomes.

    The first item counts its distinct requests and the lines that it read. The second is the line number at
    which its constructor failed, or 0.
    """
    if isinstance(outcome.error, _Endless):
        return 0, 0
    lines, trace = [], outcome.error and outcome.error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_name == "__init__":
            lines.append(trace.tb_lineno)
        trace = trace.tb_next
    return len(set(outcome.writes)) + len(outcome.reads), lines[0] if lines else 0
