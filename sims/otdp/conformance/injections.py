"""The faults that can be injected into a request, and what each allows us to expect of the driver.

An injection is FATAL only if it spoils every reply, whatever the protocol, so that not even a retry helps.
The driver must then not claim success. Under a SURVIVABLE one, it may fail, or succeed with a true result.
The protocol may be unable to reveal a HIDDEN one, so a wrong value is not held against the driver.
"""

from collections.abc import Iterator
from typing import Any

from otdp_host.descriptor.connection import receive_limit
from sims.otdp.conformance.baseline import Baseline, Observation
from sims.otdp.conformance.script import CANCELLED, EXPIRED, Effect, Injection, Request
from sims.otdp.conformance.subject import Subject
from virtual_bus.core.transport import QUEUE_BYTES

SURVIVABLE = Effect.SURVIVABLE
FATAL = Effect.FATAL
HIDDEN = Effect.HIDDEN

_LATENESS_MS = 100
"""How long after the request's timeout a late reply arrives."""
_LONGEST_DELAY_MS = 86_400_000
DECOYS = {
    "other_id": "another ID",
    "extended": "the other ID format",
    "remote": "remote frame",
    "error": "error frame",
    "fd": "the other frame format",
    "wrong_length": "short frame",
}
"""The CAN faults that send a frame which must not pass for the reply, each with its name in a report."""


def injections_for(baseline: Baseline, request: Request) -> list[Injection]:
    observation = baseline.observations[request]
    catalogue = _Catalogue(baseline.subject, request, observation)
    injections = [EXPIRED, CANCELLED, *catalogue.of_the_model()]
    if observation.sends or observation.replies:
        for spared in catalogue.starting_points():
            injections += catalogue.of_the_wire(spared)
    return injections


class _Catalogue:
    """The injections that suit one request, given what the driver does without faults."""

    def __init__(self, subject: Subject, request: Request, observation: Observation) -> None:
        self._subject = subject
        self._request = request
        self._observation = observation
        self._transport = subject.descriptor.transport
        self._timeout_ms = subject.policy(request).timeout_ms
        self._parameter = subject.descriptor.by_name.get(request.arguments.get("parameter", ""))
        self._writing = self._parameter.write_policy if self._parameter and request.verb == "write" else None
        # A write whose completion is "dispatched" succeeds once it is sent, so it needs no reply.
        only_sends = self._writing and self._writing.completion == "dispatched"
        self._lost = FATAL if observation.replies and not only_sends else SURVIVABLE
        """The effect of losing every reply."""

    def starting_points(self) -> list[int]:
        """Return the numbers of replies to let through before a fault starts.

        They are 0, 1, and the number before the main reply, which is a capture's longest reply or any other
        request's last.
        """
        replies = self._observation.replies
        if len(replies) < 2 or not self._observation.sends:
            return [0]
        longest = replies.index(max(replies, key=len))
        main = longest if self._request.verb == "capture" else len(replies) - 1
        return sorted({0, 1, main})

    def of_the_model(self) -> Iterator[Injection]:
        """The protocol-specific faults that the model declares."""
        verb, declared = self._request.verb, self._subject.device.spec.faults
        offered = {
            "reject": ("rejection", SURVIVABLE if verb == "get_errors" else self._lost),
            "malformed": ("malformed reply", self._lost),
            "stale_id": ("stale ID", self._lost),
        }
        if verb == "self_test":
            offered["fail_self_test"] = ("failed self-test", FATAL)
        if self._writing:
            offered["ignore_write"] = ("ignored write", SURVIVABLE)
        if self._observation.sends:
            for kind, (name, effect) in offered.items():
                if kind in declared:
                    yield Injection(name, effect, {"kind": kind})

    def of_the_wire(self, spared: int) -> Iterator[Injection]:
        """The faults that need no knowledge of the protocol. Each lets `spared` replies through first."""
        replies, timeout = self._observation.replies, self._timeout_ms / 1000
        # Losing only the later replies may be survivable, unless they include a capture's samples.
        vital = self._request.verb == "capture" and max(replies, key=len, default=b"") in replies[spared:]
        lost = self._lost if not spared or vital else SURVIVABLE

        def injection(name: str, effect: Effect, kind: str, **settings: Any) -> Injection:
            return Injection(name, effect, {"kind": kind, "after": spared, **settings})

        silence = injection("silence", lost, "drop")
        # This fault keeps the reply back for "short deadline" and "cancelled midway". It becomes a delay
        # below if the driver sends a request and gets a reply.
        withheld = silence
        if self._observation.sends:
            yield injection("lost request", SURVIVABLE, "drop", direction="request")
            yield injection("power cycle", SURVIVABLE, "power_cycle", times=1)
        if self._observation.sends and replies:
            late_ms = self._timeout_ms + _LATENESS_MS
            withheld = injection("late reply", lost, "delay", ms=min(late_ms, _LONGEST_DELAY_MS))
            if late_ms <= _LONGEST_DELAY_MS:
                yield withheld
                # This reply is delayed, but still comes well within the timeout.
                yield injection("slow reply", SURVIVABLE, "delay", ms=self._timeout_ms / 8, times=1)
        if self._transport.type not in ("can", "i2c", "spi"):
            yield injection("disconnection", lost, "disconnect")
        if not replies:
            return
        yield silence
        yield Injection("short deadline", lost, withheld.fault, timeout=timeout / 4)
        yield Injection("cancelled midway", lost, withheld.fault, cancel_after=timeout / 8)
        yield injection("flipped bit", HIDDEN, "corrupt", times=1)
        yield injection("duplicate", HIDDEN, "duplicate", times=1)
        if self._transport.type == "can":
            for kind, name in DECOYS.items():
                # An adapter's protocol may well allow frames of either format, and of several lengths.
                allowed = self._subject.is_adapter and kind in ("fd", "wrong_length")
                yield injection(name, SURVIVABLE if allowed else lost, kind)
        elif self._transport.type not in ("i2c", "spi"):
            yield injection("noise", HIDDEN, "noise", times=1)
            # A piece is just over a third of the shortest reply, so that even this reply is split.
            piece = len(min(replies, key=len)) // 3 + 1
            yield injection("reply in pieces", SURVIVABLE, "split", size=piece, ms=0.1)
            yield injection(
                "truncated reply", lost if self._observation.terminator else SURVIVABLE, "truncate"
            )
            if terminator := self._observation.terminator:
                if (limit := receive_limit(self._transport)) < QUEUE_BYTES:
                    yield injection("oversized reply", lost, "oversize", size=limit + 1)
                for name, line in self._bad_lines():
                    yield injection(name, lost, "replace", hex=(line + terminator).hex())

    def _bad_lines(self) -> Iterator[tuple[str, bytes]]:
        """Yield a name and the bytes of each line that the driver must not accept as the reply."""
        verb, parameter = self._request.verb, self._parameter
        raw = self._request.arguments.get("format") == "raw_binary"
        free_text = raw or verb in ("self_test", "get_errors") or (parameter and parameter.type == "string")
        # Where the reply is free text or raw bytes, an adapter could rightly accept any line.
        if not (free_text and self._subject.is_adapter):
            yield "garbage", b"\xff\xfe?!"
        if verb == "read" and parameter and parameter.numeric:
            yield "not a number", b"nan"
            yield "empty line", b""
        samples = max(self._observation.replies, key=len)
        if verb == "capture" and not raw and self._request.arguments["sample_count"] >= 8:
            # The line keeps the first half of the samples, without the one that was cut or its separator.
            half = samples[: len(samples) // 2]
            yield "too few samples", half.rstrip(b"0123456789.+-eE")[:-1]
