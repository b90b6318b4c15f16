"""What the replays of a byte stream and of a CAN bus share: their options, script and verdict.

A script is one device's recorded requests and output, in order. A `Player` checks a client's requests against
the script, and sends the output.
"""

from collections.abc import Iterator
from functools import cached_property

from sims.recordings.replay.answers import Taken, take_bytes
from sims.recordings.replay.ignored import Ignored, PatternsOption, matches
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.parts import Part
from sims.recordings.replay.player import Player
from sims.recordings.replay.script import Step, script
from virtual_bus import Option
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import ModelError
from virtual_bus.model.device import Device
from virtual_bus.patterns import Pattern


class Replay(Device):
    device_runner: DeviceRunner

    order = Option("strict", choices=("strict", "any"))
    """With `any`, a request is looked up, and may come any number of times."""
    delays = Option(False)
    """Whether replies keep their recorded delays."""
    ignore = PatternsOption(())
    """Requests that match one of these patterns may come at any time, or not at all."""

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
            if isinstance(runner.device, Replay)
            and runner.device.part.recording.path == self.part.recording.path
        )

    def stop(self) -> None:
        for player in self._players:
            player.conclude(complete=False)

    @cached_property
    def _patterns(self) -> list[Pattern]:
        return [Pattern(text) for text in self.ignore]

    def _is_ignored(self, request: bytes) -> bool:
        return matches(self._patterns, request)

    @cached_property
    def _taken(self) -> Taken:
        """The ignored requests of the recording, with their answers."""
        if not self.ignore:
            return Taken()
        return take_bytes(self._whole_script, self._is_ignored, self.part.protocol)

    @cached_property
    def _ignored(self) -> Ignored | None:
        if not (self.ignore or self._taken.exchanges):
            return None
        return Ignored(self._patterns, self._taken, self.part.protocol)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._script(), self.part.protocol)

    def _whole_script(self) -> Iterator[Step]:
        return script(self.part.recording, self.part.device, self.part.protocol)

    def _script(self) -> Iterator[Step]:
        return self._taken.rest_of(self._whole_script())

    def _new_player(self) -> Player:
        player = Player(
            self.part.recording,
            self.device_runner,
            self._lookup if self.order == "any" else self._script,
            self.part.protocol,
            timed=self.delays,
            ignored=self._ignored,
        )
        self._players.append(player)
        return player
