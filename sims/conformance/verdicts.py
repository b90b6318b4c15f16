"""How a case, or a sweep, came out."""

from dataclasses import dataclass, field
from typing import Literal, Self

from sims.conformance.findings import Finding
from sims.conformance.trace import Trace

_SHOWN_ENTRIES = 40


@dataclass(frozen=True)
class Evidence:
    """A finding, with all that it takes to understand it and see it again."""

    check: str
    message: str
    steps: list[str]
    at: int
    """The index of the step in which it arose."""
    traffic: list[str]
    seed: int | None = None

    @classmethod
    def of(cls, finding: Finding, trace: Trace, seed: int | None = None) -> Self:
        at = next(index for index, act in enumerate(trace.acts) if act is finding.act)
        until = finding.act.ended if finding.act is not trace.acts[-1] else float("inf")
        log = [entry for entry in trace.bench.log() if entry.kind != "control" and entry.time <= until]
        traffic = [str(entry) for entry in log[-_SHOWN_ENTRIES:]]
        return cls(finding.check, finding.message, [str(act.step) for act in trace.acts], at, traffic, seed)

    def __str__(self) -> str:
        lines = [f"{self.check}: {self.message}", "  steps:"]
        lines += [f"  {'>' if index == self.at else ' '} {step}" for index, step in enumerate(self.steps)]
        return "\n".join([*lines, "  traffic:", *(f"  {line}" for line in self.traffic or ["  none"])])


@dataclass
class Verdict:
    name: str
    trials: int = 0
    """How many scripts were played that really put the driver to this test."""
    excuse: str = "nothing that the driver does can meet this trouble"
    failures: dict[str, Evidence] = field(default_factory=dict)
    """The first for each check."""
    warnings: dict[str, Evidence] = field(default_factory=dict)

    @property
    def status(self) -> Literal["passed", "failed", "not applicable"]:
        return "failed" if self.failures else "passed" if self.trials else "not applicable"

    @property
    def reason(self) -> str:
        for evidence in self.failures.values():
            return f"{evidence.check}: {evidence.message}"
        if not self.trials:
            return self.excuse
        warned = "".join(f"; warning: {check}" for check in self.warnings)
        return f"{self.trials} trial{'s' * (self.trials > 1)}{warned}"

    def shelf(self, finding: Finding) -> dict[str, Evidence]:
        return self.warnings if finding.warning else self.failures
