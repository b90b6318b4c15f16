"""The bit rates at which a CAN device takes part in a bus."""

from collections.abc import Iterable
from typing import Any

from virtual_bus.errors import BenchError, quote
from virtual_bus.model.values import Option

CAN_BITRATES = range(5000, 1_000_001)
"""The nominal rates that a CAN bus can have, in bit/s. Any other number says nothing about a bus."""
_TOLERANCE = 0.02
"""Rates that differ by no more than this share count as the same, as 83,300 and 83,333 bit/s do."""


class Bitrates(Option[Any]):
    """The option `bitrate`: a rate in bit/s, or a list of them. An empty list takes any rate.

    Its default is what the device's file states.
    """

    def __init__(self, stated: Iterable[object]) -> None:
        super().__init__([rate for rate in stated if is_bitrate(rate)])

    def check(self, found: Any) -> list[int]:
        rates = list(found) if isinstance(found, list | tuple) else [found]
        if not all(map(is_bitrate, rates)):
            raise BenchError(
                f"expected a rate from {CAN_BITRATES[0]} to {CAN_BITRATES[-1]} (bit/s), a list of such rates,"
                f" or [] for any rate, found {quote(found)}"
            )
        return rates

    def objection(self, device: object, bitrate: int) -> str | None:
        """Why the device cannot talk to a client that has this rate, or None if it can."""
        rates = self.read(device)
        if not rates or any(abs(bitrate - rate) <= _TOLERANCE * rate for rate in rates):
            return None
        return (
            f"no frame gets through, because the device needs {' or '.join(map(str, rates))} bit/s;"
            f" if its file is wrong, give it the option bitrate = {bitrate}"
        )


def is_bitrate(number: Any) -> bool:
    return type(number) in (int, float) and CAN_BITRATES[0] <= number <= CAN_BITRATES[-1]
