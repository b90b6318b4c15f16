"""The base classes of models. A device does no I/O and reads no wall clock: it is handed messages and time.

The core knows a device by its `DeviceSpec`, and calls only these hooks:

    power      start, after_power_on, stop, take_over_from
    traffic    framer, handle, overrun, handle_bus_event, describe_message, speaks_binary
    clients    connected, client_has_room, client_has_gone
    the bench  value_was_set, why_fault_is_impossible, recorded_options, check_finished, list_commands,
               sources_of_options, why_setting_is_impossible, values_in_motion

Some hooks have long names, so that they do not clash with a value that a user's model declares.
"""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from types import AsyncGeneratorType, CoroutineType, FunctionType, MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import simpy

from virtual_bus.errors import BenchError
from virtual_bus.model.cells import Cell
from virtual_bus.model.declarations import Declarations
from virtual_bus.model.events import BusEvent, Control, StatusByte
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framer, Lines
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.surroundings import Client, Process, Runner
from virtual_bus.model.values import Value
from virtual_bus.time.timeline import SECOND, Timer, nanoseconds

Reply = bytes | Process[bytes | None] | None
"""The exact bytes for the wire, a SimPy process that returns them later, or silence."""

_NO_ASYNC = "a model has no event loop; write a plain def, and wait with yield self.sleep(seconds)"

_MESSAGE_AVAILABLE = 16
"""The MAV (message available) bit of IEEE 488.2's status byte."""


class Logged(NamedTuple):
    """A CAN frame, or the bytes of one read or write, as a device's log has it."""

    is_input: bool
    data: Any


def refuse_coroutine(result: object) -> None:
    """Raise TypeError if `result` came from an async function, whose code would never be awaited or run."""
    if isinstance(result, CoroutineType):
        result.close()  # Python would otherwise warn that it was never awaited.
    if isinstance(result, CoroutineType | AsyncGeneratorType):
        raise TypeError(f"{result.__qualname__} is async, but {_NO_ASYNC}")


class Device:
    """The base of all models. A power cycle makes a new instance, so begin in `start`, not in `__init__`."""

    default_link: ClassVar[str]
    link_carries: ClassVar[type[bytes] | type[CanFrame]]
    default_name: ClassVar[str] = ""
    """The device's name if the user gives only the model. The default is the class's name in lower case."""
    faults: ClassVar[Mapping[str, str | None]] = {}
    """The model's own kinds of fault, each with a line on what it does. Inherited kinds are kept too."""
    main_values: ClassVar[Sequence[str]] = ()
    """The names of the values that matter most. The live page shows them first, and folds the others away."""

    device_runner: Runner
    """The runner that connects the device to the bench. It is available from `start` on."""
    value_cells: Mapping[Value[Any], Cell] = MappingProxyType({})
    """Where the bench's store keeps each of the device's values."""

    _declarations: ClassVar[Declarations]

    def __init_subclass__(cls) -> None:
        cls._declarations = Declarations(cls)

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        """Describe the model from what its class declares. The base class for a protocol may add to it."""
        declared = cls._declarations
        if declared.async_methods:
            raise BenchError(f"{cls.__name__}.{declared.async_methods[0]} is async, but {_NO_ASYNC}")
        return DeviceSpec(
            factory=cls,
            model=cls,
            name=vars(cls).get("default_name") or cls.__name__.lower(),
            link=cls.default_link,
            message=cls.link_carries,
            values=declared.values,
            options=declared.options,
            faults=declared.faults,
            main_values=tuple(cls.main_values),
            modem_lines=declared.modem_lines,
            modules=tuple(base.__module__ for base in cls.__mro__),
        )

    # Hooks

    def start(self) -> None:
        """Called at power-on, with options and values in place."""

    def stop(self) -> None:
        """Called at power-off: before a power cycle or a reset, and when the bench closes."""

    def framer(self) -> Framer:
        """Return a new framer, which cuts one connection's bytes into requests."""
        return Framer()

    def handle(self, request: Any, /) -> object:
        """Take one message. `StreamDevice` and `CanDevice` define its type, and what may be returned."""
        raise NotImplementedError

    def connected(self) -> None:
        """A client has come."""

    def take_over_from(self, predecessor: Self) -> None:
        """Copy from the previous instance whatever survives a power cycle. Called before `start`."""

    def after_power_on(self) -> None:
        """Called after `start`, even if a model overrides `start` without calling `super().start()`."""

    def value_was_set(self, name: str) -> None:
        """A value has been set from outside, perhaps before `start`."""

    def why_setting_is_impossible(self, name: str, setting: Any) -> str | None:
        """Why the value `name` cannot be set to `setting` now, or None if it can.

        `setting` comes from outside the model. It is a constant, or the table of keys that describes a
        signal.
        """
        return None

    def check_finished(self) -> None:
        """Called when the test is over. If it has left something undone, raise an error to fail the run."""

    def why_fault_is_impossible(self, fault: str) -> str | None:
        """Why one of the model's own kinds of fault would do nothing on this link, if that is so."""
        return None

    def client_has_room(self, client: Client) -> None:
        """Called when a client's queue of output may have shrunk, so that the device can send more."""

    def client_has_gone(self, client: Client) -> None:
        """A client has gone."""

    def recorded_options(self) -> Mapping[str, Any]:
        """The options that depend on the link or on a file, in the form in which a recording keeps them."""
        return {}

    def sources_of_options(self) -> Mapping[str, Sequence[str]]:
        """For each option that holds a formula, the values that the formula reads, as DEVICE.VALUE."""
        return {}

    def values_in_motion(self) -> Collection[str]:
        """The values that the model keeps changing unless they are set. A saved bench leaves them out."""
        return ()

    def list_commands(self) -> Sequence[str]:
        """What a client can ask of the device, for `otdp-sim models`. The device has not been started."""
        return ()

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        """One readable line for a message in the log, or None. It is asked for later, and only if needed.

        `earlier` gives what came before on the same connection, newest first, such as a reply's request.
        Whoever reads the log calls this, from any thread, so it must change nothing.
        """
        return None

    def speaks_binary(self) -> bool:
        """Whether the log shows all messages in hexadecimal, even those that happen to look like text."""
        return False

    # What a model can call

    @property
    def now(self) -> float:
        """Simulated seconds since the bench started."""
        timeline = self.device_runner.timeline
        timeline.now_was_read = True
        return timeline.moment() / SECOND

    @property
    def env(self) -> simpy.Environment:
        """The timeline, for SimPy's events and resources. It counts nanoseconds."""
        return self.device_runner.timeline

    def utc(self) -> str:
        """The simulated time in RFC 3339."""
        return self.device_runner.timeline.utc()

    def after(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self.device_runner.timer(nanoseconds(seconds), callback)

    def every(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Call back on exact multiples of the period, starting one period from now."""
        period = nanoseconds(seconds)
        if period <= 0:
            raise ValueError(f"a period must be positive, not {seconds}")
        return self.device_runner.timer(period, callback, period)

    def process(self, process: Process[Any]) -> simpy.Process:
        """Run a SimPy process until it ends or the power goes."""
        return self.device_runner.process(process)

    def sleep(self, seconds: float) -> simpy.Timeout:
        """An event for a process to yield."""
        return simpy.Timeout(self.device_runner.timeline, nanoseconds(seconds))

    def fault(self, kind: str) -> bool:
        """Whether a fault of one of the model's own kinds triggers now.

        A true answer counts as one firing of the fault, which may have a limited number of them. So ask only
        where the model would carry the fault out.
        """
        faults = self.device_runner.faults
        if not faults.live:  # This is the usual case, and costs no further call.
            return False
        return faults.triggered(kind) is not None

    def note(self, text: str) -> None:
        """Explain something in the traffic log, such as why there is no reply."""
        self.device_runner.note(str(text))

    def note_refusal(self, reason: str) -> None:
        """Log that a request is ignored without telling the client. The test will then fail at its end."""
        self.note(reason)
        self.device_runner.refused(str(reason))

    def _note_unknown(self, reason: str, *, answered: bool = False) -> None:
        """Log a request that the device does not understand.

        The test will then fail at its end, unless the request was `answered`, or another device on a shared
        line takes it.
        """
        self.note(reason)
        if answered:
            return
        if self.device_runner.shares_a_line:
            self.device_runner.pass_over()
        else:
            self.device_runner.refused(str(reason))

    def is_set(self, name: str) -> bool:
        """Whether the bench file or a call of `set` has given this value a constant or a signal."""
        cell = self.device_runner.values.get(name)
        return cell is not None and cell.setting is not None

    def sample(self, name: str, count: int, interval: float) -> list[Any]:
        """A value at `count` instants, `interval` seconds apart, from now. No time passes."""
        timeline = self.device_runner.timeline
        cell = self.device_runner.values[name]
        reader = self.device_runner.values.store.worker.reader
        start, is_quiet = timeline.moment(), timeline.is_quiet
        times = (start + nanoseconds(index * interval) for index in range(count))
        return [reader.at(ns, cell.level, is_quiet=is_quiet) for ns in times]


class StreamDevice(Device):
    """A device on a byte stream. It runs on any stream link."""

    default_link = "tcp://127.0.0.1:0"

    link_carries = bytes

    @property
    def client(self) -> Client:
        """The client being answered, or just connected. It has `send(data)`, `close()` and a `number`."""
        return self.device_runner.client

    def framer(self) -> Framer:
        return Lines()

    def handle(self, request: bytes) -> Reply:
        """Answer one request. If the reply is a process, the client's next request waits until it ends."""
        raise NotImplementedError(f"{type(self).__name__} needs a handle method")

    def overrun(self) -> Reply:
        """Answer a request that went over the framer's limit and was discarded."""
        self._note_unknown("discarded a request that was too long")
        return None

    def connected(self) -> None:
        """A client has connected, or has opened the port."""

    def send(self, data: bytes) -> None:
        """Send unasked output to every client. With no client connected, the data is lost, as on a UART."""
        self.device_runner.send(data, may_be_reply=False)

    def handle_bus_event(self, event: BusEvent) -> Reply:
        """Answer a bus event. A trigger or a clear calls the model's method of that name, if it has one.

        This class defines no `trigger` or `clear` method, because a model may have a value of either name.
        """
        if event is Control.EOF:
            self.client.close()
        elif event is Control.POLL:
            self.client.signal(StatusByte(_MESSAGE_AVAILABLE if self.client.unread else 0))
        elif event is Control.TRIGGER or event is Control.CLEAR:
            self.call_optional_hook(event.name.lower())
        return None

    def call_optional_hook(self, name: str) -> None:
        """Call the model's `trigger`, `clear` or `lines_changed` method, if defined. The method may yield."""
        hook = getattr(type(self), name, None)
        if isinstance(hook, FunctionType) and isinstance(process := hook(self), Generator):
            self.process(process)


class CanDevice(Device):
    """A node on a CAN bus. It runs on any CAN link."""

    default_link = "can:"

    link_carries = CanFrame

    def handle(self, frame: CanFrame) -> Process[None] | None:
        """Hear a frame from another node. To answer later, yield; other frames are heard meanwhile."""
        return None

    def connected(self) -> None:
        """A client has opened the bus. A kernel (SocketCAN) bus does not report when a client opens it."""

    def send(self, frame: CanFrame) -> None:
        # A frame that is sent while another is being handled counts, for faults, as the reply to it.
        self.device_runner.send(frame.checked(), may_be_reply=True)
