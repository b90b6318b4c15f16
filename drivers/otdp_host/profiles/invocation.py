"""The checks of an `invoke` request that need neither I/O nor the instrument's state (OTDP rules C02-C04)."""

from dataclasses import dataclass
from typing import Any

from otdp_host import strict_json
from otdp_host.datasets.manifest import Dataset
from otdp_host.descriptor import Descriptor, Policy
from otdp_host.envelopes import InvokeArguments
from otdp_host.operation import Failure
from otdp_host.profiles import inputs
from otdp_host.profiles.catalog import Contract, action_id, catalog_of
from otdp_host.strict_json import show, walk
from otdp_host.validation import summarise


@dataclass(frozen=True)
class Invocation:
    """A checked request. `typed` is `input` as a typed object, which is empty for a vendor's action."""

    action_id: str
    input: dict[str, Any]
    contract: Contract
    typed: inputs.Input

    @property
    def makes_dataset(self) -> bool:
        """Whether the action gives a dataset.

        A vendor's action gives a dataset if its output schema refers to the measurement schema.
        """
        texts = (value for _, value in walk(self.contract.output_schema) if isinstance(value, str))
        return self.contract.gives is Dataset or any(t.startswith("urn:otdp:measurement:") for t in texts)

    @property
    def is_protective(self) -> bool:
        """Whether the action only makes the device safer: it disables, aborts, or opens all relays."""
        disables = isinstance(self.typed, inputs.Output) and not self.typed.enabled
        return disables or self.contract.name in ("abort", "open_all")


def refusal(rule: str, problem: str) -> Failure:
    return Failure("INVALID_ARGUMENT", f"{rule}: {problem}")


def policy_of(descriptor: Descriptor, arguments: object) -> Policy:
    """The policy of the action that `arguments` name, or that of `invoke` if there is no such action.

    The action's timeout is capped at the timeout of `invoke`.
    """
    invoke = descriptor.policies["invoke"]
    name = arguments.get("action_id") if isinstance(arguments, dict) else None
    if not (action := (descriptor.actions or {}).get(str(name))):
        return invoke
    own = action.model_dump(include={"side_effect", "cancellable", "retry"})
    return invoke.model_copy(update=own | {"timeout_ms": min(action.timeout_ms, invoke.timeout_ms)})


def schema_breach(descriptor: Descriptor, schema: dict[str, Any], value: object) -> str | None:
    """How a value breaks a schema, if it does. An empty schema skips the slow import of jsonschema."""
    if not schema:
        return None
    from otdp_host.profiles import schemas

    return schemas.breach(descriptor, schema, value)


def checked_invocation(descriptor: Descriptor, arguments: InvokeArguments) -> Invocation:
    actions = descriptor.actions or {}
    name = arguments.action_id
    contract = catalog_of(descriptor).actions.get(name)
    if name not in actions or not contract:
        raise Failure("UNSUPPORTED", f"C02: there is no action {show(name)}; there are {', '.join(actions)}")
    try:
        document = strict_json.copy(arguments.input)
        typed = contract.takes.model_validate(document) if contract.takes else inputs.Input()
    except ValueError as error:
        raise refusal("C03", summarise(error)) from None
    _check_channels(descriptor, contract, typed)
    if breach := schema_breach(descriptor, contract.input_schema, document):
        raise refusal("C03", breach)
    if breach := schema_breach(descriptor, actions[name].input_constraints, document):
        raise refusal("C03", f"on this device, {breach}")
    is_software = isinstance(typed, inputs.Triggered) and typed.trigger.kind == "software"
    if is_software and action_id(contract.device_class, "trigger") not in actions:
        raise refusal("C02", "a software trigger needs the action trigger, which this device lacks")
    decoders = [pin.id for pin in descriptor.decoders or ()]
    if isinstance(typed, inputs.DecodeAnnotated) and typed.decoder not in decoders:
        raise refusal(
            "C02", f"there is no decoder {typed.decoder}; there are {', '.join(decoders) or 'none'}"
        )
    if isinstance(typed, inputs.SetControl):
        _check_control(descriptor, typed)
    return Invocation(name, document, contract, typed)


def channels_of(descriptor: Descriptor, device_class: str) -> list[str]:
    """The channels whose role suits a standard class."""
    profile = catalog_of(descriptor).profiles.get(f"otdp.{device_class}/1.0.0")
    return [c.id for c in descriptor.channels or () if profile and c.role in profile.channel_roles]


def _check_channels(descriptor: Descriptor, contract: Contract, typed: inputs.Input) -> None:
    suitable = channels_of(descriptor, contract.device_class)
    named = typed.channel_ids()
    for name in named:
        if name not in suitable:
            raise refusal("C04", f"{show(name)} is not a channel for this action; use {', '.join(suitable)}")
    if len(set(named)) != len(named):
        raise refusal("C04", "a channel is named twice")
    source = typed.trigger.source_channel if isinstance(typed, inputs.Triggered) else None
    if source and source not in descriptor.channels_by_id:
        raise refusal("C04", f"there is no channel {show(source)} to trigger on")
    if isinstance(typed, inputs.Daq):
        for each in typed.channels:
            quantities = descriptor.channels_by_id[each.channel].quantities
            if each.quantity not in quantities:
                raise refusal("C04", f"{each.channel} measures only {', '.join(quantities)}")


def _check_control(descriptor: Descriptor, control: inputs.SetControl) -> None:
    if control.parameter not in descriptor.channels_by_id[control.channel].parameter_names:
        raise refusal("C04", f"{control.channel} has no parameter {show(control.parameter)}")
    parameter = descriptor.by_name[control.parameter]
    if not parameter.write_policy:
        raise refusal("C03", f"{parameter.name} is read-only")
    if problem := parameter.problem(control.value):
        raise refusal("C03", problem)
