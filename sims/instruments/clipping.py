"""Settings whose limits depend on other settings, and which the instrument clips to those limits."""

from collections.abc import Callable
from typing import Any, ClassVar

from sims.instruments.base import Instrument, tidy
from sims.protocols.scpi import ScpiError, data
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Value, command

Limits = tuple[float, float]
_LIMIT_WORDS = {"MIN": 0, "MINIMUM": 0, "MAX": 1, "MAXIMUM": 1}


class Clipping(Instrument):
    """An instrument that takes the nearest limit in place of a number that is out of range.

    A subclass lists such settings in `commands` as usual, names them in `clipped`, and defines `limits`.
    MINimum and MAXimum then stand for whatever `limits` returns when the command runs.
    """

    clipped: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        # These methods handle the header. Its entry in `commands` stays, so that *RST restores the value.
        for header, value in vars(cls).get("commands", {}).items():
            if value and value.attribute in cls.clipped:
                write, read = _methods_for(value)
                setattr(cls, f"_write {header}", command(header)(write))
                setattr(cls, f"_read {header}", command(f"{header}?")(read))
        super().__init_subclass__()

    def limits(self, name: str, channel: int) -> Limits:
        """The present limits of a setting. They are the declared ones, unless a subclass narrows them."""
        value = self.declared_value(name, channel)
        return value.minimum, value.maximum

    def report_clipping(self, name: str, limit: str) -> None:
        """Called when a number was clipped to the "upper" or the "lower" limit."""
        what = name.replace("_", " ")
        self._queue(ScpiError(-222, f"Data out of range;{what};value clipped to {limit} limit"))

    def clip(self, name: str, number: float, channel: int = 1) -> float:
        low, high = map(tidy, self.limits(name, channel))
        if low <= tidy(number) <= high:
            return min(max(number, low), high)
        self.report_clipping(name, "upper" if number > high else "lower")
        return high if number > high else low

    def number_for(self, name: str, text: str, channel: int = 1) -> float:
        """The number that an argument stands for, before it is clipped."""
        value = self.declared_value(name, channel)
        if text.upper() in _LIMIT_WORDS:
            return tidy(self.limits(name, channel)[_LIMIT_WORDS[text.upper()]])
        return float(data.parse(text, Value(float(value.default), unit=value.unit)))

    def adjust(self, name: str, text: str, channel: int = 1) -> None:
        """Carry out the command that writes a clipped setting."""
        value = self.declared_value(name, channel)
        number = self.number_for(name, text, channel)
        if not self.fault("ignore_write"):
            number = self.clip(name, number, channel)
            self.take_setting(value, value.check(round(number) if value.type is int else number))

    def setting_or_limit(self, name: str, limit: str | None, channel: int = 1) -> Any:
        """Answer the query of a clipped setting, which may ask for a limit, as in `FREQ? MAX`."""
        value = self.declared_value(name, channel)
        if limit is None:
            return value.read(self)
        if not limit[:1].isalpha():
            raise ScpiError(-224)  # Illegal parameter value
        return value.type(self.number_for(name, limit, channel))


def _methods_for(value: Value[Any] | PerChannel[Any]) -> tuple[Callable[..., None], Callable[..., Any]]:
    """The methods for a setting's command and for its query.

    If the header has the numeric suffix `{channel}`, that number is passed as the argument `channel`.
    """

    def write(device: Clipping, text: str, *, channel: int = 1) -> None:
        device.adjust(value.attribute, text, channel)

    def read(device: Clipping, limit: str | None = None, *, channel: int = 1) -> Any:
        return device.setting_or_limit(value.attribute, limit, channel)

    return write, read
