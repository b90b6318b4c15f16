"""`otdp-sim verify`: does a model, or a real device, still answer as a recording says?"""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path

import click

from sims.cli.channel import channel_option, host_ids_option
from sims.cli.reports import reporting
from sims.cli.terminal import Refusal, say
from sims.cli.typed import by_device
from sims.cli.wording import counted
from sims.files.junit import JUNIT, Case, junit_xml, refused_xml
from sims.files.outputs import is_successor
from sims.recordings.formats.marks import read_by
from sims.recordings.formats.vectors import names_descriptors
from sims.recordings.hosts import HostIds
from sims.recordings.replay.divergence import Divergence
from sims.sources import file_loader
from sims.sources.recording import Log, Vectors, conversation
from sims.verify import Verifier
from sims.verify.compare import Comparison
from virtual_bus.errors import BenchError, ModelError
from virtual_bus.formatting import printable
from virtual_bus.patterns import Pattern
from virtual_bus.recording import Recording

_SUITE = "otdp-sim verify"


def _tolerance(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Comparison:
    """Parse each `--tolerance`. A number with % sets the relative tolerance, and any other the absolute."""
    comparison = Comparison()
    for text in given:
        try:
            if not (amount := Decimal(text.removesuffix("%"))).is_finite() or amount < 0:
                raise InvalidOperation
        except InvalidOperation:
            raise click.BadParameter(f"expected a number such as 0.01 or 2%, found {text!r}") from None
        comparison = (
            replace(comparison, relative=amount / 100)
            if "%" in text
            else replace(comparison, absolute=amount)
        )
    return comparison


def _masks(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[Pattern]:
    try:
        return [Pattern(mask) for mask in given]
    except BenchError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--model", metavar="SOURCE", help="A model or a bench file.  [default: the recording's own]")
@click.option("--at", multiple=True, metavar="[DEVICE=]URL", help="A real device, in place of a model.")
@click.option("--tolerance", multiple=True, metavar="X|X%", callback=_tolerance, help="For numbers in text.")
@click.option("--mask", multiple=True, metavar="REGEX", callback=_masks, help="Ignore what this matches.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600),
    metavar="SECONDS",
    help="How late output may be.  [default: 0 for a bench's recording on a model, else 2]",
)
@click.option("--junit", type=click.Path(path_type=Path), metavar="FILE", help="Write JUnit XML too.")
@click.option("--update", is_flag=True, help="Accept the differences, and rewrite the recordings.")
@click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="With unread-errors, a model may refuse a request whose error the recording never reads.",
)
@channel_option
@host_ids_option
def verify(
    paths: tuple[Path, ...],
    model: str | None,
    at: tuple[str, ...],
    tolerance: Comparison,
    mask: list[Pattern],
    timeout: float | None,
    junit: Path | None,
    update: bool,
    allow: tuple[str, ...],
    channel: str | None,
    host_ids: str | None,
) -> None:
    """Send the recorded requests again, and compare the replies. Timestamps are ignored.

    A PATH is a recording, a capture, a CAN log, a file of OTDP vectors, or a folder of them.
    """
    if model and at:
        raise click.UsageError("give --model or --at, not both")
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("expected a number", param_hint="--timeout")
    verifier = Verifier(model, {}, replace(tolerance, masks=mask), timeout, allow)
    cases = []
    with reporting(junit, JUNIT, [*paths, model], partial(refused_xml, _SUITE)) as output:
        # A CAN log names no model, so it can be verified only against one that is given.
        for path in [file for given in paths for file in _files(given, can_logs=bool(model or at))]:
            began = time.monotonic()
            case = _verify(verifier, path, at, update, channel, HostIds.parse(host_ids))
            cases.append(case._replace(seconds=time.monotonic() - began))
            word = {"passed": "ok", "failure": "FAILED", "error": "Error:"}[case.outcome]
            click.echo(printable(f"{word} {case.detail}"), err=case.outcome == "error")
        counts = Counter(case.outcome for case in cases)
        if len(cases) > 1:
            click.echo(f"{counts['passed']} of {len(cases)} passed")
        if output:
            output.write(junit_xml(_SUITE, cases))
    if counts["error"]:
        raise SystemExit(Refusal.exit_code)
    raise SystemExit(1 if counts["failure"] else 0)


def _files(path: Path, *, can_logs: bool) -> Iterator[Path]:
    """The recordings at a path. A folder's hidden files are skipped, as are CAN logs unless `can_logs`."""

    def wanted(file: Path) -> bool:
        if is_successor(file):
            say(f"{file} is left out, because it is from a run that did not pass; name it to verify it")
            return False
        if file.suffix.lower() == ".jsonl":
            return True
        loader = file_loader(file)
        # A file of vectors is taken only if it names its descriptors, as OTDP's reference vectors do.
        # Without a descriptor, there is no device to play it at. `conform` runs such a file with its driver.
        if isinstance(loader, Vectors):
            return names_descriptors(file)
        return isinstance(loader, Log) and can_logs

    if not os.path.isdir(path):
        yield path
        return
    try:
        seen = (
            file
            for file in path.rglob("*")
            if not any(part.startswith(".") for part in file.relative_to(path).parts) and os.path.isfile(file)
        )
        if not (files := sorted(filter(wanted, seen))):
            raise Refusal(f"there is no recording in {path}")
    except OSError as error:
        raise Refusal(f"cannot read {error.filename}: {error.strerror}") from None
    yield from files


def _verify(
    verifier: Verifier, path: Path, at: tuple[str, ...], update: bool, channel: str | None, host: HostIds
) -> Case:
    try:
        with read_by("verify"):
            recording = conversation(file_loader(path), channel, host)
        if not any(event.kind in ("open", "in", "out") for event in recording.events()):
            raise BenchError(f"{path} holds no traffic, so it would prove nothing; record it again")
        verifier = replace(verifier, at=_addresses(recording, at))
        linked = [name for name, device in recording.header.devices.items() if device.has_link]
        left_out = [name for name in linked if at and name not in verifier.at]
        unchecked = f" (not checked, for want of --at: {', '.join(left_out)})" if left_out else ""
        try:
            count = verifier.verify(recording)
            return Case(str(path), "passed", f"{path}: {counted(count, 'message')} matched{unchecked}")
        except Divergence as divergence:
            if not update:
                raise
            verifier.update(recording)
            return Case(str(path), "passed", f"{path}: updated, where it had differed at\n{divergence}")
    except ModelError as error:
        return Case(str(path), "failure", str(error) if isinstance(error, Divergence) else f"{path}: {error}")
    except BenchError as error:
        return Case(str(path), "error", str(error))


def _addresses(recording: Recording, at: tuple[str, ...]) -> dict[str, str]:
    """Map each device to its `--at` address.

    An address that names no device goes to the recording's only device, or to the only device that received a
    request.
    """
    devices = list(recording.header.devices)
    if len(at) == 1 and len(devices) > 1 and not re.match(r"[\w-]+=", at[0]):
        devices = sorted({event.device for event in recording.events() if event.kind == "in"}) or devices
    return by_device(at, devices, "--at")
