"""What a run came to, as the report shows it. A worklist and the robot each give one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sims.pipetting.ledger import Hazard, Ledger
from sims.pipetting.manifest import Manifest, plain


class Outcome(NamedTuple):
    manifest: Manifest
    ledger: Ledger
    subject: str
    """What was run."""
    summary: str
    findings: Sequence[tuple[Hazard, str]]
    """Each with the line that tells it."""
    transfers: Iterable[tuple[str, str, str, str, str, str, str, str]]
    """Number, ID, source, destination, tip, volume, start, and "done" or why it is not."""

    @property
    def ok(self) -> bool:
        return not any(hazard.severity == "error" for hazard, _ in self.findings)


def well_rows(ledger: Ledger) -> list[tuple[str, str, str, str]]:
    """Each well that changed: its address, its volume before and after, and what is in it."""
    return [
        (address, plain(before), plain(liquid.volume), liquid.describe(ledger.origins))
        for address, before, liquid in ledger.changes()
    ]


def usage(ledger: Ledger, tips_used: int, duration_s: float) -> str:
    """The end of a run's summary."""
    waste = f"{plain(ledger.waste)} uL to the waste, " if ledger.waste else ""
    return (
        f"{waste}{counted(tips_used, 'tip')} used ({len(ledger.racked)} left), about {clock_time(duration_s)}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )
