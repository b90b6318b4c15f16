"""What the host knows of an instrument's state, and which actions that state allows (OTDP rules C05-C07).

Each ID is used once. A command that may have reached the device is assumed to have done so, until a result
says otherwise. For example, an output counts as on after an `output` that timed out.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from otdp_host.descriptor import Descriptor
from otdp_host.envelopes import Result
from otdp_host.profiles import inputs
from otdp_host.profiles.invocation import Invocation, channels_of, refusal
from otdp_host.strict_json import show


class State(StrEnum):
    ARMED = "armed"
    RUNNING = "running"
    COMPLETE = "complete"
    ABORTED = "aborted"
    UNKNOWN = "in an unknown state"


_ACTIVE = (State.ARMED, State.RUNNING, State.UNKNOWN)
_LONGEST_DURATION_MS = 2**53
"""A longer max_duration_ms is cut to this, so that it fits in a float."""


@dataclass(frozen=True)
class Configuration:
    device_class: str
    effective: inputs.Configure
    channels: frozenset[str]


@dataclass
class Acquisition:
    configuration: Configuration
    state: State
    deadline: float
    dataset_id: str | None = None
    """The dataset's ID, once the acquisition has been fetched whole. Later fetches don't ask the device."""


class Lifecycle:
    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self.configurations: dict[str, Configuration] = {}
        """The current configurations by ID, oldest first."""
        self.acquisitions: dict[str, Acquisition] = {}
        """The acquisitions that the device holds, by ID, oldest first."""
        self.fetched: dict[str, Acquisition] = {}
        """The acquisitions that were fetched whole, whether or not the device still holds them."""
        self._enabled: set[str] = set()
        """The channels whose output may be on."""
        self._waveforms: dict[str, str] = {}
        """The channel of each uploaded waveform, by the waveform's ID."""
        self._used: set[tuple[str, str]] = set()
        """Each ID that has been used, as a pair of its kind ("configuration" or "acquisition") and the ID."""

    def check(self, call: Invocation, now: float) -> None:
        """Raise Failure unless the action may run."""
        typed = call.typed
        if (issued := _issued(typed)) and issued in self._used:
            kind, used_id = issued
            raise refusal("C05", f"the {kind} ID {show(used_id)} has been used; give a new one")
        match typed:
            case inputs.Configure():
                self._check_configure(call)
            case inputs.Upload() if typed.channel in self._enabled:
                raise refusal("C06", f"{typed.channel} may be on; disable it before an upload")
            case inputs.Output(enabled=True):
                if isinstance(self._configuration(call).effective, inputs.Sweep):
                    raise refusal("C06", "a sweep is started by arm, not by output")
            case inputs.Measure(configuration_id=str()):
                self._configuration(call)
            case inputs.Arm():
                configuration = self._configuration(call)
                if not isinstance(configuration.effective, inputs.Triggered):
                    raise refusal("C07", "this configuration has no trigger, so it cannot be armed")
                self._require_idle("C07", configuration.channels)
            case inputs.OnAcquisition():
                self._check_progress(call, self.acquisition(call), now)

    def acquisition(self, call: Invocation) -> Acquisition:
        """The acquisition that an action names. Raise Failure if there is none."""
        name = call.input["acquisition_id"]
        found = self.acquisitions.get(name)
        if not found and call.contract.name != "abort":  # Only what the device holds can be aborted.
            found = self.fetched.get(name)
        if not found or found.configuration.device_class != call.contract.device_class:
            raise refusal("C05", f"{show(name)} is not a current acquisition; arm first, in the same session")
        return found

    def note(self, call: Invocation, result: Result, now: float) -> None:
        """Update the known state after an action that was handed to the adapter at `now`.

        An action that was never dispatched changes nothing. An `arm` that failed leaves an acquisition in an
        unknown state, unless the device rejected it.
        """
        if result.error and result.error.dispatch_state == "not_dispatched":
            return
        typed = call.typed
        name = call.contract.name
        answer: Any = result.data.result if result.ok else None
        if issued := _issued(typed):
            self._used.add(issued)
        match typed:
            case inputs.Configure():
                channels = self._claimed(call)
                self.invalidate(channels)
                if answer:
                    effective = type(typed).model_validate(answer["effective_configuration"])
                    configuration = Configuration(call.contract.device_class, effective, channels)
                    self.configurations[typed.configuration_id] = configuration
            case inputs.Output(enabled=True):
                self._enabled.add(typed.channel)
            case inputs.Output() if answer:
                self._enabled.discard(typed.channel)
            case inputs.Upload() if answer:
                self._waveforms[answer["waveform_id"]] = typed.channel
            case inputs.Arm() if answer or (result.error and result.error.code != "DEVICE_REJECTED"):
                configuration = self.configurations[typed.configuration_id]
                self._drop_acquisitions(configuration.channels)
                state = State(answer["state"]) if answer else State.UNKNOWN
                deadline = now + min(typed.max_duration_ms, _LONGEST_DURATION_MS) / 1000
                self.acquisitions[typed.acquisition_id] = Acquisition(configuration, state, deadline)
            case inputs.Fetch() if answer and answer["status"] == "complete":
                acquisition = self.acquisition(call)
                self.fetched[typed.acquisition_id] = acquisition
                acquisition.state = State.COMPLETE
                acquisition.dataset_id = answer["dataset_id"]
            case inputs.OnAcquisition() if name in ("trigger", "abort"):
                acquisition = self.acquisition(call)
                if acquisition.state in _ACTIVE and (answer or result.status == "unknown"):
                    acquisition.state = State(answer["state"]) if answer else State.UNKNOWN
            case _ if name == "open_all":
                self.invalidate(self._claimed(call))

    def invalidate(self, channels: Collection[str]) -> None:
        """Forget the configurations and acquisitions of channels whose settings may have changed."""
        self.configurations = {
            name: each for name, each in self.configurations.items() if each.channels.isdisjoint(channels)
        }
        self._drop_acquisitions(channels)

    def reset(self, *, confirmed: bool) -> None:
        """Take account of a reset. Outputs count as off only if the device `confirmed` it."""
        self.invalidate(self._descriptor.channels_by_id)
        self._waveforms.clear()
        if confirmed:
            self._enabled.clear()

    def _drop_acquisitions(self, channels: Collection[str]) -> None:
        held = self.acquisitions.items()
        self.acquisitions = {
            name: each for name, each in held if each.configuration.channels.isdisjoint(channels)
        }

    def _claimed(self, call: Invocation) -> frozenset[str]:
        """The channels whose configuration an action replaces.

        An action on one channel claims that channel. Any other action claims all the channels of its device
        class, since they share the matrix, the sample clock or the sweep.
        """
        if isinstance(call.typed, inputs.OnChannel):
            return frozenset(call.typed.channel_ids())
        return frozenset(channels_of(self._descriptor, call.contract.device_class))

    def _configuration(self, call: Invocation) -> Configuration:
        """The configuration that an action names. Raise Failure unless it is current for the channels."""
        name = call.input["configuration_id"]
        named = set(call.typed.channel_ids())
        found = self.configurations.get(name)
        if not found or found.device_class != call.contract.device_class:
            problem = f"{show(name)} is not a current configuration; configure first, in the same session"
            raise refusal("C05", problem)
        # A supply may measure several channels under the configuration of just one of them. A meter's reading
        # depends on its configuration, so a meter's configuration must cover every channel named.
        uncovered = named - found.channels
        if uncovered and (uncovered == named or isinstance(call.typed, inputs.MeasureConfigured)):
            raise refusal("C05", f"{show(name)} is not the configuration of {', '.join(sorted(uncovered))}")
        return found

    def _check_configure(self, call: Invocation) -> None:
        typed = call.typed
        channels = self._claimed(call)
        if live := channels & self._enabled:
            raise refusal("C06", f"{', '.join(sorted(live))} may be on; disable it before configuring")
        if isinstance(typed, inputs.Sourcing | inputs.Vna):
            self._require_idle("C06", channels)
        waveform = call.input.get("waveform_id")
        if waveform and self._waveforms.get(waveform) not in channels:
            raise refusal("C10", f"{show(waveform)} is not a waveform of this channel; upload one first")

    def _require_idle(self, rule: str, channels: frozenset[str]) -> None:
        for name, other in self.acquisitions.items():
            if other.state in _ACTIVE and other.configuration.channels & channels:
                raise refusal(rule, f"the acquisition {show(name)} is {other.state}; fetch or abort it first")

    def _check_progress(self, call: Invocation, acquisition: Acquisition, now: float) -> None:
        """Raise Failure unless the acquisition's state and settings allow this trigger, fetch or decode."""
        typed = call.typed
        state = acquisition.state
        effective = acquisition.configuration.effective
        assert isinstance(effective, inputs.Triggered)
        if call.contract.name == "trigger":
            if effective.trigger.kind != "software":
                raise refusal("C07", f"this acquisition's trigger is {effective.trigger.kind}, not software")
            if state is not State.ARMED:
                raise refusal("C07", f"the acquisition is {state}, not armed")
            if now > acquisition.deadline:
                raise refusal("C07", "the acquisition is past its max_duration_ms; abort it")
        elif isinstance(typed, inputs.Fetch):
            if state is State.ABORTED and not typed.allow_partial:
                raise refusal("C07", "the acquisition was aborted, so a fetch needs allow_partial")
        elif isinstance(typed, inputs.Decode | inputs.DecodeAnnotated):
            if state is not State.COMPLETE:
                raise refusal("C07", f"the acquisition is {state}; fetch it whole before decoding")
            if absent := set(typed.channel_ids()) - set(effective.channel_ids()):
                raise refusal("C04", f"the acquisition did not sample {', '.join(sorted(absent))}")


def _issued(typed: inputs.Input) -> tuple[str, str] | None:
    """The new ID that an `arm` or a `configure` introduces, as (kind, ID). Other actions give None."""
    if isinstance(typed, inputs.Arm):
        return "acquisition", typed.acquisition_id
    return ("configuration", typed.configuration_id) if isinstance(typed, inputs.Configure) else None
