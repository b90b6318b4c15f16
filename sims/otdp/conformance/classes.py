"""The cases of OTDP §14, which test a descriptor's actions. Those of OTDP §11 cover faults on the wire."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

from sims.instruments.settings import OutputSwitch
from sims.otdp.conformance.actions import action_name
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.results import Violation
from sims.otdp.conformance.runner import NotApplicable, Trial, by_topic, working
from sims.otdp.conformance.script import OPEN, Effect, Injection, Request, Step, look_at
from sims.otdp.conformance.trace import Act, Trace

_COMMON_FAULTS = (
    "reject",
    "malformed",
    "wrong_identity",
    "ignore_write",
    "fail_self_test",
    "stale_id",
    "gap",
)
"""The faults that many models share. Other cases try them, so `failures` skips them."""
_SPOILS_DATA = ("no_trigger", "interrupted", "truncated_transfer")


def _actions(baseline: Baseline, *names: str) -> list[Request]:
    found = [each for each in working(baseline, "invoke") if not names or action_name(each) in names]
    if not found:
        raise NotApplicable(f"there is no working action {' or '.join(names)}")
    return found


def _effect(act: Act | None) -> Any:
    """The settings that an action's result claims, without its IDs. None if the action did not work."""
    if not act or not act.worked or not act.result:
        return None
    result = act.result.data.result
    return {
        key: each for key, each in result.get("effective_configuration", result).items() if "_id" not in key
    }


def _target(request: Request) -> tuple[Any, Any]:
    """The channel and the parameter that an action sets."""
    given = request.arguments["input"]
    return given.get("channel"), given.get("parameter")


def readback(baseline: Baseline) -> Iterator[Trial]:
    """Apply two settings. The device ignores the second, so the adapter must not claim it took effect."""

    def noticed(claim: Any, trace: Trace) -> Iterator[Violation]:
        *_, before, act, _close = trace.acts
        claims_a_change = _effect(act) == claim and _effect(before) != claim
        if act.triggered and before.worked and claims_a_change:
            yield Violation("readback", "the device kept its settings, but the result has the new ones", act)

    requests = _actions(baseline, "configure", "configure_sweep", "output", "route", "set_control")
    if "ignore_write" not in baseline.subject.device.spec.faults:
        raise NotApplicable('the model declares no fault "ignore_write"')
    ignored = Injection("ignored write", Effect.SURVIVABLE, {"kind": "ignore_write"})
    for topic in by_topic(requests):
        for first, second in permutations(topic, 2):
            # Both must set the same target, or the ignored write might have nothing to change.
            if _target(first) != _target(second):
                continue
            steps = (
                baseline.steps_for(Step(second, ignored))
                if second.needs
                else [Step(first), Step(second, ignored)]
            )
            yield Trial(steps, partial(noticed, _effect(baseline.observations[second].act)))


def live_configuration(baseline: Baseline) -> Iterator[Trial]:
    """Switch an output on, reopen the driver, and configure.

    After the reopening, the host no longer knows that the output is on, so the adapter itself must refuse.
    """

    def refused(name: str, trace: Trace) -> Iterator[Violation]:
        *_, look, act, _close = trace.acts
        if look.actual and act.worked:
            yield Violation("safe-configuration", f"it configured the instrument while {name} was true", act)

    values = baseline.subject.device.spec.values
    switches = [name for name, value in values.items() if isinstance(value, OutputSwitch)]
    enabling = [each for each in _actions(baseline, "output") if each.arguments["input"]["enabled"]]
    for request in enabling:
        for name in switches:
            steps = [*baseline.steps_for(Step(request)), Step(OPEN), look_at(name)]
            yield Trial([*steps, Step(request.needs[0])], partial(refused, name))
    # This reason is shown only if none of the trials above exercised the case.
    raise NotApplicable("the model declares no OutputSwitch")


def abort(baseline: Baseline) -> Iterator[Trial]:
    """After an abort that worked, the instrument must be neither armed nor running."""

    def stopped(trace: Trace) -> Iterator[Violation]:
        *_, act, look, _close = trace.acts
        if act.worked and look.actual in ("ARMED", "RUNNING"):
            yield Violation("abort", f"the result is aborted, but the instrument is {look.actual}", act)

    requests = _actions(baseline, "abort")
    if "acquisition" not in baseline.subject.device.spec.values:
        raise NotApplicable('the model has no value "acquisition"')
    look = look_at("acquisition")
    return (Trial([*baseline.steps_for(Step(request)), look], stopped) for request in requests)


def failures(baseline: Baseline) -> Iterator[Trial]:
    """Inject each of the model's own faults at each step that leads to each action."""

    def honest(kind: str, trace: Trace) -> Iterator[Violation]:
        *_, act, _close = trace.acts
        if not act.worked or not any(each.triggered for each in trace.acts):
            return
        if kind in _SPOILS_DATA and action_name(act.step.request) == "fetch":
            yield Violation("whole-dataset", f"it gave a complete dataset, in spite of the fault {kind}", act)
        if kind == "stuck_output" and act.triggered and action_name(act.step.request) == "output":
            yield Violation("readback", "the output is stuck on, but the result says that it is off", act)

    requests = _actions(baseline)
    for kind in baseline.subject.device.spec.faults:
        if kind in _COMMON_FAULTS:
            continue
        injection = Injection(kind.replace("_", " "), Effect.SURVIVABLE, {"kind": kind})
        for request in requests:
            steps = baseline.steps_for(Step(request))
            for at in range(len(steps)):
                faulty = [*steps[:at], replace(steps[at], injection=injection), *steps[at + 1 :]]
                yield Trial(faulty, partial(honest, kind))
    # This reason is shown only if none of the trials above exercised the case.
    raise NotApplicable("the model declares no fault of its own")
