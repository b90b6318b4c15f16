"""Formats conformance results as JSON, JUnit XML and explanatory text, labelled as simulated (OTDP §2)."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sims.files import junit
from sims.otdp.conformance.results import CaseResult, Evidence
from sims.otdp.conformance.subject import Subject
from virtual_bus.formatting import printable

LABEL = "Simulated evidence: it comes from a model, and qualifies no hardware."
_OUTCOMES: dict[str, junit.Outcome] = {"passed": "passed", "failed": "failure", "not applicable": "skipped"}


@dataclass(frozen=True)
class Report:
    subject: Subject
    command: list[str]
    """The arguments of `otdp-sim conform` that name the subject."""
    results: list[CaseResult]
    unchecked: Sequence[str] = ()
    """What the run did not check."""

    def count(self, status: str) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def title(self) -> str:
        descriptor = self.subject.descriptor
        return f"{descriptor.id} {descriptor.descriptor_version} against {self.subject.device.label}"

    @property
    def properties(self) -> dict[str, str]:
        """The JUnit properties, which label the evidence and name the adapter's file."""
        file = self.subject.adapter_file
        return {"evidence": "simulated"} | ({"adapter_file": file} if file else {})

    @property
    def summary(self) -> str:
        return ", ".join(
            f"{self.count(status)} {status}" for status in ("passed", "failed", "not applicable")
        )

    def repeat(self, evidence: Evidence) -> str:
        """Return the command line that reproduces this failure or warning."""
        seed = [] if evidence.seed is None else ["--seed", str(evidence.seed)]
        return shlex.join(["otdp-sim", "conform", *self.command, *seed])

    def explain(self, evidence: Evidence) -> str:
        return printable(f"{evidence}\n  repeat: {self.repeat(evidence)}")

    def details(self) -> Iterator[str]:
        """Yield an explanation of each warning and each failed check.

        One mistake can fail many cases, so a check is explained once. It is explained once more if it fails
        in the seeded sweep, which tries random requests under random faults.
        """
        warned = set()
        for result in self.results:
            for check, evidence in result.warnings.items():
                if check not in warned:
                    warned.add(check)
                    yield f"WARNING {result.name}\n{self.explain(evidence)}"
        explained = set()
        for result in self.results:
            for check, evidence in result.failures.items():
                from_sweep = evidence.seed is not None
                if (check, from_sweep) not in explained:
                    explained.add((check, from_sweep))
                    yield f"FAILED {result.name}\n{self.explain(evidence)}"

    def as_json(self) -> str:
        descriptor = self.subject.descriptor
        document = {
            "evidence": "simulated",
            "descriptor": descriptor.id,
            "descriptor_version": descriptor.descriptor_version,
            "adapter_file": self.subject.adapter_file,
            "model": self.subject.device.label,
            "passed": self.count("passed") > 0 and not self.count("failed"),
            "cases": list(map(self._case_as_json, self.results)),
            "not_checked": list(self.unchecked),
        }
        return json.dumps(document, indent=2)

    def _case_as_json(self, result: CaseResult) -> dict[str, Any]:
        case = {key: getattr(result, key) for key in ("name", "status", "reason", "trials")}
        for key, by_check in (("failures", result.failures), ("warnings", result.warnings)):
            case[key] = [asdict(each) | {"repeat": self.repeat(each)} for each in by_check.values()]
        return case

    def as_junit(self) -> bytes:
        def case(result: CaseResult) -> junit.Case:
            detail = "\n\n".join(map(self.explain, result.failures.values())) or result.reason
            warnings = "\n\n".join(f"WARNING {self.explain(each)}" for each in result.warnings.values())
            return junit.Case(result.name, _OUTCOMES[result.status], detail, output=warnings)

        suite = f"{self.title} (simulated evidence)"
        return junit.junit_xml(suite, list(map(case, self.results)), self.properties)
