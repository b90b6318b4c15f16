"""`otdp-sim check`: is this file valid, and if not, where and why?"""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from otdp_host.admission import read_document, review
from otdp_host.admission.findings import AdmissionError, Finding
from sims.cli.channel import channel_option
from sims.cli.terminal import Refusal, say
from sims.descriptors import descriptor_path
from sims.files import kind_of, names_descriptors
from sims.pipetting.review import review as review_manifest
from virtual_bus.errors import BenchError
from virtual_bus.formatting import printable


@dataclass(frozen=True)
class _Remark:
    """A finding in a recording, which has lines where a document has rules and paths."""

    text: str
    severity: str = "error"

    def __str__(self) -> str:
        return f"{self.severity}: {self.text}"


class _WarningCount(logging.Handler):
    """A reader logs what it leaves out, and the verdict must not hide that."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@channel_option
def check(files: tuple[str, ...], channel: str | None) -> None:
    """Check OTDP descriptors, liquid handlers' protocol manifests, and recordings. No code is imported.

    A descriptor is held to its schema and rules S01-S19, and a manifest to its schema, rules and geometry.
    A recording, a CAN log or a file of OTDP vectors is read through, up to the first damage.
    A FILE can also be a built-in model's name. Errors fail the check; warnings and notes don't.
    """
    status = 0
    for name in files:
        if name.lower().endswith(".toml"):
            say(f"Error: {name}: a bench file can name code; try it with: otdp-sim run FILE -- true")
            status = Refusal.exit_code
            continue
        logging.getLogger("otdp_sim").addHandler(warnings := _WarningCount(logging.WARNING))
        try:
            findings = _findings(descriptor_path(name), channel)
        except OSError as error:
            say(f"Error: {error}")
            status = Refusal.exit_code
            continue
        finally:
            logging.getLogger("otdp_sim").removeHandler(warnings)
        errors = sum(finding.severity == "error" for finding in findings)
        passed = f"usable, with {_counted(warnings.count, 'warning')}" if warnings.count else "ok"
        for line in (*findings, _counted(errors, "error") if errors else passed):
            # A line feed in a key must not start what looks like a line of ours.
            click.echo(printable(f"{name}: {line}".replace("\n", "\\n")))
        status = max(status, bool(errors))
    raise click.exceptions.Exit(int(status))


def _counted(count: int, what: str) -> str:
    return f"{count} {what}{'s' * (count > 1)}"


def _findings(path: Path, channel: str | None) -> Sequence[Finding | _Remark]:
    match kind_of(path):
        case "manifest":
            return review_manifest(path)[1]
        case "descriptor":
            return _descriptor_findings(path)
        case "vectors" if not names_descriptors(path):
            return _package_vector_findings(path)
        case _:
            return _recording_findings(path, channel)


def _recording_findings(path: Path, channel: str | None) -> list[_Remark]:
    from sims.replay.can_logs import CanLog
    from sims.replay.files import no_channels, open_source

    try:
        if isinstance(source := open_source(path), CanLog):
            source.recording(channel)
            return [_Remark(source.summary(), "note")]
        if channel:
            raise no_channels(path)
        deque(source.events(), maxlen=0)
    except BenchError as error:
        return [_Remark(str(error))]
    return []


def _package_vector_findings(path: Path) -> list[Finding]:
    try:
        read_document(path)
    except AdmissionError as error:
        return error.findings
    problem = "no vector names its descriptor, so only the JSON is checked"
    return [Finding("support", "$.vectors", problem, "replay and verify need that name", "note")]


def _descriptor_findings(path: Path) -> list[Finding]:
    try:
        document = read_document(path)
    except AdmissionError as error:
        return error.findings
    return review(document, path.parent)
