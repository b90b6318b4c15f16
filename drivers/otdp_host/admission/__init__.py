"""Admission (OTDP §9, §10): checks a descriptor's structure, and then its meaning.

It reads only the descriptor's package, and imports no code.
"""

import os
from contextlib import suppress
from pathlib import Path

from otdp_host import strict_json
from otdp_host.admission import bindings, classes, derivations, package, semantics
from otdp_host.admission.findings import AdmissionError, Finding
from otdp_host.admission.structure import structural_findings
from otdp_host.descriptor import Descriptor
from otdp_host.profiles.standard import CATALOG_DIGESTS

MAX_DEPTH = 64
_MIB = 2**20


def admit(path: str | os.PathLike[str]) -> Descriptor:
    """Load a descriptor. Raise AdmissionError if it breaks a rule, and OSError if it can't be read."""
    document = read_document(Path(path))
    if errors := [finding for finding in review(document, Path(path).parent) if finding.severity == "error"]:
        raise AdmissionError(path, errors)
    return _parse(document, Path(path).parent, code_folder=Path(path).resolve().parent)


def read_document(path: Path, limit_mib: int = 1) -> object:
    """Parse a file as strict JSON. Raise AdmissionError if it is anything else, or is too large."""

    def refusal(problem: str, remedy: str) -> AdmissionError:
        return AdmissionError(path, [Finding("json", "$", problem, remedy)])

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit_mib * _MIB + 1)
    except UnicodeDecodeError as error:
        raise refusal(f"the file is not UTF-8 ({error.reason})", "save it as UTF-8") from None
    if len(text) > limit_mib * _MIB:
        raise refusal(f"the file is over the limit of {limit_mib} MiB", "leave out bulk data")
    try:
        document = strict_json.loads(text)
    except strict_json.JsonError as error:
        remedy = "write strict JSON: each key once, finite numbers, no comments or trailing commas"
        flaws = [Finding("json", strict_json.json_path(at), problem, remedy) for at, problem in error.flaws]
        raise AdmissionError(path, flaws) from None
    if any(len(place) > MAX_DEPTH for place, _ in strict_json.walk(document)):
        raise refusal(f"values are nested more than {MAX_DEPTH} deep", "flatten them")
    return document


def review(document: object, folder: Path) -> list[Finding]:
    """A descriptor's structural findings or, if it has none, its semantic ones. `folder` is its package."""
    if findings := structural_findings(document):
        return findings
    descriptor = _parse(document, folder)
    findings = [
        *semantics.findings(descriptor),
        *bindings.findings(descriptor),
        *package.findings(descriptor, folder),
        *derivations.findings(descriptor),
        *classes.findings(descriptor, folder),
    ]
    return [*sorted(findings, key=lambda finding: finding.rule), *semantics.unsupported(descriptor)]


def _parse(document: object, folder: Path, code_folder: Path | None = None) -> Descriptor:
    """Parse a descriptor, and read the contracts that it pins.

    A contract that can't be read is left out. If a profile needs it, a later check reports rule C01.
    """
    descriptor = Descriptor.parse(document, folder=code_folder)
    for pin in descriptor.contracts or ():
        if pin.sha256 not in CATALOG_DIGESTS and not package.absence(folder, pin.path):
            with suppress(AdmissionError):
                descriptor.contract_documents[pin.id] = read_document(folder / pin.path)
    return descriptor
