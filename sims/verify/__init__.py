"""Plays a recording's host side against a model or a real device, and compares what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sims.outputs import Output
from sims.replay.files import open_recording
from sims.verify.compare import Comparison
from sims.verify.host import Host
from sims.verify.targets import start_bench
from virtual_bus.errors import BenchError
from virtual_bus.recording import Recording

USUAL_TIMEOUT_S = 2


@dataclass(frozen=True)
class Verifier:
    model: str | None = None
    """A model or a bench file, in place of what the recording names."""
    at: Mapping[str, str] = field(default_factory=dict)
    """Real devices, by their names in the recording."""
    comparison: Comparison = field(default_factory=Comparison)
    timeout_s: float | None = None

    def verify(self, recording: Recording) -> int:
        """Gives the number of the device's messages that matched, or raises a `ModelError`."""
        return self._play(recording, None)

    def update(self, recording: Recording) -> None:
        """Record the same host side again, over the file."""
        if recording.unit != "line":
            raise BenchError(f"{recording.path} is in another tool's format; convert it, and update that")
        if self.at and (missing := recording.header.devices.keys() - self.at.keys()):
            raise BenchError(
                f"{recording.path}: an update would lose {', '.join(sorted(missing))}; give --at for each"
            )
        with Output(recording.path).writing() as draft:
            self._play(recording, draft)
            if not draft.exists() or all(event.kind != "out" for event in open_recording(draft).events()):
                raise BenchError(f"{recording.path}: the device said nothing, so the file is left as it was")

    def _play(self, recording: Recording, draft: Path | None) -> int:
        # What a bench of models did is reproducible to the nanosecond, so there being late is a difference.
        exact = recording.header.seed is not None and not self.at
        # An update waits all the same, or it would hang up on a reply that has become slower.
        timeout_s = (
            (0 if exact and not draft else USUAL_TIMEOUT_S) if self.timeout_s is None else self.timeout_s
        )
        with start_bench(recording, self.model, self.at, draft) as bench:
            return Host(recording, bench, self.comparison, timeout_s, exact=exact, lenient=bool(draft)).play()
