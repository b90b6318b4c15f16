"""`otdp-sim check`: is this file valid, and if not, where and why?"""

from pathlib import Path

import click

from otdp_host.admission import read_document, review
from otdp_host.admission.findings import AdmissionError, Finding
from sims.cli.terminal import Refusal, printable, say
from sims.descriptors import descriptor_path
from sims.files import kind_of
from sims.pipetting.review import review as review_manifest


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def check(files: tuple[str, ...]) -> None:
    """Check OTDP descriptors and liquid handlers' protocol manifests. No code is imported.

    A descriptor is held to its schema and rules S01-S19, and a manifest to its schema, rules and geometry.
    A FILE can also be a built-in model's name. Errors fail the check; warnings and notes don't.
    """
    status = 0
    for name in files:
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


def _findings(path: Path) -> list[Finding]:
    match kind_of(path):
        case "manifest":
            return review_manifest(path)[1]
        case _:
            return _descriptor_findings(path)


def _descriptor_findings(path: Path) -> list[Finding]:
    try:
        document = read_document(path)
    except AdmissionError as error:
        return error.findings
    return review(document, path.parent)
