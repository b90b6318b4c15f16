"""`otdp-sim check`: is this file valid, and if not, where and why?"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from otdp_host.admission import read_document, review
from otdp_host.admission.findings import AdmissionError, Finding
from sims.cli.terminal import Refusal, say
from sims.descriptors import descriptor_path
from sims.files import kind_of, names_descriptors
from sims.pipetting.review import review as review_manifest
from virtual_bus.errors import BenchError
from virtual_bus.wording import printable


@dataclass(frozen=True)
class _Damage:
    """A finding in a recording, which has lines where a document has rules and paths."""

    text: str
    severity = "error"

    def __str__(self) -> str:
        return f"error: {self.text}"


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def check(files: tuple[str, ...]) -> None:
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
        try:
            findings = _findings(descriptor_path(name))
        except OSError as error:
            say(f"Error: {error}")
            status = Refusal.exit_code
            continue
        errors = sum(finding.severity == "error" for finding in findings)
        for line in (*findings, f"{errors} error{'s' * (errors > 1)}" if errors else "ok"):
            # A line feed in a key must not start what looks like a line of ours.
            click.echo(printable(f"{name}: {line}".replace("\n", "\\n")))
        status = max(status, bool(errors))
    raise click.exceptions.Exit(int(status))


def _findings(path: Path) -> Sequence[Finding | _Damage]:
    match kind_of(path):
        case "manifest":
            return review_manifest(path)[1]
        case "descriptor":
            return _descriptor_findings(path)
        case "vectors" if not names_descriptors(path):
            return _package_vector_findings(path)
        case _:
            return _recording_findings(path)


def _recording_findings(path: Path) -> list[_Damage]:
    from sims.replay.files import open_recording

    try:
        deque(open_recording(path).events(), maxlen=0)
    except BenchError as error:
        return [_Damage(str(error))]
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
