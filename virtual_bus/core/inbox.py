"""The requests of one session that wait for their turn at the device, with those that faults hold back."""

from collections import deque
from collections.abc import Callable, Iterable

from virtual_bus.core.delay_queue import DelayQueue
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.model.events import BusEvent, Message
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framed
from virtual_bus.model.surroundings import Action

Request = Framed | CanFrame | BusEvent
"""Whatever takes its turn at the device."""

_MOST_REQUESTS = 256


class Inbox:
    def __init__(
        self, runner: DeviceRunner, act: Callable[[Action], None], moved: Callable[[], None]
    ) -> None:
        """`act` runs a fault's action in its turn, and `moved` is called once late requests have arrived."""
        self.arrived: deque[Request] = deque()
        """The requests that have reached the device."""
        self.delayed: DelayQueue[Request | Action] = DelayQueue(runner.timeline, self._arrive, moved)
        """The requests that a fault holds back, and all that wait behind them."""
        self._faults = runner.faults
        self._act = act
        self._is_shut = False

    @property
    def is_overfull(self) -> bool:
        if len(self.arrived) > _MOST_REQUESTS or self.delayed.size > QUEUE_BYTES:
            return True
        return sum(len(request) for request in self.arrived if type(request) is bytes) > QUEUE_BYTES

    def first_message(self) -> Message | None:
        """The first request that asks for something, as a blank line or a bus event does not."""
        return next((each for each in self.arrived if isinstance(each, Message) and each != b""), None)

    def put(self, requests: Iterable[Request]) -> None:
        """Queue requests by way of the faults, which may change them or make them late."""
        for request in requests:
            if isinstance(request, Message):
                for delay, item in self._faults.on_request(request):
                    self.delayed.put(delay, item)
            else:
                self.delayed.put(0, request)

    def clear(self) -> None:
        self.arrived.clear()
        self.delayed.clear()

    def shut(self) -> None:
        """Drop the waiting requests, and all that come later."""
        self.clear()
        self._is_shut = True

    def _arrive(self, item: Request | Action) -> None:
        if callable(item):
            self._act(item)
        elif not self._is_shut:
            self.arrived.append(item)
