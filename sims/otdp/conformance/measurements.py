"""The case that measures under one configuration after another, with a signal or a load on every input."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from otdp_host.operation import Failure
from otdp_host.profiles.catalog import catalog_of
from otdp_host.profiles.invocation import channels_of
from otdp_host.requests import checked_arguments
from sims.otdp.conformance.actions import CONFIGURES, action_name
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.examples import fitted
from sims.otdp.conformance.results import Violation, describe
from sims.otdp.conformance.runner import NotApplicable, Trial, by_topic, working
from sims.otdp.conformance.script import Request, Step
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.trace import Trace
from sims.otdp.conformance.variations import variations

_LEVELS = {"V": 2.7, "A": 0.013, "Ohm": 220.0, "F": 4.7e-8}
"""The level that is put on an input with nothing connected to it, by the input's unit."""
_OPEN_OHMS = 1e9
"""An input with at least this resistance has nothing connected to it."""


def numbers(baseline: Baseline) -> Iterator[Trial]:
    """Configure and measure, and then do so again with other settings.

    The measuring action is `measure` or `fetch`. An instrument with neither switches its output instead. The
    checks that every trial gets compare the driver's numbers with the model's.
    """
    subject = _with_live_inputs(baseline.subject)
    requests = working(baseline, "invoke")
    firsts = {action_name(topic[0]): topic[0] for topic in by_topic(requests)}
    jobs = [firsts[name] for name in ("measure", "fetch") if name in firsts]
    if not jobs and "output" in firsts:
        jobs = [firsts["output"]]
    for job in jobs:
        chain = [*job.needs, job]
        if action_name(chain[0]) not in CONFIGURES:
            continue
        # A source is configured only while its output is off.
        off = [_changed(each, {"enabled": False}) for each in chain if action_name(each) == "output"]
        for configure in _varied(subject, chain[0]):
            again = [configure, *(_on_channel_of(configure, each) for each in chain[1:])]
            yield Trial([*map(Step, [*chain, *off, *again])], _no_protocol_error, subject)
    if telemetry := firsts.get("telemetry"):
        channels = channels_of(subject.descriptor, _class_of(subject, telemetry))
        everything = Step(_changed(telemetry, {"channels": channels}))
        controls = [Step(each) for each in requests if action_name(each) == "set_control"]
        steps = [step for control in controls for step in (control, everything)]
        yield Trial([everything, *steps], _no_protocol_error, subject)
    raise NotApplicable("no working action measures or switches an output")


def _no_protocol_error(trace: Trace) -> Iterator[Violation]:
    """A device may decline a variation, but its replies are sound, so the driver must understand them."""
    for act in trace.acts:
        if act.result and act.result.error:
            if act.result.error.code == "PROTOCOL_ERROR":
                yield Violation("works", f"nothing is wrong, but it gave {describe(act.result)}", act)
            return


def _with_live_inputs(subject: Subject) -> Subject:
    """Return the subject with a level on each input that has nothing connected to it.

    A reading of zero would be right even if the driver applied the wrong scale.
    """
    levels = {}
    for name, value in subject.device.spec.values.items():
        is_input = value.measured and not value.compute
        if is_input and value.unit in _LEVELS and name not in subject.descriptor.channels_by_id:
            is_idle = value.default == 0 or (value.unit == "Ohm" and value.default >= _OPEN_OHMS)
            level = _LEVELS[value.unit]
            is_allowed = (value.minimum or 0) <= level <= (level if value.maximum is None else value.maximum)
            if is_idle and is_allowed:
                levels[name] = level
    return replace(subject, device=replace(subject.device, values=levels | dict(subject.device.values)))


def _class_of(subject: Subject, request: Request) -> str:
    return catalog_of(subject.descriptor).actions[request.arguments["action_id"]].device_class


def _varied(subject: Subject, configure: Request) -> Iterator[Request]:
    """The variations of a configuration that the host accepts."""
    descriptor, action = subject.descriptor, configure.arguments["action_id"]
    assert descriptor.actions
    device_class = _class_of(subject, configure)
    for changes in variations(device_class, channels_of(descriptor, device_class)):
        given = fitted(configure.arguments["input"] | changes, descriptor.actions[action].input_constraints)
        with suppress(Failure):
            with_id = given | {"configuration_id": "an-id"}
            checked_arguments(descriptor, "invoke", {"action_id": action, "input": with_id})
            yield _changed(configure, given)


def _changed(request: Request, changes: dict[str, Any]) -> Request:
    return Request("invoke", {**request.arguments, "input": request.arguments["input"] | changes})


def _on_channel_of(configure: Request, request: Request) -> Request:
    """The request, moved to the channel that is configured."""
    if not (channel := configure.arguments["input"].get("channel")):
        return request
    moved = {"channel": channel, "channels": [channel]}
    return _changed(request, {key: each for key, each in moved.items() if key in request.arguments["input"]})
