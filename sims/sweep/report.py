"""Reports a sweep's findings as text, as JSON and as JUnit XML."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import indent

from sims.files.junit import Case, junit_xml
from sims.sweep.outcomes import Finding, Outcome
from sims.sweep.scenarios import Scenario
from virtual_bus.formatting import printable

_SHOWN_SUBJECTS = 4
_WHAT_HAPPENS = {
    "drop": "the reply to {} is lost",
    "truncate": "the reply to {} is cut short",
    "disconnect": "the connection is lost at {}",
}


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    remarks: Sequence[str]
    repeat: Callable[[Scenario], str]
    """Gives the command that runs one scenario again."""

    @property
    def has_failed(self) -> bool:
        return any(finding.outcome.is_bad for finding in self.findings)

    @property
    def counts(self) -> Counter[str]:
        return Counter(finding.outcome.value for finding in self.findings)

    def text(self, *, shows_all: bool = False) -> str:
        """Similar findings are shown as one. The good ones are only counted, unless `shows_all` is set."""
        groups: dict[object, list[Finding]] = {}
        for finding in self.findings:
            if finding.outcome.is_bad or shows_all:
                key = finding.outcome, finding.scenario.device, finding.scenario.fault
                groups.setdefault(key, []).append(finding)
        parts = [self._describe(*alike) for alike in groups.values()]
        return printable("\n\n".join([*parts, "\n".join([*self.remarks, summary(self.counts)])]))

    def _describe(self, first: Finding, *others: Finding) -> str:
        scenario = first.scenario
        lines = [*first.details, *first.traffic]
        if others:
            subjects = list(dict.fromkeys(other.scenario.subject for other in others))
            shown = ", ".join(subjects[:_SHOWN_SUBJECTS]) + (
                ", ..." if len(subjects) > _SHOWN_SUBJECTS else ""
            )
            lines.append(f"Likewise at {len(others)} more: {shown}")
        lines.append(f"To repeat it: {self.repeat(scenario)}")
        return f"{first.outcome}: {scenario.device}: {_what_happens(first)}\n" + indent(
            "\n".join(lines), "  "
        )

    def as_json(self) -> str:
        scenarios = [
            {
                "device": finding.scenario.device,
                "fault": finding.scenario.fault,
                "number": finding.scenario.number,
                "message": finding.scenario.subject,
                "outcome": finding.outcome.value,
                "details": finding.details,
                "repeat": self.repeat(finding.scenario),
            }
            for finding in self.findings
        ]
        return json.dumps({"scenarios": scenarios, "remarks": self.remarks})

    def as_junit(self) -> bytes:
        cases = [
            Case(f"{finding.scenario.name} {finding.scenario.subject}", "failure", self._describe(finding))
            if finding.outcome.is_bad
            else Case(f"{finding.scenario.name} {finding.scenario.subject}", "passed", output=finding.outcome)
            for finding in self.findings
        ]
        return junit_xml("otdp-sim sweep", cases)


def _what_happens(finding: Finding) -> str:
    scenario = finding.scenario
    if finding.late_ms is not None:
        return f"the reply to {scenario.subject} comes after {finding.late_ms:.6g} ms, just too late"
    if not scenario.is_unasked and scenario.fault in _WHAT_HAPPENS:
        return _WHAT_HAPPENS[scenario.fault].format(scenario.subject)
    return f"{scenario.fault} strikes {scenario.subject}"


def summary(counts: Counter[str]) -> str:
    parts = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    return f"{counts.total()} scenario{'' if counts.total() == 1 else 's'}: {parts}"
