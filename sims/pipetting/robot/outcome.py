"""Summarises what the simulated robot has done so far, for the same report that a dry run writes."""

from collections.abc import Sequence

from sims.pipetting.hazards import Hazard
from sims.pipetting.manifest import Manifest, plain
from sims.pipetting.outcome import Outcome, clock_time, counted, usage
from sims.pipetting.robot.gantry import Dispensed, Gantry


def outcome(manifest: Manifest, gantry: Gantry, findings: Sequence[tuple[Hazard, float]]) -> Outcome:
    """Return the robot's result so far. `findings` pairs each hazard with its time on the bench's clock."""
    used = usage(gantry.ledger, len(gantry.tips_used), gantry.busy_s)
    lines = [
        (each, f"{each.severity} {each.kind} at {time:.1f} s: {each.message}") for each, time in findings
    ]
    failed = f"; {counted(gantry.failure_count, 'more transfer')} failed" if gantry.failure_count else ""
    summary = f"{counted(gantry.transfer_count, 'transfer')}, {used}{failed}"
    transfers = map(_cells, gantry.transfers)
    return Outcome(manifest, gantry.ledger, "A protocol on the simulated OT-2", summary, lines, transfers)


def _cells(transfer: Dispensed) -> tuple[str, str, str, str, str, str, str, str]:
    number, source, destination, tip, volume, start_s, has_failed = transfer
    result = "failed" if has_failed else "done"
    # The empty cell is the transfer's ID, which only a worklist's rows have.
    return str(number), "", source, destination, tip, plain(round(volume, 6)), clock_time(start_s), result
