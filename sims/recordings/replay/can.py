"""The models that replay a CAN bus, from a recording or from another tool's log."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from sims.recordings.formats.can_logs import DEVICE, CanLog
from sims.recordings.hosts import HostIds
from sims.recordings.replay.answers import Taken, take_frames
from sims.recordings.replay.base import Replay
from sims.recordings.replay.diagnostics import continues_a_transfer, is_tester_present
from sims.recordings.replay.divergence import Divergence
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.parts import Part
from sims.recordings.replay.periodic import periodic_ids
from sims.recordings.replay.player import Client, Player
from sims.recordings.replay.script import Step, frame_of, request_of
from virtual_bus import CanDevice, CanFrame, Option
from virtual_bus.core.traffic import Entry

_LONGEST_BURST = 100
"""How many periodic frames may be sent at once to catch up with a request that has come early.

A Linux socket holds about 270 frames.
"""
_NEIGHBOURS_FRAMES_KEPT = 256


class _HostIdsOption(Option[Any]):
    def check(self, found: Any) -> Any:
        HostIds.parse(found)
        return found


class CanReplay(Replay, CanDevice):
    """Plays a recorded CAN bus.

    It starts when the first listener joins, or at once on SocketCAN, where listeners cannot be seen.
    """

    start_s = Option(0.0, minimum=0, maximum=86_400)
    """How long the first frame is held back once the replay has started."""
    host_ids = _HostIdsOption("")
    """The IDs of the frames that the driver must send, or `tx` for those that a log marks as transmitted."""

    def start(self) -> None:
        self.part = self._part_to_play()
        super().start()
        self._periodic = periodic_ids(self._events()) if self.part.expects_requests else frozenset()
        self._player = self._new_player()
        self._listeners = Client(self.send, lambda: None)
        if self._periodic:
            # The frames before the first request are read now, and not while the driver awaits a reply.
            self._player.read_ahead()
        self._seen: Counter[str] = Counter()
        """For each other device on the bus, the serial number up to which its log has been read."""
        self._neighbours_frames: deque[CanFrame] = deque(maxlen=_NEIGHBOURS_FRAMES_KEPT)
        self._collided = False
        self._begun = False
        if self.device_runner.listened_to:
            self.connected()

    def _part_to_play(self) -> Part:
        host = HostIds.parse(self.host_ids)
        if not host.ids:
            return self.part
        return replace(self.part, recording=host.applied_to(self.part.recording), expects_requests=True)

    def connected(self) -> None:
        if not self._begun:
            self._begun = True
            self.after(self.start_s, self._begin)

    def _begin(self) -> None:
        if self.order == "any":
            part = self.part
            player = Player(
                part.recording, self.device_runner, self._periodic_script, part.protocol, timed=True
            )
            player.add_client(Client(self.send, lambda: None))
        self._player.add_client(self._listeners)

    def handle(self, frame: CanFrame) -> None:
        if self.part.expects_requests:
            # With `host_ids`, only the driver's frames are requests, so those of other devices are skipped.
            if not (self.host_ids and self._is_from_a_neighbour(frame)):
                self._ask(frame)
        elif (serial := self._played.get((frame.id, frame.extended))) and self._collides(frame):
            self._collided = True
            number = str(frame).partition("#")[0]
            raise Divergence(
                f"{self.part.recording.place(serial)}: the driver sent {frame}, but {self.device_runner.name}"
                f" plays the ID {number} itself, so no request is checked; name the driver's IDs with"
                f' --host-ids {number}, or the option "host_ids"'
            )

    def _collides(self, frame: CanFrame) -> bool:
        """Whether to report a frame that the driver sent with an ID which the replay itself plays.

        Only the first collision is reported. A remote frame is no collision, as it only asks for that ID.
        """
        if frame.remote or frame.error or self._collided:
            return False
        return not (self._is_ignored(request_of(frame)) or self._is_from_a_neighbour(frame))

    def _is_from_a_neighbour(self, frame: CanFrame) -> bool:
        """Whether another device of the bench sent the frame.

        If one did, that device's log holds the very same object, so frames are compared by identity.
        """
        own = self.device_runner
        for runner in own.neighbours.values():
            is_on_the_bus = runner is not own and runner.link is own.link
            if is_on_the_bus and (new := runner.log.entries(self._seen[runner.name])):
                self._seen[runner.name] = new[-1].serial
                self._neighbours_frames.extend(entry.data for entry in new if entry.kind == "out")
        return any(sent is frame for sent in reversed(self._neighbours_frames))

    def _ask(self, frame: CanFrame) -> None:
        """Match a request. If it comes long before its recorded time, the replay skips ahead to it.

        Without that skip, all the periodic frames that were recorded before the request would be sent at
        once. They would flood the driver, and crowd out the reply.
        """
        request = request_of(frame)
        may_jump = self._periodic and self.order == "strict" and not self.delays
        if may_jump and not self._is_ignored(request) and (count := self._player.pass_over(_LONGEST_BURST)):
            self.device_runner.note(f"{frame} came early, so {count} periodic frames were passed over")
        self._player.feed(self._listeners, request)

    def _events(self) -> Iterator[Entry]:
        return (event for event in self.part.recording.events() if event.device == self.part.device)

    @cached_property
    def _played(self) -> dict[tuple[int, bool], int]:
        """For each ID of the recording and whether it is extended, the serial number of its first frame."""
        played: dict[tuple[int, bool], int] = {}
        for event in self._events():
            if isinstance(frame := event.data, CanFrame) and not frame.error:
                played.setdefault((frame.id, frame.extended), event.serial)
        return played

    def _whole_script(self) -> Iterator[Step]:
        for step in super()._whole_script():
            is_periodic = isinstance(frame := step.event.data, CanFrame) and frame.id in self._periodic
            yield step._replace(is_periodic=True) if is_periodic else step

    def _periodic_script(self) -> Iterator[Step]:
        return (step for step in self._whole_script() if step.is_periodic)

    @cached_property
    def _taken(self) -> Taken:
        def is_chosen(request: bytes) -> bool:
            # With the order "any", a request is answered with the frames that followed it in the recording.
            # UDS's keep-alive, TesterPresent, may have come between another request and its reply, so it is
            # taken out, or it would be given that reply.
            return self._is_ignored(request) or (self.order == "any" and is_tester_present(frame_of(request)))

        if not self.part.expects_requests or (self.order == "strict" and not self.ignore):
            return Taken()
        return take_frames(self._whole_script, is_chosen)

    @cached_property
    def _lookup(self) -> Lookup:
        conversation = (step for step in self._script() if not step.is_periodic)
        return Lookup(conversation, continues=lambda request: continues_a_transfer(frame_of(request)))


class ChannelOption(Option[str]):
    """Which bus of a CAN log is played. Most logs number their buses, so a number is accepted too."""

    def __init__(self, log: CanLog) -> None:
        super().__init__("")
        self._log = log

    def check(self, found: Any) -> str:
        channel = super().check(str(found) if type(found) is int else found)
        self._log.check_channel(channel)
        return channel


class LogReplay(CanReplay):
    """A CAN log is read at power-on, because the option `channel` says which of its buses to play."""

    channel: str

    def __init__(self, log: CanLog) -> None:
        self._log = log

    def _part_to_play(self) -> Part:
        host = HostIds.parse(self.host_ids)
        return Part(self._log.recording(self.channel, host), DEVICE, expects_requests=host != HostIds())
