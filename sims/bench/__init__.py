"""Reads bench files, and joins devices to links."""

from sims.bench.bench import Bench
from sims.bench.handles import DeviceHandle, FaultHandle

__all__ = ["Bench", "DeviceHandle", "FaultHandle"]
