"""Vectors in the layout of OTDP's `reference-vectors.json`.

Each vector names its descriptor, and stands alone, on a device that has just been reset.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from sims.recordings.formats.vectors.steps import (
    CLOSE,
    OPEN,
    RESET,
    Step,
    Vector,
    exchange,
    parse,
    reference_device,
)
from virtual_bus.model.frames import CanFrame
from virtual_bus.recording import RecordedDevice

_LONGEST_INTERVAL_S = 3600


class _WireStep(BaseModel):
    request_utf8: str
    response_utf8: str | None = None


class _Frame(BaseModel):
    id: int
    extended: bool = False
    fd: bool = False
    data_hex: str


class _Vector(BaseModel):
    descriptor: str
    request: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    event: dict[str, Any] | None = None
    wire_request_utf8: str | None = None
    wire_response_utf8: str | None = None
    wire_steps: list[_WireStep] = Field(default_factory=list)
    can_frame: _Frame | None = None
    fault: str | None = None

    @property
    def enveloped(self) -> bool:
        """Whether the vector's request and result are themselves what crosses the wire."""
        return not (self.wire_request_utf8 or self.wire_steps or self.can_frame)


class _Vectors(BaseModel):
    vectors: list[_Vector] = Field(min_length=1)


def reference_vectors(data: bytes) -> Iterator[Vector]:
    for vector in parse(data, _Vectors).vectors:
        stem = Path(vector.descriptor).stem
        built_in = reference_device(stem)
        if vector.can_frame:
            link = "can"
        elif vector.enveloped or (built_in and built_in.link == "pty:"):
            link = "pty"
        else:
            link = "tcp"
        device = RecordedDevice.parse({"link": link, "model": stem if built_in else vector.descriptor})
        yield Vector(built_in.name if built_in else stem, device, _steps(vector))


def _steps(vector: _Vector) -> Iterator[Step]:
    yield RESET
    if frame := vector.can_frame:
        yield Step(
            "out", CanFrame(frame.id, bytes.fromhex(frame.data_hex), frame.extended, frame.fd).checked()
        )
        return
    *earlier, (last_request, last_reply) = _exchanges(vector)
    yield OPEN
    for request, reply in earlier:
        yield from exchange(request, reply)
    # The vector's last reply is lost. This fault makes a model lose it too, when `verify` plays the vector.
    if vector.fault and last_reply is None:
        yield Step("control", {"inject": {"kind": "drop", "times": 1}})
    yield from exchange(last_request, last_reply)
    if vector.event and vector.enveloped and vector.request:
        # The event comes one interval of the subscription after the result.
        interval_s = dict(vector.request.get("arguments", {})).get("min_interval_ms", 0) / 1000
        yield Step("out", _line(vector.event).encode(), min(max(interval_s, 0), _LONGEST_INTERVAL_S))
    yield CLOSE


def _exchanges(vector: _Vector) -> list[tuple[str, str | None]]:
    """Each request on the wire, with its reply if it has one."""
    if vector.enveloped:
        if not vector.request:
            raise ValueError("it has no request")
        reply = _line(vector.result) if vector.result and not vector.fault else None
        return [(_line(vector.request), reply)]
    exchanges = [(step.request_utf8, step.response_utf8) for step in vector.wire_steps]
    if vector.wire_request_utf8:
        exchanges.append((vector.wire_request_utf8, vector.wire_response_utf8))
    return exchanges


def _line(envelope: dict[str, Any]) -> str:
    return json.dumps(envelope, separators=(",", ":"), ensure_ascii=False) + "\n"
