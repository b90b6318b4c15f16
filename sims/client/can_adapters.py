"""The ways in which python-can's interfaces differ, so that a redirected bus acts as the one asked for."""

import copy
import logging
import threading
from functools import cache
from typing import Any

import can
from can.broadcastmanager import ThreadBasedCyclicSendTask

from virtual_bus.model.frames import CLASSIC_LENGTH

_CLASSIC_BY_DEFAULT = ("socketcan", "pcan", "vector", "kvaser", "ixxat")
"""The interfaces that carry CAN FD only if the program asks for it."""
_SEND_BY_DLC = ("pcan", "vector", "kvaser")
"""The interfaces that take a frame's length from the message's `dlc`, and not from its data."""
_SET_THE_BITRATE = (
    *("canalystii", "cantact", "etas", "gs_usb", "iscan", "ixxat", "kvaser", "neousys", "neovi", "nican"),
    *("nixnet", "pcan", "robotell", "seeedstudio", "slcan", "systec", "usb2can", "vector"),
)
"""The interfaces that apply the program's bit rate. Others, such as SocketCAN, leave that to the system."""

logger = logging.getLogger("otdp_sim")


def applied_bitrate(interface: str, settings: dict[str, Any]) -> object:
    """The nominal bit rate that the real adapter would be set to, or None if that is not known."""
    if interface not in _SET_THE_BITRATE:
        return None
    timing = settings.get("timing")
    if isinstance(timing, can.BitTimingFd):
        return timing.nom_bitrate
    if isinstance(timing, can.BitTiming):
        return timing.bitrate
    # With CAN FD, PCAN takes its rate from the lengths of a bit's segments. slcan may take it from `btr`.
    is_overruled = (interface == "pcan" and settings.get("fd")) or settings.get("btr")
    return None if is_overruled else settings.get("bitrate")


def act_as(bus: Any, interface: str, settings: dict[str, Any]) -> None:
    """Make a bus of the interface `otdp` act as another interface that was opened with these settings."""
    bus.__class__ = _adapter_class(bus.__class__)
    bus.interface_asked_for = interface
    bus.lacks_fd = interface in _CLASSIC_BY_DEFAULT and bus.protocol is can.CanProtocol.CAN_20
    bus.only_listens = _only_listens(interface, settings)


def _only_listens(interface: str, settings: dict[str, Any]) -> bool:
    if interface == "pcan":
        return settings.get("state") is can.BusState.PASSIVE
    if interface == "kvaser":
        return not settings.get("driver_mode", True)
    return interface in ("vector", "slcan") and bool(settings.get("listen_only"))


@cache
def _adapter_class(kind: Any) -> type[can.BusABC]:
    class AdapterBus(kind):  # type: ignore[misc]
        interface_asked_for: str
        lacks_fd: bool
        """Whether the adapter was opened without `fd=True`, so that it neither sends nor hears CAN FD."""
        only_listens: bool
        _has_warned = False

        def send(self, msg: can.Message, timeout: float | None = None) -> None:
            if msg.is_fd and self.lacks_fd:
                raise can.CanOperationError("otdp-sim: this bus cannot send CAN FD; open it with fd=True")
            if not self.only_listens:
                super().send(_cut_to_dlc(msg) if self.interface_asked_for in _SEND_BY_DLC else msg, timeout)
            elif not self._has_warned:
                self._has_warned = True
                logger.warning("otdp-sim: %s is set only to listen, so it sends no frame", self.channel)

        def _matches_filters(self, msg: can.Message) -> bool:
            return not (msg.is_fd and self.lacks_fd) and bool(super()._matches_filters(msg))

        def _send_periodic_internal(self, *arguments: Any) -> Any:
            return periodic_task(self, self.interface_asked_for, *arguments)

        @property
        def state(self) -> can.BusState:
            is_passive = self.interface_asked_for == "pcan" and self.only_listens
            return can.BusState.PASSIVE if is_passive else can.BusState.ACTIVE

        @state.setter
        def state(self, state: can.BusState) -> None:
            if self.interface_asked_for != "pcan":
                raise NotImplementedError("otdp-sim: only a PCAN bus's state can be set")
            self.only_listens = state is can.BusState.PASSIVE

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"otdp-sim: the bus has no {name}; adapters' methods are not simulated")

    return AdapterBus


def _cut_to_dlc(message: can.Message) -> can.Message:
    """Give a message the length that its `dlc` says. Assigning to `data` leaves an old `dlc` in place."""
    length = message.dlc if message.is_fd else min(message.dlc, CLASSIC_LENGTH)
    is_too_long = not message.is_fd and len(message.data) > CLASSIC_LENGTH  # The bus will refuse it.
    if length == len(message.data) or message.is_remote_frame or is_too_long:
        return message
    message = copy.copy(message)
    message.data = bytearray(message.data[:length]).ljust(length, b"\0")
    return message


def periodic_task(
    bus: Any,
    interface: str,
    msgs: Any,
    period: float,
    duration: float | None = None,
    autostart: bool = True,
    modifier_callback: Any = None,
) -> ThreadBasedCyclicSendTask:
    """Make the task for `send_periodic`. SocketCAN leaves a task to the kernel, unless it has a callback."""
    kind = _KernelTask if interface == "socketcan" and not modifier_callback else ThreadBasedCyclicSendTask
    lock = vars(bus).setdefault("_lock_send_periodic", threading.Lock())
    return kind(bus, lock, msgs, period, duration, autostart=autostart, modifier_callback=modifier_callback)


class _KernelTask(ThreadBasedCyclicSendTask):
    """Sends copies, as the kernel does. A change to a message counts only at `modify_data` or `start`."""

    _originals: tuple[can.Message, ...] = ()

    def start(self) -> None:
        self._take_copies(self._originals or self.messages)
        super().start()

    def modify_data(self, messages: Any) -> None:
        super().modify_data(messages)
        self._take_copies(self.messages)

    def _take_copies(self, messages: tuple[can.Message, ...]) -> None:
        self._originals = messages
        self.messages = copy.deepcopy(messages)
