"""`otdp-sim sweep`: runs a command once for each message and each fault."""

import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import click

from sims import Bench, BenchError
from sims.cli.environment import environment, joined
from sims.cli.progress import progress
from sims.cli.reports import reporting
from sims.cli.serve import known_as_option, link_option, seed_option
from sims.cli.serving import MARK, CommandLast, allow_option
from sims.cli.terminal import say
from sims.control.server import ControlServer
from sims.files.junit import JUNIT, refused_xml
from sims.sweep.report import Report
from sims.sweep.scenarios import Scenario
from sims.sweep.search import FailsAlready, Plan, Sweep, hushed
from sims.sweep.trial import Ending, Trial
from virtual_bus.formatting import printable
from virtual_bus.system import processes
from virtual_bus.system.family import guarded

_LONGEST_OUTPUT = 16 << 20
_SHOWN_STDERR = 4000
_TICK_S = 0.05


@click.command(cls=CommandLast)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="KIND",
    help='A fault to try, such as corrupt or "delay ms=300".  [default: drop, late, truncate, disconnect]',
)
@click.option("--require", multiple=True, metavar="FORMULA", help="What must hold at the end of every run.")
@click.option("--only", metavar="DEVICE:FAULT:NUMBER", help="Run one scenario, and show its traffic.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Run N scenarios at a time."
)
@click.option("--json", "as_json", is_flag=True, help="Print every scenario as JSON.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
@link_option
@known_as_option
@allow_option
@seed_option
def sweep(
    sources: tuple[str, ...],
    command: list[str],
    faults: tuple[str, ...],
    require: tuple[str, ...],
    only: str | None,
    jobs: int,
    as_json: bool,
    junit: Path | None,
    **settings: Any,
) -> None:
    """Run a Python program once for each message and each fault, on the clock auto.

    A run is recovered, noticed, wrong, hung or unsafe. Any of the last three gives exit status 1. Whatever
    else the program does, such as writing files, it does in every run.
    """
    if not command:
        raise click.UsageError("put the command after --, as in: otdp-sim sweep bench.toml -- python run.py")
    runner = _Runner(partial(Bench, *sources, clock="auto", _command=command, **settings), command)
    search = Sweep(runner.run, Plan(faults, require, only))
    with reporting(junit, JUNIT, sources, partial(refused_xml, "otdp-sim sweep")) as output, hushed():
        say("The program runs many times. Whatever else it does, such as writing files, it does each time.")
        try:
            search.survey()
        except FailsAlready as failure:
            error = click.ClickException(printable(f"the program fails without any fault: {failure}"))
            raise error from None
        findings = []
        with ExitStack() as stack:
            advance = stack.enter_context(progress(len(search.scenarios), "scenarios"))
            pool = ThreadPoolExecutor(jobs, "otdp-sim sweep")
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(runner.stopping.set)
            for finding in search.findings(pool.map):
                advance()
                if finding:
                    findings.append(finding)
        if not findings:
            raise BenchError(
                "no scenario applies, since the program had no message that a fault could strike"
            )
        report = Report(findings, search.remarks, partial(_repeat, sources, require, settings, command))
        click.echo(report.as_json() if as_json else report.text(shows_all=bool(only)))
        if output:
            output.write(report.as_junit())
    raise click.exceptions.Exit(1 if report.has_failed else 0)


def _repeat(
    sources: tuple[str, ...],
    require: tuple[str, ...],
    settings: dict[str, Any],
    command: list[str],
    scenario: Scenario,
) -> str:
    words = ["otdp-sim", "sweep", *sources]
    words += [f"--link={device}={link}" for device, link in settings["links"].items()]
    words += [
        f"--known-as={device}={name}" for device, names in settings["known_as"].items() for name in names
    ]
    words += [f"--allow={name}" for name in settings["allow"]]
    if settings["seed"] is not None:
        words.append(f"--seed={settings['seed']}")
    for formula in require:
        words += ["--require", formula]
    return shlex.join([*words, "--only", scenario.name, "--", *command])


class _Runner:
    def __init__(self, start: Callable[[], Bench], command: list[str]) -> None:
        self.stopping = threading.Event()
        self._start = start
        self._command = command
        self._starting = threading.Lock()
        """Benches start one at a time, since loading a user's model changes `sys.path` for a moment."""

    def run(self, trial: Trial) -> None:
        with ExitStack() as stack:
            with self._starting:
                bench = stack.enter_context(self._start())
            trial.begin(bench)
            stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            status = self._run_command(bench, stdout, stderr, trial.real_limit_s)
            trial.result.output = _end_of(stdout, _LONGEST_OUTPUT)
            if status is None:
                trial.note(
                    Ending.HUNG, f"it was still running after {trial.real_limit_s or 0:.0f} s of real time"
                )
            elif status:
                said = _end_of(stderr, _SHOWN_STDERR).strip()
                said = f"\n{said}" if trial.is_faultless else said.rpartition("\n")[2]
                trial.note(Ending.ERROR, f"exit status {status}: {said}".removesuffix(": "))
            trial.end(bench)

    def _run_command(
        self, bench: Bench, stdout: IO[bytes], stderr: IO[bytes], limit_s: float | None
    ) -> int | None:
        """Return the command's exit status, or None if it had to be ended."""
        devices = {name: bench[name].endpoint.as_json() for name in bench}
        with (
            ControlServer(bench) as control,
            environment({"control": control.url, "devices": devices}) as addressed,
            joined(bench, self._command, addressed) as (command, variables),
            guarded(MARK, variables[MARK]) as family_of,
        ):
            # Without a fixed seed of hashes, the order of a set of strings would differ from run to run.
            variables = {"PYTHONHASHSEED": "0"} | variables
            try:
                child = processes.start(
                    command, variables, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
                )
            except OSError as error:
                raise BenchError(f"cannot run {printable(command[0])}: {error.strerror}") from None
            family = family_of(child.pid)
            try:
                return self._wait(child, bench, limit_s)
            finally:
                family.kill()  # Even a command that has ended well may have left a process behind.
                child.wait()

    def _wait(self, child: "subprocess.Popen[bytes]", bench: Bench, limit_s: float | None) -> int | None:
        deadline = limit_s and time.monotonic() + limit_s
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            if (
                bench.engine.aborted.done()
                or self.stopping.is_set()
                or (deadline and time.monotonic() > deadline)
            ):
                return None
            waiter.join(_TICK_S)
        return child.returncode


def _end_of(file: IO[bytes], most: int) -> str:
    file.seek(max(file.seek(0, 2) - most, 0))
    return file.read().decode(errors="replace")
