"""A run as Opentrons' server keeps it: a status that actions change, and its latest commands."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sims.pipetting.robot.commands import Commands
from sims.pipetting.robot.http import HttpError
from virtual_bus.errors import quote

_KEPT_COMMANDS = 1000
"""How many of its latest commands a run remembers, and how many of its actions (play, pause and stop)."""

Work = Callable[[], tuple[float, dict[str, Any]]]
"""Carries out a command. It returns the command's end time, and its status with its result or error."""


class Status(StrEnum):
    IDLE = "idle"
    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"


_AFTER = {"play": Status.RUNNING, "pause": Status.PAUSED, "stop": Status.STOPPED}
_CANCELLED = {"status": "failed", "error": {"errorType": "RunStoppedError", "detail": "the run was stopped"}}


@dataclass
class _Command:
    kind: str
    waits_for_play: bool
    work: Work | None
    """The work that is still to do, or None once the command has left the queue."""
    ends: float = 0.0
    outcome: dict[str, Any] | None = None


class Run:
    def __init__(self, id: str, commands: Commands) -> None:
        self.id, self.commands = id, commands
        self.status = Status.IDLE
        self._actions: list[dict[str, str]] = []
        self._latest: dict[str, _Command] = {}
        self._count = 0

    @property
    def is_active(self) -> bool:
        return self.status in (Status.RUNNING, Status.PAUSED)

    def describe(self, *, current: bool) -> dict[str, Any]:
        return {
            "id": self.id,
            "status": self.status,
            "current": current,
            "actions": self._actions,
            "errors": [],
        }

    def act(self, action: str) -> dict[str, str]:
        if self.status is Status.STOPPED or (action == "pause" and self.status is not Status.RUNNING):
            raise HttpError(409, f"cannot {action} a run that is {self.status}", "RunActionNotAllowed")
        self.status = _AFTER[action]
        record = {"id": self._new_id("action"), "actionType": action}
        self._actions = [*self._actions, record][-_KEPT_COMMANDS:]
        for command in self._latest.values():
            self._start(command)
        return record

    def enqueue(self, kind: str, intent: object, work: Work) -> str:
        """Add a command and return its ID. It starts at once, unless it must wait for `play`."""
        if self.status is Status.STOPPED:
            raise HttpError(409, f"{quote(self.id)} has stopped; POST /runs starts another", "RunStopped")
        if self.is_active and intent == "setup":
            raise HttpError(
                409, 'after "play", a command cannot have the intent "setup"', "SetupCommandNotAllowed"
            )
        if len(self._latest) >= _KEPT_COMMANDS:
            if self._latest[oldest := next(iter(self._latest))].work:
                raise HttpError(409, f"at most {_KEPT_COMMANDS} commands can wait for play")
            del self._latest[oldest]
        command_id = self._new_id("command")
        command = self._latest[command_id] = _Command(kind, intent == "protocol", work)
        self._start(command)
        return command_id

    def command(self, command_id: str, now: float) -> dict[str, Any]:
        if not (command := self._latest.get(command_id)):
            detail = f"there is no command {quote(command_id)} among the last {_KEPT_COMMANDS}"
            raise HttpError(404, detail, "CommandNotFound")
        outcome = command.outcome or {"status": "queued"}
        # The work is done as soon as the command starts, but its outcome is hidden until its end time.
        if now < command.ends:
            outcome = {"status": "running"}
        return {"id": command_id, "commandType": command.kind, **outcome}

    def _start(self, command: _Command) -> None:
        must_wait = self.status is Status.PAUSED or (self.status is Status.IDLE and command.waits_for_play)
        if command.work and not must_wait:
            if self.status is Status.STOPPED:
                command.outcome = _CANCELLED
            else:
                command.ends, command.outcome = command.work()
            command.work = None

    def _new_id(self, kind: str) -> str:
        self._count += 1
        return f"{kind}-{self._count}"
