"""`otdp-sim pipette` dry-runs a worklist on a manifest's deck, and prints what it leaves in the wells."""

import json
import re
import stat
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import click

from otdp_host.admission.findings import Finding
from sims.cli.reports import reporting
from sims.cli.terminal import Refusal, say
from sims.files.sheet import SheetError
from sims.pipetting.dry_run import DryRun, RowFinding
from sims.pipetting.outcome import well_rows
from sims.pipetting.report import CONFIRMATION, PAGE, render, render_refusal
from sims.pipetting.review import review
from sims.pipetting.worklist import read_worklist
from sims.pipetting.worklist.transfers import Reading
from virtual_bus.errors import quote
from virtual_bus.system.garbage import collection_paused

_MOST_WARNINGS = 20
_MOST_WELLS = 120


def _columns(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [(name.strip(), heading.strip()) for name, _, heading in (each.partition("=") for each in given)]
    if not all(name and heading for name, heading in pairs):
        raise click.BadParameter('write NAME=HEADING, such as volume_uL="Amount"')
    return pairs


def _labware(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    """Parse each `--labware` into the worklist's name for the labware and the manifest's name for it."""
    pairs = [(theirs.strip(), ours.strip()) for theirs, _, ours in (each.rpartition("=") for each in given)]
    if not all(theirs and ours for theirs, ours in pairs):
        raise click.BadParameter("write THEIRS=OURS, such as '96 Well[001]=plate'")
    return pairs


def _trough_rows(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, int]]:
    """Parse each `--trough-rows` into a trough's name and its rows. The name is empty for a bare number."""
    pairs = [(name.strip(), rows.strip()) for name, _, rows in (each.rpartition("=") for each in given)]
    if not all(re.fullmatch("[1-9][0-9]{0,2}", rows) for _, rows in pairs):
        raise click.BadParameter("write a number of rows, such as 8, or LABWARE=8 for one trough")
    return [(name, int(rows)) for name, rows in pairs]


@click.command()
@click.argument("manifest", type=click.Path(readable=False, path_type=Path))
@click.argument("worklist", type=click.Path(readable=False, path_type=Path))
@click.option(
    "--column",
    "columns",
    metavar="NAME=HEADING",
    multiple=True,
    callback=_columns,
    help="Say which heading a column has, such as volume_uL=Amount. It may be repeated.",
)
@click.option("--source", metavar="LABWARE", default="", help="The source for rows that name none.")
@click.option("--destination", metavar="LABWARE", default="", help="The destination for rows that name none.")
@click.option(
    "--labware",
    metavar="THEIRS=OURS",
    multiple=True,
    callback=_labware,
    help="Say which labware of the manifest a name or slot in the worklist means. It may be repeated.",
)
@click.option(
    "--trough-rows",
    metavar="N",
    multiple=True,
    callback=_trough_rows,
    help="How many positions a trough's column has in a .gwl file: often 8 on an EVO, and 1 on a Fluent. "
    "LABWARE=N is for one trough.",
)
@click.option("--sheet", metavar="TITLE", help="The sheet to read, if several of a workbook hold a worklist.")
@click.option("--encoding", metavar="E", default="utf-8", help="The worklist's encoding, if it is not UTF-8.")
@click.option("--keep-going", is_flag=True, help="Pass over a row that fails, and list every one.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write an HTML page with the deck before and after.",
)
def pipette(manifest: Path, worklist: Path, as_json: bool, report: Path | None, **reading: Any) -> None:
    """Dry-run a WORKLIST on the deck of a protocol MANIFEST. No robot is contacted.

    The worklist is a CSV or .xlsx table, an Echo picklist or a Tecan .gwl file. The simplest has the columns
    source, destination and volume_uL, such as "plate:A1,plate:A2,50". The run stops at the first transfer
    that can't be done, with exit status 1.
    """
    click.get_current_context().with_resource(collection_paused())
    refused = partial(render_refusal, str(worklist))
    with reporting(report, PAGE, [manifest, worklist], refused) as output:
        run, flaws = _dry_run(manifest, worklist, Reading(**reading))
        if output and run:
            output.write(render(run.outcome(str(worklist)), flaws))
        # The manifest has an error, so there is no run. An old report is replaced, or it could be taken for
        # the result of this run.
        elif output and output.is_taken:
            output.write(refused("\n".join(f"{manifest}: {flaw}" for flaw in flaws)))
    if as_json:
        click.echo(json.dumps(_result(run, flaws)))
    elif run:
        _print_changes(run)
        click.echo(f"{run.manifest.protocol_id}: {run.summary()}")
    if run:
        _say_findings(run, worklist)
    raise click.exceptions.Exit(0 if run and run.ok else 1)


def _dry_run(manifest: Path, worklist: Path, reading: Reading) -> tuple[DryRun | None, list[Finding]]:
    """Return the run, or None if the manifest has an error, and the findings about the manifest."""
    try:
        for path in (manifest, worklist):
            if stat.S_ISDIR(path.stat().st_mode):
                raise Refusal(f"{path} is a directory")
        deck, flaws = review(manifest)
        for flaw in flaws:
            say(f"{manifest}: {flaw}".replace("\n", "\\n"))
        run = DryRun(deck, read_worklist(worklist, reading)) if deck else None
        return run, flaws
    except SheetError as error:
        raise Refusal("\n".join(f"{worklist}: {cause}" for cause in str(error).split("\n"))) from None
    except OSError as error:
        raise Refusal(f"{error.filename}: {error.strerror}") from None


def _print_changes(run: DryRun) -> None:
    if not (changed := well_rows(run.ledger)):
        return
    rows = [("well", "before uL", "after uL", "contents"), *changed[:_MOST_WELLS]]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for well, before, after, contents in rows:
        click.echo(f"{well:<{widths[0]}}  {before:>{widths[1]}}  {after:>{widths[2]}}  {contents}".rstrip())
    if rest := changed[_MOST_WELLS:]:
        click.echo(f"and {len(rest)} more wells changed; --json has them all")
    click.echo()


def _say_findings(run: DryRun, worklist: Path) -> None:
    warnings = [each for each in run.findings if each.hazard.severity == "warning"]
    # The limit is per kind of warning, so that a warning on every row cannot crowd out the other kinds.
    shown, seen = [], Counter[str]()
    for warning in warnings:
        seen[warning.hazard.kind] += 1
        if seen[warning.hazard.kind] <= _MOST_WARNINGS:
            shown.append(warning)
    lines: list[object] = [f"read as {run.worklist.read_as}"] if run.worklist.read_as else []
    if ignored := run.worklist.ignored:
        lines.append(f"columns that are not used: {', '.join(map(quote, ignored))}")
    lines += shown
    if rest := len(warnings) - len(shown):
        lines.append(f"and {rest} more warnings; --json has them all")
    lines += [each for each in run.findings if each.hazard.severity == "error"]
    for line in lines:
        say(f"{worklist}: {line}")
    if run.ok:
        say(CONFIRMATION)


def _result(run: DryRun | None, flaws: list[Finding]) -> dict[str, Any]:
    """Return the object that `--json` prints."""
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
    optional = {"read_as": run.worklist.read_as, "waste_uL": float(run.ledger.waste)}
    return {
        "ok": run.ok,
        "findings": findings + [_row_finding(finding) for finding in run.findings],
        "protocol_id": run.manifest.protocol_id,
        "transfers_done": len(run.steps),
        "tips_used": run.tips_used,
        "tips_left": len(run.ledger.racked),
        "duration_s": round(run.duration_s, 1),
        "volumes_uL": run.ledger.volumes(),
        "contents_uL": run.ledger.contents(),
        **{key: value for key, value in optional.items() if value},
    }


def _row_finding(finding: RowFinding) -> dict[str, Any]:
    return {**finding.hazard.as_json(), "row": finding.row, "transfer_id": finding.transfer_id or None}
