"""Translates between python-can's messages and the records of a connection to a bench."""

import time

import can
from can.typechecking import CanFilters

from can_otdp.connection import Connection
from virtual_bus.links.can import records
from virtual_bus.model.bitrates import is_bitrate
from virtual_bus.model.frames import FD_LENGTHS, CanFrame


class OtdpBus(can.BusABC):
    """A bench's CAN bus. `channel` is the `url` of a CAN endpoint.

    The bench compares `bitrate` with the rate of its devices. `fd` only sets `protocol`, and other
    interfaces' keywords are ignored.
    """

    def __init__(
        self,
        channel: str | None = None,
        can_filters: CanFilters | None = None,
        receive_own_messages: bool = False,
        fd: bool = False,
        bitrate: int | None = None,
        **ignored: object,
    ) -> None:
        self._connection = Connection(str(channel), bitrate if is_bitrate(bitrate) else None)
        self.channel: str | int | None = channel
        """What each received message has as its `channel`."""
        self.channel_info = f"otdp-sim at {channel}"
        self.receive_own_messages = receive_own_messages
        self._can_protocol = can.CanProtocol.CAN_FD if fd else can.CanProtocol.CAN_20
        super().__init__(str(channel), can_filters)

    def _recv_internal(self, timeout: float | None) -> tuple[can.Message | None, bool]:
        """Return the next frame that passes the filters, and True to tell python-can that it is filtered.

        Rejected frames are skipped here, so that `recv(0)` finds a matching frame that is queued behind them.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        while fields := self._connection.receive(timeout):
            message = self._message(fields)
            # As on SocketCAN, filters do not apply to error frames, whose ID is a set of error classes.
            if message.is_error_frame or self._matches_filters(message):
                return message, True
            if deadline is not None:
                timeout = deadline - time.monotonic()
        return None, True

    def recv(self, timeout: float | None = None) -> can.Message | None:
        # BusABC.recv would wait a second time if rounding left a trace of the time-out.
        return self._recv_internal(timeout)[0]

    def _message(self, fields: records.Fields) -> can.Message:
        timestamp, number, flags, length, data = fields
        return can.Message(
            timestamp=timestamp,
            arbitration_id=number,
            is_extended_id=flags & records.EXTENDED != 0,
            is_remote_frame=flags & records.REMOTE != 0,
            is_error_frame=flags & records.ERROR != 0,
            channel=self.channel,
            dlc=length,
            data=data,
            is_fd=flags & records.FD != 0,
            is_rx=not flags & records.ECHO,
            bitrate_switch=flags & records.BITRATE_SWITCH != 0,
            error_state_indicator=flags & records.ERROR_STATE_INDICATOR != 0,
        )

    def send(self, msg: can.Message, timeout: float | None = None) -> None:
        try:
            frame = _padded(CanFrame.from_message(msg)).checked()
        except ValueError as error:
            raise can.CanOperationError(f"cannot send the message: {error}") from None
        flags = records.ECHO if self.receive_own_messages else 0
        self._connection.send(records.pack(0, frame, flags), timeout)

    def flush_tx_buffer(self) -> None:
        """Do nothing, because `send` holds no frame back."""

    def fileno(self) -> int:
        return self._connection.fileno()

    def shutdown(self) -> None:
        super().shutdown()
        self._connection.close()


def _padded(frame: CanFrame) -> CanFrame:
    """Fill a CAN FD frame with zeros up to the next length that exists, as a controller does."""
    if not frame.fd or len(frame.data) in FD_LENGTHS:
        return frame
    length = next((length for length in FD_LENGTHS if length > len(frame.data)), 0)
    return frame._replace(data=frame.data.ljust(length, b"\0"))
