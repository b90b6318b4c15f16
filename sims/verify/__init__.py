"""Plays a recording's host side against a model or a real device, and compares what comes back."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sims.bench import Bench
from sims.bench.verdict import Allowance, judge
from sims.files.outputs import Output
from sims.recordings.buses import followers_of
from sims.sources import file_loader
from sims.verify.compare import Comparison
from sims.verify.host import Host
from sims.verify.targets import start_bench
from virtual_bus.errors import BenchError
from virtual_bus.recording import Recording
from virtual_bus.recording.writing import Writer

_USUAL_TIMEOUT_S = 2


@dataclass(frozen=True)
class Verifier:
    model: str | None = None
    """A model or a bench file to use instead of the model that the recording names."""
    at: Mapping[str, str] = field(default_factory=dict)
    """The addresses of real devices, by their names in the recording."""
    comparison: Comparison = field(default_factory=Comparison)
    timeout_s: float | None = None
    allow: Sequence[str] = ()

    def verify(self, recording: Recording) -> int:
        """Return how many of the device's messages matched. Raise `ModelError` at the first difference.

        `ModelError` is also raised if a model refuses a request and no recorded request reads that error.
        """
        return self._play(recording, None)

    def update(self, recording: Recording) -> None:
        """Send the same requests again, and replace the file with a recording of the new replies."""
        # A recording in our own format numbers its events by line, so any other unit means another format.
        if recording.unit != "line":
            raise BenchError(f"{recording.path} is in another tool's format; convert it, and update that")
        linked = {name for name, device in recording.header.devices.items() if device.has_link}
        if self.at and (missing := linked - self.at.keys()):
            raise BenchError(
                f"{recording.path}: an update would lose {', '.join(sorted(missing))}; give --at for each"
            )
        if self.at and followers_of(recording.header):
            raise BenchError(
                f"{recording.path}: an update cannot tell apart the frames of real devices that share a CAN"
                " bus; record it again"
            )
        with Output(recording.path).writing() as draft:
            self._play(recording, draft)
            if not _has_output(draft):
                raise BenchError(f"{recording.path}: the device said nothing, so the file is left as it was")
            _keep_wiring(file_loader(draft).recording(), recording)

    def _play(self, recording: Recording, draft: Path | None) -> int:
        # A recording of models is reproducible to the nanosecond, so a late reply counts as a difference.
        exact = recording.header.seed is not None and not self.at
        timeout_s = self.timeout_s
        if timeout_s is None:
            # An update always waits, so that it also records a reply that has become slower.
            timeout_s = 0 if exact and not draft else _USUAL_TIMEOUT_S
        with start_bench(recording, self.model, self.at, draft, self.allow) as bench:
            host = Host(recording, bench, self.comparison, timeout_s, exact=exact, lenient=bool(draft))
            count = host.play()
            if not self.at:
                if not draft:  # A model that is slower than the device was may still have requests waiting.
                    bench.advance(timeout_s)
                _fail_for_unread_errors(bench)
        return count


def _has_output(path: Path) -> bool:
    return path.exists() and any(event.kind == "out" for event in file_loader(path).recording().events())


def _fail_for_unread_errors(bench: Bench) -> None:
    """Apply the verdict, but allow faults that never fired.

    Those faults were armed by the run that was recorded, whose own verdict has already dealt with them.
    """
    allowed = {*bench.engine.config.allowed, Allowance.UNUSED_FAULTS}
    if false_pass := judge(bench.engine.runners.values(), allowed):
        raise false_pass


def _keep_wiring(new: Recording, old: Recording) -> None:
    """Copy the old recording's links and names to the new one, so that the driver still finds the replay."""
    devices = dict(new.header.devices)
    for name, device in old.header.devices.items():
        if device.has_link:
            wiring = device.model_dump(include={"link", "bus", "known_as", "serial_settings"})
            devices[name] = devices[name].model_copy(update=wiring)
    if devices == new.header.devices:
        return
    header = new.header._replace(devices=devices)
    with Output(new.path).writing() as draft, closing(Writer(draft, header)) as writer:
        for event in new.events():
            writer.write(event)
