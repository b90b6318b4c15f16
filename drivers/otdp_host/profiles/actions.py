"""One driver's side of `invoke`: the steps that come before an adapter is called, and after."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from otdp_host import strict_json
from otdp_host.artifacts import MAX_ARTIFACT_BYTES
from otdp_host.datasets.derivation import derive
from otdp_host.datasets.elements import byte_count
from otdp_host.datasets.manifest import Dataset, DatasetError
from otdp_host.datasets.store import Draft, Store
from otdp_host.descriptor import Descriptor
from otdp_host.envelopes import Invoked, Result, WriteArguments
from otdp_host.operation import Failure, Operation
from otdp_host.profiles import inputs
from otdp_host.profiles.catalog import Contract, catalog_of
from otdp_host.profiles.invocation import Invocation, refusal, schema_breach
from otdp_host.profiles.lifecycle import Lifecycle
from otdp_host.profiles.measurements import check_answer
from otdp_host.profiles.outcomes import breach, check_outcome
from otdp_host.profiles.uploads import check_upload


class Actions:
    def __init__(self, descriptor: Descriptor, store: Store, new_id: Callable[[str], str]) -> None:
        self._descriptor, self._store, self._new_id = descriptor, store, new_id
        self.lifecycle = Lifecycle(descriptor)

    def with_new_ids(self, arguments: Any) -> Any:
        """The arguments, with the ID that a `configure` or an `arm` issues, unless they have it."""
        if not isinstance(arguments, dict) or not isinstance(arguments.get("input"), dict):
            return arguments
        takes = self._contract(str(arguments.get("action_id"))).takes or inputs.Input
        for shape, kind in ((inputs.Configure, "configuration"), (inputs.Arm, "acquisition")):
            if issubclass(takes, shape) and f"{kind}_id" not in arguments["input"]:
                return arguments | {"input": {f"{kind}_id": self._new_id(kind)} | arguments["input"]}
        return arguments

    def spelt_out(self, name: str, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments for an action that may go by a short name, and leave out the current IDs."""
        actions = self._descriptor.actions or {}
        matches = [each for each in actions if f".{each.partition('/')[0]}".endswith(f".{name}")]
        name = matches[0] if len(matches) == 1 else name
        contract, implied = self._contract(name), dict[str, Any]()
        if contract.takes in (inputs.Arm, inputs.MeasureConfigured) or (
            contract.takes is inputs.Output and given.get("enabled")
        ):
            named = given.get("channels", [given.get("channel")])
            implied["configuration_id"] = _latest(
                each
                for each, current in self.lifecycle.configurations.items()
                if current.device_class == contract.device_class
                and (contract.takes is inputs.Arm or named == list(current.channels))
            )
        elif contract.takes and issubclass(contract.takes, inputs.OnAcquisition):
            held = self.lifecycle.acquisitions.items()
            implied["acquisition_id"] = _latest(
                each for each, current in held if current.configuration.device_class == contract.device_class
            )
        if contract.takes is inputs.Fetch:
            limit = actions[name].input_constraints.get("properties", {}) if name in actions else {}
            most = limit["max_bytes"].get("maximum") if isinstance(limit.get("max_bytes"), dict) else None
            implied |= {"max_bytes": int(most or MAX_ARTIFACT_BYTES), "allow_partial": False}
        arguments: dict[str, Any] = self.with_new_ids({"action_id": name, "input": implied | given})
        return arguments

    def retained(self, call: Invocation) -> Invoked | None:
        """The answer to a repeated fetch, which never goes back to the device (C07)."""
        if not isinstance(call.typed, inputs.Fetch) or not (dataset := self._source(call)):
            return None
        raw = [v for v in dataset.variables if not v.derivation]
        if (size := byte_count(dataset.model_copy(update={"variables": raw}))) > call.typed.max_bytes:
            raise Failure("RESOURCE_LIMIT", f"M11: the dataset needs max_bytes of {size}")
        return Invoked(action_id=call.action_id, result=dataset.to_dict())

    def begin(self, call: Invocation, operation: Operation, now: float) -> Draft:
        """Raise Failure unless the action may run."""
        self.lifecycle.check(call, now)
        source = self._source(call)
        if source and isinstance(call.typed, inputs.Upload):
            check_upload(source, self._store.artifacts)
        operation.dataset_id = self._new_id("dataset") if call.makes_dataset else None
        quota = call.typed.max_bytes if isinstance(call.typed, inputs.Fetch) else MAX_ARTIFACT_BYTES
        check = partial(check_answer, call, self.lifecycle)
        return Draft(self._store, operation.dataset_id, quota, check, source)

    def checked(self, call: Invocation, draft: Draft, result: Result) -> Result:
        """A successful result as the caller gets it. Raise Failure if it breaks the contract."""
        if result.data.action_id != call.action_id:
            raise breach("the result is of another action")
        try:
            answer = strict_json.copy(result.data.result)
        except ValueError as error:
            raise breach(str(error)) from None
        if problem := schema_breach(self._descriptor, call.contract.output_schema, answer):
            raise breach(f"the result is malformed: {problem}")
        if call.makes_dataset:
            answer = self._with_dataset(call, draft, answer)
        elif call.contract.gives:
            count = draft.source.axes[0].length if draft.source and call.contract.name == "upload" else 0
            check_outcome(self._descriptor, call, answer, count)
        return result.model_copy(update={"data": Invoked(action_id=call.action_id, result=answer)})

    def note_core(self, operation: Operation, arguments: object, result: Result) -> None:
        """A reset ends every configuration, and a write to a channel's setting ends that channel's."""
        if operation.dispatched_at is None:
            return
        if operation.verb == "reset":
            self.lifecycle.reset(confirmed=result.ok)
        elif isinstance(arguments, WriteArguments):
            name, channels = arguments.parameter, self._descriptor.channels or ()
            if self._descriptor.by_name[name].semantic in ("setpoint", "configuration"):
                self.lifecycle.invalidate([each.id for each in channels if name in each.parameter_names])

    def _with_dataset(self, call: Invocation, draft: Draft, answer: Any) -> Any:
        # A vendor's result may hold its dataset anywhere.
        places = [((), answer)] if call.contract.gives else strict_json.walk(answer)
        claimed = [v for _, v in places if isinstance(v, dict) and v.keys() >= {"dataset_id", "variables"}]
        published = draft.published.to_dict() if draft.published else None
        if (call.contract.gives and not claimed) or any(manifest != published for manifest in claimed):
            raise Failure("PROTOCOL_ERROR", "C09: the result is not the dataset that was published")
        if not claimed or not draft.published:
            return answer
        draft.commit()  # If the derivation is refused, the dataset as it was measured stays as evidence.
        if declarations := self._descriptor.derived_variables:
            try:
                self._store.keep(derived := derive(draft.published, declarations))
            except DatasetError as error:
                raise Failure("PROTOCOL_ERROR", f"{error} (in {draft.published.dataset_id})") from None
            for manifest in claimed:
                manifest.update(derived.to_dict())
        return answer

    def _contract(self, name: str) -> Contract:
        return catalog_of(self._descriptor).actions.get(name, Contract("none"))

    def _source(self, call: Invocation) -> Dataset | None:
        """The dataset that an action works from, if it has one."""
        name, rule = call.input.get("dataset_id"), "C10"
        if isinstance(call.typed, inputs.Fetch | inputs.Decode | inputs.DecodeAnnotated):
            name, rule = self.lifecycle.acquisition(call).dataset_id, "C05"
        try:
            return self._store[name] if isinstance(name, str) else None
        except DatasetError:
            raise refusal(rule, f"this driver does not hold the dataset {strict_json.show(name)}") from None


def _latest(names: Iterable[str]) -> str:
    """Where there is none, the lifecycle's refusal of this name says what to do."""
    return ["(none)", *names][-1]
