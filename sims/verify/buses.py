"""The host's place on the CAN buses of a bench that is being verified."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby

from sims.bench.engine import Engine
from virtual_bus.core.traffic import Entry
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.links.memory import MemoryTransport
from virtual_bus.model.frames import CanFrame


def join_can_buses(
    engine: Engine, devices: list[str], followers: Mapping[str, str], wake: Callable[[], object]
) -> dict[str, MemoryTransport]:
    """Return the host's end for each CAN device. It holds the frames of that device alone.

    So a difference names its device, and does not depend on how the frames of two devices interleave. The
    host joins each bus once, as a client does, and sends through the end of the bus's first device.
    """
    ends = {}
    for name in devices:
        runner = engine.runners[name]
        # The output begins with the frames that the device sent as it was switched on.
        output = deque(entry.data for entry in runner.traffic() if entry.kind == "out")
        ends[name] = MemoryTransport(lambda _: Protocol(), output, wake)
        runner.log.listeners.append(partial(_collect, ends[name]))
    for name in devices:
        if name not in followers:
            ends[name].protocol = engine.links[name].connect(_Deaf())
    return ends


def with_resets_joined(events: Iterator[Entry]) -> Iterator[Entry]:
    """Make one event of the resets that came together. Its field "together" lists their devices.

    A reset of a whole bench switches every device off before any starts and sends frames to the others.
    """
    for reset_ns, group in groupby(events, _time_of_reset):
        if reset_ns is None:
            yield from group
        else:
            resets = list(group)
            names = list(dict.fromkeys(event.device for event in resets))
            yield resets[0]._replace(data={"reset": True, "together": names})


def _time_of_reset(event: Entry) -> int | None:
    return event.ns if event.kind == "control" and "reset" in event.data else None


def _collect(end: MemoryTransport, entry: Entry) -> None:
    if entry.kind == "out":
        end.write(entry.data)


class _Deaf(Transport):
    def write(self, data: CanFrame) -> None:
        """Drop a frame from the bus. The host has it already, from the log of its sender."""
