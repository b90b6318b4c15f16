"""The cases for two mistakes that a write's result hides: a truncated number, and a side effect."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.results import Violation
from sims.otdp.conformance.runner import NotApplicable, Trial, by_topic, working
from sims.otdp.conformance.script import Step, look_at
from sims.otdp.conformance.trace import Trace

_SCALES = (100, 1000, 10_000)
"""The factors by which a protocol may scale a number to send it as an integer, as 1000 turns V into mV."""
_SEARCHED = 1000
"""How many counts are tried from each starting point. A count is a number times its scale, as an integer."""


def _awkward(low: float, high: float, scale: int) -> tuple[float, float] | None:
    """Find an awkward number and a plain number in the range, with the same last digit.

    `int(x * scale)` comes out one step short for the awkward number, and right for the plain number.
    """
    # Search from powers of two as well: awkward numbers crowd just above them, and long stretches have none.
    powers = [sign * scale * 2.0**power for power in range(-7, 30) for sign in (1, -1)]
    powers_in_range = [each for each in powers if low <= each / scale <= high]
    middle = (low / 2 + high / 2) * scale
    starts = [middle, *powers_in_range[:8], 1]
    nearby = (round(start + math.copysign(step, start)) for start in starts for step in range(_SEARCHED))
    counts = [count for count in nearby if low <= count / scale <= high]

    def cut_by_multiplying(count: int) -> bool:
        return int(count / scale * scale) != count

    def cut_by_dividing(count: int) -> bool:
        return int(count / scale / (1 / scale)) != count

    def awkwardness(count: int) -> tuple[bool, bool, bool]:
        # Prefer a count that ends in 1, 3, 7 or 9, as it is no multiple of a coarser step of 2, 5 or 10.
        return cut_by_multiplying(count), cut_by_dividing(count), count % 10 in (1, 3, 7, 9)

    awkward = max(counts, key=awkwardness, default=0)
    if not cut_by_multiplying(awkward):
        return None
    for count in counts:
        if count % 10 == awkward % 10 and not cut_by_multiplying(count) and not cut_by_dividing(count):
            return awkward / scale, count / scale
    return None


def rounding(baseline: Baseline) -> Iterator[Trial]:
    """Write a plain number, then a number that `int()` would cut, and see whether it arrives a step short.

    The plain number shows that the protocol has steps this fine, so a coarser protocol raises no alarm.
    """

    def rounded(awkward: float, plain: float, scale: int, trace: Trace) -> Iterator[Violation]:
        # `first` and `second` are the looks at the model's value after each write, and `act` is the write of
        # the awkward number.
        _opening, _plain_write, first, act, second, _closing = trace.acts
        short = awkward - math.copysign(1 / scale, awkward)
        # The tolerance is a hundredth of one step.
        tolerance = 0.01 / scale
        if abs(first.actual - plain) < tolerance and abs(second.actual - short) < tolerance:
            yield Violation("rounding", f"{awkward} became {second.actual}; round it, and don't cut it", act)

    for request, *_ in by_topic(working(baseline, "write")):
        name = request.arguments["parameter"]
        parameter = baseline.subject.descriptor.by_name[name]
        if parameter.type != "float" or not parameter.range or name not in baseline.subject.values:
            continue
        low, high = (min(max(end, -1e9), 1e9) for end in parameter.range)
        for scale in _SCALES:
            if (pair := _awkward(low, high, scale)) and not any(map(parameter.problem, pair)):
                last, first = (
                    Step(replace(request, arguments={"parameter": name, "value": x})) for x in pair
                )
                yield Trial([first, look_at(name), last, look_at(name)], partial(rounded, *pair, scale))
    # This is raised even after trials have run, but its reason matters only if there were none.
    raise NotApplicable("no value of the model has the name and unit of a float that can be written")


def side_effects(baseline: Baseline) -> Iterator[Trial]:
    """Write one setting, and see whether another changes.

    Each trial is run twice, with the other settings at different values. An overwrite that happens to equal
    one of those values then still shows in the other run.
    """

    def alone(count: int, trace: Trace) -> Iterator[Violation]:
        # The script ends with `count` `look_at` steps, the write, and the same `look_at` steps again.
        # The last act, which closes the driver, is not part of the script.
        steps = trace.acts[:-1]
        looks_after = steps[-count:]
        act = steps[-count - 1]
        looks_before = steps[-2 * count - 1 : -count - 1]
        for before, after in zip(looks_before, looks_after, strict=True):
            if before.actual != after.actual:
                name = before.step.request.arguments["parameter"]
                yield Violation(
                    "side-effect", f"it changed {name} from {before.actual} to {after.actual}", act
                )

    subject = baseline.subject
    topics = by_topic(working(baseline, "write"))
    # A model's `side_effects` lists, for each value, the other values that a write to it rightly changes.
    coupled = getattr(subject.device.spec.model, "side_effects", {})
    settings = [name for name, value in subject.values.items() if not value.measured]
    for topic in topics if subject.is_adapter else ():
        name = topic[0].arguments["parameter"]
        unrelated = {*settings} - {name, *coupled.get(name, ())}
        others = [other for other in topics if other[0].arguments["parameter"] in unrelated]
        looks = [look_at(other[0].arguments["parameter"]) for other in others]
        if not others:
            continue
        for request in topic:
            for place in (0, 1):
                first = [Step(other[place % len(other)]) for other in others]
                yield Trial([*first, *looks, Step(request), *looks], partial(alone, len(looks)))
    # This is raised even after trials have run, but its reason matters only if there were none.
    raise NotApplicable("no adapter writes two settings that are values of the model")
