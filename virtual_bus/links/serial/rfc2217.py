"""`rfc2217://HOST:PORT?baud=9600`: a serial port over Telnet, with parity, break and modem lines.

A client sets its port up and flushes it before it listens, which would lose a greeting. So the device is
told of a client only after the set-up: at the client's first data, at its purge of the transmit buffer
(which pyserial sends last), or after a silence.

A command is answered only after the device has seen it, so the device's reaction reaches the client first.
"""

from functools import partial

from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.links.net.tcp import Listener, TcpLink, parse_address
from virtual_bus.links.serial import telnet
from virtual_bus.links.serial.com_port import (
    FROM_SERVER,
    Break,
    Command,
    Dtr,
    InboundFlow,
    ModemState,
    OutboundFlow,
    Parity,
    Purge,
    Rts,
)
from virtual_bus.links.serial.line import SerialLine
from virtual_bus.links.serial.telnet import Code, Negotiation, Option, Subnegotiation, TelnetError
from virtual_bus.links.serial.turnaround import connect_unpaced
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.model.events import BusEvent, ModemLines
from virtual_bus.model.modem import READY

_OFFERS = [
    Negotiation(Code.WILL, Option.BINARY),
    Negotiation(Code.DO, Option.BINARY),
    Negotiation(Code.DO, Option.COM_PORT),
]
_VALUE_BYTES: dict[int, int] = {
    Command.SET_BAUDRATE: 4,
    Command.SET_DATASIZE: 1,
    Command.SET_PARITY: 1,
    Command.SET_STOPSIZE: 1,
    Command.SET_CONTROL: 1,
    Command.SET_LINESTATE_MASK: 1,
    Command.SET_MODEMSTATE_MASK: 1,
    Command.PURGE_DATA: 1,
}
"""The size in bytes of each command's value, for the commands whose value has a fixed size."""
_PARITIES = {"N": Parity.NONE, "O": Parity.ODD, "E": Parity.EVEN}
_PARITY_LETTERS: dict[int, str] = {code: letter for letter, code in _PARITIES.items()}
_CLIENT_LINES: dict[str, type[Break | Dtr | Rts]] = {"BREAK": Break, "DTR": Dtr, "RTS": Rts}


def _modem_state(lines: ModemLines) -> int:
    return sum(bit for bit in ModemState if bit.name in lines.asserted)


class _Port(Transport, Protocol):
    """One client's port. It is the protocol of the TCP stream, and the transport of the session."""

    events = (ModemLines,)

    def __init__(self, link: "Rfc2217Link", stream: Transport) -> None:
        self._link = link
        self._stream = stream
        self._parser = telnet.Parser()
        self._device: Protocol | None = None
        self._paused = self._lost = False
        self._agreed = {*_OFFERS}
        line = link.line.settings or LineSettings()
        self._settings: dict[int, int] = {
            Command.SET_BAUDRATE: line.baud,
            Command.SET_DATASIZE: line.data_bits,
            Command.SET_PARITY: _PARITIES[line.parity],
            Command.SET_STOPSIZE: line.stop_bits,
        }
        """The client's settings, which are the line's until it sets others."""
        self._flow: dict[type[OutboundFlow | InboundFlow], int] = {
            OutboundFlow: OutboundFlow.NONE,
            InboundFlow: InboundFlow.NONE,
        }
        self._asserted: frozenset[str] = frozenset()
        # These are the device's modem lines as they are now, and as last reported to the client.
        self._modem = self._notified = _modem_state(READY)
        self._modem_mask = 0xFF
        stream.write(b"".join(map(bytes, _OFFERS)))

    def _has_settings(self, line: LineSettings) -> bool:
        settings = self._settings
        parity = _PARITY_LETTERS.get(settings[Command.SET_PARITY], "another")
        return line.suit(settings[Command.SET_BAUDRATE], settings[Command.SET_DATASIZE], parity)

    # From the client

    def receive(self, wire: bytes, /) -> None:
        try:
            for item in self._parser.feed(wire):
                if self._lost:
                    return
                if isinstance(item, bytes):
                    self._open().receive(item)
                elif isinstance(item, Negotiation):
                    self._negotiate(*item)
                elif len(item.body) > 1 and item.body[0] == Option.COM_PORT:
                    self._command(command=item.body[1], value=item.body[2:])
        except TelnetError as error:
            self._link.note(f"dropped a client that broke RFC 2217: {error}")
            self._stream.close(reset=True)
        self.throttle(self._paused)

    def resume(self) -> None:
        self.throttle(self._paused)
        self._notify()
        if self._device:
            self._device.resume()

    def idle(self) -> None:
        self._open().idle()

    def finished(self) -> None:
        self._stream.close()  # A serial port cannot be half closed.

    def lost(self) -> None:
        self._lost = True
        if self._device:
            self._device.lost()

    def _open(self) -> Protocol:
        """Connect the client to the device, unless that has been done."""
        if self._device is None:
            self._device = self._link.line.connect(self, self._has_settings)
            if self._lost:  # The device hung up while it was being connected.
                self._device.lost()
            elif self._asserted:
                self._device.receive(ModemLines(self._asserted))
        return self._device

    def _negotiate(self, verb: int, option: int) -> None:
        """Answer a Telnet negotiation.

        A request for what is already in force is not acknowledged, or the two sides would never stop.
        """
        yes, no = (Code.DO, Code.DONT) if verb in (Code.WILL, Code.WONT) else (Code.WILL, Code.WONT)
        consent = Negotiation(yes, option)
        if verb in (Code.WONT, Code.DONT):
            if consent in self._agreed:
                self._agreed.remove(consent)
                self._stream.write(bytes(Negotiation(no, option)))
        elif option not in list(Option):
            self._stream.write(bytes(Negotiation(no, option)))
        elif consent not in self._agreed:
            self._agreed.add(consent)
            self._stream.write(bytes(consent))
        # Tell a client that accepts the COM port option the state of the modem lines at once.
        if option == Option.COM_PORT and verb in (Code.WILL, Code.DO):
            self._answer(Command.NOTIFY_MODEMSTATE, self._notified & self._modem_mask)

    def _command(self, command: int, value: bytes) -> None:
        if command in _VALUE_BYTES and len(value) != _VALUE_BYTES[command]:
            raise TelnetError(f"command {command} has a value of {len(value)} bytes")
        number = int.from_bytes(value)
        if command in self._settings:
            if number:  # Zero only asks for the current setting.
                self._settings[command] = number
            self._answer(command, *self._settings[command].to_bytes(len(value)))
        elif command == Command.SET_CONTROL:
            self._answer(command, self._control(number))
        elif command == Command.SIGNATURE and not value:
            self._answer(command, *b"otdp-sim")
        elif command == Command.NOTIFY_MODEMSTATE:  # The RFC has no such request, but pyserial polls with it.
            self._answer(command, self._modem & self._modem_mask)
        elif command == Command.SET_LINESTATE_MASK:
            self._answer(command, number)
        elif command == Command.SET_MODEMSTATE_MASK:
            self._modem_mask = number
            self._answer(command, number)
        elif command == Command.PURGE_DATA:
            if number & Purge.TRANSMIT_BUFFER:
                self._open()
            self._answer(command, number)

    def _control(self, value: int) -> int:
        """Carry out a SET-CONTROL command. Returns the setting that is then in force."""
        for direction in self._flow:
            if value in list(direction):
                if value != direction.REQUEST:
                    self._flow[direction] = value
                return self._flow[direction]
        for name, line in _CLIENT_LINES.items():
            if value in list(line):
                if value == line.ON:
                    self._set_lines(self._asserted | {name})
                elif value == line.OFF:
                    self._set_lines(self._asserted - {name})
                return line.ON if name in self._asserted else line.OFF
        raise TelnetError(f"SET-CONTROL has no value {value}")

    def _set_lines(self, asserted: frozenset[str]) -> None:
        if asserted != self._asserted:
            self._asserted = asserted
            if self._device:
                self._device.receive(ModemLines(asserted))

    # To the client

    @property
    def queued(self) -> int:  # type: ignore[override]
        return self._stream.queued

    def write(self, data: bytes) -> None:
        self._stream.write(telnet.escape(data))

    def signal(self, event: BusEvent) -> None:
        assert isinstance(event, ModemLines)
        self._modem = _modem_state(event)
        self._notify()

    def throttle(self, paused: bool) -> None:
        """Pause or resume input.

        Input also pauses while our answers pile up, since a client may send commands and never read.
        """
        self._paused = paused
        self._stream.throttle(paused or self.queued > QUEUE_BYTES)

    def close(self, reset: bool = False) -> None:
        self._stream.close(reset)

    def _notify(self) -> None:
        """Report changed modem lines. A client that is far behind gets only the last state, later."""
        if (changed := self._modem ^ self._notified) and self.queued <= QUEUE_BYTES:
            self._notified = self._modem
            ringing = self._modem & ModemState.RI  # A change of RI counts only on its trailing edge.
            deltas = (changed & ~ringing) >> 4  # A line's "changed" bit is four below its state bit.
            if (changed | deltas) & self._modem_mask:
                self._answer(Command.NOTIFY_MODEMSTATE, (self._modem | deltas) & self._modem_mask)

    def _answer(self, command: int, *value: int) -> None:
        self._stream.write(bytes(Subnegotiation(bytes([Option.COM_PORT, FROM_SERVER + command, *value]))))


class Rfc2217Link(TcpLink):
    recorded_as = "rfc2217"

    def open(self) -> None:
        address = self.url.partition("?")[0]
        self.line = SerialLine(self, partial(connect_unpaced, self))
        self.listener = listener = Listener(self, parse_address(address), lambda stream: _Port(self, stream))
        # The endpoint's URL omits the line settings, because pyserial refuses a URL that has them.
        self.endpoint = self.line.endpoint_class(
            f"rfc2217://{listener.netloc}", host=listener.host, port=listener.port, baud=self.line.baud
        )
