"""The trouble that a request can meet, and what can then fairly be asked of its driver.

Trouble is fatal only if it spoils every reply, whatever the protocol, so that not even a retry helps.
"""

from collections.abc import Iterator
from typing import Any

from otdp_host.descriptor.connection import receive_limit
from sims.conformance.rehearsal import Rehearsal
from sims.conformance.script import CANCELLED, EXPIRED, Effect, Request, Trouble
from sims.conformance.subject import Subject
from virtual_bus.core.transport import QUEUE_BYTES

SURVIVABLE, FATAL, HIDDEN = Effect

_LATENESS_MS = 100
DECOYS = {
    "other_id": "another ID",
    "extended": "the other ID format",
    "remote": "remote frame",
    "error": "error frame",
    "fd": "the other frame format",
    "wrong_length": "short frame",
}


def troubles_for(subject: Subject, request: Request, rehearsal: Rehearsal) -> list[Trouble]:
    catalogue = _Catalogue(subject, request, rehearsal)
    troubles = [EXPIRED, CANCELLED, *catalogue.of_the_model()]
    if rehearsal.sends or rehearsal.replies:
        for spared in catalogue.starting_points():
            troubles += catalogue.of_the_wire(spared)
    return troubles


class _Catalogue:
    def __init__(self, subject: Subject, request: Request, rehearsal: Rehearsal) -> None:
        self._subject = subject
        self._request = request
        self._rehearsal = rehearsal
        self._transport = subject.descriptor.transport
        self._timeout_ms = subject.descriptor.policies[request.verb].timeout_ms
        self._parameter = subject.descriptor.by_name.get(request.arguments.get("parameter", ""))
        self._writing = self._parameter and self._parameter.write_policy if request.verb == "write" else None
        only_sends = self._writing and self._writing.completion == "dispatched"
        self._lost = FATAL if rehearsal.replies and not only_sends else SURVIVABLE

    def starting_points(self) -> list[int]:
        """Trouble from the first reply on, and from the one that matters most."""
        replies = self._rehearsal.replies
        if len(replies) < 2 or not self._rehearsal.sends:
            return [0]
        longest = replies.index(max(replies, key=len))
        return sorted({0, longest if self._request.verb == "capture" else len(replies) - 1, 1})

    def of_the_model(self) -> Iterator[Trouble]:
        """Faults that take an understanding of the protocol, where the model declares them."""
        verb, declared = self._request.verb, self._subject.device.model._faults
        offered = {
            "reject": ("rejection", SURVIVABLE if verb == "get_errors" else self._lost),
            "malformed": ("malformed reply", self._lost),
            "stale_id": ("stale ID", self._lost),
        }
        if verb == "self_test":
            offered["fail_self_test"] = ("failed self-test", FATAL)
        if self._writing:
            offered["ignore_write"] = ("ignored write", SURVIVABLE)
        if self._rehearsal.sends:
            for kind, (name, effect) in offered.items():
                if kind in declared:
                    yield Trouble(name, effect, {"kind": kind})

    def of_the_wire(self, spared: int) -> Iterator[Trouble]:
        replies, timeout = self._rehearsal.replies, self._timeout_ms / 1000
        # Later replies may be ones that the driver can do without. A capture's samples never are.
        vital = self._request.verb == "capture" and max(replies, key=len, default=b"") in replies[spared:]
        lost = self._lost if not spared or vital else SURVIVABLE

        def trouble(name: str, effect: Effect, kind: str, **settings: Any) -> Trouble:
            return Trouble(name, effect, {"kind": kind, "after": spared, **settings})

        silence = trouble("silence", lost, "drop")
        withheld = silence
        if self._rehearsal.sends:
            yield trouble("lost request", SURVIVABLE, "drop", direction="request")
            yield trouble("power cycle", SURVIVABLE, "power_cycle", times=1)
        if self._rehearsal.sends and replies:
            withheld = trouble(
                "late reply", lost, "delay", ms=min(self._timeout_ms + _LATENESS_MS, 86_400_000)
            )
            if self._timeout_ms + _LATENESS_MS <= 86_400_000:
                yield withheld
                yield trouble("slow reply", SURVIVABLE, "delay", ms=self._timeout_ms / 8, times=1)
        if self._transport.type not in ("can", "i2c"):
            yield trouble("disconnection", lost, "disconnect")
        if not replies:
            return
        yield silence
        yield Trouble("short deadline", lost, withheld.fault, timeout=timeout / 4)
        yield Trouble("cancelled midway", lost, withheld.fault, cancel_after=timeout / 8)
        yield trouble("flipped bit", HIDDEN, "corrupt", times=1)
        yield trouble("duplicate", HIDDEN, "duplicate", times=1)
        if self._transport.type == "can":
            for kind, name in DECOYS.items():
                # An adapter's protocol may well allow frames of either format, and of several lengths.
                allowed = self._subject.is_adapter and kind in ("fd", "wrong_length")
                yield trouble(name, SURVIVABLE if allowed else lost, kind)
        elif self._transport.type != "i2c":
            yield trouble("noise", HIDDEN, "noise", times=1)
            yield trouble(
                "reply in pieces", SURVIVABLE, "split", size=len(min(replies, key=len)) // 3 + 1, ms=0.1
            )
            yield trouble("truncated reply", lost if self._rehearsal.terminator else SURVIVABLE, "truncate")
            if terminator := self._rehearsal.terminator:
                if (limit := receive_limit(self._transport)) < QUEUE_BYTES:
                    yield trouble("oversized reply", lost, "oversize", size=limit + 1)
                for name, line in self._bad_lines():
                    yield trouble(name, lost, "replace", hex=(line + terminator).hex())

    def _bad_lines(self) -> Iterator[tuple[str, bytes]]:
        verb, parameter = self._request.verb, self._parameter
        raw = self._request.arguments.get("format") == "raw_binary"
        free_text = raw or verb in ("self_test", "get_errors") or (parameter and parameter.type == "string")
        if not (free_text and self._subject.is_adapter):
            yield "garbage", b"\xff\xfe?!"
        if verb == "read" and parameter and parameter.numeric:
            yield "not a number", b"nan"
            yield "empty line", b""
        samples = max(self._rehearsal.replies, key=len)
        if verb == "capture" and not raw and self._request.arguments["sample_count"] >= 8:
            # Half of the samples, cut between two of them.
            yield "too few samples", samples[: len(samples) // 2].rstrip(b"0123456789.+-eE")[:-1]
