"""The kinds of value whose command does more than store a setting. `Instrument` and `Source` act on them."""

from collections.abc import Callable, Mapping
from typing import Any

from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Value


class OutputSwitch(Value[bool]):
    """Whether an output delivers power, or a load draws it.

    A source's faults and protection act on the switch. The `conform` command uses the switch to test an
    adapter while the output is on.
    """

    def __init__(self, *, on: bool = False) -> None:
        super().__init__(on)


class Auto(Value[bool]):
    """Whether the instrument chooses a setting itself.

    As in SCPI-99, a command that writes the setting turns its `Auto` off.
    """

    def __init__(self, setting: Value[Any] | PerChannel[Any], *, on: bool = True) -> None:
        super().__init__(on)
        self.setting = setting


class Coupled(Value[float]):
    """A value that is another view of some settings, as a period is another view of a frequency.

    `read` computes the view from the device. `write` takes the device and a new level of the view, and
    returns the new settings by name. For a view that belongs to a channel, `write` also takes the channel's
    number, and the settings are that channel's.
    """

    def __init__(
        self,
        default: float,
        *,
        read: Callable[[Any], float] | None = None,
        write: Callable[..., Mapping[str, float]],
        **limits: Any,
    ) -> None:
        super().__init__(default, measured=True, **limits)
        self.compute = read
        self.settings_for = write


class Range(Value[float]):
    """A meter's range, the highest by default. A setting is rounded up to the lowest range that holds it."""

    def __init__(self, tops: tuple[float, ...], *, unit: str) -> None:
        super().__init__(float(tops[-1]), unit=unit, minimum=0, maximum=tops[-1])
        self.tops = tops

    def holding(self, level: float) -> float:
        return float(min(top for top in self.tops if top >= level))
