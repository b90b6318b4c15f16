"""The requests that a descriptor calls for: those that must work, and those that must be refused.

Even an invalid request has a well-formed envelope, since OTDP §8 promises that to an adapter.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from otdp_host import Descriptor
from otdp_host.descriptor.parameter import Parameter
from sims.otdp.conformance.actions import action_requests
from sims.otdp.conformance.script import Request
from sims.otdp.conformance.subject import Subject
from sims.sources.descriptor import strings
from sims.sources.descriptor.values import Described
from virtual_bus import Value
from virtual_bus.errors import BenchError

_MOST_CHOICES = 16
_MOST_SAMPLES = 65536
_MOST_LIGHT_SAMPLES = 64
"""A capture of more samples than this is too slow to be repeated under faults."""
_MOST_RAW_BYTES = 1 << 24
_SAMPLE_BYTES = 8
_LONGEST_STRING = 1 << 16
_A_DAY_MS = 86_400_000
_SHORT_STRING = 32
_PLAIN_VERBS = ("identify", "self_test", "get_errors", "reset")


def valid_requests(subject: Subject) -> Iterator[Request]:
    descriptor = subject.descriptor
    yield from (Request(verb) for verb in _PLAIN_VERBS if verb in descriptor.policies)
    for parameter in descriptor.parameters:
        value = subject.values.get(parameter.name)
        if parameter.read_policy:
            levels = _levels(parameter, value) if value else []
            # With a level of None, the model is read as it stands.
            for level in levels or [None]:
                yield Request("read", {"parameter": parameter.name}, level)
        if parameter.write_policy:
            yield from _writes(parameter, value, subject.recorded_numbers)
    if limits := descriptor.capture_limits:
        for format in descriptor.capture_formats or ():
            most = min(limits.max_samples, _MOST_SAMPLES, max(1, limits.max_bytes // _SAMPLE_BYTES))
            hints = [
                number for number in subject.recorded_numbers if type(number) is int and 0 < number <= most
            ]
            # The sample counts are, in order: a small count, the counts in a recording's requests, 1, the
            # largest count that is repeated under faults, and the largest count that we try.
            for count in dict.fromkeys((min(8, most), *hints, 1, min(_MOST_LIGHT_SAMPLES, most), most)):
                arguments = _capture(descriptor, format, count)
                yield Request("capture", arguments, optional=True, heavy=count > _MOST_LIGHT_SAMPLES)
    if "stream_subscribe" in descriptor.policies and (subscription := _subscription(descriptor)):
        yield Request("stream_subscribe", subscription)
        yield Request("stream_unsubscribe")
    yield from action_requests(subject)


def invalid_requests(descriptor: Descriptor) -> Iterator[Request]:
    verbs: dict[str, Any] = {verb: {} for verb in _PLAIN_VERBS}
    verbs["read"] = {"parameter": "no_such_parameter"}
    verbs["write"] = {"parameter": "no_such_parameter", "value": 0}
    verbs["capture"] = {"format": "waveform_f64le", "sample_count": 1, "max_bytes": 8}
    verbs["stream_subscribe"] = {"parameters": ["no_such_parameter"], "min_interval_ms": _A_DAY_MS}
    for verb, arguments in verbs.items():
        if verb not in descriptor.policies:
            yield Request(verb, arguments, flaw="verb")
        # The verb is offered, so the flaw is the unknown parameter.
        elif "no_such_parameter" in str(arguments):
            yield Request(verb, arguments, flaw="type")
    if descriptor.actions:
        yield Request("invoke", {"action_id": "otdp.no_such.action/1.0.0", "input": {}}, flaw="verb")
    for parameter in descriptor.parameters:
        yield from _misuses(descriptor, parameter)
    if (limits := descriptor.capture_limits) and (formats := descriptor.capture_formats):
        too_many = _capture(descriptor, formats[0], limits.max_samples + 1)
        yield Request("capture", too_many | {"max_bytes": limits.max_bytes}, flaw="bounds")
        for format in {"waveform_f64le", "raw_binary"} - set(formats):
            yield Request("capture", _capture(descriptor, format, 1), flaw="bounds")
        if "waveform_f64le" in formats:
            fits = _capture(descriptor, "waveform_f64le", min(8, limits.max_samples))
            yield Request("capture", fits | {"max_bytes": fits["max_bytes"] - 1}, flaw="quota")
    subscription = _subscription(descriptor) if "stream_subscribe" in descriptor.policies else None
    if subscription and (interval := subscription["min_interval_ms"]) > 1:
        yield Request("stream_subscribe", subscription | {"min_interval_ms": interval - 1}, flaw="bounds")


def _capture(descriptor: Descriptor, format: str, count: int) -> dict[str, Any]:
    assert descriptor.capture_limits
    allowed = descriptor.capture_limits.max_bytes
    needed = _SAMPLE_BYTES * count if format == "waveform_f64le" else _MOST_RAW_BYTES
    return {"format": format, "sample_count": count, "max_bytes": min(needed, allowed)}


def _subscription(descriptor: Descriptor) -> dict[str, Any] | None:
    """The arguments that subscribe to up to two readable parameters, or None if none is readable."""
    assert descriptor.stream_limits
    names = [parameter.name for parameter in descriptor.parameters if parameter.read_policy][:2]
    if not names:
        return None
    return {"parameters": names, "min_interval_ms": descriptor.stream_limits.min_interval_ms}


def _examples(parameter: Parameter) -> list[Any]:
    """Valid values for a parameter that is not numeric."""
    if parameter.type == "string":
        found = list(dict.fromkeys(islice(strings.examples(parameter), 50)))
        # After the first, keep only short strings, as a descriptor may allow more than its frames can hold.
        short = [text for text in found[1:] if len(text.encode()) <= _SHORT_STRING]
        return found[:1] + short[:3]
    return [*(parameter.enum_values or (True, False))][:_MOST_CHOICES]


def _between(parameter: Parameter, value: Value[Any] | None, low: float, high: float) -> list[float]:
    """Return two round numbers, one on each side of the middle of the range from `low` to `high`."""
    inside = [float(f"{low * (1 - share) + high * share:.2g}") for share in (0.7, 0.3)]
    if value and (step := value.resolution):
        inside = [float(f"{round(number / step) * step:.15g}") for number in inside]
    return [round(number) if parameter.type == "int" else number for number in inside]


def _levels(parameter: Parameter, value: Value[Any]) -> list[Any]:
    """The values to give the model before a read. Without declared limits, they stay near the default."""
    candidates = [] if parameter.numeric else _examples(parameter)
    if parameter.numeric:
        low, high = parameter.range or (-math.inf, math.inf)
        low, high = max(low, value.minimum), min(high, value.maximum)
        # If the model was generated from the descriptor, a value's default is only a placeholder, such as 0.
        # So a value without limits is given an arbitrary range, and is not kept near its default.
        if isinstance(value, Described) and high - low == math.inf:
            low, high = -1000, 1000
        if high - low < math.inf:
            candidates = [*_between(parameter, value, low, high), high, low]
            if value.resolution:
                candidates += [value.resolution, -value.resolution]
        else:
            candidates = [value.default, value.type(value.default / 2 or 1)]
    levels = []
    for candidate in candidates:
        with suppress(BenchError):
            if not parameter.problem(level := value.check(candidate)):
                levels.append(level)
    return list(dict.fromkeys(levels))


def _writes(parameter: Parameter, value: Value[Any] | None, hints: list[float]) -> Iterator[Request]:
    """Valid writes. A device must take the ends of a range and each choice, and may decline other values.

    `hints` are the numbers in a recording's requests. They are tried too, as a replay may answer them.
    """
    assert parameter.write_policy
    # A write that a measurement must confirm may fail, as the measurement depends on other settings too. It
    # is required to work only on a model that was made from the descriptor.
    certain = parameter.write_policy.completion != "physical" or isinstance(value, Described)
    if parameter.range:
        low, high = parameter.range
        # A third of the way up the range is usually a number with many digits, unlike those of `_between`.
        unround = [low / 3 * 2 + high / 3] if parameter.type == "float" else []
        tried = [*hints, *_between(parameter, value, low, high), high, low, *unround]
        required = [high, low]
    else:
        tried = _examples(parameter)
        required = tried[:1] if parameter.type == "string" else tried
    for each in dict.fromkeys(tried):
        if not parameter.problem(each):
            arguments = {"parameter": parameter.name, "value": each}
            yield Request("write", arguments, optional=not (each in required and certain))


def _plausible(parameter: Parameter) -> Any:
    """A value of the parameter's type, from which wrong values are derived."""
    if parameter.range:
        return parameter.range[0]
    if parameter.numeric:
        return 0
    return next(iter(_examples(parameter)), "")


def _misuses(descriptor: Descriptor, parameter: Parameter) -> Iterator[Request]:
    """Reads and writes of a parameter that the driver must refuse."""
    name = parameter.name
    good = _plausible(parameter)
    if not parameter.read_policy and "read" in descriptor.policies:
        yield Request("read", {"parameter": name}, flaw="type")
    if not parameter.write_policy:
        if "write" in descriptor.policies:
            yield Request("write", {"parameter": name, "value": good}, flaw="type")
        return
    mistyped: list[Any] = [True, str(good), good + 0.5] if parameter.numeric else [1, True, "true"]
    for each in mistyped:
        if parameter.type_problem(each) and (parameter.type == "bool" or type(each) is not type(good)):
            yield Request("write", {"parameter": name, "value": each}, flaw="type")
    for each in dict.fromkeys(_outside(parameter, good)):
        if parameter.problem(each):
            yield Request("write", {"parameter": name, "value": each}, flaw="bounds")


def _outside(parameter: Parameter, good: Any) -> list[Any]:
    """Values of the right type that are likely to lie just outside the parameter's limits."""
    if parameter.range:
        low, high = parameter.range
        # A float is put a thousandth of the range outside each limit. Dividing before subtracting keeps a
        # huge range from overflowing.
        margin = 1 if parameter.type == "int" else (high / 1000 - low / 1000) or 1
        return [beyond for beyond in (low - margin, high + margin) if math.isfinite(beyond)]
    if limits := parameter.string_constraints:
        # The strings are one that is too long, one that is too short, and three that end in a character which
        # the descriptor may forbid.
        too_long = good.ljust(min(limits.max_length, _LONGEST_STRING) + 1, good[-1:] or "A")
        return [
            too_long,
            good[: max(0, limits.min_length - 1)],
            good[:-1] + "~",
            good[:-1] + ";",
            good[:-1] + "\n",
        ]
    return [good.swapcase(), "no_such_choice"] if parameter.enum_values else []
