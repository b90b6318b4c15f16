"""The model that replays a byte stream, and the specs of all the devices in a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee

from sims.protocols.messages.modbus_tcp import ModbusTcp
from sims.protocols.messages.otdp import describe_envelopes
from sims.recordings.buses import as_clients_saw_it
from sims.recordings.chunks import lines_of
from sims.recordings.formats.can_logs import DEVICE, CanLog
from sims.recordings.replay.base import Replay
from sims.recordings.replay.can import CanReplay, ChannelOption, LogReplay
from sims.recordings.replay.parts import Part, parts_of
from sims.recordings.replay.player import Client, Player
from sims.recordings.replay.script import request_of
from virtual_bus import Reply, StreamDevice
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Logged
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.framing import Framer
from virtual_bus.model.modem import READY
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.surroundings import Client as Connection
from virtual_bus.recording import Recording


class _UnbufferedLines(Framer):
    """Splits input at line ends without buffering, so that a fault can be aimed at one request."""

    def feed(self, data: bytes) -> Sequence[bytes]:
        return lines_of(data)


class _StreamReplay(Replay, StreamDevice):
    def start(self) -> None:
        super().start()
        self._clients: dict[Connection, tuple[Player, Client]] = {}
        self._asking: Connection | None = None
        """The connection whose request is being handled. What is sent to it meanwhile goes in `_reply`."""
        self._reply: list[bytes] = []
        self._shared_player = self._new_player() if self.order == "strict" else None
        for connection in self.device_runner.clients:  # Connections stay open across a reset.
            self._attach(connection)

    def framer(self) -> _UnbufferedLines:
        return _UnbufferedLines()

    def speaks_binary(self) -> bool:
        return isinstance(self.part.protocol, ModbusTcp)

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        from sims.protocols.modbus.describing import describe  # Its package needs pydantic.

        if isinstance(self.part.protocol, ModbusTcp):
            return describe("tcp", message, earlier, {})
        # Modbus RTU and ASCII have no IDs to map, so they are never a part's `protocol`. Both are simply
        # tried here, and each describes a message only if its checksum is right.
        for_otdp, for_rtu, for_ascii = tee(earlier, 3)
        return (
            describe_envelopes(message, for_otdp)
            or describe("rtu", message, for_rtu, {})
            or describe("ascii", message, for_ascii, {})
        )

    def connected(self) -> None:
        self._attach(self.client)

    def handle(self, request: bytes) -> bytes | None:
        player, client = self._clients.get(self.client) or self._attach(self.client)
        self._asking = self.client
        self._reply = []
        try:
            player.feed(client, request)
        finally:
            self._asking = None
        link = self.part.recording.header.devices[self.part.device].link
        if link == "udp":  # Each recorded piece is a datagram of its own.
            while len(self._reply) > 1:
                self.client.send(self._reply.pop(0), request)
        return b"".join(self._reply) or None

    def handle_bus_event(self, event: BusEvent) -> Reply:
        """Match bus events only if the recording has some. Otherwise ignore them, so that any link works."""
        # The end of a client's input, and a read with no output waiting, are never matched.
        if self.part.expects_events and event not in (Control.EOF, Control.UNTERMINATED):
            reply = self.handle(request_of(event))
            if reply and event in (Control.CLEAR, Control.POLL):  # A handler cannot return a reply to these.
                self.client.send(reply)
                return None
            return reply
        return super().handle_bus_event(event)

    def client_has_gone(self, connection: Connection) -> None:
        if connection in self._clients:
            player, client = self._clients.pop(connection)
            client.gone = True
            # A player that still has unmatched input is kept, so that it can report that input at the end.
            if player is not self._shared_player and not client.pending and player in self._players:
                self._players.remove(player)

    def _attach(self, connection: Connection) -> tuple[Player, Client]:
        """Give a connection a `Player`, which checks its requests and sends it the recorded output.

        The connection may be closed already, if a fault delayed its request.
        """

        def send(data: bytes | BusEvent) -> None:
            if not isinstance(data, bytes):
                connection.signal(data)
            elif connection is self._asking:
                self._reply.append(data)
            else:
                connection.send(data)

        self.device_runner.listened_to = True
        player = self._shared_player or self._new_player()
        client = Client(send, connection.close, connection.gone)
        if not connection.gone:
            self._clients[connection] = player, client
        player.add_client(client)
        return player, client


def spec_of_log(log: CanLog) -> DeviceSpec:
    spec = LogReplay.device_spec().with_arguments(log).with_options(channel=ChannelOption(log))
    return replace(spec, name=DEVICE)


def specs_of(recording: Recording) -> list[DeviceSpec]:
    """Return a spec for each recorded device that has a link.

    A plant (a simulated physical process) has none. Its effects are in the other devices' recorded replies.
    """
    devices = recording.header.devices
    parts = parts_of(as_clients_saw_it(recording))
    specs = [_spec_of(part) for part in parts if devices[part.device].has_link]
    if not specs:
        raise BenchError(f"{recording.path} holds only plants, so it has no traffic to replay")
    return specs


def _spec_of(part: Part) -> DeviceSpec:
    device = part.recording.header.devices[part.device]
    model = CanReplay if device.link == "can" else _StreamReplay
    return replace(
        model.device_spec().with_arguments(part),
        name=part.device,
        link=f"{device.link}:" if device.link in ("pty", "can") else f"{device.link}://127.0.0.1:0",
        bus=device.bus,
        known_as=tuple(device.known_as),
        replays=part.recording,
        modem_lines=READY if part.uses_modem_lines else None,
        interrupted_by=part.interrupted_by,
    )
