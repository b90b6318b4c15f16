"""`otdp-sim conform`, which runs the cases of §11 and §14 against a driver and prints the report."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otdp_host import AdmissionError
from sims.cli.progress import progress
from sims.cli.reports import reporting
from sims.cli.terminal import Refusal, refusing
from sims.files.junit import JUNIT, refused_xml
from sims.otdp.conformance import parallel
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import CASES
from sims.otdp.conformance.report import LABEL, Report
from sims.otdp.conformance.runner import run_case
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.sweep import Sweep
from sims.otdp.conformance.unchecked import unchecked
from virtual_bus.formatting import printable

_COLOURS = {"passed": "green", "failed": "bold red", "not applicable": "dim"}
_UNWRAPPED_WIDTH = 10_000
"""The table's width where stdout is not a terminal. It is wide enough to keep each case on one line."""


@click.command()
@click.argument("descriptor")
@click.option("--model", metavar="SOURCE", help="The device: a model, a recording or a bench file.")
@click.option("--seeds", type=click.IntRange(0, 10**9), metavar="N", help="Also sweep N random scenarios.")
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="The sweep's first seed; alone, its only one."
)
@click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Sweep in N processes.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
def conform(
    descriptor: str,
    model: str | None,
    seeds: int | None,
    seed: int | None,
    jobs: int,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Run the cases of OTDP §11 and §14 against a descriptor's driver, in simulated time.

    DESCRIPTOR is a path or a built-in model's name. The device is the built-in model that its identity
    names, or else one made from the descriptor. No device can be made from an adapter's descriptor, so an
    adapter needs --model unless its device is built in.
    """
    if seeds is None:
        seeds = 0 if seed is None else 1
    first_seed = seed or 0
    with reporting(junit, JUNIT, [descriptor, model], partial(refused_xml, "otdp-sim conform")) as output:
        with redirect_stdout(sys.stderr):  # What an adapter prints is not the result.
            report = _conform(descriptor, model, range(first_seed, first_seed + seeds), jobs)
        if as_json:
            click.echo(report.as_json())
        else:
            _print_table(report)
        if output:
            output.write(report.as_junit())
    if not report.count("passed") and not report.count("failed"):
        raise Refusal("no case applies, so there is no evidence; give a model that can answer this driver")
    raise click.exceptions.Exit(1 if report.count("failed") else 0)


def _conform(descriptor: str, model: str | None, seeds: range, jobs: int) -> Report:
    with refusing(OSError, AdmissionError):
        subject = Subject.load(descriptor, model)
    baseline = Baseline(subject)
    results = [run_case(name, case, baseline) for name, case in CASES.items()]
    if seeds:
        if jobs > 1:
            sweep = partial(parallel.sweep, descriptor, model, seeds, jobs)
        else:
            sweep = partial(Sweep(baseline).run, seeds)
        with progress(len(seeds), "seeds") as advance:
            results.append(sweep(advance))
    command = [descriptor, "--model", model] if model else [descriptor]
    return Report(subject, command, results, unchecked(baseline, results))


def _print_table(report: Report) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("Case", "Result", "Reason"):
        table.add_column(heading, no_wrap=heading != "Reason", overflow="fold")
    for result in report.results:
        table.add_row(
            result.name, Text(result.status, _COLOURS[result.status]), Text(printable(result.reason))
        )
    click.echo(printable(f"{report.title}\n{LABEL}"))
    if report.subject.adapter_file:
        click.echo(printable(f"Adapter: {report.subject.adapter_file}"))
    click.echo()
    # If stdout is not a terminal, as in a CI log, the table is so wide that no case is wrapped.
    Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH).print(table)
    for detail in report.details():
        click.echo(f"\n{detail}")
    click.echo(f"\n{report.summary} (simulated)")
    click.echo("\nNot checked:")
    for line in report.unchecked:
        click.echo(printable(f"- {line}"))
