"""`otdp-sim pipette`: can this worklist be done on this deck, and what would it leave?"""

import json
import stat
from pathlib import Path
from typing import Any

import click

from otdp_host.admission.findings import Finding
from sims.cli.reports import reporting
from sims.cli.terminal import Refusal, say
from sims.pipetting.dry_run import DryRun, RowFinding
from sims.pipetting.report import CONFIRMATION, PAGE, render, render_refusal, well_rows
from sims.pipetting.review import review
from sims.pipetting.worklist import read_worklist
from sims.sheet import SheetError

_MOST_WARNINGS = 20


@click.command()
@click.argument("manifest", type=click.Path(readable=False, path_type=Path))
@click.argument("worklist", type=click.Path(readable=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write an HTML page with the deck before and after.",
)
def pipette(manifest: Path, worklist: Path, as_json: bool, report: Path | None) -> None:
    """Dry-run a WORKLIST on the deck of a protocol MANIFEST. No robot is contacted.

    The worklist is a CSV file with the columns source, destination and volume_uL, such as
    "plate:A1,plate:A2,50". The run stops at the first transfer that can't be done, with exit status 1.
    """
    with reporting(report, PAGE, [manifest, worklist], _refused) as output:
        run, flaws = _dry_run(manifest, worklist)
        if output and run:
            output.write(render(run, flaws).encode())
        elif output and output.is_taken:
            output.write(_refused("\n".join(f"{manifest}: {flaw}" for flaw in flaws)))
    if as_json:
        click.echo(json.dumps(_result(run, flaws)))
    elif run:
        _print_wells(run)
        click.echo(f"\n{run.manifest.protocol_id}: {run.summary()}")
    if run:
        _say_findings(run, worklist)
    raise click.exceptions.Exit(0 if run and run.ok else 1)


def _dry_run(manifest: Path, worklist: Path) -> tuple[DryRun | None, list[Finding]]:
    try:
        for path in (manifest, worklist):
            if stat.S_ISDIR(path.stat().st_mode):
                raise Refusal(f"{path} is a directory")
        deck, flaws = review(manifest)
        for flaw in flaws:
            say(f"{manifest}: {flaw}".replace("\n", "\\n"))
        return DryRun(deck, read_worklist(worklist)) if deck else None, flaws
    except SheetError as error:
        raise Refusal("\n".join(f"{worklist}: {cause}" for cause in str(error).split("\n"))) from None
    except OSError as error:
        raise Refusal(f"{error.filename}: {error.strerror}") from None


def _refused(cause: str) -> bytes:
    return render_refusal(cause).encode(errors="backslashreplace")


def _print_wells(run: DryRun) -> None:
    rows = [("well", "before uL", "after uL", "contents"), *well_rows(run)]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    line = "{:<{}}  {:>{}}  {:>{}}  {}".format
    click.echo(
        "\n".join(
            line(well, widths[0], before, widths[1], after, widths[2], contents).rstrip()
            for well, before, after, contents in rows
        )
    )


def _say_findings(run: DryRun, worklist: Path) -> None:
    warnings = run.findings if run.ok else run.findings[:-1]
    for finding in warnings[:_MOST_WARNINGS]:
        say(f"{worklist}: {finding}")
    if warnings[_MOST_WARNINGS:]:
        say(f"{worklist}: and {len(warnings) - _MOST_WARNINGS} more warnings; --json has them all")
    say(CONFIRMATION if run.ok else f"{worklist}: {run.findings[-1]}")


def _result(run: DryRun | None, flaws: list[Finding]) -> dict[str, Any]:
    findings = [
        {
            "severity": flaw.severity,
            "kind": flaw.rule,
            "path": flaw.path,
            "message": f"{flaw.problem}; {flaw.remedy}",
        }
        for flaw in flaws
    ]
    if not run:
        return {"ok": False, "findings": findings}
    return {
        "ok": run.ok,
        "findings": findings + [_row_finding(finding) for finding in run.findings],
        "protocol_id": run.manifest.protocol_id,
        "transfers_done": len(run.steps),
        "tips_used": len(run.steps),
        "tips_left": len(run.ledger.racked),
        "duration_s": round(run.duration_s, 1),
        "volumes_uL": run.ledger.volumes(),
        "contents_uL": run.ledger.contents(),
    }


def _row_finding(finding: RowFinding) -> dict[str, Any]:
    return {**finding.hazard._asdict(), "row": finding.row, "transfer_id": finding.transfer_id or None}
