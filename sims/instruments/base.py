"""The base class of the instruments. It imports numpy only when a waveform or noise is asked for."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from sims.instruments.settings import Auto, Coupled, Range
from sims.protocols.scpi import ScpiDevice, ScpiError
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Option, Value
from virtual_bus.errors import BenchError, ModelError, place
from virtual_bus.model.declarations import members
from virtual_bus.model.noise import NoiseStream
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.time.timeline import SECOND

if TYPE_CHECKING:
    from virtual_bus.model.waveforms import Waveform

logger = logging.getLogger("otdp_sim")

Commands = Mapping[str, Value[Any] | PerChannel[Any] | None]


def terminal(default: float = 0.0, unit: str = "V") -> Value[float]:
    """An input, to which a bench wires a constant or a signal."""
    return Value(default, unit=unit, measured=True)


def emitted(waveform: "Callable[[Any], Waveform]") -> Value[float]:
    """Turn a method that returns an output's `Waveform` into a `Value` that reads the present voltage."""

    def level(device: "Instrument") -> float:
        timeline = device.device_runner.timeline
        output = waveform(device)
        ns = timeline.moment() if output.shape else timeline.ns
        if not output.noises:
            return output.level_at(ns)
        timeline.noise_was_muted = timeline.is_quiet
        return output.level_at(ns) if timeline.is_quiet else output.level(ns / SECOND)

    value = Value.computed(float, unit="V")(level)
    value.waveform = waveform
    return value


def tidy(number: float) -> float:
    """Round to 12 digits, so that a level exactly at a limit is not put over it by a rounding error."""
    return float(f"{number:.12g}") + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def padded_block(data: bytes, digits: int) -> bytes:
    """A SCPI block whose length field is padded to `digits`, as drivers expect of the real instrument."""
    return b"#%d%0*d%b" % (digits, digits, len(data), data)


class Instrument(ScpiDevice):
    """A SCPI device with inputs and noise, which implements `Auto`, `Coupled` and `Range` settings.

    An `Auto` is a switch, such as auto-range, that lets the instrument choose a setting. A `Coupled` is
    another view of some settings, as a period is of a frequency. A `Range` rounds up to one of a few ranges.

    A subclass's `identity` string becomes the default of an option that is also named `identity`.
    """

    products: ClassVar[Mapping[str, str]] = {}
    """The products that the model can pose as, with each one's answer to *IDN?.

    When no product is named, the model imitates the first one, but keeps its own identity.
    """
    product = ""
    """The product that this device poses as, or "" if it has the model's own identity."""
    input_impedance: ClassVar[float | None] = None
    """The ohms with which a voltage input loads a generator: infinite if it is high, and None if unknown."""
    channel_numbers: ClassVar[Mapping[Value[Any], int]] = {}
    """The channel that each value of a `PerChannel` belongs to."""
    _autos: ClassVar[Mapping[Value[Any], Auto]] = {}
    """The `Auto` of each setting that has one."""
    statuses: ClassVar[tuple[str, ...]] = ()
    """The attributes that report the instrument's state, and so cannot be set.

    A subclass lists only its own, since the lists of all base classes are added to them.
    """
    _is_on = False

    def __init_subclass__(cls) -> None:
        if isinstance(cls.identity, str):
            option = Option(cls.identity)
            option.__set_name__(cls, "identity")
            cls.identity = option  # type: ignore[assignment]
        super().__init_subclass__()
        declared = members(cls).values()
        cls.channel_numbers = {
            value: number
            for member in declared
            if isinstance(member, PerChannel)
            for number, value in member.values(cls).items()
        }
        cls._autos = {
            cls.declared_value(auto.setting.attribute, cls.channel_numbers.get(auto)): auto
            for auto in declared
            if isinstance(auto, Auto)
        }

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        spec = super().device_spec()
        statuses = {attribute for base in cls.__mro__ for attribute in vars(base).get("statuses", ())}
        fixed = {
            name: "this is a status, which only the instrument changes; send it a command, or arm a fault"
            for name, value in spec.values.items()
            if value.attribute.removesuffix(str(cls.channel_numbers.get(value, ""))) in statuses
        }
        return replace(spec, fixed_values={**spec.fixed_values, **fixed})

    @classmethod
    def product_spec(cls, product: str) -> DeviceSpec:
        """The spec for a name of the form MODEL:PRODUCT, such as `dmm:34410A`.

        `product` is a key of `products`.
        """

        def make() -> "Instrument":
            device = cls()
            device.product = product
            return device

        return replace(cls.device_spec(), factory=make).with_options(identity=Option(cls.products[product]))

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        """The present settings of a channel, such as "ch1", as the fields of OTDP's `configure` action.

        The `conform` command uses them to check what an adapter has configured.
        """
        return {}

    def cannot_simulate(self, what: str) -> None:
        """Fail the run, because a result depends on a setting that we accept but do not simulate.

        The run does not fail if a test or the live page is merely reading one of the device's values.
        """
        runner = self.device_runner
        error = ModelError(f"{runner.name}: {what} is not simulated, and a result depends on it")
        if not runner.timeline.observing and runner.failure != str(error):
            runner.failed(error)

    @classmethod
    def declared_value(cls, attribute: str, channel: int | None = None) -> Value[Any]:
        """The `Value` behind an attribute. An attribute that has a value for each channel needs `channel`."""
        declared: Value[Any] | PerChannel[Any] = getattr(cls, attribute)
        if not isinstance(declared, PerChannel):
            return declared
        if channel is None:
            raise TypeError(f"{cls.__name__}.{attribute} is per channel, so what refers to it must be too")
        return declared.values(cls)[channel]

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        """Write a setting that a command has given, and turn off its `Auto` if it has one."""
        if isinstance(value, Coupled):
            self._take_coupled(value, setting)
        elif isinstance(value, Range):
            super().take_setting(value, value.holding(setting))
        else:
            super().take_setting(value, setting)
        self.carry_along(value)

    def carry_along(self, changed: Value[Any]) -> None:
        """Update the values that are tied to the setting `changed`, such as its `Auto`.

        This is called whether a command or the bench has changed the setting.
        """
        if auto := self._autos.get(changed):
            auto.write(self, False)

    def _take_coupled(self, view: Coupled, setting: float) -> None:
        """Write all the settings behind a `Coupled` value, or none if any of them would be out of range."""
        try:
            settings = self._settings_behind(view, setting)
        except BenchError:
            raise ScpiError(-222) from None  # Data out of range.
        for value, level in settings.items():
            value.write(self, level)

    def _settings_behind(self, view: Coupled, setting: float) -> dict[Value[Any], Any]:
        channel = self.channel_numbers.get(view)
        levels = view.settings_for(self, setting, channel) if channel else view.settings_for(self, setting)
        checked = {}
        for name, level in levels.items():
            value = self.declared_value(name, channel)
            with place(f"it would put {value.name} out of range"):
                checked[value] = value.check(tidy(level))
        return checked

    def fit_settings(self) -> None:
        """Work out the settings that follow from others. Called after the bench has set a value."""

    def why_setting_is_impossible(self, name: str, setting: Any) -> str | None:
        view = self.device_runner.values[name].value
        if not isinstance(view, Coupled) or setting is None:
            return None
        if isinstance(setting, Mapping):
            return "this is another view of other settings, so it takes no signal; drive those instead"
        try:
            self._settings_behind(view, view.check(setting))
        except BenchError as error:
            return str(error)
        except ScpiError as error:
            return f"the other settings rule it out, and the instrument would report {error}"
        return None

    def value_was_set(self, name: str) -> None:
        """While the instrument is on, treat a value that the bench sets like an entry on the front panel."""
        if not self._is_on:
            return
        cell = self.device_runner.values[name]
        if isinstance(cell.value, Coupled):
            self._pass_on(name, cell.value, cell.setting)
        elif cell.setting is not None:
            self.carry_along(cell.value)
        self.fit_settings()

    def after_power_on(self) -> None:
        """Apply the bench's `Coupled` settings last, since what each means depends on the other settings."""
        super().after_power_on()
        self._is_on = True
        values = self.device_runner.values
        views = {name: view for name in values.initial if isinstance(view := values[name].value, Coupled)}
        for name in views:
            values.set(name, None)
        for name, view in views.items():
            self._pass_on(name, view, values.initial[name])
            self.fit_settings()

    def _pass_on(self, name: str, view: Coupled, setting: Any) -> None:
        """Write the settings behind a `Coupled` value that the bench has set.

        The `Coupled` value keeps no setting of its own, so it is again computed from those settings.
        """
        self.device_runner.values.set(name, None)
        if reason := self.why_setting_is_impossible(name, setting):
            logger.warning("%s.%s has no effect: %s", self.device_runner.name, name, reason)
        elif setting is not None:
            self._take_coupled(view, setting)

    def holds_bench_setting(self, name: str) -> bool:
        """Whether a value still has the constant or the signal that the bench gave it."""
        cell = self.device_runner.values[name]
        return cell.is_driven or (cell.setting is not None and cell.held == cell.setting)

    def waveform(self, name: str) -> "Waveform":
        """The value `name` as a function of time. The waveform is valid until the bench is changed."""
        return self.device_runner.values[name].waveform()

    @cached_property
    def noise(self) -> NoiseStream:
        """`self.noise()` gives the instrument's own seeded numpy generator."""
        return NoiseStream(self.device_runner.timeline, self.device_runner.name)
