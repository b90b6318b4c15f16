"""What the checks found, and the result of a case or a sweep."""

from dataclasses import dataclass, field
from typing import Literal, Self

from otdp_host import Result
from otdp_host.envelopes import Reading
from sims.otdp.conformance.trace import Act, Trace
from virtual_bus.core.traffic import text_of
from virtual_bus.errors import quote
from virtual_bus.formatting import is_binary

_SHOWN_ENTRIES = 40
_QUOTED_BYTES = 60

Breach = tuple[str, str]
"""The name of the check that failed, and what happened."""


@dataclass(frozen=True)
class Violation:
    check: str
    message: str
    act: Act
    warning: bool = False


def describe(result: Result | None) -> str:
    if result is None:
        return "no result"
    if error := result.error:
        return f"{result.status}, {error.code}, {error.dispatch_state} ({error.message})"
    return f"ok, with the value {quote(result.data.value)}" if isinstance(result.data, Reading) else "ok"


def shown(data: bytes) -> str:
    """The start of a transmission, for a message: as text if it is text, or else in hexadecimal."""
    start = data[:_QUOTED_BYTES]
    return text_of(start, binary=True) if is_binary(data) else repr(start)


@dataclass(frozen=True)
class Evidence:
    """A violation, with the steps and the traffic that are needed to understand and reproduce it."""

    check: str
    message: str
    steps: list[str]
    at: int
    """The index of the step in which the violation arose."""
    traffic: list[str]
    seed: int | None = None

    @classmethod
    def of(cls, violation: Violation, trace: Trace, seed: int | None = None) -> Self:
        at = next(index for index, act in enumerate(trace.acts) if act is violation.act)
        # The traffic is shown up to the end of the step at fault, or to the end of the log for the last step.
        until = violation.act.ended if violation.act is not trace.acts[-1] else float("inf")
        log = [entry for entry in trace.bench.log() if entry.kind != "control" and entry.time <= until]
        traffic = [str(entry) for entry in log[-_SHOWN_ENTRIES:]]
        return cls(
            violation.check, violation.message, [str(act.step) for act in trace.acts], at, traffic, seed
        )

    def __str__(self) -> str:
        lines = [f"{self.check}: {self.message}", "  steps:"]
        lines += [f"  {'>' if index == self.at else ' '} {step}" for index, step in enumerate(self.steps)]
        return "\n".join([*lines, "  traffic:", *(f"  {line}" for line in self.traffic or ["  none"])])


@dataclass
class CaseResult:
    name: str
    trials: int = 0
    """How many scripts actually exercised this case."""
    excuse: str = "nothing that the driver does can trigger this fault"
    """Why the case is not applicable, if no trial counted."""
    failures: dict[str, Evidence] = field(default_factory=dict)
    """The first failure of each check."""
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
        noun = "trial" if self.trials == 1 else "trials"
        return f"{self.trials} {noun}{warned}"

    def by_check(self, violation: Violation) -> dict[str, Evidence]:
        """The table in which a violation belongs: the warnings or the failures."""
        return self.warnings if violation.warning else self.failures
