"""Checks a plugin's answer before the caller sees it (OTDP rules S13, S17). No claim is taken on trust."""

import math
from dataclasses import dataclass

from otdp_host.datasets.manifest import DatasetError
from otdp_host.datasets.store import QuotaError
from otdp_host.descriptor import Descriptor
from otdp_host.descriptor.parameter import Parameter
from otdp_host.envelopes import Identity, Manifest, Reading, Result, SubscriptionId, WriteReceipt
from otdp_host.operation import UNCERTAIN, Failure, Operation
from otdp_host.shapes import STRENGTH
from otdp_host.strict_json import show
from otdp_host.validation import summarise


@dataclass(frozen=True)
class Commissioning:
    """The bench's record of which unit is connected (§3). The device must match each field that is set."""

    serial: str | None = None
    firmware: str | None = None


def checked_result(descriptor: Descriptor, operation: Operation, manifest: Manifest | None) -> Result:
    """Parse what the plugin returned into a Result. Raise Failure if it breaks the contract.

    `manifest` is the manifest that the host finalised during a capture, or None if it finalised none.
    """
    # The host's own services raise these two, so their text is safe to pass on.
    if isinstance(operation.raised, QuotaError):
        raise Failure("RESOURCE_LIMIT", str(operation.raised))
    if isinstance(operation.raised, DatasetError):
        raise Failure("PROTOCOL_ERROR", str(operation.raised))
    if operation.raised:
        # The exception's text may hold secrets (§5), so it is left out of the result. The adapter's author
        # can find the exception in `operation.raised`.
        raise Failure("INTERNAL_ERROR", f"the plugin raised {type(operation.raised).__name__}")
    if operation.overran and operation.returned is None:
        raise operation.out_of_time()
    try:
        result = Result.parse(operation.returned)
    except ValueError as error:
        raise _breach(f"the result is malformed: {summarise(error)}") from None
    if (result.operation_id, result.verb) != (operation.id, operation.verb):
        raise _breach("the result is for another operation")
    if not result.ok:
        return conservative(result, operation)
    if operation.overran:
        raise Failure("TIMEOUT", "the result came after the deadline")
    match result.data:
        case Reading():
            parameter = descriptor.by_name[operation.arguments["parameter"]]
            _check_answer(parameter, result.data, operation)
        case WriteReceipt():
            _check_receipt(descriptor, result.data, operation)
        case Manifest() if result.data != manifest:
            raise _breach("the manifest is not one that the host finalised")
        case SubscriptionId() if result.data.subscription_id != operation.arguments["subscription_id"]:
            raise _breach("the result names another subscription")
    return result


def check_identity(descriptor: Descriptor, record: Commissioning, identity: Identity) -> None:
    """Raise Failure unless the identity is what the descriptor and the bench's record expect."""
    expected = descriptor.identity
    accepted = [
        ("manufacturer", [expected.manufacturer]),
        ("model", [expected.model]),
        *((key, [value]) for key, value in vars(record).items() if value is not None),
    ]
    # A passive device can't report its firmware, so there is nothing to compare unless the bench knows it.
    if expected.firmware_policy == "listed" and (identity.source == "device" or identity.firmware):
        accepted.append(("firmware", expected.supported_firmware or []))
    if expected.strategy != "adapter":
        accepted.append(("source", ["commissioned" if expected.strategy == "commissioned" else "device"]))
    for key, values in accepted:
        if (found := getattr(identity, key)) not in values:
            wanted = " or ".join(map(show, values))
            raise Failure("IDENTITY_MISMATCH", f"S13: the {key} is {show(found)}, not {wanted}")


def check_reading(parameter: Parameter, reading: Reading, waited_s: float) -> None:
    """Raise Failure unless a reading suits its parameter, and is as fresh as it claims.

    `waited_s` is the time since the reading was asked for. A value acquired within that time is new. An older
    one must be within `max_age_ms`, or be labelled stale (§4).
    """
    if reading.parameter != parameter.name:
        raise _breach(f"the reading is of {reading.parameter}, not {parameter.name}")
    if reading.unit != parameter.unit:
        raise _breach(f"the unit is {show(reading.unit)}, not {show(parameter.unit)}")
    if reading.quality == "invalid":
        if reading.value is not None:
            raise _breach("an invalid reading has a value")
    elif problem := parameter.type_problem(reading.value):
        raise _breach(problem)
    # Rounded up, since a device that counts whole milliseconds may have seen one more tick.
    waited_ms = math.ceil(round(waited_s * 1000, 3))
    if reading.quality == "valid" and reading.age_ms > max(parameter.max_age_ms, waited_ms):
        raise _too_old(parameter, reading, f"it was asked for {waited_ms} ms ago")


def _check_answer(parameter: Parameter, reading: Reading, operation: Operation) -> None:
    """Check a reading that answers a read or verifies a write.

    Besides passing `check_reading`, a valid reading may come from a cache only if `max_age_ms` allows that.
    """
    assert operation.finished_at is not None
    check_reading(parameter, reading, operation.finished_at - operation.started_at)
    may_be_cached = parameter.may_be_cached(reading.age_ms)
    if reading.quality == "valid" and reading.source == "cache" and not may_be_cached:
        raise _too_old(parameter, reading, "it is from a cache")


def _too_old(parameter: Parameter, reading: Reading, why_not_new: str) -> Failure:
    claim = f"a {show(reading.age_ms)} ms old reading is called valid"
    return _breach(f"{claim}, but max_age_ms is {parameter.max_age_ms} and {why_not_new}")


def _check_receipt(descriptor: Descriptor, receipt: WriteReceipt, operation: Operation) -> None:
    """Raise Failure unless a write's receipt has the required assurance, and confirms the value."""
    parameter = descriptor.by_name[operation.arguments["parameter"]]
    value = operation.arguments["value"]
    policy = parameter.write_policy
    assert policy
    echoed = receipt.requested_value == value and not parameter.type_problem(receipt.requested_value)
    if receipt.parameter != parameter.name or not echoed:
        raise _breach("the receipt is for another write")
    if STRENGTH[receipt.assurance] < STRENGTH[policy.completion]:
        raise _breach(f"the write was only {receipt.assurance}, but {policy.completion} is required")
    seen = [] if receipt.effective_value is None else [receipt.effective_value]
    if STRENGTH[receipt.assurance] >= STRENGTH["readback"]:
        reading = receipt.verification
        if not seen or not reading or reading.quality != "valid" or reading.value is None:
            raise _breach(f"{receipt.assurance} assurance needs an effective value and a valid reading")
        target = descriptor.by_name[policy.verification_parameter or parameter.name]
        _check_answer(target, reading, operation)
        seen.append(reading.value)
    for each in seen:
        if not policy.confirms(value, each):
            raise Failure("DEVICE_REJECTED", f"S17: {parameter.name} became {show(each)}, not {show(value)}")


def conservative(result: Result, operation: Operation) -> Result:
    """Correct a failed result that is more reassuring than what the host saw on the wire (§5).

    Once bytes were sent, the request counts as dispatched. If such a request changes the device's state, a
    timeout, a transport error or a cancellation makes its status "unknown".
    """
    error = result.error
    status = result.status
    assert error
    if not any(transfer.sent for transfer in operation.transfers):
        return result
    if error.dispatch_state == "not_dispatched":
        error = error.model_copy(update={"dispatch_state": operation.dispatch_state})
    if operation.changes_state and error.code in UNCERTAIN:
        status = "unknown"
    return result.model_copy(update={"status": status, "error": error})


def _breach(message: str) -> Failure:
    return Failure("PROTOCOL_ERROR", f"S17: {message}")
