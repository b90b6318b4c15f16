"""The models that replay a recording: one for each device in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from sims.recordings.chunks import lines_of
from sims.recordings.formats.can_logs import DEVICE, CanLog
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.parts import Part, parts_of
from sims.recordings.replay.player import Client, Player
from sims.recordings.replay.script import Step, request_of, script
from virtual_bus import CanDevice, CanFrame, Option, Reply, StreamDevice
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, ModelError
from virtual_bus.model.device import Client as Connection
from virtual_bus.model.device import Device
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.framing import Framer
from virtual_bus.model.modem import READY
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.recording import Recording


class _Replay(Device):
    device_runner: DeviceRunner

    order = Option("strict", choices=("strict", "any"))
    """With `any`, a request is looked up, and may come any number of times."""
    delays = Option(False)
    """Whether replies keep their recorded delays."""

    def __init__(self, part: Part) -> None:
        self.part = part

    def start(self) -> None:
        self._players: list[Player] = []

    def check_finished(self) -> None:
        for player in self._players:
            player.conclude(complete=True)
        if not self.device_runner.listened_to and (self.part.had_client or not self._recording_was_used()):
            raise ModelError(
                f"{self.part.recording.path}: nobody connected to the replay of {self.device_runner.name}"
            )

    def _recording_was_used(self) -> bool:
        """Whether any device of this recording has had a client.

        If so, it is no error that nobody connected to a device that had no client in the recording.
        """
        return any(
            runner.listened_to
            for runner in self.device_runner.neighbours.values()
            if isinstance(runner.device, _Replay)
            and runner.device.part.recording.path == self.part.recording.path
        )

    def stop(self) -> None:
        for player in self._players:
            player.conclude(complete=False)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._script(), self.part.protocol)

    def _script(self) -> Iterator[Step]:
        return script(self.part.recording, self.part.device, self.part.protocol)

    def _new_player(self) -> Player:
        steps = self._lookup if self.order == "any" else self._script()
        self._players.append(
            Player(self.part.recording, self.device_runner, steps, self.part.protocol, timed=self.delays)
        )
        return self._players[-1]


class _UnbufferedLines(Framer):
    """Splits input at line ends without buffering, so that a fault can be aimed at one request."""

    def feed(self, data: bytes) -> Sequence[bytes]:
        return lines_of(data)


class _StreamReplay(_Replay, StreamDevice):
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
        """Give a connection its player.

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


class _CanReplay(_Replay, CanDevice):
    """Starts when the first listener joins, or at once on SocketCAN, where listeners cannot be seen."""

    start_s = Option(0.0, minimum=0, maximum=86_400)
    """How long the first frame is held back once the replay has started."""

    def start(self) -> None:
        super().start()
        self._player = self._new_player()
        self._listeners = Client(self.send, lambda: None)
        self._begun = False
        if self.device_runner.listened_to:
            self.connected()

    def connected(self) -> None:
        if not self._begun:
            self._begun = True
            self.after(self.start_s, lambda: self._player.add_client(self._listeners))

    def handle(self, frame: CanFrame) -> None:
        if self.part.expects_requests:
            self._player.feed(self._listeners, request_of(frame))


class _Channel(Option[str]):
    """Which bus of a CAN log is played. Most logs number their buses, so a number is accepted too."""

    def __init__(self, log: CanLog) -> None:
        super().__init__("")
        self._log = log

    def check(self, found: Any) -> str:
        channel = super().check(str(found) if type(found) is int else found)
        self._log.check_channel(channel)
        return channel


class _LogReplay(_CanReplay):
    """A CAN log is read at power-on, because the option `channel` says which of its buses to play."""

    channel: str

    def __init__(self, log: CanLog) -> None:
        self._log = log

    def start(self) -> None:
        self.part = Part(self._log.recording(self.channel), DEVICE)
        super().start()


def spec_of_log(log: CanLog) -> DeviceSpec:
    spec = _LogReplay.device_spec().with_arguments(log).with_options(channel=_Channel(log))
    return replace(spec, name=DEVICE)


def specs_of(recording: Recording) -> list[DeviceSpec]:
    """A spec for each device but the plants, whose effects are in the other devices' recorded replies."""
    devices = recording.header.devices
    specs = [_spec_of(part) for part in parts_of(recording) if devices[part.device].has_link]
    if not specs:
        raise BenchError(f"{recording.path} holds only plants, so it has no traffic to replay")
    return specs


def _spec_of(part: Part) -> DeviceSpec:
    device = part.recording.header.devices[part.device]
    model = _CanReplay if device.link == "can" else _StreamReplay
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
