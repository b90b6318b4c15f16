"""Sessions on a bench in virtual time. They call the device directly, and a wait runs the bench's timeline.

Each is a `Wire`, and also takes the place of PyVISA-py's session, for attributes, `flush` and `close`.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pyvisa.constants import VI_TMO_INFINITE, BufferOperation, SerialTermination, StatusCode
from pyvisa.constants import ResourceAttribute as Attribute

from pyvisa_otdp.attributes import parity_letter
from pyvisa_otdp.wires import POLL_MS, Attempt, Wire
from sims.bench.engine import Engine
from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.errors import BenchError
from virtual_bus.links.memory import MemoryLink
from virtual_bus.links.memory_ports import BusPort, StreamPort
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.time.timeline import SECOND, nanoseconds
from virtual_bus.visa_names import VisaName

_LONGEST_WAIT_S = 3600
"""The limit for a wait with no time-out. Without it, a bench with a periodic timer would run for ever."""
_HEEDED = {
    Attribute.timeout_value,
    Attribute.termchar,
    Attribute.termchar_enabled,
    Attribute.suppress_end_enabled,
    Attribute.asrl_end_in,
    Attribute.asrl_data_bits,
    Attribute.asrl_avalaible_number,
}
_DISCARDS_INPUT = (
    BufferOperation.discard_read_buffer
    | BufferOperation.discard_read_buffer_no_io
    | BufferOperation.discard_receive_buffer
    | BufferOperation.discard_receive_buffer2
)
_SUCCESS = StatusCode.success  # A global is quicker to read than an enum's member.


class MemoryWire(Wire):
    _port: BusPort | StreamPort

    def __init__(self, engine: Engine, link: MemoryLink, name: VisaName, settings: dict[int, Any]) -> None:
        """`settings` holds the session's attributes, and is shared with the library."""
        self._engine = engine
        self._link = link
        self._name = name
        self._settings = settings
        self.passed_on = _HEEDED & settings.keys()
        """The attributes that the library must read and set through this wire."""
        self._read_settings()

    @property
    def address(self) -> VisaName:
        """A made-up address for the link in memory. All sessions on one link get the same address."""
        text = f"memory:{id(self._link)}"
        return VisaName("TCPIP", "INSTR" if isinstance(self._port, BusPort) else "SOCKET", {}, text, text)

    def get_attribute(self, attribute: Attribute) -> tuple[Any, StatusCode]:
        if attribute not in self._settings:
            return 0, StatusCode.error_nonsupported_attribute
        if attribute == Attribute.asrl_avalaible_number and isinstance(self._port, StreamPort):
            return len(self._port.received), _SUCCESS
        return self._settings[attribute], _SUCCESS

    def set_attribute(self, attribute: Attribute, state: Any) -> StatusCode:
        if attribute == Attribute.asrl_avalaible_number:
            return StatusCode.error_attribute_read_only
        if attribute == Attribute.termchar and state not in range(256):
            return StatusCode.error_nonsupported_attribute_state
        self._settings[attribute] = state
        self._read_settings()
        return _SUCCESS

    def write(self, data: bytes, *, end: bool) -> tuple[int, StatusCode]:
        return self._engine.call(partial(self._write, data, end))

    def read(self, count: int, *, suppress_end: bool) -> tuple[bytes, StatusCode]:
        return self._engine.call(partial(self._read, count, suppress_end))

    def close(self) -> StatusCode:
        with self._engine.turn:
            if not self._engine.closed:
                self._port.close()
        return _SUCCESS

    def keep_trying(self, attempt: Attempt, timeout_ms: float | None) -> StatusCode | None:
        timeline = self._engine.timeline
        deadline = self._deadline(timeout_ms)
        while (status := attempt()) is None and timeline.ns < deadline:
            next_try = min(deadline, timeline.ns + nanoseconds(POLL_MS / 1000))
            self._engine.change(partial(timeline.run_until, next_try))
        if status is None:
            self._refuse_endless_wait(timeout_ms)
        return status

    def _write(self, data: bytes, end: bool) -> tuple[int, StatusCode]:
        raise NotImplementedError

    def _read(self, count: int, suppress_end: bool) -> tuple[bytes, StatusCode]:
        raise NotImplementedError

    def _takes_input(self) -> bool:
        return not self._port.paused

    def _read_settings(self) -> None:
        self._timeout_ms: int = self._settings[Attribute.timeout_value]

    def _wait(self, ready: Callable[[], object], deadline: int | None = None) -> StatusCode:
        """Move time until `ready()` is true, the device hangs up or the time-out ends.

        The status that is returned says which of the three happened.
        """
        engine = self._engine
        timeline = engine.timeline
        end = self._deadline(self._timeout_ms) if deadline is None else deadline

        def run() -> StatusCode:
            while not ready():
                if self._port.closed or engine.closed:
                    return StatusCode.error_connection_lost
                if not timeline.agenda or timeline.agenda[0][0] > end:
                    timeline.run_until(end)
                    self._refuse_endless_wait(self._timeout_ms)
                    return StatusCode.error_timeout
                timeline.run_until(int(timeline.agenda[0][0]))
            return _SUCCESS

        return engine.call(run)

    def _deadline(self, timeout_ms: float | None) -> int:
        is_endless = timeout_ms is None or timeout_ms >= VI_TMO_INFINITE
        delay = _LONGEST_WAIT_S * SECOND if is_endless else nanoseconds((timeout_ms or 0) / 1000)
        return self._engine.timeline.ns + delay

    def _refuse_endless_wait(self, timeout_ms: float | None) -> None:
        if timeout_ms is None or timeout_ms >= VI_TMO_INFINITE:
            raise BenchError(
                f"{self._name.canonical} has waited for {_LONGEST_WAIT_S} s of virtual time with no time-out,"
                " and may never be answered; to wait longer, give it a time-out"
            )


class _Bus(MemoryWire):
    """GPIB, USBTMC, VXI-11 or HiSLIP: messages have an END, and output waits in the device."""

    _port: BusPort

    def connect(self) -> None:
        self._port = BusPort(self._link.runners[0])

    def _read_settings(self) -> None:
        super()._read_settings()
        is_enabled = self._settings[Attribute.termchar_enabled]
        self._terminator = bytes([self._settings[Attribute.termchar]]) if is_enabled else b""

    def _write(self, data: bytes, end: bool) -> tuple[int, StatusCode]:
        port = self._port
        if port.closed or self._engine.closed:
            return 0, StatusCode.error_connection_lost
        if data:
            port.interrupt_query()
            if port.paused and (error := self._wait(self._takes_input)):
                return 0, error
            port.send(bytes(data), end=end)
        return len(data), _SUCCESS

    def _read(self, count: int, suppress_end: bool) -> tuple[bytes, StatusCode]:
        port = self._port
        terminator = self._terminator
        data = b""
        deadline = None
        port.read_timeout_ms = self._timeout_ms
        while not (port.closed or self._engine.closed):
            most = min(count - len(data), QUEUE_BYTES)
            port.address_to_talk()
            if (size := port.readable(most, terminator)) is None:
                deadline = deadline or self._deadline(self._timeout_ms)
                if error := self._wait(partial(self._can_read, most), deadline):
                    return data + port.take(port.queued)[0], error
                size = port.readable(most, terminator) or 0
            piece, is_end = port.take(size)
            data += piece
            if (is_end and not suppress_end) or (terminator and piece.endswith(terminator)):
                return data, _SUCCESS
            if len(data) >= count:
                return data, StatusCode.success_max_count_read
        return data, StatusCode.error_connection_lost

    def poll(self) -> tuple[int, StatusCode]:
        port = self._port
        status = self._command(port.poll) or self._wait(lambda: port.status is not None)
        return port.status or 0, status

    def clear(self) -> StatusCode:
        return self._command(self._port.clear)

    def trigger(self) -> StatusCode:
        return self._command(self._port.trigger)

    def _can_read(self, most: int) -> bool:
        return self._port.readable(most, self._terminator) is not None

    def _command(self, action: Callable[[], None]) -> StatusCode:
        if self._port.closed or self._engine.closed:
            return StatusCode.error_connection_lost
        self._engine.call(action)
        return _SUCCESS


class _Stream(MemoryWire):
    """A serial port or a raw socket: bytes have no END, and wait on the client's side."""

    _port: StreamPort

    def connect(self) -> None:
        # NI-VISA and PyVISA-py both open a socket with END suppressed.
        if self._name.resource_class == "SOCKET":
            self.set_attribute(Attribute.suppress_end_enabled, True)
        self._port = StreamPort(self._link, self._has_settings)

    def _read_settings(self) -> None:
        super()._read_settings()
        settings = self._settings
        terminator = b"\\x%02x" % settings[Attribute.termchar]
        endings = terminator if settings[Attribute.termchar_enabled] else b""
        has_end = not settings.get(Attribute.suppress_end_enabled)
        is_socket = self._name.resource_class == "SOCKET"
        end_in = settings.get(Attribute.asrl_end_in, SerialTermination.termination_char)
        if has_end and end_in == SerialTermination.last_bit:
            endings += b"\\x%02x-\\xff" % (1 << (settings[Attribute.asrl_data_bits] - 1))
        elif has_end and end_in == SerialTermination.termination_char and not is_socket:
            endings = terminator
        self._ending = re.compile(b"[%s]" % endings) if endings else None
        """Finds the byte that ends a read."""
        self._ends_when_empty = is_socket and has_end
        self._ended = StatusCode.success_termination_character_read if is_socket else _SUCCESS

    def _write(self, data: bytes, end: bool) -> tuple[int, StatusCode]:
        port = self._port
        if port.closed or self._engine.closed:
            return 0, StatusCode.error_connection_lost
        if port.paused and (error := self._wait(self._takes_input)):
            return 0, error
        if data:
            port.protocol.receive(bytes(data))
        return len(data), _SUCCESS

    def _read(self, count: int, suppress_end: bool) -> tuple[bytes, StatusCode]:
        port = self._port
        data = b""
        deadline = None
        while True:
            wanted = count - len(data)
            if self._ending and (found := self._ending.search(port.received, 0, wanted)):
                return data + port.take(found.end()), self._ended
            data += port.take(wanted)
            if len(data) >= count:
                return data, StatusCode.success_max_count_read
            if data and self._ends_when_empty:
                return data, _SUCCESS
            deadline = deadline or self._deadline(self._timeout_ms)
            if error := self._wait(port.received.__len__, deadline):
                return data, error

    def poll(self) -> tuple[int, StatusCode]:
        return 0, StatusCode.error_nonsupported_operation

    def clear(self) -> StatusCode:
        return self.flush(BufferOperation.discard_read_buffer)

    def flush(self, mask: BufferOperation) -> StatusCode:
        if mask & _DISCARDS_INPUT:
            self._engine.call(lambda: self._port.take(len(self._port.received)))
        return _SUCCESS

    def _has_settings(self, line: LineSettings) -> bool:
        """Whether the session's serial settings match the device's. A session with none always matches."""
        settings = self._settings
        if Attribute.asrl_baud_rate not in settings:
            return True
        parity = parity_letter(settings[Attribute.asrl_parity])
        return line.suit(settings[Attribute.asrl_baud_rate], settings[Attribute.asrl_data_bits], parity)


def open_in_memory(engine: Engine, device: str, name: VisaName, settings: dict[int, Any]) -> MemoryWire:
    """Open a device of a bench in virtual time.

    If the device's link has no END, the session is a byte stream, even under a name such as GPIB0::5::INSTR.
    """
    link = engine.links[device]
    assert isinstance(link, MemoryLink)
    has_end = link.addressed or (link.url == "memory:" and len(link.runners) == 1)
    kind = _Bus if has_end and not name.is_stream else _Stream
    wire = kind(engine, link, name, settings)
    engine.change(link.admit)
    engine.change(wire.connect)
    return wire
