"""The one store of a bench's values: what each holds, what drives it, and which other value it follows.

A value's level comes from the first of these that exists:

1. what it holds: a constant from outside, or what its model has last written;
2. its signal;
3. what its model computes, or else its default.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.values import NOTHING, Value
from virtual_bus.time.timeline import SECOND, Timeline

if TYPE_CHECKING:  # They need pydantic and numpy, which not every bench loads.
    from virtual_bus.model.formulas import Formula
    from virtual_bus.model.signals import Signal, Source
    from virtual_bus.model.waveforms import Waveform


class Cell:
    """One value of one device. It outlasts the device's power cycles."""

    __slots__ = ("_device_name", "_levels", "device", "leader", "setting", "signal", "value")

    def __init__(self, device_name: str, value: Value[Any], levels: dict[str, Any]) -> None:
        self._device_name = device_name
        self._levels = levels
        """Where a held level is kept. From the first power-on, this is the device's `__dict__`."""
        self.value = value
        self.device: Any = None
        """The device instance that is switched on now. A computed value is computed on this instance."""
        self.setting: Any = None
        """The constant or the signal's table that was last set from outside."""
        self.signal: Signal | None = None
        self.leader: Cell | None = None
        """The cell that this cell's signal follows."""
        self.hold_own()

    @property
    def name(self) -> str:
        return f"{self._device_name}.{self.value.name}"

    @property
    def held(self) -> Any:
        """The level, or NOTHING while a signal or the model's computation gives it."""
        return self._levels.get(self.value.key, NOTHING)

    @held.setter
    def held(self, level: Any) -> None:
        if level is NOTHING:
            self._levels.pop(self.value.key, None)
        else:
            self._levels[self.value.key] = level

    def move_to(self, device: Any) -> None:
        """Give the value, with any level that it holds, to a new instance of the device."""
        level = self.held
        self.device = device
        self._levels = vars(device)
        self.held = level

    @property
    def is_driven(self) -> bool:
        """Whether a signal gives the level. This is false once the model has written a level itself."""
        return self.signal is not None and self.held is NOTHING

    def level(self) -> Any:
        if (held := self.held) is not NOTHING:
            return held
        if self.signal:
            return self.value.nearest(self.signal())
        return self.own_level()

    def waveform(self) -> "Waveform":
        """A number or a boolean as a function of time, for as long as nothing on the bench is changed."""
        from virtual_bus.model.waveforms import Waveform

        value = self.value
        if self.held is not NOTHING:
            return Waveform(float(self.held))
        if self.signal:
            resolution = value.resolution or (1 if value.type is int else None)
            return self.signal.waveform().sensed(value.minimum, value.maximum, resolution)
        return self.own_waveform()

    def own_level(self) -> Any:
        """What the level would be if nobody had set it."""
        return self.value.compute(self.device) if self.value.compute else self.value.default

    def own_waveform(self) -> "Waveform":
        from virtual_bus.model.waveforms import Waveform

        return self.value.waveform(self.device) if self.value.waveform else Waveform(float(self.own_level()))

    def release(self) -> None:
        """Let the signal, or else the model's computation, give the level again."""
        self.held = NOTHING

    def hold_own(self) -> None:
        """Go back to the model's own level.

        A default is held, and not looked up, so that a model can change a list or a table in place.
        """
        self.held = NOTHING if self.value.compute else self.value.default

    def clear(self) -> None:
        self.setting = self.signal = self.leader = None
        self.hold_own()


class DeviceValues(Mapping[str, Cell]):
    """One device's cells, by the names of their values."""

    def __init__(self, store: "Store", cells: dict[str, Cell], initial: Mapping[str, Any]) -> None:
        self.initial = initial
        """The settings that the bench starts with."""
        self.by_value = {cell.value: cell for cell in cells.values()}
        self.store = store
        self._cells = cells

    def __getitem__(self, name: str) -> Cell:
        return self._cells[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def find(self, name: str) -> Cell:
        """Look up a name that a user has typed. A misspelt one gets a suggestion."""
        if name not in self._cells:
            raise unknown("value", name, self._cells)
        return self._cells[name]

    @property
    def with_signals(self) -> list[str]:
        """The names of the values that have a signal."""
        return [name for name, cell in self._cells.items() if cell.signal]

    def set(self, name: str, setting: Any) -> None:
        """Give a value a constant or a signal's table. None returns the value to the model's own level."""
        cell = self.find(name)
        with place(name):
            if setting is None:
                cell.clear()
            elif isinstance(setting, Mapping) and cell.value.settable:
                self.store.drive(cell, setting)
            else:
                cell.held = cell.value.check(setting)
                cell.signal = cell.leader = None
        cell.setting = setting


class Store:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._devices: dict[str, DeviceValues] = {}

    def add(self, device: str, values: Mapping[str, Value[Any]], initial: Mapping[str, Any]) -> DeviceValues:
        levels: dict[str, Any] = {}
        cells = {name: Cell(device, value, levels) for name, value in values.items()}
        self._devices[device] = DeviceValues(self, cells, initial)
        return self._devices[device]

    def find(self, name: str) -> Cell:
        """Look up DEVICE.VALUE."""
        device, dot, value = name.partition(".")
        if not dot:
            raise BenchError(f"expected DEVICE.VALUE, found {quote(name)}")
        if device not in self._devices:
            # In a formula, a hyphen would be a minus, so an underscore may stand for it.
            alike = (name for name in self._devices if name.replace("-", "_") == device)
            if (hyphenated := next(alike, None)) is None:
                raise unknown("device", device, self._devices)
            device = hyphenated
        return self._devices[device].find(value)

    def cells_of(self, formula: "Formula") -> list[Cell]:
        """Look up the values that a formula reads, in the order of its `names`."""
        cells = [self.find(name) for name in formula.names]
        for name, cell in zip(formula.names, cells, strict=True):
            if name in formula.names_as_numbers:
                if not (cell.value.numeric or cell.value.type is bool):
                    raise BenchError(
                        f'{name} is not a number; text can only be compared, as in {name} == "x"'
                    )
            elif cell.value.type is not str:
                raise BenchError(f"{name} is not text, so it cannot be compared with text")
        return cells

    def evaluator(self, formula: "Formula") -> Callable[..., float]:
        """A function that takes the formula's variables, and gives its result now, which may be infinite.

        Its `t` starts at 0 with this call.
        """
        cells = self.cells_of(formula)
        timeline = self._timeline
        start = timeline.ns

        def evaluate(*variables: float) -> float:
            t = (timeline.moment() - start) / SECOND if formula.uses_time else 0
            return formula.raw(t, [*variables, *(cell.level() for cell in cells)])

        return evaluate

    def drive(self, cell: Cell, table: Mapping[str, Any]) -> None:
        """Start a signal. If its table is refused, nothing changes."""
        from virtual_bus.model.signals import Follow, Lowpass, Signal, Source, parse_shape

        shape = parse_shape(table)
        shape.check(cell.value)
        leader = self._leader_for(cell, shape.source) if isinstance(shape, Follow | Lowpass) else None
        source = self._followed(cell, leader) if leader else Source(cell.own_level, cell.own_waveform)
        cell.signal = Signal(shape, source, self._timeline, cell.name, cell.value.default)
        cell.leader = leader
        cell.release()

    def _leader_for(self, follower: Cell, source: str) -> Cell:
        """Look up the value that a signal names as its `source`, if `follower` can follow it."""
        with place("source"):
            leader = self.find(source)
        if not _are_alike(follower.value, leader.value):
            raise BenchError(f"cannot follow {source}, which is another type of value")
        further: Cell | None = leader
        while further:
            if further is follower:
                raise BenchError(f"following {source} would lead in a circle")
            further = further.leader
        return leader

    def _followed(self, follower: Cell, leader: Cell) -> "Source":
        from virtual_bus.model.signals import Source

        return Source(
            partial(self._read_for, follower, leader.level),
            partial(self._read_for, follower, leader.waveform),
        )

    def _read_for(self, follower: Cell, read: Callable[[], Any]) -> Any:
        """Read with the follower's own random streams, so that the leader's noise does not change."""
        outer = self._timeline.follower
        # In a chain of followers, the one that began the read keeps its streams throughout.
        self._timeline.follower = outer or follower.name
        try:
            return read()
        finally:
            self._timeline.follower = outer


def _are_alike(follower: Value[Any], leader: Value[Any]) -> bool:
    """Whether one value can follow the other: both are numbers, or they have the same type and choices."""
    if follower.numeric:
        return leader.numeric
    return (leader.type, leader.choices) == (follower.type, follower.choices)
