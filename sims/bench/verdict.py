"""The verdict: the checks that can fail a run at its end, even though every call in the run succeeded."""

import difflib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import spelt
from virtual_bus.errors import BenchError, ModelError, quote, unknown
from virtual_bus.formatting import fault_line, printable
from virtual_bus.model.events import Message

if TYPE_CHECKING:  # This import needs pydantic, which a bench with no faults never loads.
    from virtual_bus.faults.base import ActiveFault

_SHOWN_REFUSALS = 10
"""How many different refusals the report lists for one device."""
_COMPARED_MESSAGES = 1000
"""How many of the latest messages are searched for the one that a fault was meant for."""

logger = logging.getLogger("otdp_sim")


class Allowance(StrEnum):
    """Something that would fail a run or be refused, and that the user can permit with `allow`."""

    UNREAD_ERRORS = "unread-errors"
    UNUSED_FAULTS = "unused-faults"
    HARDWARE = "hardware"


class FalsePass(ModelError):
    """The program did something that would not work on a real bench, or an injected fault never fired."""


def parse_allowances(given: object) -> set[Allowance]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set | frozenset):
        raise BenchError(f'expected a list such as ["unread-errors"], found {quote(given)}')
    for name in names:
        if str(name).lower() not in list(Allowance):
            raise unknown("name", str(name), Allowance)
    return {Allowance(name.lower()) for name in names}


class Finding(NamedTuple):
    kind: str
    """The `Allowance` that would let it pass, or "failure" if nothing would."""
    text: str
    fails: bool


def judge(runners: Collection[DeviceRunner], allowed: Collection[Allowance]) -> FalsePass | None:
    """Return one error with every finding that fails the run, or None. Log other findings as warnings."""
    report: list[str] = []
    for allowance in (Allowance.UNREAD_ERRORS, Allowance.UNUSED_FAULTS):
        if allowance in allowed:
            continue
        lines = []
        for finding in _findings(allowance, runners, is_final=True):
            if finding.fails:
                lines.append(finding.text)
            else:
                logger.warning("%s", finding.text)
        if lines:
            report += [*lines, f'If that is intended, give allow=["{allowance}"] or --allow {allowance}.']
    return FalsePass(printable("\n".join(report))) if report else None


def so_far(
    runners: Collection[DeviceRunner], allowed: Collection[Allowance], failures: Iterable[Exception]
) -> list[Finding]:
    """The verdict's findings if the run ended now. Those that `allowed` lets pass have `fails` false.

    Calling this changes nothing on the bench.
    """
    findings = [Finding("failure", printable(text), True) for text in dict.fromkeys(map(str, failures))]
    for allowance in (Allowance.UNREAD_ERRORS, Allowance.UNUSED_FAULTS):
        for kind, text, fails in _findings(allowance, runners, is_final=False):
            findings.append(Finding(kind, printable(text), fails and allowance not in allowed))
    return findings


def _findings(kind: Allowance, runners: Collection[DeviceRunner], *, is_final: bool) -> Iterator[Finding]:
    for runner in runners:
        if kind is Allowance.UNUSED_FAULTS:
            yield from _unused_faults(runner, is_final=is_final)
        elif lines := list(_unread_errors(runner, is_final=is_final)):
            yield Finding(kind, "\n".join(lines), True)


def _unread_errors(runner: DeviceRunner, *, is_final: bool) -> Iterator[str]:
    counts = Counter((refusal.request, refusal.answer) for refusal in runner.refusals.unread)
    if counts:
        never_read = "never read" if is_final else "has not read"
        yield f"{runner.name} refused these requests, and the client {never_read} the error:"
    for (request, answer), count in list(counts.items())[:_SHOWN_REFUSALS]:
        yield f"  {request}  ->  {answer}" + (f" ({count} times)" if count > 1 else "")
    if len(counts) > _SHOWN_REFUSALS:
        yield f"  and {len(counts) - _SHOWN_REFUSALS} others"


def _unused_faults(runner: DeviceRunner, *, is_final: bool) -> Iterator[Finding]:
    """Yield a finding for each fault that has not fired.

    Only the final verdict says why a fault did not fire, because finding the reason takes a search of the
    log. A fault that has a probability, or that a bench file arms for every run, does not fail the run.
    """
    for active in runner.faults.unfired:
        if is_final:
            outcome = f"never fired; {_why_unfired(active, runner)}"
        else:
            outcome = "was cleared before it fired" if active.cleared else "has not fired"
        fails = active.injected and "probability" not in active.fault.table()
        text = f"{runner.name}: {fault_line(active.describe())} {outcome}"
        yield Finding(Allowance.UNUSED_FAULTS, text, fails)


def _why_unfired(active: "ActiveFault", runner: DeviceRunner) -> str:
    """Say why a fault never fired, by quoting the logged message that came closest to triggering it."""
    fault, traffic = active.fault, runner.traffic()
    looks_at_output = fault.direction == "unsolicited" or (fault.direction == "reply" and runner.spec.is_can)
    messages: list[Message] = traffic.requests
    if looks_at_output:
        messages += [
            entry.data for entry in traffic if entry.kind == "out" and isinstance(entry.data, Message)
        ]
    what = "message" if looks_at_output else "request"
    messages = messages[-_COMPARED_MESSAGES:]
    if not messages:
        return f"there was no {what}"
    if fault.on is None and fault.match is None:
        return f"the last {what} was {_quoted(messages[-1])}"
    nearest = _nearest(fault.on or fault.match or "", messages)
    if fault.on is None or fault.on not in spelt(nearest):
        return f"the nearest {what} was {_quoted(nearest)}"
    # Such a fault alters a reply as it passes, so it can do nothing if the request gets no reply.
    if fault.in_path and fault.needs_message and fault.direction == "reply" and not looks_at_output:
        return (
            f"{_quoted(nearest)} fits, but no reply to it came while the fault could act"
            ' (to act on the request itself, give direction="request")'
        )
    return f"{_quoted(nearest)} fits, but did not come while the fault could act"


def _nearest(aim: str, messages: Iterable[Message]) -> Message:
    """The message that is most like `aim`, which is the text or pattern that a fault selects by.

    A message that contains `aim` exactly is nearest. Among the others, letter case does not count.
    """

    def likeness(text: str) -> tuple[bool, bool, float]:
        ratio = difflib.SequenceMatcher(None, aim.lower()[:100], text.lower()[:100]).ratio()
        return aim in text, aim.lower() in text.lower(), ratio

    by_text = {spelt(message): message for message in messages}
    return by_text[max(by_text, key=likeness)]


def _quoted(message: Message) -> str:
    return f'"{spelt(message)}"'
