"""From a file to a manifest: strict JSON, then every structural finding, or else every other one."""

import json
from collections import defaultdict
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from otdp_host.admission import read_document
from otdp_host.admission.findings import AdmissionError, Finding
from otdp_host.strict_json import Place, json_path, show
from sims.pipetting import rules
from sims.pipetting.manifest import Manifest

LIMIT_MIB = 16


def review(path: Path) -> tuple[Manifest | None, list[Finding]]:
    """The manifest, unless a finding is an error. Raise OSError if the file can't be read."""
    try:
        manifest = Manifest.model_validate(read_document(path, LIMIT_MIB))
    except AdmissionError as error:
        return None, error.findings
    except ValidationError as error:
        return None, _structural(error.errors())
    findings = list(rules.findings(manifest))
    return None if any(finding.severity == "error" for finding in findings) else manifest, findings


def _structural(errors: list[ErrorDetails]) -> list[Finding]:
    missing: dict[Place, list[str]] = defaultdict(list)
    for error in errors:
        if error["type"] == "missing":
            missing[error["loc"][:-1]].append(str(error["loc"][-1]))
    return [_reworded(error, missing[error["loc"][:-1]]) for error in errors]


def _reworded(error: ErrorDetails, missing_beside_it: list[str]) -> Finding:
    place, found = list(error["loc"]), error["input"]
    if isinstance(found, Decimal):  # A quantity's limits are checked after it has been made exact.
        found = json.loads(str(found))
    if place[:1] == ["resources"]:
        del place[2:3]  # pydantic adds the kind of resource to the place.
    if place[2:3] == ["initial_volumes_uL"]:
        del place[4:]  # And a marker, if the fault is in a key.
    problem, remedy = f"found {show(found)}", error["msg"].removeprefix("Value error, ")
    match error["type"]:
        case "missing":
            problem, remedy = "this key is missing", "add it"
        case "extra_forbidden":
            guess = get_close_matches(str(place[-1]), missing_beside_it, n=1)
            problem = f"unknown key {show(place[-1])}"
            remedy = (
                f'did you mean "{guess[0]}"?' if guess else "the format has no such key here, so remove it"
            )
        case "model_type" | "model_attributes_type" | "dict_type":
            remedy = "it should be an object"
        case "union_tag_invalid" | "union_tag_not_found":
            place.append("kind")
            problem = f"found {show(found['kind'])}" if "kind" in found else "this key is missing"
            remedy = "it should be plate, reservoir, tube_rack, tip_rack or waste"
        case "string_pattern_mismatch" if {"tips_available", "initial_volumes_uL"} & set(place):
            remedy = "name a well by its row in capitals, then its column with no leading zero: A1"
        case "string_pattern_mismatch":
            remedy = "a name is a letter, then up to 63 letters, digits, _ or -"
        case "too_short":
            problem, remedy = "the list is empty", "give at least one item"
        case "too_long":
            problem, remedy = f"found {len(found)} items", f"give at most {error['ctx']['max_length']}"
    return Finding("schema", json_path(tuple(place)), problem, remedy.replace("Input should", "it should"))
