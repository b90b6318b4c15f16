"""What a spectrum analyser's Gaussian filter and its detector make of spectral lines and of noise."""

import math
from collections.abc import Iterable

import numpy as np

from virtual_bus.model.waveforms import Array, Noise
from virtual_bus.time.timeline import SECOND

_FILTER_REACH = 4
"""The filter is cut off this many bandwidths from its centre."""
_MOST_BINS_A_BANDWIDTH = 32
"""The grid in `_peaks` has at most this many points in one bandwidth, which bounds the filter's length."""
_STEEPNESS = 2 * math.sqrt(math.log(2))
"""The factor in the filter's exponent that puts the half-power points half an RBW from the centre."""
_NOISE_BANDWIDTH = math.sqrt(math.pi) / _STEEPNESS
"""The filter passes as much noise as a rectangular one that is this many bandwidths wide."""
_NOISE_BAND_HZ = 10e6
"""Noise on a bench has no bandwidth of its own, so its power is spread evenly up to this frequency."""


def noise_in_filter(noises: Iterable[Noise], hertz: Array, rbw: float) -> Array:
    """The mean square of the noise voltage that the filter passes at each point of a sweep."""
    density = np.zeros(len(hertz))
    for noise in noises:
        gains = [1 / (1 + (math.tau * hertz * lag / SECOND) ** 2) for lag in noise.lags]
        density += noise.deviation**2 / _NOISE_BAND_HZ * math.prod(gains)
    return np.where(hertz <= _NOISE_BAND_HZ, density * _NOISE_BANDWIDTH * rbw, 0)


def resolves(hertz: Array, rbw: float) -> bool:
    """Whether the sweep's points are so close that all detectors show a steady line alike."""
    return bool(hertz[1] - hertz[0] <= rbw / 2)


def detected(lines_hz: Array, milliwatts: Array, hertz: Array, rbw: float, detector: str) -> Array:
    """The power at each point of a sweep. A point stands for the bucket of frequencies nearest to it."""
    if detector in ("POSitive", "AVERage") or resolves(hertz, rbw):
        return _peaks(lines_hz, milliwatts, hertz, rbw)
    step = hertz[1] - hertz[0]
    margin = math.ceil(_FILTER_REACH * rbw / step)
    # Each row holds the points that one line can reach.
    points = np.rint((lines_hz - hertz[0]) / step)[:, np.newaxis] + np.arange(-margin, margin + 1)
    distance = np.abs(hertz[0] + step * points - lines_hz[:, np.newaxis])
    if detector == "RMS":
        # The mean of a Gaussian over a bucket is a difference of error functions.
        erf = np.vectorize(math.erf, otypes=[float])
        near, far = (erf(_STEEPNESS * (distance + side * step / 2) / rbw) for side in (-1, 1))
        share = (far - near) * math.sqrt(math.pi) / 2 * rbw / (_STEEPNESS * step)
    else:
        share = _response(distance + step / 2 if detector == "NEGative" else distance, rbw)
    inside = (points >= 0) & (points < len(hertz))
    power = (share * milliwatts[:, np.newaxis])[inside]
    return np.bincount(points[inside].astype(int), power, len(hertz)).astype(float)


def _response(distance_hz: Array, rbw: float) -> Array:
    return np.asarray(np.exp(-((_STEEPNESS * distance_hz / rbw) ** 2)))


def _peaks(lines_hz: Array, milliwatts: Array, hertz: Array, rbw: float) -> Array:
    """Move each line to the nearest point of a grid, and pass the grid through the filter."""
    step = max(hertz[1] - hertz[0], rbw / _MOST_BINS_A_BANDWIDTH)
    margin = math.ceil(_FILTER_REACH * rbw / step)
    grid = hertz[0] + step * np.arange(-margin, math.ceil(np.ptp(hertz) / step) + margin + 1)
    bin_edges = np.append(grid, grid[-1] + step) - step / 2
    binned, _ = np.histogram(lines_hz, bin_edges, weights=milliwatts)
    response = _response(step * np.arange(-margin, margin + 1.0), rbw)
    return np.asarray(np.interp(hertz, grid, np.convolve(binned, response, "same").clip(0)))
