"""Redirects `can:` names in python-can, whichever interface the program asks for.

`can.Bus` returns a bus of the bench's own, so a vendor's library need not be installed. A program may also
call a back end's class directly, such as `PcanBus(...)`. The result must then be an instance of that class,
so the instance is given the methods of `_StandIn`, which pass its traffic to the bench.
"""

import inspect
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

import can
from can.interfaces import BACKENDS

from sims.client import directory
from sims.client.can_adapters import act_as, applied_bitrate, periodic_task
from sims.client.can_sockets import target_of
from sims.client.patching import replace, replace_everywhere
from virtual_bus.names import CanName

_PASSED_ON = ("can_filters", "receive_own_messages", "fd")
_NO_HARDWARE = ("virtual", "otdp")

_redirected: WeakSet[can.BusABC] = WeakSet()
_permitted: WeakSet[can.BusABC] = WeakSet()
"""The back ends' buses that were opened, and not redirected, while the redirection was in place."""


def install(undo: ExitStack) -> None:
    undo.callback(_shut_down)
    replace(undo, can.interface, "_get_class_for_interface", _class_for_interface)
    replace(undo, can.util, "_create_bus_config", _with_default_interface)
    replace_everywhere(undo, (can.detect_available_configs, _detect))

    def patch(backend: type) -> None:
        for interface, (module, name) in BACKENDS.items():
            if backend.__name__ == name and backend.__module__.startswith(module) and interface != "otdp":
                replace(undo, backend, "__init__", lambda original, at=interface: _initialise(at, original))  # type: ignore[misc]
                if interface not in _NO_HARDWARE:
                    replace(undo, backend, "send", _send)

    backends = can.BusABC.__subclasses__()
    for backend in backends:
        backends += backend.__subclasses__()
        patch(backend)
    replace(undo, can.BusABC, "__init_subclass__", lambda _: classmethod(patch))


def _shut_down() -> None:
    for bus in list(_redirected):
        with suppress(can.CanError, OSError):
            bus.shutdown()
    _redirected.clear()
    _permitted.clear()


def _open(interface: str, channel: object, settings: dict[str, Any]) -> can.BusABC | None:
    """Open the bench's bus for a channel. Returns None if the program may have what it asked for."""
    if directory.is_on_a_bench_thread() or _is_own_address(interface, channel):
        return None
    if isinstance(channel, list | tuple) and len(channel) == 1:  # Vector's interface takes a list too.
        (channel,) = channel
    if (target := target_of(channel)) is None:
        if interface not in _NO_HARDWARE and directory.refuses_others(CanName):
            raise can.CanInitializationError(directory.refusal(f"can:{channel} ({interface})", CanName))
        return None
    if target.endpoint["url"].startswith("slcan:"):
        address = {"interface": "otdp", "channel": target.endpoint["url"]}
    elif "python_can" in target.endpoint:
        address = target.endpoint["python_can"]
    else:
        raise can.CanInitializationError(target.unreachable_by("python-can"))
    kept = {key: settings[key] for key in _PASSED_ON if key in settings}
    if isinstance(settings.get("timing"), can.BitTimingFd):
        kept["fd"] = True
    if address["interface"] == "otdp":
        kept["bitrate"] = applied_bitrate(interface, settings)
    bus = can.Bus(**address, **kept, ignore_config=True)
    if address["interface"] == "otdp" and channel is not None:
        vars(bus)["channel"] = channel  # A program with several buses tells their messages apart by this.
    if address["interface"] == "otdp":
        act_as(bus, interface, settings)
    _redirected.add(bus)
    return bus


def _is_own_address(interface: str, channel: object) -> bool:
    if interface == "otdp" and "://" in str(channel):
        return True
    own = [endpoint["python_can"] for endpoint in directory.endpoints() if "python_can" in endpoint]
    return any((each["interface"], each["channel"]) == (interface, channel) for each in own)


def _class_for_interface(original: Any) -> Any:
    def class_for_interface(interface: str) -> Any:
        return _Opener(interface, original)

    return class_for_interface


class _Opener:
    """Stands in for a back end's class. The class is imported only if the program may use it."""

    def __init__(self, interface: str, find_class: Any) -> None:
        self._interface = interface
        self._find_class = find_class

    def __call__(self, *channel: Any, **settings: Any) -> Any:
        bus = _open(self._interface, channel[0] if channel else None, settings)
        return bus or self._find_class(self._interface)(*channel, **settings)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find_class(self._interface), name)


def _with_default_interface(original: Any) -> Any:
    """Use the interface `otdp` if the program names none.

    A program may leave that to python-can's configuration file, which may exist only on the lab's computer.
    """
    return lambda config: original(config if config.get("interface") else {**config, "interface": "otdp"})


def _detect(original: Any) -> Any:
    def detect_available_configs(interfaces: Any = None, *more: Any, **named: Any) -> list[Any]:
        if interfaces is not None:
            interfaces = [interfaces] if isinstance(interfaces, str) else list(interfaces)
        channels = [target.text.partition(":")[2].strip() or "can0" for target in directory.targets(CanName)]
        ours = [
            {"interface": interface, "channel": channel}
            for channel in dict.fromkeys(channels)
            for interface in (["otdp"] if interfaces is None else interfaces[:1])
        ]
        return ours if directory.refuses_others(CanName) else [*ours, *original(interfaces, *more, **named)]

    return detect_available_configs


def _initialise(interface: str, original: Any) -> Any:
    @wraps(original)
    def initialise(bus: Any, *arguments: Any, **named: Any) -> None:
        given = inspect.signature(original).bind_partial(bus, *arguments, **named)
        given.apply_defaults()
        settings = {**given.arguments, **named}
        if inner := _open(interface, settings.get("channel"), settings):
            bus.__class__ = _stand_in_class(type(bus), interface)
            _StandIn.join(bus, inner, interface)
        else:
            _permitted.add(bus)
            original(bus, *arguments, **named)

    return initialise


def _send(original: Any) -> Any:
    def send(bus: can.BusABC, *arguments: Any, **named: Any) -> Any:
        if bus not in _permitted and directory.refuses_others(CanName):
            raise can.CanOperationError(directory.opened_too_early(bus.channel_info))
        return original(bus, *arguments, **named)

    return send


class _StandIn:
    """The methods by which an instance of a back end's class passes its traffic to a bus of the bench's."""

    def join(self: Any, inner: can.BusABC, interface: str) -> None:
        self.bench_bus = inner
        self.interface_asked_for = interface
        self.channel = getattr(inner, "channel", None)
        self.channel_info = inner.channel_info
        can.BusABC.__init__(self, inner.channel_info, can_filters=inner.filters)
        self._can_protocol = inner.protocol
        inner.set_filters(None)  # The instance filters for itself, so that `set_filters` works.

    def send(self: Any, msg: can.Message, timeout: float | None = None) -> None:
        self.bench_bus.send(msg, timeout)

    def _recv_internal(self: Any, timeout: float | None) -> tuple[can.Message | None, bool]:
        return self.bench_bus.recv(timeout), False

    def _send_periodic_internal(self: Any, *arguments: Any) -> Any:
        return periodic_task(self, self.interface_asked_for, *arguments)

    def flush_tx_buffer(self: Any) -> None:
        """Do nothing, because `send` holds no frame back."""

    @property
    def state(self: Any) -> Any:
        return self.bench_bus.state

    @state.setter
    def state(self: Any, state: can.BusState) -> None:
        self.bench_bus.state = state

    def fileno(self: Any) -> int:
        return int(self.bench_bus.fileno())

    def shutdown(self: Any) -> None:
        can.BusABC.shutdown(self)
        self.bench_bus.shutdown()


def _stand_in_class(asked: type, interface: str) -> type:
    """A subclass of `asked`, which is a back end's class or the program's own subclass of one."""
    backend = next(each for each in reversed(asked.__mro__) if each.__name__ == BACKENDS[interface][1])
    members: dict[str, Any] = {}
    for name, member in vars(backend).items():
        if name in vars(can.BusABC) and not name.startswith(("__", "_abc")):
            members[name] = vars(can.BusABC)[name]
        elif inspect.isfunction(member) and not name.startswith("_"):
            members[name] = _not_simulated(f"{backend.__name__}.{name}")
    members |= {name: member for name, member in vars(_StandIn).items() if not name.startswith("__")}
    stand_in = type(backend.__name__, (backend,), members | {"__module__": __name__})
    return stand_in if asked is backend else type(asked.__name__, (asked, stand_in), {"__module__": __name__})


def _not_simulated(method: str) -> Any:
    def refuse(*_: Any, **__: Any) -> None:
        raise NotImplementedError(f"otdp-sim: {method} belongs to the adapter, which is not simulated")

    return refuse
