"""Every kind of fault, by name. To add a kind, write its class and list it here."""

from virtual_bus.faults import can, messages, streams
from virtual_bus.faults.base import Fault
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.spec import DeviceSpec

_FOR_ANY_MESSAGE: dict[str, type[Fault]] = {
    "delay": messages.Delay,
    "drop": messages.Drop,
    "corrupt": messages.Corrupt,
    "duplicate": messages.Duplicate,
    "power_cycle": messages.PowerCycle,
}
_BY_MESSAGE: dict[type, dict[str, type[Fault]]] = {
    bytes: {
        "truncate": streams.Truncate,
        "replace": streams.Replace,
        "oversize": streams.Oversize,
        "split": streams.Split,
        "echo": streams.Echo,
        "noise": streams.Noise,
        "disconnect": streams.Disconnect,
        "refuse": streams.Refuse,
    },
    CanFrame: {
        "silence": can.Silence,
        "other_id": can.OtherId,
        "extended": can.Extended,
        "remote": can.Remote,
        "fd": can.Fd,
        "wrong_length": can.WrongLength,
        "error": can.Error,
    },
}


def kinds_for(spec: DeviceSpec) -> dict[str, type[Fault]]:
    """Return the kinds of fault that suit a device's messages, and the kinds that its model declares."""
    declared = {kind: spec.fault_classes.get(kind, messages.Declared) for kind in spec.faults}
    if not spec.has_link:
        return declared
    return _FOR_ANY_MESSAGE | _BY_MESSAGE[spec.message] | declared
