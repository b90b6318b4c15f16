"""How a waveform repeats: its period, its frequency as a counter sees it, and its spectral lines."""

import math

import numpy as np

from virtual_bus.errors import BenchError
from virtual_bus.model.shapes import Curve, Sinusoid
from virtual_bus.model.waveforms import Array, Waveform

_HARMONICS = 8192
_GATES_S = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1)
"""A waveform with no known period is watched for each of these times, until it has shown enough cycles."""
_LONG_GATES_S = (10, 100)
"""Further times to watch for, unless that would be slow, as it is for the output of an integrator."""
_GATE_POINTS = 1 << 14
_LEAST_CYCLES = 3
_HYSTERESIS = 0.1
"""A crossing counts only if the waveform gets past its middle level by this share of its swing."""
_LIKENESS = 1e-3
"""Two cycles count as alike if they differ, on average, by at most this share of the waveform's swing."""


def _rises(levels: Array) -> Array:
    """Where the levels rise through their middle, as fractional indexes."""
    low, high = levels.min(), levels.max()
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        return np.empty(0)
    above = (levels - (low + high) / 2) / (high - low)
    clear = np.flatnonzero(np.abs(above) > _HYSTERESIS)
    after = clear[1:][(above[clear[:-1]] < 0) & (above[clear[1:]] > 0)]
    return np.asarray(after - (above[after] - _HYSTERESIS) / (above[after] - above[after - 1]))


def _steady(signal: Waveform) -> Waveform:
    """The waveform without noise, as it will be once its filters have settled, if that is known."""
    clean = signal.clean()
    return (clean.settled({}) or clean).clean()


def _is_cheap(steady: Waveform) -> bool:
    """Whether a long stretch of the waveform takes no more work than a short one."""
    return not (steady.has_memory or steady.is_fleeting)


def find_period_s(signal: Waveform, now_s: float) -> float | None:
    """The time over which to take a mean or an RMS, or None if the waveform has no cycles.

    This is one cycle. If the cycles differ from each other, it is as many as fill about a second.
    """
    steady = _steady(signal)
    cycle = _cycle_s(steady, now_s)
    if not cycle or steady.period_s or not _is_cheap(steady):
        return cycle
    # An odd number of cycles keeps the samples from all falling on the same phase.
    many = (round(1 / cycle) | 1) * cycle
    one_rms, many_rms = (steady.stretch(now_s, span).std() for span in (cycle, many))
    return cycle if math.isclose(one_rms, many_rms, rel_tol=_LIKENESS) else many


def find_cycle_s(signal: Waveform, now_s: float) -> float | None:
    """The time of one cycle, even if the cycles differ from each other."""
    return _cycle_s(_steady(signal), now_s)


def _cycle_s(steady: Waveform, now_s: float) -> float | None:
    if steady.period_s or not steady.shape or isinstance(steady.shape, Curve):
        return steady.period_s
    for gate_s in _GATES_S + (_LONG_GATES_S if _is_cheap(steady) else ()):
        try:
            rises = _rises(steady.samples(now_s, gate_s / _GATE_POINTS, _GATE_POINTS))
        except BenchError:
            if gate_s in _GATES_S:
                raise
            return None  # The formula has no result that far ahead, which must not fail this reading.
        if len(rises) > _LEAST_CYCLES:
            return float(np.diff(rises).mean()) * gate_s / _GATE_POINTS
    return None


def frequency(signal: Waveform, now_s: float) -> float:
    """How often the waveform rises through its middle. A rectified sine does so twice in each period."""
    steady = _steady(signal)
    period = _cycle_s(steady, now_s)
    if not period or not steady.gain:
        return 0
    if isinstance(steady.shape, Sinusoid) or not steady.period_s:
        return 1 / period
    levels = steady.stretch(now_s, period)
    # The period's samples are rotated to begin at the lowest one, so that no rise is split between the ends.
    return max(len(_rises(np.roll(levels, -int(levels.argmin())))), 1) / period if np.ptp(levels) else 0


def spectral_lines(signal: Waveform, now_s: float) -> tuple[Array, Array]:
    """The frequency and RMS level of each of the first harmonics. A waveform with no cycles has none."""
    steady = _steady(signal)
    period = _cycle_s(steady, now_s)
    if not period:
        return np.empty(0), np.empty(0)
    levels = steady.stretch(0 if steady.period_s else now_s, period)
    if not steady.period_s:
        difference = np.abs(levels - steady.stretch(now_s + period, period)).mean()
        if difference > _LIKENESS * np.ptp(levels):
            raise BenchError("cannot work out the spectrum of its input, whose cycles differ from each other")
    # Bin 0 is the mean, and is left out. A bin's amplitude is twice its magnitude over the number of points,
    # and the RMS level is that amplitude divided by the square root of 2.
    volts = np.abs(np.fft.rfft(levels)[1 : _HARMONICS + 1]) * 2**0.5 / len(levels)
    return np.arange(1, len(volts) + 1) / period, volts
