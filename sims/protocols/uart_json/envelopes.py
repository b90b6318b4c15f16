"""Parses request envelopes as strictly as OTDP §5 and §6.2 demand, and encodes results and events."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_SURROGATE = re.compile("[\ud800-\udfff]")
_EXTENSION = re.compile(r"x-[a-z0-9]+-[a-z0-9_-]+")


def _is_text(found: object) -> bool:
    """Whether `found` is a string with no lone surrogate, which JSON can spell but no reply could hold."""
    return isinstance(found, str) and (found.isascii() or not _SURROGATE.search(found))


def _is_name(found: object) -> bool:
    return _is_text(found) and found != ""


def _is_list_of_names(found: object) -> bool:
    return isinstance(found, list) and all(map(_is_name, found)) and 0 < len(found) == len(set(found))


def _is_whole(found: object) -> bool:
    return type(found) is int or (type(found) is float and found.is_integer())


_ENVELOPE: dict[str, Callable[[object], bool]] = {
    "operation_id": _is_name,
    "verb": _is_name,
    "arguments": lambda found: isinstance(found, dict),
}
_ARGUMENTS: dict[str, dict[str, Callable[[object], bool]]] = {
    "identify": {},
    "read": {"parameter": _is_name},
    "write": {
        "parameter": _is_name,
        "value": lambda found: isinstance(found, int | float) or _is_text(found),
    },
    "self_test": {},
    "get_errors": {},
    "reset": {},
    "stream_subscribe": {
        "subscription_id": _is_name,
        "parameters": _is_list_of_names,
        "min_interval_ms": _is_whole,
    },
    "stream_unsubscribe": {"subscription_id": _is_name},
}
"""For each verb that a device can serve, its arguments, each with a test of its type."""
# These are all of OTDP's verbs. Our devices serve neither "capture" nor "invoke", but a request for either
# is well formed.
_VERBS = (*_ARGUMENTS, "capture", "invoke")


class Malformed(ValueError):
    """The request gets no reply, because no valid result could echo its ID and its verb."""


class Refused(Exception):
    """A request that is answered with an error, and changes nothing."""

    def __init__(self, code: str, message: str, dispatch_state: str = "not_dispatched") -> None:
        self.error = {"code": code, "message": message[:200], "dispatch_state": dispatch_state}


class Request(NamedTuple):
    operation_id: str
    verb: str
    envelope: dict[str, Any]

    def arguments(self) -> dict[str, Any]:
        """The verb's arguments. The request is refused unless each is there, with the right type."""
        envelope = _fields(self.envelope, _ENVELOPE)
        return _fields(envelope["arguments"], _ARGUMENTS[self.verb])


def _fields(found: dict[str, Any], expected: dict[str, Callable[[object], bool]]) -> dict[str, Any]:
    """The expected fields of an object. Any other field must be an extension, and is left out."""
    for key in found:
        if key not in expected and not _EXTENSION.fullmatch(key):
            raise Refused("INVALID_ARGUMENT", f"unknown field {key!a}")
    for key, is_valid in expected.items():
        if key not in found or not is_valid(found[key]):
            raise Refused("INVALID_ARGUMENT", f"{key} is missing or invalid")
    return {key: found[key] for key in expected}


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return table


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unique).decode
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode


def parse(line: bytes) -> Request:
    line = line.removesuffix(b"\r")
    if b"\r" in line:
        raise Malformed("it holds a line break")
    try:
        envelope = _decode(line.decode())
    except (ValueError, RecursionError) as error:
        raise Malformed(f"it is not strict JSON ({error})") from None
    if not isinstance(envelope, dict) or not _is_name(envelope.get("operation_id")):
        raise Malformed("it has no operation_id")
    if envelope.get("verb") not in _VERBS:
        raise Malformed("its verb is missing, or none of OTDP's")
    return Request(envelope["operation_id"], envelope["verb"], envelope)


def encode(envelope: dict[str, Any]) -> bytes:
    return _encode(envelope).encode(errors="replace") + b"\n"
