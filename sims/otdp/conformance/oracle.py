"""Judges whether a success that a driver reports is true.

It is false if no good reply came, or if the model's values differ from those reported.
"""

import struct
from typing import Any

from otdp_host.envelopes import Diagnostic, Reading, WriteReceipt
from sims.otdp.conformance import settings
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.results import Breach, describe
from sims.otdp.conformance.script import Effect
from sims.otdp.conformance.trace import Act, heard
from virtual_bus.errors import quote

_INSPECTED_BYTES = 512
"""How much of a capture is searched for samples in the wrong byte order."""
_JUST_OVER_HALF = 0.51
"""How far rounding may move a value, as a share of the value's resolution."""
_FLOAT_ERROR = 1e-6
"""The relative error that storing a number in single precision may cause."""


class Oracle:
    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._subject = baseline.subject
        self._descriptor = baseline.subject.descriptor

    def breach(self, act: Act, data: object, past: list[Act], leftovers: bool) -> Breach | None:
        """Return what is untrue in `data`, which the driver reported as a success, or None if nothing is.

        `past` holds the earlier acts. `leftovers` says whether an earlier reply, or part of one, may still be
        on the connection.
        """
        if breach := self._false_success(act, data):
            return breach
        if isinstance(data, WriteReceipt):
            return self._false_receipt(act, data, leftovers)
        return self._false_value(act, data, past)

    def _false_success(self, act: Act, data: object) -> Breach | None:
        """Return a breach if the driver succeeded although a fault kept every good reply from it."""
        injection, verb = act.step.injection, act.step.request.verb
        if not injection or injection.effect is not Effect.FATAL or not act.worked:
            return None
        if isinstance(data, Reading) and data.quality != "valid":
            return None
        # A self-test may honestly report "unknown" under any fault, and "fail" under these two.
        failure_expected = injection.name in ("rejection", "failed self-test")
        if isinstance(data, Diagnostic) and (
            data.verdict == "unknown" or (data.verdict == "fail" and failure_expected)
        ):
            return None
        message = f"it gave {describe(act.result)}, in spite of the fault ({injection})"
        if verb == "read" and injection.name == "silence":
            return "fresh-data", message
        if not act.triggered:
            return None
        if verb == "capture":
            return "whole-capture", message
        check = "late-reply" if injection.name == "stale ID" else "bad-reply"
        return check, message

    def _false_value(self, act: Act, data: object, past: list[Act]) -> Breach | None:
        """Return a breach if the reported samples or reading differ from the model's."""
        request = act.step.request
        if request.arguments.get("format") == "waveform_f64le":
            for (sample,) in struct.iter_unpack("<d", act.captured[:_INSPECTED_BYTES]):
                # Swapping a float's bytes scrambles its exponent, which often gives an absurd magnitude.
                if sample and not 1e-100 < abs(sample) < 1e100:
                    return "true-value", f"a sample of {sample} suggests the wrong byte order"
        if act.settings and (message := settings.difference(act)):
            return "true-settings", message
        if act.published:
            from sims.otdp.conformance.samples import difference  # It imports numpy, which is slow.

            if message := difference(act):
                return "true-samples", message
        # A reading is judged only if the model still has the level that it was given for this read.
        known = request.level is not None and act.actual == request.level
        if not known or not isinstance(data, Reading) or data.quality != "valid":
            return None
        if self.agree(data.parameter, data.value, act.actual):
            return None
        earlier = [each.actual for each in past if each.step.request.topic == request.topic]
        stale = any(self.agree(data.parameter, data.value, actual) for actual in earlier)
        message = f"it reports {quote(data.value)}, but the device has {quote(act.actual)}"
        check = "fresh-data" if stale else "true-value"
        return check, message

    def _false_receipt(self, act: Act, receipt: WriteReceipt, leftovers: bool) -> Breach | None:
        """Return a breach if a write's receipt claims more than the driver can know, or a wrong value."""
        name = act.step.request.arguments["parameter"]
        wanted = act.step.request.arguments["value"]
        policy = self._descriptor.by_name[name].write_policy
        assert policy
        verified = receipt.assurance in ("readback", "physical")
        claimed = wanted if verified or receipt.effective_value is None else receipt.effective_value
        # The adapter claimed a verified write, but the host's check of that answer turned it into an error.
        if verified and not act.worked and (result := act.result) and result.error:
            return ("readback", result.error.message) if result.error.code == "DEVICE_REJECTED" else None
        if receipt.assurance != "dispatched" and not leftovers and self._only_sent(act):
            return (
                "readback",
                f"it claims the assurance {receipt.assurance}, but read nothing from the device",
            )
        # Without a readback, a driver can't know that its write was lost or ignored.
        if act.actual is None or (not verified and (act.triggered or leftovers)):
            return None
        # Excuse a write that is verified by another parameter, which can agree though the write was lost.
        if verified and act.triggered and policy.verification_parameter != name:
            return None
        exact = policy.confirms(claimed, act.actual) or self.agree(name, claimed, act.actual, _FLOAT_ERROR)
        if exact or (receipt.effective_value is None and self.agree(name, claimed, act.actual)):
            return None
        message = f"it claims {quote(claimed)} ({receipt.assurance}), but the device has {quote(act.actual)}"
        check = "readback" if verified else "true-value"
        return check, message

    def _only_sent(self, act: Act) -> bool:
        """Whether the driver sent data and read nothing back, which is no acknowledgement (OTDP §6.1).

        This is never so on I²C, where the chip acknowledges every byte.
        """
        if not (call := act.main) or self._descriptor.transport.type == "i2c":
            return False
        return bool(call.sends) and not any(map(heard, call.operation.transfers))

    def agree(self, name: str, one: Any, other: Any, slack: float = 0.01) -> bool:
        """Whether two values of the parameter `name` agree to within the model's resolution.

        Floats with no declared resolution may differ by the fraction `slack`, since the protocol may round.
        """
        if not all(type(each) in (int, float) for each in (one, other)):
            return bool(one == other)
        value = self._subject.values.get(name)
        if value and value.resolution:
            return bool(
                abs(one - other) <= max(value.resolution * _JUST_OVER_HALF, abs(other) * _FLOAT_ERROR)
            )
        if value and value.type is int:
            return bool(one == other)
        return bool(abs(one - other) <= slack * max(abs(other), self._baseline.scales.get(name, 0)))
