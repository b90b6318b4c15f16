"""The steps of `invoke` that come before an adapter is called, and after it has answered."""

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
    """Prepares and checks the actions of one driver."""

    def __init__(self, descriptor: Descriptor, store: Store, new_id: Callable[[str], str]) -> None:
        self._descriptor = descriptor
        self._store = store
        self._new_id = new_id
        self.lifecycle = Lifecycle(descriptor)

    def with_new_ids(self, arguments: Any) -> Any:
        """Give a `configure` a new configuration ID, or an `arm` a new acquisition ID, if it has none."""
        if not isinstance(arguments, dict) or not isinstance(arguments.get("input"), dict):
            return arguments
        takes = self._contract(str(arguments.get("action_id"))).takes or inputs.Input
        for shape, kind in ((inputs.Configure, "configuration"), (inputs.Arm, "acquisition")):
            if issubclass(takes, shape) and f"{kind}_id" not in arguments["input"]:
                return arguments | {"input": {f"{kind}_id": self._new_id(kind)} | arguments["input"]}
        return arguments

    def spelt_out(self, name: str, given: dict[str, Any]) -> dict[str, Any]:
        """The full arguments of `invoke` for an action's short name, such as "measure", and its input.

        The current configuration or acquisition ID, and the limits of a fetch, are added unless they are
        given.
        """
        actions = self._descriptor.actions or {}
        # Both `measure` and `dmm.measure` match `otdp.dmm.measure/1.0.0`.
        matches = [each for each in actions if f".{each.partition('/')[0]}".endswith(f".{name}")]
        name = matches[0] if len(matches) == 1 else name
        contract = self._contract(name)
        implied: dict[str, Any] = {}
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
            constraints = actions[name].input_constraints.get("properties", {}) if name in actions else {}
            limit = constraints.get("max_bytes")
            most = limit.get("maximum") if isinstance(limit, dict) else None
            implied |= {"max_bytes": int(most or MAX_ARTIFACT_BYTES), "allow_partial": False}
        arguments: dict[str, Any] = self.with_new_ids({"action_id": name, "input": implied | given})
        return arguments

    def retained(self, call: Invocation) -> Invoked | None:
        """The stored answer if `call` repeats a fetch, or else None.

        A repeated fetch does not ask the device again (OTDP rule C07).
        """
        if not isinstance(call.typed, inputs.Fetch) or not (dataset := self._source(call)):
            return None
        measured = [variable for variable in dataset.variables if not variable.derivation]
        size = byte_count(dataset.model_copy(update={"variables": measured}))
        if size > call.typed.max_bytes:
            raise Failure("RESOURCE_LIMIT", f"M11: the dataset needs max_bytes of {size}")
        return Invoked(action_id=call.action_id, result=dataset.to_dict())

    def begin(self, call: Invocation, operation: Operation, now: float) -> Draft:
        """Return the draft through which the action reads and publishes data.

        Raise Failure if the action may not run.
        """
        self.lifecycle.check(call, now)
        source = self._source(call)
        if source and isinstance(call.typed, inputs.Upload):
            check_upload(source, self._store.artifacts)
        operation.dataset_id = self._new_id("dataset") if call.makes_dataset else None
        quota = call.typed.max_bytes if isinstance(call.typed, inputs.Fetch) else MAX_ARTIFACT_BYTES
        check = partial(check_answer, call, self.lifecycle)
        return Draft(self._store, operation.dataset_id, quota, check, source)

    def checked(self, call: Invocation, draft: Draft, result: Result) -> Result:
        """Return a successful result in its final form, or raise Failure if it breaks the contract."""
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
        elif call.contract.gives:  # Only a standard action declares what it gives.
            uploaded_samples = 0
            if draft.source and call.contract.name == "upload":
                uploaded_samples = draft.source.axes[0].length
            check_outcome(self._descriptor, call, answer, uploaded_samples)
        return result.model_copy(update={"data": Invoked(action_id=call.action_id, result=answer)})

    def note_core(self, operation: Operation, arguments: object, result: Result) -> None:
        """Take account of a core verb, which is any verb other than `invoke`.

        A reset ends every configuration, and a write to a channel's setting ends that channel's
        configuration.
        """
        if operation.dispatched_at is None:
            return
        if operation.verb == "reset":
            self.lifecycle.reset(confirmed=result.ok)
        elif isinstance(arguments, WriteArguments):
            name = arguments.parameter
            channels = self._descriptor.channels or ()
            if self._descriptor.by_name[name].semantic in ("setpoint", "configuration"):
                self.lifecycle.invalidate([each.id for each in channels if name in each.parameter_names])

    def _with_dataset(self, call: Invocation, draft: Draft, answer: Any) -> Any:
        """Check that the answer holds the published dataset, store the dataset, and add derived variables."""
        # A standard action's result is its dataset. A vendor's result may hold the dataset at any depth.
        is_standard = call.contract.gives is not None
        values = [answer] if is_standard else [value for _, value in strict_json.walk(answer)]
        claimed = [
            value
            for value in values
            if isinstance(value, dict) and value.keys() >= {"dataset_id", "variables"}
        ]
        published = draft.published.to_dict() if draft.published else None
        if (is_standard and not claimed) or any(manifest != published for manifest in claimed):
            raise Failure("PROTOCOL_ERROR", "C09: the result is not the dataset that was published")
        if not claimed or not draft.published:
            return answer
        draft.commit()  # If the derivation is refused, the dataset as it was measured stays as evidence.
        if declarations := self._descriptor.derived_variables:
            try:
                derived = derive(draft.published, declarations)
                self._store.keep(derived)
            except DatasetError as error:
                raise Failure("PROTOCOL_ERROR", f"{error} (in {draft.published.dataset_id})") from None
            for manifest in claimed:
                manifest.update(derived.to_dict())
        return answer

    def _contract(self, name: str) -> Contract:
        return catalog_of(self._descriptor).actions.get(name, Contract(side_effect="none"))

    def _source(self, call: Invocation) -> Dataset | None:
        """The dataset that an action works from, if it has one."""
        name = call.input.get("dataset_id")
        rule = "C10"
        if isinstance(call.typed, inputs.Fetch | inputs.Decode | inputs.DecodeAnnotated):
            name = self.lifecycle.acquisition(call).dataset_id
            rule = "C05"
        try:
            return self._store[name] if isinstance(name, str) else None
        except DatasetError:
            raise refusal(rule, f"this driver does not hold the dataset {strict_json.show(name)}") from None


def _latest(names: Iterable[str]) -> str:
    """The last ID in `names`, or else "(none)", which `Lifecycle` refuses with advice on what to do."""
    found = list(names)
    return found[-1] if found else "(none)"
