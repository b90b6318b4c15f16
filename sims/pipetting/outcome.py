"""The result of a run, in the form that the report shows. A dry run and the simulated robot both give one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sims.pipetting.hazards import Hazard
from sims.pipetting.ledger import Ledger
from sims.pipetting.manifest import Manifest, plain


class Outcome(NamedTuple):
    manifest: Manifest
    ledger: Ledger
    subject: str
    """What was run, such as the worklist's file name."""
    summary: str
    findings: Sequence[tuple[Hazard, str]]
    """Each hazard that was found, with the line of text that reports it."""
    transfers: Iterable[tuple[str, str, str, str, str, str, str, str]]
    """The cells of each transfer: number, ID, source, destination, tip, volume, start time and result."""

    @property
    def ok(self) -> bool:
        return not any(hazard.severity == "error" for hazard, _ in self.findings)


def well_rows(ledger: Ledger) -> list[tuple[str, str, str, str]]:
    """Return the address, the volumes before and after, and the contents of each well that changed."""
    return [
        (address, plain(before), plain(liquid.volume), liquid.describe(ledger.origins))
        for address, before, liquid in ledger.changes()
    ]


def usage(ledger: Ledger, tips_used: int, duration_s: float) -> str:
    """Describe the waste, the tips and the time that a run used, for the end of its summary."""
    waste = f"{plain(ledger.waste)} uL to the waste, " if ledger.waste else ""
    return (
        f"{waste}{counted(tips_used, 'tip')} used ({len(ledger.racked)} left), about {clock_time(duration_s)}"
    )


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes} min {seconds} s"
    return f"{seconds} s"
