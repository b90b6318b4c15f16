"""One value of one device: the level that it holds, its signal, and the values that the signal reads.

A value's *level* is its current number, boolean or text. It comes from the first of these that exists:

1. what it holds: a constant from outside, or what its model has last written;
2. its signal;
3. what its model computes, or else its default.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from virtual_bus.model.reading import Reader
from virtual_bus.model.values import NOTHING, Value
from virtual_bus.time.timeline import Timeline

if TYPE_CHECKING:  # These modules need pydantic and numpy, which not every bench loads.
    from virtual_bus.model.drawing import Drawer
    from virtual_bus.model.signals import Signal
    from virtual_bus.model.waveforms import Waveform


class Worker:
    """What all the cells of a bench share, to work out their levels and their waveforms."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.reader = Reader(timeline)

    @cached_property
    def drawer(self) -> "Drawer":
        from virtual_bus.model.drawing import Drawer

        return Drawer(self._timeline, self.reader)


class Cell:
    """One value of one device. It outlasts the device's power cycles."""

    __slots__ = (
        "_device_name",
        "_levels",
        "_worker",
        "device",
        "leaders",
        "reader",
        "setting",
        "signal",
        "value",
    )

    def __init__(self, device_name: str, value: Value[Any], levels: dict[str, Any], worker: Worker) -> None:
        self._worker = worker
        self.reader = worker.reader
        self._device_name = device_name
        self._levels = levels
        """Where a held level is kept. From the first power-on, this is the device's `__dict__`."""
        self.value = value
        self.device: Any = None
        """The device instance that is switched on now. A computed value is computed on this instance."""
        self.setting: Any = None
        """The constant or the signal's table that was last set from outside."""
        self.signal: Signal | None = None
        self.leaders: Sequence[Cell] = ()
        """The cells that this cell's signal reads."""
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
        if (held := self._levels.get(self.value.key, NOTHING)) is not NOTHING:
            return held
        return self.reader.level(self)

    def work_out(self) -> Any:
        """Compute the level from the signal, or else from the model. Only the `Reader` calls this."""
        value = self.value
        if self.signal:
            return value.nearest(self.signal.level())
        return value.compute(self.device) if value.compute else value.default

    def own_level(self) -> Any:
        """What the level would be if nobody had set it."""
        return self.value.compute(self.device) if self.value.compute else self.value.default

    def waveform(self) -> "Waveform":
        """The value, a number or a boolean, as a function of time. It is valid until the bench is changed."""
        drawer = self._worker.drawer
        return drawer.waveform(self) if (held := self.held) is NOTHING else drawer.constant(held)

    def draw(self) -> "Waveform":
        """The waveform of a value that holds no level. Only the drawer calls this."""
        value = self.value
        if not self.signal:
            return self.own_waveform()
        resolution = value.resolution or (1 if value.type is int else None)
        return self.signal.waveform().sensed(value.minimum, value.maximum, resolution)

    def own_waveform(self) -> "Waveform":
        value, drawer = self.value, self._worker.drawer
        if value.waveform:
            return drawer.emitted(partial(value.waveform, self.device))
        return drawer.sampled(self, self.own_level) if value.compute else drawer.constant(value.default)

    def outline(self) -> "tuple[object, Waveform | None, list[Cell]]":
        """Return three things that describe what the level may depend on.

        The first is an object that changes when the value's setting or its device's state does. The second is
        a waveform that shows how the level varies with time, or None. The third is a list of the other cells
        that the value may read.
        """
        from virtual_bus.model.drawing import state_of

        if (held := self.held) is not NOTHING:
            return held, None, []
        signal, value = self.signal, self.value
        if signal and (signal.course.has_state or self.leaders or not value.compute):
            return signal, signal.course.outline(), [] if signal.course.has_state else list(self.leaders)
        # A model may compute its value from any of its device's other values.
        driven = [cell for cell in self.device.value_cells.values() if cell.is_driven]
        waveform = signal.course.outline() if signal else None
        if value.waveform:
            waveform = value.waveform(self.device).clean()
        return (signal, state_of(self.device)), waveform, driven

    def set_signal(self, signal: "Signal | None", leaders: "Sequence[Cell]" = ()) -> None:
        if self.signal:
            self.signal.course.stop()
        self.signal = signal
        self.leaders = leaders

    def release(self) -> None:
        """Let the signal, or else the model's computation, give the level again."""
        self.held = NOTHING

    def hold_own(self) -> None:
        """Go back to the model's own level.

        A default is held, and not looked up, so that a model can change a list or a table in place.
        """
        self.held = NOTHING if self.value.compute else self.value.default

    def clear(self) -> None:
        self.setting = None
        self.set_signal(None)
        self.hold_own()
