"""Seeded streams of noise."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from virtual_bus.time.timeline import Timeline

if TYPE_CHECKING:
    import numpy


class NoiseStream:
    """A seeded source of noise. Calling it returns the random generator for the current reader.

    A test that reads the value directly, and each value that follows it, get separate generators, so that
    their reads do not change the noise that other readers see.
    """

    def __init__(self, timeline: Timeline, name: str) -> None:
        self._timeline = timeline
        self._name = name
        self._generators: dict[tuple[str, bool], numpy.random.Generator] = {}

    def for_reader(self) -> Callable[[], "numpy.random.Generator"]:
        """The stream of whoever is reading now, for a waveform whose noise is drawn later."""
        return partial(self._generator, self._timeline.follower)

    def __call__(self) -> "numpy.random.Generator":
        return self._generator(self._timeline.follower)

    def _generator(self, follower: str) -> "numpy.random.Generator":
        key = follower, self._timeline.observing
        if key not in self._generators:
            import numpy

            name = f"{self._name}/{follower}" if follower else self._name
            digest = hashlib.sha256(f"{self._timeline.seed}/{name}".encode()).digest()
            self._generators[key] = numpy.random.default_rng([int(self._timeline.observing), *digest])
        return self._generators[key]
