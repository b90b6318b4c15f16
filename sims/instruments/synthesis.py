"""A generator's shapes, which lie within -1 to 1. A sine, a pulse and a ramp rise through 0 at time 0."""

from functools import lru_cache

import numpy as np

from virtual_bus.model.waveforms import Waveform

_BURST_POINTS = 1 << 20
"""The most points that are used to approximate a whole burst."""
_CYCLE_POINTS = 256
"""The points in each cycle of a burst, unless the burst would then have more than `_BURST_POINTS`."""
MOST_BURST_CYCLES = _BURST_POINTS // 16
"""The most cycles in a burst. With more, each cycle would have fewer than 16 points."""


@lru_cache(maxsize=16)
def sine(period_s: float) -> Waveform:
    return Waveform.sine(1, period_s)


@lru_cache(maxsize=16)
def pulse(period_s: float, high_s: float, edge_s: float = 0) -> Waveform:
    """A pulse train. `high_s` runs from the middle of the rising edge to the middle of the falling edge."""
    high_s = min(high_s, period_s)
    half = min(edge_s, high_s, period_s - high_s) / 2
    times = [0, half, high_s - half, high_s + half, period_s - half, period_s]
    return Waveform.through(times, [0, 1, 1, -1, -1, 0], repeat=True)


@lru_cache(maxsize=16)
def ramp(period_s: float, rising_share: float) -> Waveform:
    half = period_s * rising_share / 2
    return Waveform.through([0, half, period_s - half, period_s], [0, 1, -1, 0], repeat=True)


@lru_cache(maxsize=4)
def arbitrary(period_s: float, points: bytes) -> Waveform:
    """A repeating staircase of equally long steps. `points` holds their levels as the bytes of float64s."""
    levels = np.frombuffer(points)
    return Waveform.held(np.linspace(0, period_s, len(levels) + 1), levels, repeat=True)


@lru_cache(maxsize=4)
def burst(shape: Waveform, cycles: int, every_s: float | None, rest: float) -> Waveform:
    """A burst of `cycles` cycles of a shape, followed by the level `rest`.

    The burst repeats every `every_s`, or happens only once if `every_s` is None.
    """
    assert shape.period_s
    in_a_cycle = min(_CYCLE_POINTS, _BURST_POINTS // cycles)
    levels = np.tile(shape.samples(0, shape.period_s / in_a_cycle, in_a_cycle), cycles)
    times = np.linspace(0, cycles * shape.period_s, len(levels) + 1)
    # Points at rest are added at the start, at the end of the last cycle, and at the end of the pause.
    times = np.concatenate([[0], times, [max(every_s or 0, times[-1])]])
    return Waveform.through(times, np.concatenate([[rest], levels, [rest, rest]]), repeat=every_s is not None)
