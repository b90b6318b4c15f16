"""The one store of a bench's values. It finds them by name, and sets their signals going."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.cells import Cell, Worker
from virtual_bus.model.values import Value
from virtual_bus.time.timeline import SECOND, Timeline

if TYPE_CHECKING:  # These modules need pydantic and numpy, which not every bench loads.
    from virtual_bus.model.dynamics.history import History
    from virtual_bus.model.formulas import Formula
    from virtual_bus.model.signals import Shape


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
                cell.set_signal(None)
        cell.setting = setting


class Store:
    def __init__(self, timeline: Timeline, failed: Callable[[str, Exception], object]) -> None:
        """Make an empty store.

        `failed` is called if an error stops a signal that has a state, such as a filter. It gets the name of
        the signal's value, as DEVICE.VALUE, and the error.
        """
        self.worker = Worker(timeline)
        self._timeline = timeline
        self._failed = failed
        self._history: History | None = None
        self._is_running = False
        self._devices: dict[str, DeviceValues] = {}

    def add(self, device: str, values: Mapping[str, Value[Any]], initial: Mapping[str, Any]) -> DeviceValues:
        levels: dict[str, Any] = {}
        cells = {name: Cell(device, value, levels, self.worker) for name, value in values.items()}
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

        The formula's time, `t`, counts seconds from this call of `evaluator`.
        """
        cells = self.cells_of(formula)
        timeline = self._timeline
        start = timeline.ns

        def evaluate(*variables: float) -> float:
            t = (timeline.moment() - start) / SECOND if formula.uses_time else 0
            return formula(t, [*variables, *(cell.level() for cell in cells)], finite=False)

        return evaluate

    def drive(self, cell: Cell, table: Mapping[str, Any]) -> None:
        """Start a signal. If its table is refused, nothing changes."""
        from virtual_bus.model.courses import Own, Setup
        from virtual_bus.model.signals import Signal, WithFormula, parse_shape

        shape = parse_shape(table)
        shape.check(cell.value)
        if isinstance(shape, WithFormula):
            leaders = self.cells_of(shape.formula)
        else:
            leaders = [self._leader_for(cell, shape, source) for source in shape.sources()]
        own = [] if isinstance(shape, WithFormula) else [Own(cell.own_level, cell.own_waveform)]
        setup = Setup(cell.name, cell.value.type, self._timeline, self._timeline.ns, leaders or own)
        cell.set_signal(Signal(shape, setup, self._get_history, self.worker.reader), leaders)
        cell.release()
        if self._is_running:
            self.run()

    def _leader_for(self, follower: Cell, shape: "Shape", source: str) -> Cell:
        """Look up the value that a signal names as its `source`, if `follower` can follow it."""
        from virtual_bus.model.signals import Follow

        with place("source"):
            leader = self.find(source)
        is_follow = isinstance(shape, Follow)
        # A filter or a delay may read a boolean, as 1 or 0. Only `follow` needs the same type of value.
        if not _are_alike(follower.value, leader.value) and (is_follow or leader.value.type is not bool):
            raise BenchError(f"cannot follow {source}, which is another type of value")
        if isinstance(shape, Follow) and shape.gain * _gain_from(follower, leader) == 1:
            raise BenchError(f"following {source} would lead in a circle")
        return leader

    def upcoming_epoch(self) -> object:
        """An object that stays the same until a change on the bench reaches the source of a state."""
        return self._history.upcoming_epoch() if self._history else None

    def feeds_a_state(self, cell: Cell) -> bool:
        """Whether a filter, an integrator or a delay reads a value, directly or through other signals."""
        cells = (each for values in self._devices.values() for each in values.values())
        sources = [each for each in cells if each.signal and each.signal.course.has_state]
        seen = set(sources)
        for source in sources:
            new = set(source.leaders) - seen
            seen |= new
            sources += new
        return cell in seen

    def _get_history(self) -> "History":
        from virtual_bus.model.dynamics.history import History

        self._history = self._history or History(self._timeline, self.worker.reader, self._failed)
        return self._history

    def pause(self) -> None:
        """Called before many values are set. New filters and delays do not settle until `run` is called."""
        self._is_running = False

    def run(self) -> None:
        """Let each new filter and delay settle at its source's level. Later ones settle as they are made."""
        self._is_running = True
        if self._history:
            self._history.settle()


def _gain_from(first: Cell, last: Cell) -> float:
    """The gain of the chain of `follow` signals that leads from `first` to `last`, or 0 if there is none."""
    from virtual_bus.model.signals import Follow

    gain = 1.0
    seen = set()
    while last is not first:
        if last in seen or not last.signal or not isinstance(last.signal.shape, Follow):
            return 0
        seen.add(last)
        gain *= last.signal.shape.gain
        [last] = last.leaders
    return gain


def _are_alike(follower: Value[Any], leader: Value[Any]) -> bool:
    """Whether one value can follow the other: both are numbers, or they have the same type and choices."""
    if follower.numeric:
        return leader.numeric
    return (leader.type, leader.choices) == (follower.type, follower.choices)
