"""The record of a script that has been played. It holds facts, and no judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from otdp_host import Operation, Result
from otdp_host.operation import Transfer
from sims.bench import Bench, DeviceHandle
from sims.otdp.conformance.script import Step

if TYPE_CHECKING:
    from otdp_host.datasets.arrays import Array


def sent(transfer: Transfer) -> bytes | None:
    """What a transfer put on the wire, in a form that can be compared with other transfers."""
    if not transfer.sent:
        return None
    transaction: Any = transfer.transaction
    # An I²C transaction has segments, a CAN frame has an ID, and any other transaction has only data.
    if "segments" in transaction:
        return repr(transaction["segments"]).encode()
    if "id" in transaction:
        return b"%d#%s" % (transaction["id"], transaction["data"])
    data: bytes = transaction["data"]
    return data


def heard(transfer: Transfer) -> bytes:
    """The bytes that a transfer received."""
    response = transfer.response or {}
    return response.get("data") or b"".join(response.get("reads", ()))


@dataclass
class Call:
    """One call into the driver."""

    operation: Operation
    answer: Result | None = None
    """The adapter's result before the host checked it. For a declarative driver, it is the host's result."""
    malformed: str | None = None
    """Why the adapter's answer is not a valid result."""
    unmarked: bool = False
    """Whether the call transmitted before it told the host that it was dispatching the request."""
    heeded_cancellation: bool = True
    """Whether the adapter asked its context if the call had been cancelled."""
    artifact: str | None = None
    """The state of a capture's artifact: "begun", "finalised", or None if it is absent or was aborted."""
    left_open: bool = False
    """The call is a `close` that did not ask the transport to close."""

    @property
    def sends(self) -> list[bytes]:
        return [data for transfer in self.operation.transfers if (data := sent(transfer)) is not None]

    @property
    def result(self) -> Result | None:
        """The host's result, as a user would get it, or the adapter's answer if the host was bypassed."""
        return self.operation.result or self.answer


@dataclass(eq=False)
class Act:
    """What happened during one step."""

    step: Step
    began: float
    calls: list[Call] = field(default_factory=list)
    ended: float = 0
    triggered: bool = False
    """Whether the step's injection took effect."""
    actual: Any = None
    """The model's value of the parameter after the step."""
    captured: bytes = b""
    """The bytes of the artifact that a capture produced."""
    published: "dict[str, Array]" = field(default_factory=dict)
    """The variables of a dataset by their IDs, or a captured waveform under the ID `capture`."""
    channels: dict[str, Sequence[str]] = field(default_factory=dict)
    """The channels of each published variable."""
    is_partial: bool = False
    """Whether the dataset says that it is incomplete."""
    sent_samples: dict[str, Any] = field(default_factory=dict)
    """The samples that the model says it has sent."""
    sent_axes: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """The unit and the points of the axis along which the model says it took those samples."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """After a configuration, the settings that the model says are in force on each of its channels."""
    logged: int = 0
    """How many entries the bench's log had after the step."""
    strays: list[str] = field(default_factory=list)
    """The tasks that were still running afterwards."""
    outlived: list[str] = field(default_factory=list)
    """The verbs of finished calls whose contexts were used for I/O."""
    refusal: str | None = None
    """Why the driver did not open."""
    reused: bool = False
    """Whether the factory returned the same adapter object as at the previous opening."""

    @property
    def main(self) -> Call | None:
        """The call that the step asked for, if it could be made."""
        verb = self.step.request.verb
        return next((call for call in reversed(self.calls) if call.operation.verb == verb), None)

    @property
    def result(self) -> Result | None:
        return main.result if (main := self.main) else None

    @property
    def worked(self) -> bool:
        if self.step.request.verb == "open":
            return self.refusal is None
        return bool((result := self.result) and result.ok)


@dataclass
class Stream:
    """One subscription, and the events that it gave."""

    id: str
    arguments: dict[str, Any]
    began: float
    events: list[tuple[Act, Any]] = field(default_factory=list)
    """Each envelope, with the step that received it."""


@dataclass
class Trace:
    bench: Bench
    acts: list[Act] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    stuck: str | None = None
    """Where the driver was when it had to be interrupted."""
    model_error: str | None = None

    @property
    def last_step(self) -> Act:
        """The act of the script's last step. Only the close that ends every trace comes after it."""
        return self.acts[-2]

    @property
    def device(self) -> DeviceHandle:
        return self.bench[next(iter(self.bench))]
