"""The runner, which calls a device's model. It keeps the log and the faults across a power cycle.

Whatever a model raises is caught here. It is logged and reported, and the bench goes on.
"""

import threading
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from types import GeneratorType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import simpy

from virtual_bus.core.traffic import Entry, Kind, Log, Traffic, spelt
from virtual_bus.core.transport import Protocol
from virtual_bus.errors import BenchError, ModelError, Stuck, place, quote, unknown
from virtual_bus.faults.selection import Faults
from virtual_bus.model.device import Device, Logged, refuse_coroutine
from virtual_bus.model.events import Message, ModemLines
from virtual_bus.model.framing import Framed, Framer
from virtual_bus.model.modem import READY
from virtual_bus.model.refusals import Refusal, Refusals
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.store import DeviceValues
from virtual_bus.model.surroundings import Client, Delivery, Process
from virtual_bus.time.timeline import SECOND, Timeline, Timer

if TYPE_CHECKING:  # These modules need pydantic or an event loop, which not every bench loads.
    from virtual_bus.faults.base import LinkControl
    from virtual_bus.time.loop import Loop


_TIME_STANDS_STILL = "time cannot pass, because this loop never waits for more than 0 seconds"
_TIMERS_BETWEEN_SWEEPS = 64
"""Inactive timers are removed whenever a device's list of timers reaches a multiple of this length."""


def summary(cause: BaseException) -> str:
    """Describe what a model raised, on one line. Ctrl-C and the watchdog's interrupt are raised again."""
    if isinstance(cause, Stuck):
        raise cause
    if isinstance(cause, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
        raise cause
    return f"{type(cause).__name__}: {traceback.TracebackException.from_exception(cause, limit=0)}"


def _refuse_unrun(result: object) -> None:
    """Raise if a hook or a callback returned a generator or a coroutine, because its body has not run."""
    refuse_coroutine(result)
    if isinstance(result, GeneratorType):
        raise TypeError(f"{result.__qualname__} yields, which it cannot do here; start it with self.process")


class DeviceRunner:
    device: Device
    """The instance that is switched on now."""
    link: "LinkControl"
    client: Client
    """The client that is being served, or else the one that was served last."""
    loop: "Loop | None" = None
    """The event loop that serves the bench's links. It is None in virtual time."""

    def __init__(
        self,
        name: str,
        spec: DeviceSpec,
        options: Mapping[str, Any],
        values: DeviceValues,
        timeline: Timeline,
        neighbours: Mapping[str, "DeviceRunner"],
        report: Callable[[ModelError], None],
    ) -> None:
        self.name = name
        self.spec = spec
        self.values = values
        self.timeline = timeline
        self.log = Log(name, timeline, self)
        self.faults = Faults(self, spec)
        self.refusals = Refusals()
        self.garbled_by: str | None = None
        """Why the device's serial line is bringing it garbage, if it is."""
        self.was_understood = False
        """Whether a client has ever had the settings of that line."""
        self._garbage: Refusal | None = None
        """The one refusal that stands for all of that garbage."""
        self.heard: list[Framed] | None = None
        """While a shared line passes on a piece of input, the requests that it completes for this device."""
        self.passed_over: list[Message] = []
        """Those of the requests in `heard` that the device has ignored."""
        self.clients: tuple[Client, ...] = ()
        self.inputs: WeakKeyDictionary[Protocol, None] = WeakKeyDictionary()
        """The sessions and serial lines that may hold requests, in order. They may outlast their clients."""
        self.client_numbers = count(1)
        self.lines = READY
        """The modem lines that the device asserts."""
        self.listened_to = False
        """Whether this replay or CAN device has ever had a client. On SocketCAN, a client is assumed."""
        self.failure: str | None = None
        """What first went wrong since the last reset."""
        self.neighbours = neighbours
        """Every runner on the bench, this one included."""
        self._report = report
        self._broken_values: set[str] = set()
        """The values whose exception has been reported since power-on."""
        self._timers: list[Timer] = []
        self._processes: set[Process[Any]] = set()
        self._options = {}
        for option, found in options.items():
            if option not in spec.options:
                raise unknown("option", option, spec.options)
            with place(option):
                self._options[option] = spec.options[option].check(found)
        try:
            self._build()
        except BaseException as error:
            raise BenchError(f"the model raised {summary(error)}") from error

    # Values

    def get(self, name: str) -> Any:
        """Read a value for a test or the control API, without changing the noise in later replies."""
        cell = self.values.find(name)
        self.timeline.observing = True
        try:
            return cell.level()
        except BaseException as error:
            # The live page polls values, so report each failure only once.
            if name not in self._broken_values:
                self._broken_values.add(name)
                self.failed(error)
            raise ModelError(f"{self.name}.{name} raised {summary(error)}") from error
        finally:
            self.timeline.observing = False

    def set(self, name: str, setting: Any) -> None:
        """Set a value to a constant or to a signal's table. None gives the value back to the model."""
        self.values.set(name, setting)
        self.guard(self.device.value_was_set, name)

    # Power

    def _build(self) -> None:
        device: Device = self.spec.factory()
        device.device_runner = self
        device.value_cells = self.values.by_value
        for name, option in self.spec.options.items():
            if name in self._options:
                option.write(device, self._options[name])
            elif option.attribute not in vars(device):  # The model's `__init__` may have chosen a default.
                option.write(device, option.default)
        for cell in self.values.values():
            cell.move_to(device)
        self.device = device
        self._broken_values.clear()
        self.drive(READY if self.spec.modem_lines is None else self.spec.modem_lines)

    def power_on(self) -> None:
        self.guard(self.device.start)
        self.guard(self.device.after_power_on)

    def stop(self) -> None:
        self.guard(self.device.stop)

    def power_off(self, *, forget: bool) -> None:
        """Replace the device by a new, unstarted instance.

        Values that are declared `measured` belong to the world around the device, and are kept. The others
        return to their initial settings. With `forget`, which a reset of the bench uses, every value is
        cleared and none is set again here.
        """
        self.stop()
        while self._timers:
            self._timers.pop().cancel()
        for process in list(self._processes):
            self.cancel(process)
        lost = [name for name, cell in self.values.items() if forget or not cell.value.measured]
        for name in lost:
            self.values[name].clear()
        self.guard(self._build)
        for name in lost:
            if name in self.values.initial and not forget:
                self.set(name, self.values.initial[name])
        for client in self.clients:
            client.forget()

    def power_cycle(self) -> None:
        predecessor = self.device
        self.power_off(forget=False)
        self.guard(self.device.take_over_from, predecessor)
        self.power_on()

    # The model's time

    def timer(self, delay: int, callback: Callable[[], object], period: int = 0) -> Timer:
        if not delay and self.timeline.stands_still():
            raise RuntimeError(_TIME_STANDS_STILL)
        if (len(self._timers) + 1) % _TIMERS_BETWEEN_SWEEPS == 0:
            self._timers = [timer for timer in self._timers if timer.active]
        timer = Timer(self.timeline, delay, partial(self.guard, callback), period)
        self._timers.append(timer)
        return timer

    def process(
        self, process: Process[Any], request: Message | None = None, client: Client | None = None
    ) -> simpy.Process:
        """Run a model's process.

        Other code runs while the process waits, so each step makes `request` and `client` current again.
        """

        def run() -> Process[Any]:
            step: Callable[[Any], simpy.Event] = process.send
            outcome: object = None
            while True:
                self.faults.request = request
                if client:
                    self.client = client
                try:
                    event = step(outcome)
                except BaseException as end:
                    self._processes.discard(process)
                    if isinstance(end, StopIteration):
                        return end.value
                    self.failed(end)
                    return None
                finally:
                    self.faults.request = None
                try:
                    if not isinstance(event, simpy.Event):
                        raise TypeError(f"yield an event, such as self.sleep(seconds), not {quote(event)}")
                    if self.timeline.stands_still():
                        raise RuntimeError(_TIME_STANDS_STILL)
                    outcome = yield event
                    step = process.send
                except Exception as error:
                    outcome = error
                    step = process.throw

        self._processes.add(process)
        return simpy.Process(self.timeline, run())

    def cancel(self, process: Process[Any]) -> None:
        self._processes.discard(process)
        if not getattr(process, "gi_running", False):  # A generator that is running cannot be closed.
            self.guard(process.close)

    # Failures

    def guard(self, action: Callable[..., object], *arguments: Any) -> None:
        """Call a model's code. Whatever it raises fails that model, and goes no further."""
        try:
            if (result := action(*arguments)) is not None:
                _refuse_unrun(result)
        except BaseException as error:
            self.failed(error)

    def failed(self, cause: BaseException) -> ModelError:
        """Log and report a failure of the model."""
        if isinstance(cause, ModelError):
            error = cause
        elif isinstance(cause, BenchError):
            error = ModelError(f"{self.name}: {cause}")
        else:
            error = ModelError(f"the model of {self.name} raised {summary(cause)}")
            error.__cause__ = cause
        self.log.add("error", str(error))
        self.failure = self.failure or str(error)
        self._report(error)
        return error

    def refused(
        self, answer: str, *, depends_on_state: bool = False, request: Message = b""
    ) -> Refusal | None:
        """Record for the verdict that the device refused a request, unless a fault is the cause.

        By default, the request is the one that is being handled.

        `depends_on_state` says that the device's state caused the refusal. Any earlier fault, such as a lost
        request, may have changed that state, so the refusal is not recorded once a fault has fired.
        """
        if self.faults.spoilt_the_request or (depends_on_state and self.faults.fired):
            return None
        request = request or self.faults.request or self.log.latest_input() or b""
        now, text = self.timeline.ns / SECOND, spelt(request).removesuffix(r"\r")
        if self.garbled_by and isinstance(request, bytes) and not request.isascii():
            self._garbage = self._garbage or self.refusals.add(now, text, self.garbled_by)
            return None
        return self.refusals.add(now, text, answer)

    def pass_over(self) -> None:
        """Note that the device ignores the request in hand, which another device on its line may take."""
        if self.heard and self.faults.request and not self.faults.spoilt_the_request:
            self.passed_over.append(self.faults.request)

    def forgive_garbage(self) -> None:
        """Note that the client has found the settings of the device's serial line."""
        self.refusals.mark_read(self._garbage)
        self.garbled_by = self._garbage = None
        self.was_understood = True

    def cannot(self, fault: str) -> str | None:
        """Why a kind of fault would do nothing on this device's link, if that is so."""
        return self.link.cannot(fault) or self.device.why_fault_is_impossible(fault)

    # Traffic

    def framer(self) -> Framer:
        """Ask the device for a new framer. If the model fails to give one, return a plain `Framer`."""
        try:
            framer = self.device.framer()
            if not isinstance(framer, Framer):
                raise TypeError(f"framer() must return a Framer, such as Lines, not {type(framer).__name__}")
        except BaseException as error:
            self.failed(error)
            return Framer()
        return framer

    def send(self, message: Message, *, may_be_reply: bool) -> None:
        """Send a message to every client. If it `may_be_reply`, faults count it as the request's reply."""
        deliveries: list[Delivery] = [(0, message)]
        if self.faults.live:
            deliveries = self.faults.on_output(message, self.faults.request if may_be_reply else None)
        for client in self.clients:
            client.offer(deliveries)

    def drive(self, lines: ModemLines) -> None:
        """Set the device's modem lines, and tell every client of a change."""
        if lines != self.lines:
            self.lines = lines
            for client in self.clients:
                client.signal(lines)

    def fault(self, kind: str) -> bool:
        """Whether a fault of this kind triggers now. A link calls this, and carries the fault out itself."""
        return self.faults.triggered(kind) is not None

    @property
    def shares_a_line(self) -> bool:
        """Whether the device also hears requests that are meant for others, as on RS-485."""
        return len(self.link.runners) > 1 and not self.link.addressed

    def note(self, text: str, kind: Kind = "note") -> None:
        self.log.add(kind, text)

    def meaning_of(self, entry: Entry) -> str | None:
        """What the model says that a message in its log means, if it says anything."""
        if entry.kind not in ("in", "out") or not isinstance(entry.data, Message):
            return None
        try:
            message = Logged(entry.kind == "in", entry.data)
            return self.device.describe_message(message, self.log.messages_before(entry))
        except Exception as error:  # A look at the log must not fail the run.
            return f"(describing it raised {summary(error)})"

    def speaks_binary(self) -> bool:
        try:
            return self.device.speaks_binary()
        except Exception:  # A look at the log must not fail the run.
            return False

    def traffic(self) -> Traffic:
        return Traffic(self.log, self.device.framer, self.spec.message)
