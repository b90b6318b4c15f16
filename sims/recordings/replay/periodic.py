"""Finds the CAN IDs that a recorded bus sends unasked, so that their frames are not taken for replies.

An ID is periodic if it is heard before the host's first request, or keeps a steady beat for most of the
recording. The exceptions are an ID that a standard reserves for responses, and one that is steady only
because the host polls it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from sims.recordings.replay.diagnostics import is_response_id
from virtual_bus.core.traffic import Entry
from virtual_bus.model.frames import CanFrame

_MOST = 0.7
"""The fraction that counts as "most" in the tests below. It allows for a logger's jitter and lost frames."""
_GAPS_KEPT = 1000


@dataclass
class _Sender:
    """What is known of the frames of one ID."""

    frames: int = 0
    before_any_request: int = 0
    first_ns: int = 0
    last_ns: int = 0
    gaps: list[int] = field(default_factory=list)
    requests_so_far: int = 0
    """How many requests the host had sent by this ID's latest frame."""
    prompted: int = 0
    """How many of this ID's frames were the first with the ID after some request."""
    prompts: set[CanFrame] = field(default_factory=set)
    """For each frame that `prompted` counts, the latest request before that frame."""

    def add(self, ns: int, request: CanFrame | None, requests_so_far: int) -> None:
        if not self.frames:
            self.first_ns = ns
        elif len(self.gaps) < _GAPS_KEPT:
            self.gaps.append(ns - self.last_ns)
        self.frames += 1
        self.last_ns = ns
        if request is None:
            self.before_any_request += 1
        elif requests_so_far > self.requests_so_far:
            self.prompted += 1
            self.prompts.add(request)
        self.requests_so_far = requests_so_far

    def is_steady(self, duration_ns: int) -> bool:
        if len(self.gaps) < 2 or self.last_ns - self.first_ns < duration_ns / 2:
            return False
        period = median(self.gaps)
        return sum(abs(gap - period) < period / 2 for gap in self.gaps) >= _MOST * len(self.gaps)

    def is_polled(self, requests: Counter[CanFrame], request_ids: Counter[int]) -> bool:
        """Whether most frames follow a request, and most such requests are followed by a frame."""
        if self.before_any_request > 1 or self.prompted < _MOST * (self.frames - self.before_any_request):
            return False
        if self.prompted >= 2 * len(self.prompts):
            asked = sum(requests[prompt] for prompt in self.prompts)
        else:
            # The prompts seldom repeat, so nearly every copy of them is sure to be followed by a frame. That
            # proves nothing, so all the requests that have the same IDs as the prompts are counted instead.
            asked = sum(request_ids[number] for number in {prompt.id for prompt in self.prompts})
        return self.prompted >= max(1, _MOST * asked)


def periodic_ids(events: Iterable[Entry]) -> frozenset[int]:
    """Return the periodic IDs among one device's events."""
    senders: dict[int, _Sender] = defaultdict(_Sender)
    requests: Counter[CanFrame] = Counter()
    request_ids: Counter[int] = Counter()
    request = None
    count = 0
    for event in events:
        if not isinstance(frame := event.data, CanFrame):
            continue
        if event.kind == "in":
            request = frame
            count += 1
            requests[frame] += 1
            request_ids[frame.id] += 1
        else:
            senders[frame.id].add(event.ns, request, count)
    start_ns = min((sender.first_ns for sender in senders.values()), default=0)
    end_ns = max((sender.last_ns for sender in senders.values()), default=0)
    return frozenset(
        number
        for number, sender in senders.items()
        if (sender.before_any_request or sender.is_steady(end_ns - start_ns))
        and not sender.is_polled(requests, request_ids)
        and not any(is_response_id(number, asked) for asked in request_ids)
    )
