"""Notices the instant at which a change on the bench reaches the inputs of an instrument that is acquiring.

A waveform holds only until the bench is changed, and nothing reports a change. So each time before time
moves, the inputs' waveforms are compared with the last ones.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import simpy

from sims.instruments.base import Instrument
from virtual_bus.errors import BenchError
from virtual_bus.time.timeline import SECOND

if TYPE_CHECKING:
    from virtual_bus.model.cells import Cell
    from virtual_bus.model.reading import Reader
    from virtual_bus.model.waveforms import Waveform

Stretches = list[tuple[float, "Waveform"]]
"""Waveforms in order, each with the nanosecond at which it took over from the one before."""


class _Input:
    """One input, with the waveforms that it has had for the last `kept_s` seconds."""

    def __init__(self, cell: "Cell", reader: "Reader", now_ns: int, kept_s: float) -> None:
        self._cell = cell
        self._reader = reader
        self._kept_s = kept_s
        self.clean = reader.at(now_ns, cell.waveform)
        """The present waveform without its noise. Only waveforms without noise are compared."""
        self.stretches: Stretches = [(-math.inf, cell.waveform())]
        self._last_level = self.clean.level_at(now_ns)

    def has_changed(self, now_ns: int) -> bool:
        """Look at the input, and start a new stretch if its waveform is a new one."""
        clean = self._reader.at(now_ns, self._cell.waveform)
        is_new = clean != self.clean
        if is_new:
            self._end_stretch(now_ns)
            self.stretches.append((now_ns, self._cell.waveform()))
            self.clean = clean
        if is_new or clean.is_fleeting:
            self._last_level = clean.level_at(now_ns)
        return is_new

    def _end_stretch(self, now_ns: int) -> None:
        """Keep the last waveform's recent past. If that can no longer be worked out, keep its last level."""
        from virtual_bus.model.waveforms import Waveform

        start_ns, last = self.stretches.pop()
        past = Waveform(self._last_level)
        if self._kept_s and not last.is_fleeting:
            with suppress(BenchError):
                past = last.kept(now_ns / SECOND - self._kept_s, now_ns / SECOND)
        self.stretches = since([*self.stretches, (start_ns, past)], now_ns / SECOND - self._kept_s)


def since(stretches: Stretches, start_s: float) -> Stretches:
    """The stretches that are not yet over at `start_s`."""
    first = 0
    while first + 1 < len(stretches) and stretches[first + 1][0] <= start_s * SECOND:
        first += 1
    return stretches[first:]


class InputWatch:
    def __init__(self, device: Instrument, names: Iterable[str], kept_s: float) -> None:
        """Watch some of a device's values until `stop`, and remember their last `kept_s` seconds."""
        values = device.device_runner.values
        self._timeline = device.device_runner.timeline
        self._store = values.store
        reader = self._store.worker.reader
        self._inputs = {name: _Input(values[name], reader, self._timeline.ns, kept_s) for name in names}
        self._epoch = self._find_epoch()
        self._change: simpy.Event | None = None
        self._last_change_ns = -1
        if self._inputs:
            self._timeline.watchers.append(self._look)

    def stop(self) -> None:
        if self._inputs:
            self._timeline.watchers.remove(self._look)

    def or_change(self, event: simpy.Event) -> simpy.Event:
        """An event that fires with `event`, or earlier if an input changes."""
        if not self._inputs:
            return event
        self._change = self._timeline.event()
        return event | self._change

    def stretches(self, name: str, start_s: float) -> Stretches:
        """What an input has been from `start_s` on. The last stretch holds until the next change."""
        self._inputs[name].has_changed(self._timeline.ns)
        return since(self._inputs[name].stretches, start_s)

    def _find_epoch(self) -> object:
        """The solver's present epoch, or None if no input depends on an integrator, a filter or a delay.

        Such an input keeps the same waveform object when its source changes. The change shows only as a new
        epoch.
        """
        has_state = any(each.clean.has_memory for each in self._inputs.values())
        return self._store.upcoming_epoch() if has_state else None

    def _look(self) -> None:
        now_ns = self._timeline.ns
        if now_ns == self._last_change_ns:  # Time must move on, even if a waveform never equals itself.
            return
        try:
            changes = [each.has_changed(now_ns) for each in self._inputs.values()]
            last_epoch, self._epoch = self._epoch, self._find_epoch()
            if not any(changes) and self._epoch is last_epoch:
                return
        except Exception:
            pass  # The acquisition wakes, meets the same error, and fails its own device with it.
        self._last_change_ns = now_ns
        if self._change and not self._change.triggered:
            self._change.succeed()
