"""Runs a lewis device and its stream interface on the bench's timeline, in place of lewis's own runtime.

lewis gives each device a process, so authors keep state in classes and modules, and never end their threads.
Here each power-on has its own copy of the device's code, and its own threads, until the power-off.
"""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from otdp_host.imports import PrivateCopy
from sims.sources.lewis.threads import DeviceThreads
from virtual_bus import Bursts, Lines, Option, StreamDevice, Value
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.device import Reply
from virtual_bus.model.framing import Framed, Framer
from virtual_bus.model.spec import DeviceSpec

_CYCLE_S = 0.1
"""How often the lewis device's `process` method is called. This is lewis's default cycle delay."""
_LONGEST_REQUEST = 65_536
_COPIED_FROM_LEWIS = ("lewis.devices.", "lewis.examples.", "lewis.utils")
"""The parts of lewis that hold state: its own devices, and `timed_reply`, which keeps a time in a class."""


class DeviceCode:
    """One copy of a device's package, with the threads that it starts."""

    def __init__(self, package: str, folder: Path, threads: DeviceThreads) -> None:
        self.package = package
        self.folder = folder
        self._threads = threads
        self._copy = PrivateCopy(package, folder, threads.stand_ins(), _COPIED_FROM_LEWIS)

    @cached_property
    def builder(self) -> Any:
        from lewis.core.devices import DeviceBuilder

        return DeviceBuilder(self._copy.run())

    def close(self) -> None:
        self._threads.end()
        self._copy.discard()


class _Unterminated(bytes):
    """A request whose terminator did not come within the interface's `readtimeout`."""


class _TimedLines(Lines):
    """This line framer hands on an unfinished line as `_Unterminated`, after a silence."""

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return not (self.pending or self._skipping)

    def end(self) -> Sequence[Framed]:
        rest = super().end()
        # If the link marks the end of each message, that mark completes the request without a terminator.
        return [_Unterminated(self.pending)] if rest and not self.marks_ends else rest


class _Attribute(Value[Any]):
    """A value that is kept in an attribute of the lewis device."""

    def __init__(self, name: str, default: Any) -> None:
        super().__init__(default, name=name)
        self.compute = lambda device: getattr(device.simulated, name, None)

    def check(self, found: Any) -> Any:
        """An integer attribute takes a fraction too, because authors often start a quantity at a bare 0."""
        if self.type is int and type(found) is float and math.isfinite(found) and not found.is_integer():
            return found
        return super().check(found)


class LewisDevice(StreamDevice):
    protocol: str
    setup: str

    _started = False

    def __init__(self, package: str, folder: Path) -> None:
        self.package = package
        self.folder = folder
        self._threads = DeviceThreads(self.package, self._wake_the_bench)

    @cached_property
    def _code(self) -> DeviceCode:
        return DeviceCode(self.package, self.folder, self._threads)

    @cached_property
    def simulated(self) -> Any:
        return self._code.builder.create_device(self.setup)

    @cached_property
    def interface(self) -> Any:
        simulated = self.simulated  # The device is made first, since a thread of the interface may need it.
        interface = self._code.builder.create_interface(self.protocol)
        interface.handler = SimpleNamespace(unsolicited_reply=self._threads.post)
        interface.device = simulated
        if isinstance(interface.commands, set | frozenset):  # A set's order differs from run to run.
            interface.bound_commands.sort(key=lambda c: (-len(c.matcher.pattern), c.matcher.pattern))
        return interface

    def start(self) -> None:
        self.interface  # noqa: B018 - a command that cannot be bound fails the start, not the first request
        self._at_power_on = _plain_attributes(self.simulated)
        self._started = True
        for name in filter(self.is_set, self.device_runner.values):
            self.value_was_set(name)
        self._cycle(0)
        self.every(_CYCLE_S, self._cycle)

    def stop(self) -> None:
        self._code.close()

    def framer(self) -> Framer:
        terminator = _encoded(self.interface.in_terminator)
        gap_s = self.interface.readtimeout / 1000
        if not terminator:
            return Bursts(gap_s, _LONGEST_REQUEST) if gap_s else Framer()
        lines = _TimedLines(terminator, _LONGEST_REQUEST)
        lines.gap_s = gap_s or None
        return lines

    def handle(self, request: bytes) -> Reply:
        reply = self._answer(request)
        self._send_unsolicited()
        return reply

    def _answer(self, request: bytes) -> bytes | None:
        with self._driven(self.device_runner.values.with_signals):
            try:
                for command in self.interface.bound_commands:
                    if command.can_process(request):
                        reply = command.process_request(request)
                        break
                else:
                    raise RuntimeError("no command matches the request")
            except Exception as error:
                return self._refuse(request, error)
            return self._terminated(reply)

    def handle_bus_event(self, event: Any) -> Reply:
        if isinstance(event, _Unterminated):
            return self._refuse(bytes(event), RuntimeError("the terminator did not come in time"))
        return super().handle_bus_event(event)

    def _refuse(self, request: bytes, error: Exception) -> bytes | None:
        reply = self._terminated(self.interface.handle_error(request, error))
        self._note_unknown(f"{request[:80]!r} goes to handle_error: {error!r}", answered=reply is not None)
        return reply

    def _wake_the_bench(self) -> None:
        """Ask the bench's thread to send the output that has been posted. Any thread may call this.

        In virtual time there is no event loop, so the next cycle sends the output instead.
        """
        runner: Any = self.device_runner

        def send() -> None:
            if not self._threads.ended:
                runner.loop.clock.sync()
                runner.guard(self._send_unsolicited)
                runner.loop.clock.sync()

        if runner.loop:
            with suppress(RuntimeError):  # The bench's loop has closed.
                runner.loop.events.call_soon_threadsafe(send)

    def _send_unsolicited(self) -> None:
        runner: Any = self.device_runner
        for posted in self._threads.collect():
            if isinstance(posted, Exception):
                runner.failed(posted)
            elif (data := self._terminated(posted)) is not None:
                self.send(data)

    def _terminated(self, reply: object) -> bytes | None:
        if isinstance(reply, str | bytes | bytearray):
            return _encoded(reply) + _encoded(self.interface.out_terminator)
        if reply is not None:
            self.note(f"no reply: the interface gave {quote(reply)}, which is neither text nor bytes")
        return None

    def _cycle(self, seconds: float = _CYCLE_S) -> None:
        # `with_signals` also lists the values that have only noise. They are not driven here, because the
        # device would compute each new state from a noisy one, and the noise would add up.
        values = self.device_runner.values
        with self._driven(name for name in values.with_signals if "signal" in values[name].setting):
            self.simulated.process(seconds)
        self._send_unsolicited()

    @contextmanager
    def _driven(self, names: Iterable[str]) -> Iterator[None]:
        """Within the block, the attributes in `names` have the levels of the signals that drive them.

        Afterwards each attribute gets its earlier level back, unless the device has assigned to it meanwhile.
        """
        own = {name: getattr(self.simulated, name) for name in names}
        levels = {name: self.device_runner.values[name].level() for name in own}
        for name, level in levels.items():
            setattr(self.simulated, name, level)
        try:
            yield
        finally:
            for name, level in levels.items():
                if getattr(self.simulated, name) is level:
                    setattr(self.simulated, name, own[name])

    def value_was_set(self, name: str) -> None:
        """Write a constant to the lewis device's attribute. The device is free to change it afterwards."""
        cell = self.device_runner.values[name]
        if self._started and not cell.signal:
            setattr(self.simulated, name, cell.held if self.is_set(name) else self._at_power_on.get(name))
            # The cell stops holding the constant, so that reading the value gives the attribute again.
            cell.release()


def _encoded(text: str | bytes | bytearray) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)


def _plain_attributes(device: object) -> dict[str, Any]:
    """The public attributes that are numbers, Booleans or text. No property is evaluated."""
    found = {name: inspect.getattr_static(device, name, None) for name in dir(device) if name[0] != "_"}
    return {name: level for name, level in found.items() if type(level) in (bool, int, float, str)}


def _sorted_with_first(names: Iterable[str], first: str) -> list[str]:
    return sorted(names, key=lambda name: (name != first, name))


def spec_of(code: DeviceCode, protocols: Sequence[str]) -> DeviceSpec:
    """Make the spec of a lewis device.

    A setup is one of the device's named starting states. It is chosen later, so the spec's values are the
    attributes of all the setups.
    """
    builder = code.builder
    attributes: dict[str, Any] = {}
    setups = []
    problems = []
    for setup in _sorted_with_first(builder.setups, "default"):
        try:
            attributes = _plain_attributes(builder.create_device(setup)) | attributes
        except Exception as error:  # As in lewis, a broken setup matters only if it is chosen.
            problems.append(f"its setup {quote(setup)} raised {type(error).__name__}: {error}")
        else:
            setups.append(setup)
    if not setups:
        raise BenchError(problems[0])
    protocols = _sorted_with_first(protocols, "stream")
    spec = LewisDevice.device_spec().with_arguments(code.package, code.folder)
    spec = spec.with_values(_Attribute(name, default) for name, default in sorted(attributes.items()))
    spec = spec.with_options(
        protocol=Option(protocols[0], choices=protocols),
        setup=Option(setups[0], choices=list(builder.setups)),
    )
    modules = ("lewis", *(kind.__module__ for kind in builder.device_types))
    # The private copy is imported under an alias such as `name@1`, whose suffix is no part of the device's
    # name.
    return replace(spec, name=builder.name.partition("@")[0], modules=modules)
