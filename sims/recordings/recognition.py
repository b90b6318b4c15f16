"""Works out from the traffic which protocol each device of a recording speaks, since no recording names it.

A protocol says which fields are IDs, and those are ignored when requests are compared. Mistaking one protocol
for another would thus hide a field that matters, and let a wrong request pass. So every request must fit the
protocol, and one exchange must prove it. Replies may be damaged, as by a fault.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator

from sims.protocols.messages import ASSUMED, RECOGNISED
from sims.protocols.messages.base import Protocol
from sims.recordings.exchanges import pair
from sims.recordings.problems import Problems
from virtual_bus.core.traffic import Entry
from virtual_bus.recording import Recording

_STRAY = "this reply answers no request that was recorded, so it is left out"

logger = logging.getLogger("otdp_sim")


def protocols_of(recording: Recording, *, warn: bool = True) -> dict[str, Protocol]:
    """The protocol of each device. If `warn`, log the stray replies that a replay and `verify` leave out."""
    protocols = dict.fromkeys(recording.header.devices, ASSUMED)
    prefix = f"{recording.path}:" if recording.unit == "line" else f"{recording.path}: {recording.unit} "
    for protocol in RECOGNISED:
        for name, strays in _speakers(recording, protocol).items():
            protocols[name] = protocol
            if warn and may_lack_start(recording):
                for warning in strays.lines(prefix):
                    logger.warning("%s", warning)
    return protocols


def may_lack_start(recording: Recording) -> bool:
    """Whether a connection may be older than the recording.

    Only the recording of a bench of models has a seed, and such a bench records each connection from its
    start. Any other recording may have begun in the middle of a connection.
    """
    return recording.header.seed is None


def _speakers(recording: Recording, protocol: Protocol) -> dict[str, Problems]:
    """The devices that speak the protocol, each with its stray replies."""
    candidates = {name: protocol for name, device in recording.header.devices.items() if device.link != "can"}
    proven: set[str] = set()
    strays: dict[str, Problems] = defaultdict(Problems)

    def events() -> Iterator[Entry]:
        """Yield events until no candidate is left. Most recordings are ruled out by their first request."""
        for event in recording.events():
            if not candidates:
                return
            yield event

    for paired in pair(events(), candidates):
        event = paired.event
        name, data = event.device, event.data
        if name not in candidates or type(data) is not bytes:
            continue
        if protocol.is_disproof(data, is_request=event.kind == "in"):
            del candidates[name]
        elif paired.is_stray:
            strays[name].add(event.serial, _STRAY, protocol.describe(data, is_request=False) or data.hex(" "))
        elif name in proven or not paired.request:
            continue
        elif protocol.is_whole(data) and protocol.is_proof(paired.request.data, data):
            proven.add(name)
    return {name: strays[name] for name in candidates if name in proven}
