"""What the node's services, such as its PDOs and its heartbeat, have in common."""

from collections.abc import Callable
from typing import Protocol

from sims.sources.eds.dictionary import Dictionary, ObjectValue
from sims.sources.eds.profile import State
from virtual_bus import CanFrame
from virtual_bus.time.timeline import Timer

MILLISECOND = 1e-3
INHIBIT_UNIT_S = 100e-6


class Node(Protocol):
    """What a service needs of its node."""

    objects: Dictionary
    state: State

    @property
    def node_id(self) -> int: ...
    def publish(self, frame: CanFrame) -> None: ...
    def download(self, value: ObjectValue, data: bytes) -> None: ...
    def lose_contact(self, cause: str) -> None: ...
    def after(self, seconds: float, callback: Callable[[], object]) -> Timer: ...
    def fault(self, kind: str) -> bool: ...
    def note(self, text: str) -> None: ...
    def note_refusal(self, reason: str) -> None: ...


class Countdown:
    """A timer that can be started again, which replaces its earlier deadline."""

    def __init__(self, node: Node, callback: Callable[[], object]) -> None:
        self._node = node
        self._callback = callback
        self._timer: Timer | None = None

    @property
    def is_running(self) -> bool:
        return self._timer is not None and self._timer.active

    def start(self, seconds: float) -> None:
        """A time of 0 switches the timer off, as it does throughout CiA 301."""
        self.stop()
        if seconds:
            self._timer = self._node.after(seconds, self._callback)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
