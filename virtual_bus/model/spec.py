"""`DeviceSpec`: what a bench needs to know before it makes a device. Every source of devices gives specs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from types import NoneType
from typing import Any, Self

from virtual_bus.model.events import ModemLines
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.values import Option, Value

NO_LINK = "none:"
"""The link URL of a plant: a device that stands for a physical thing, such as an oven, and has no clients."""


class Interruption(Enum):
    """What makes a device drop a reply that its client has not read, on a link that can tell."""

    NOTHING = "nothing"
    MESSAGE = "a message"
    """A new message drops the reply, but a trigger does not.

    Only a replay uses this rule, if its recording has interruptions and none was caused by a trigger.
    """
    MESSAGE_OR_TRIGGER = "a message or a trigger"
    """A new message or a trigger drops the reply, as IEEE 488.2 demands (§6.3.2.3)."""


@dataclass(frozen=True, eq=False)
class DeviceSpec:
    """How to make and connect one device.

    A model's class gives its spec in `device_spec`. A loader adds what it has read from a file.
    """

    factory: Callable[[], Any]
    """Makes a device that has not started, and is called for each power-on."""
    model: type
    """The class of the devices that `factory` makes."""
    name: str
    """The device's name, unless the bench gives it another."""
    link: str
    """The URL of the device's link, unless the bench gives it another."""
    message: type[bytes] | type[CanFrame] | type[None]
    """What the device's link must carry. It is `NoneType` for a plant, which has no link."""
    values: Mapping[str, Value[Any]] = field(default_factory=dict)
    options: Mapping[str, Value[Any]] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)
    """The model's own kinds of fault, each with a line on what it does."""
    fault_classes: Mapping[str, Any] = field(default_factory=dict)
    """The `Fault` class of each of the model's own kinds that takes settings."""
    bus: str | None = None
    known_as: tuple[str, ...] = ()
    """The device's VISA names, unless the bench gives it others."""
    proxy_for: str = ""
    """The address of the real device that this one stands for, if it is a proxy."""
    replays: Any = None
    """The `Recording` that the device plays, if it is a replay."""
    modem_lines: ModemLines | None = None
    """The modem lines that the device asserts at power-on.

    It is None if the model declares no modem lines. Changes of the client's lines are then only noted in the
    log, so that the device's recordings can be replayed on any link.
    """
    interrupted_by: Interruption = Interruption.NOTHING
    speaks_when_read: bool = False
    """Whether a client's read is the device's cue to answer.

    If so, a read that finds no reply (`Control.UNTERMINATED`) is queued like a request, and is not logged.
    """
    modules: tuple[str, ...] = ()
    """The modules whose code the device runs. Those that are the user's are watched for a call that hangs."""
    configure: "Callable[[DeviceSpec, dict[str, Any], Path], DeviceSpec] | None" = None
    """Makes a new spec from options that name a file or that change the device's values.

    It is given this spec, the options, and the folder to which file names are relative. It removes the
    options that the new spec does not take.
    """
    further_options: Mapping[str, str] = field(default_factory=dict)
    """The options that `configure` removes, each with a line on what it does."""
    code_in_options: Callable[[Mapping[str, Any]], str | None] = lambda options: None
    """Given the options, returns the name of one that refers to the user's Python code, or None.

    `otdp-sim check` must not run such code, and nor may options that were read from a recording.
    """
    fixed_values: Mapping[str, str] = field(default_factory=dict)
    """The values that cannot be set once the device has started, each with the reason."""
    main_values: tuple[str, ...] = ()
    """The names of the values that matter most, in the order in which the live page shows them."""
    takes_any_value: bool = False
    """Whether any name under the device's `values` in the bench file creates a value, as on a plant."""

    @property
    def has_link(self) -> bool:
        return self.message is not NoneType

    @property
    def is_can(self) -> bool:
        return self.message is CanFrame

    def with_arguments(self, *arguments: object) -> Self:
        """Return a spec whose factory passes these arguments to the model's class."""
        return replace(self, factory=lambda: self.model(*arguments))

    def with_values(self, values: Iterable[Value[Any]]) -> Self:
        """Return a spec with more values.

        The new values are not attributes of the device, so use `Value.read` and `Value.write`.
        """
        return replace(self, values={**self.values, **{value.name: value for value in values}})

    def with_options(self, **options: Option[Any]) -> Self:
        """Return a spec with more options. Each becomes an attribute, and replaces an option so named."""
        for name, option in options.items():
            option.__set_name__(self.model, name)
        return replace(self, options={**self.options, **options})
