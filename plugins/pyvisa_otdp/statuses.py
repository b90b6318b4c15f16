"""How `@otdp` reports a status. It does what PyVISA's own methods do, but more quickly.

Each of those would take about a tenth of a whole query to a device in memory.
"""

from pyvisa.constants import StatusCode
from pyvisa_py.highlevel import PyVisaLibrary


class _Ignoring:
    """A block in which some warnings of one session are not issued."""

    __slots__ = ("_ignored", "_warnings")

    def __init__(self, ignored: set[StatusCode], warnings: tuple[StatusCode, ...]) -> None:
        self._ignored = ignored
        self._warnings = warnings

    def __enter__(self) -> None:
        self._ignored.update(self._warnings)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._ignored.difference_update(self._warnings)


class StatusReporter(PyVisaLibrary):  # type: ignore[misc]
    def ignore_warning(self, session: int, *warnings: StatusCode) -> _Ignoring:
        """PyVISA makes every read within this block."""
        return _Ignoring(self._ignore_warning_in_session[session], warnings)

    def _status(self, session: int, status: StatusCode = StatusCode.success) -> StatusCode:
        """Make this the session's last status and return it. An error status raises `VisaIOError`."""
        if status >= 0 and status not in self.issue_warning_on:
            self._last_status = self._last_status_in_session[session] = status
            return status
        return StatusCode(self.handle_return_value(session, status))
