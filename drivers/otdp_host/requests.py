"""Checks a request before any I/O: its shape (OTDP §5), its value (§4) and its limits (§7, rule S16)."""

from otdp_host.artifacts import MAX_ARTIFACT_BYTES, SAMPLE_BYTES
from otdp_host.descriptor import Descriptor
from otdp_host.descriptor.parameter import Parameter
from otdp_host.envelopes import (
    SHAPES,
    CaptureArguments,
    InvokeArguments,
    ReadArguments,
    SubscribeArguments,
    WriteArguments,
)
from otdp_host.operation import Failure
from otdp_host.profiles.invocation import Invocation, checked_invocation
from otdp_host.shapes import MAX_INTEGER, Closed
from otdp_host.strict_json import show
from otdp_host.validation import summarise


def checked_arguments(descriptor: Descriptor, verb: str, arguments: object) -> Closed | Invocation:
    """The arguments, typed. Raise Failure if the descriptor doesn't allow the request."""
    if verb not in descriptor.policies:
        offered = ", ".join(descriptor.capabilities)
        raise Failure("UNSUPPORTED", f"{descriptor.identity.model} has no {verb}; it has {offered}")
    shape, _ = SHAPES[verb]
    try:
        typed = shape.model_validate(arguments)
    except ValueError as error:
        keys = ", ".join(shape.model_fields) or "no arguments"
        raise _invalid(f"{summarise(error)} ({verb} takes {keys})") from None
    match typed:
        case InvokeArguments():
            return checked_invocation(descriptor, typed)
        case ReadArguments():
            _parameter(descriptor, typed.parameter, "r")
        case WriteArguments():
            if problem := _parameter(descriptor, typed.parameter, "w").problem(typed.value):
                raise _invalid(problem)
        case CaptureArguments():
            _check_capture(descriptor, typed)
        case SubscribeArguments():
            assert descriptor.stream_limits
            for name in typed.parameters:
                _parameter(descriptor, name, "r")
            least = descriptor.stream_limits.min_interval_ms
            if not least <= typed.min_interval_ms <= MAX_INTEGER:
                raise _invalid(f"S16: min_interval_ms must be from {least} to 2^53 - 1")
    return typed


def _parameter(descriptor: Descriptor, name: str, access: str) -> Parameter:
    """The named parameter. Raise Failure unless it exists and allows `access`, which is "r" or "w"."""
    parameter = descriptor.by_name.get(name)
    if parameter is None:
        raise _invalid(f"no parameter is named {show(name)}; there are {', '.join(descriptor.by_name)}")
    if access not in parameter.access:
        raise _invalid(f"{name} is {'write' if access == 'r' else 'read'}-only")
    return parameter


def _check_capture(descriptor: Descriptor, capture: CaptureArguments) -> None:
    limits = descriptor.capture_limits
    formats = descriptor.capture_formats
    assert limits
    assert formats
    if capture.format not in formats:
        raise _invalid(f"S16: the format must be {' or '.join(formats)}")
    if capture.sample_count > limits.max_samples:
        raise _invalid(f"S16: sample_count must be at most {limits.max_samples}")
    if capture.max_bytes > limits.max_bytes:
        raise _invalid(f"S16: max_bytes must be at most {limits.max_bytes}")
    if capture.max_bytes > MAX_ARTIFACT_BYTES:
        raise Failure(
            "RESOURCE_LIMIT", f"S16: this host holds at most {MAX_ARTIFACT_BYTES} bytes per capture"
        )
    needed = capture.sample_count * SAMPLE_BYTES
    if capture.format == "waveform_f64le" and needed > capture.max_bytes:
        raise Failure("RESOURCE_LIMIT", f"S16: {capture.sample_count} samples need max_bytes of {needed}")


def _invalid(message: str) -> Failure:
    return Failure("INVALID_ARGUMENT", message)
