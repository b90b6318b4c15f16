"""What the host makes of an adapter that misbehaves, and of its captures."""

import asyncio
import hashlib
import struct

import pytest

from otdp_host import Operation
from tests.otdp_host.rig import (
    REFUSED,
    Adapter,
    Wire,
    failure,
    now,
    opened,
    outcome,
    virtual,
)

CAPTURE = {"capture_id": "c", "format": "waveform_f64le", "sample_count": 2, "max_bytes": 16}
WAVEFORM = {
    "format": "waveform_f64le",
    "started_at": "2026-01-01T00:00:00Z",
    "sample_interval_s": 1,
    "unit": "V",
}
SAMPLES = struct.pack("<2d", 1, 2)


async def transmit(services, context):
    await context.mark_dispatch_started()
    await services.transfer({"kind": "stream_send", "data": b"GO\n"}, context)


async def capture_with(body):
    adapter, wire, operation = Adapter(body), Wire(), Operation("capture", CAPTURE)
    driver = await opened("capture", wire, factory=lambda: adapter)
    await driver.run(operation)
    await driver.close()
    assert (adapter.closes, wire.closes) == (1, 1)
    return operation, driver


@pytest.mark.parametrize("error", [KeyError("hunter2"), SystemExit(1), asyncio.CancelledError()], ids=repr)
@pytest.mark.parametrize(
    ("sends", "status", "state"), [(0, "error", "not_dispatched"), (1, "unknown", "dispatched")]
)
@virtual
async def test_an_adapter_that_raises_gives_an_internal_error_without_its_text(error, sends, status, state):
    async def body(services, context):
        if sends:
            await transmit(services, context)
        raise error

    operation, _ = await capture_with(body)
    assert (outcome(operation.result), operation.raised) == ((status, "INTERNAL_ERROR", state), error)
    assert "hunter2" not in operation.result.error.message


@virtual
async def test_an_adapter_that_will_not_stop_is_left_behind_and_cut_off():
    async def body(services, context):
        await transmit(services, context)
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            await asyncio.sleep(1)
            await transmit(services, context)

    operation, _ = await capture_with(body)
    assert (outcome(operation.result), operation.overran) == (("unknown", "TIMEOUT", "dispatched"), True)
    assert now() == pytest.approx(10.05)
    await asyncio.sleep(2)
    assert [each.sent for each in operation.transfers] == [True, False]


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (failure("error", "TIMEOUT", "not_dispatched"), "TIMEOUT"),
        (failure("cancelled", "CANCELLED", "dispatched"), "CANCELLED"),
        (failure("error", "NO_SUCH_CODE", "dispatched"), "PROTOCOL_ERROR"),
        (failure("error", "TIMEOUT", "dispatched") | {"operation_id": "mine"}, "PROTOCOL_ERROR"),
        ({"status": "ok"}, "PROTOCOL_ERROR"),
        ({"status": "ok", "data": object(), "verb": ["capture"], 7: 7}, "PROTOCOL_ERROR"),
    ],
)
@virtual
async def test_a_wrong_or_reassuring_envelope_is_corrected(answer, code):
    async def body(services, context):
        await transmit(services, context)
        return answer

    operation, _ = await capture_with(body)
    assert outcome(operation.result) == ("unknown", code, "dispatched")
    assert operation.returned.items() >= answer.items()


@virtual
async def test_the_host_measures_the_artifact_whatever_the_adapter_claims():
    async def body(services, context):
        await services.artifact_append("c", SAMPLES[:5], context)
        await services.artifact_append("c", SAMPLES[5:], context)
        claims = {"byte_length": 1, "sha256": "0" * 64}
        return {"status": "ok", "data": await services.artifact_finalise("c", WAVEFORM | claims, context)}

    operation, driver = await capture_with(body)
    manifest = operation.result.data
    assert driver.artifacts == {manifest.artifact_id: SAMPLES}
    assert (manifest.byte_length, manifest.sample_count) == (16, 2)
    assert manifest.sha256 == hashlib.sha256(SAMPLES).hexdigest()


@pytest.mark.parametrize(
    ("capture_id", "data", "metadata", "error"),
    [
        ("c", SAMPLES + b"!", WAVEFORM, RuntimeError),
        ("c", SAMPLES[:8], WAVEFORM, ValueError),
        ("c", struct.pack("<2d", 1, float("nan")), WAVEFORM, ValueError),
        ("c", SAMPLES, WAVEFORM | {"format": "raw_binary"}, ValueError),
        ("c", SAMPLES, WAVEFORM | {"sample_interval_s": 0}, ValueError),
        ("another", SAMPLES, WAVEFORM, ValueError),
    ],
    ids=["over quota", "partial", "not finite", "other format", "bad metadata", "other ID"],
)
@virtual
async def test_the_writer_refuses_a_bad_capture(capture_id, data, metadata, error):
    async def body(services, context):
        await services.artifact_append(capture_id, data, context)
        return {"status": "ok", "data": await services.artifact_finalise(capture_id, metadata, context)}

    operation, driver = await capture_with(body)
    assert isinstance(operation.raised, error)
    assert driver.artifacts == {}


@pytest.mark.parametrize("then", ["forge", "abort", "fail"])
@virtual
async def test_a_finalised_capture_is_published_only_with_an_honest_ok(then):
    async def body(services, context):
        await services.artifact_append("c", SAMPLES, context)
        manifest = await services.artifact_finalise("c", WAVEFORM, context)
        if then == "abort":
            await services.artifact_abort("c")
        if then == "forge":
            manifest["unit"] = "kV"
        return (
            failure("error", "TIMEOUT", "not_dispatched")
            if then == "fail"
            else {"status": "ok", "data": manifest}
        )

    operation, driver = await capture_with(body)
    assert (operation.result.ok, driver.artifacts) == (False, {})


@pytest.mark.parametrize("change", [{"sample_count": 1025}, {"max_bytes": 8193}, {"format": "raw_binary"}])
@virtual
async def test_a_capture_past_the_descriptors_limits_breaks_s16(change):
    wire = Wire()
    result = await (await opened("capture", wire)).call("capture", **CAPTURE | change)
    assert (outcome(result), result.error.message[:4], wire.sent) == (REFUSED, "S16:", [])
