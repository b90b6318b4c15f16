"""Checks that an action's result agrees with its request (OTDP rule C08)."""

import math
from collections.abc import Iterator
from typing import Any

from otdp_host.descriptor import Descriptor
from otdp_host.operation import Failure
from otdp_host.profiles import inputs
from otdp_host.profiles.invocation import Invocation, channels_of
from otdp_host.shapes import STRENGTH, is_number
from otdp_host.strict_json import Place, json_path, show
from otdp_host.validation import summarise

# An instrument rounds these settings to the steps that it supports, so any effective value is accepted.
# Among them, "seconds" is that of an aperture, and "value" is that of a fixed range.
_STEPPED = {
    "attenuation_db",
    "averaging_count",
    "if_bandwidth_hz",
    "level_v",
    "nplc",
    "points",
    "pretrigger_fraction",
    "range_v",
    "rbw_hz",
    "sample_count",
    "sample_rate_hz",
    "seconds",
    "threshold_v",
    "value",
    "vbw_hz",
}
# Any other number must be within one of these two tolerances of the number that was asked for.
_RELATIVE_TOLERANCE = 0.01
_ABSOLUTE_TOLERANCE = 1e-3
# An SMU works with nanoamperes, for which the usual absolute tolerance would be far too wide.
_FINE_TOLERANCES = {"level": 1e-9, "compliance_abs": 1e-9}


# This failure is for a result that breaks the action's contract. `_rejected` is for a well-formed result
# which shows that the device did not do what was asked.
def breach(problem: str) -> Failure:
    return Failure("PROTOCOL_ERROR", f"C08: {problem}")


def check_outcome(descriptor: Descriptor, call: Invocation, answer: Any, uploaded_samples: int) -> None:
    """Raise Failure unless `answer` fits the request. This is for standard actions that give no dataset."""
    typed = call.typed
    gives = call.contract.gives
    assert gives
    try:
        gives.model_validate(answer)
        if isinstance(typed, inputs.Configure):
            type(typed).model_validate(answer["effective_configuration"])
    except ValueError as error:
        raise breach(f"the result is malformed: {summarise(error)}") from None
    for key in ("configuration_id", "acquisition_id", "channel", "parameter"):
        echoes = (answer, answer.get("effective_configuration", {}))
        if any(echo[key] != call.input[key] for echo in echoes if key in echo):
            raise breach(f"the result has another {key}")
    required = descriptor.policies["invoke"].completion
    match typed:
        case inputs.Route():
            effective = inputs.Route.model_validate(answer["effective_configuration"])
            if set(effective.connections) != set(typed.connections):
                raise _rejected("the connections are not those that were asked for")
        case inputs.Configure():
            for difference in _differences(call.input, answer["effective_configuration"], ()):
                raise _rejected(difference)
        case inputs.Output() if answer["enabled"] != typed.enabled:
            raise _rejected(f"{typed.channel} is {'on' if answer['enabled'] else 'off'}")
        case inputs.Upload():
            if answer["sample_count"] != uploaded_samples:
                raise _rejected(f"{answer['sample_count']} of the {uploaded_samples} samples were taken")
        case inputs.SetControl():
            parameter = descriptor.by_name[typed.parameter]
            value = answer["effective_value"]
            assert parameter.write_policy
            required = max(required, parameter.write_policy.completion, key=STRENGTH.__getitem__)
            if problem := parameter.type_problem(value):
                raise breach(problem)
            if not parameter.write_policy.confirms(typed.value, value):
                raise _rejected(f"{parameter.name} became {show(value)}, not {show(typed.value)}")
    ends = {end for connection in answer.get("connections", ()) for end in connection.values()}
    if not ends <= set(channels_of(descriptor, "switch_matrix")):
        raise breach("a connection ends at something that is not a switch channel")
    if ends and call.contract.name == "open_all":
        raise _rejected(f"{', '.join(sorted(ends))} are still connected")
    if STRENGTH[answer.get("assurance", required)] < STRENGTH[required]:
        raise breach(f"the assurance is only {answer['assurance']}, but {required} is required")


def _differences(asked: Any, found: Any, place: Place) -> Iterator[str]:
    """Describe each setting, at any depth, whose effective value is not the one that was asked for."""
    if isinstance(asked, dict):
        for key, value in asked.items():
            yield from _differences(value, found.get(key), (*place, key))
    elif isinstance(asked, list) and len(asked) == len(found):
        for index, pair in enumerate(zip(asked, found, strict=True)):
            yield from _differences(*pair, (*place, index))
    elif asked != found:
        is_near = is_number(asked) and is_number(found) and _is_near(asked, found, place)
        if not is_near:
            yield f"{json_path(place).removeprefix('$.')} became {show(found)}, not {show(asked)}"


def _is_near(asked: float, found: float, place: Place) -> bool:
    key = str(place[-1])
    # An oscilloscope channel's offset comes in steps too, but a generator's offset does not.
    is_scope_offset = place[0] == "channels" and key == "offset_v"
    if key in _STEPPED or is_scope_offset:
        return True
    tolerance = _FINE_TOLERANCES.get(key, _ABSOLUTE_TOLERANCE)
    return math.isclose(asked, found, rel_tol=_RELATIVE_TOLERANCE, abs_tol=tolerance)


def _rejected(problem: str) -> Failure:
    return Failure("DEVICE_REJECTED", f"C08: {problem}")
