"""The descriptor of §3, as typed objects.

Only the shape of each field is checked here; `admission` does the rest.
"""

import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from otdp_host.descriptor.connection import Connection
from otdp_host.descriptor.parameter import Parameter, Retry, SideEffect
from otdp_host.descriptor.pins import ConfigurationFile, Feature, Pin
from otdp_host.shapes import (
    CaptureFormat,
    Closed,
    Completion,
    Distinct,
    Extensible,
    Name,
    NonEmpty,
    Omittable,
    Positive,
    Text,
    Verb,
    Whole,
)

Version = Annotated[str, Field(pattern=r"^((0|[1-9][0-9]*)\.){2}(0|[1-9][0-9]*)$")]
# An entry point is `package.module:name`. The flags (?i-u) ignore case, and keep \w to ASCII.
EntryPoint = Annotated[str, Field(pattern=r"(?i-u)^[a-z_]\w*(\.[a-z_]\w*)*:[a-z_]\w*$")]
Permission = Literal["scoped_transport", "artifact_writer", "event_sink", "artifact_reader"]


class ExpectedIdentity(Extensible):
    strategy: Literal["scpi_idn", "uart_identity", "commissioned", "adapter"]
    manufacturer: Text
    model: Text
    firmware_policy: Literal["listed", "commissioned"]
    supported_firmware: Omittable[NonEmpty[Distinct[Text]]] = None


class Dependency(Extensible):
    distribution: Text
    version: Text


class Configuration(Closed):
    files: NonEmpty[Distinct[ConfigurationFile]]


class Adapter(Extensible):
    entry_point: EntryPoint
    api_version: Literal["1.1"]
    version: Version
    dependencies: list[Dependency]
    permissions: Distinct[Permission]
    configuration: Omittable[Configuration] = None


class Integration(Extensible):
    mode: Literal["declarative", "adapter"]
    adapter: Omittable[Adapter] = None


class Policy(Extensible):
    """How one verb behaves: its time limit, its side effect, and what its success proves."""

    timeout_ms: Positive
    side_effect: SideEffect
    retry: Retry
    cancellable: bool
    completion: Completion


class Policies(Extensible):
    identify: Policy
    read: Omittable[Policy] = None
    write: Omittable[Policy] = None
    self_test: Omittable[Policy] = None
    get_errors: Omittable[Policy] = None
    capture: Omittable[Policy] = None
    stream_subscribe: Omittable[Policy] = None
    stream_unsubscribe: Omittable[Policy] = None
    reset: Omittable[Policy] = None
    invoke: Omittable[Policy] = None


class SelfTest(Extensible):
    command: Text
    pass_response: Text


class ErrorQueue(Extensible):
    command: Text
    no_error_code: Whole[int]
    max_entries: Positive


class Diagnostics(Extensible):
    self_test: Omittable[SelfTest] = None
    errors: Omittable[ErrorQueue] = None


class CaptureLimits(Extensible):
    max_samples: Positive
    max_bytes: Positive


class StreamLimits(Extensible):
    min_interval_ms: Positive
    max_subscriptions: Positive


class Source(Extensible):
    title: Text
    reference: Text
    revision: Text


class VectorFile(Extensible):
    id: Text
    path: Text
    purpose: Text


class Provenance(Extensible):
    sources: NonEmpty[list[Source]]
    test_vectors: NonEmpty[list[VectorFile]]


class DerivedVariable(Closed):
    id: Name
    quantity: Text
    unit: Text
    expression: Annotated[Text, Field(max_length=256, pattern=r"^[a-z0-9_ .()*/+-]*$")]


class Channel(Closed):
    id: Name
    label: Text
    role: Literal[
        "source",
        "sink",
        "measure",
        "source_measure",
        "analogue_input",
        "digital_input",
        "digital_output",
        "configuration",
        "switch",
        "rf_input",
        "rf_port",
    ]
    quantities: NonEmpty[Distinct[Text]]
    parameter_names: Distinct[Name]


class ActionBinding(Closed):
    kind: Literal["adapter"]
    key: Text


class Action(Closed):
    binding: ActionBinding
    input_constraints: dict[str, Any]
    timeout_ms: Positive
    side_effect: SideEffect
    cancellable: bool
    retry: Retry


class Descriptor(Extensible):
    """What one type of device can do, and how to talk to it. `admit` makes a Descriptor from a file."""

    otdp_version: Literal["0.1.2", "0.2.0", "0.2.1", "0.2.2", "0.2.3", "0.2.4"]
    descriptor_version: Version
    id: Annotated[str, Field(pattern=r"^[a-z0-9]+(\.[a-z0-9-]+)+$")]
    display_name: Text
    description: Text
    identity: ExpectedIdentity
    integration: Integration
    transport: Connection
    capabilities: NonEmpty[Distinct[Verb]]
    operations: Policies
    parameters: list[Parameter]
    required_features: Distinct[Feature]
    provenance: Provenance
    diagnostics: Omittable[Diagnostics] = None
    capture_formats: Omittable[NonEmpty[Distinct[CaptureFormat]]] = None
    capture_limits: Omittable[CaptureLimits] = None
    stream_limits: Omittable[StreamLimits] = None
    derived_variables: Omittable[Distinct[DerivedVariable]] = None
    channels: Omittable[NonEmpty[list[Channel]]] = None
    profiles: Omittable[NonEmpty[Distinct[Text]]] = None
    contracts: Omittable[NonEmpty[list[Pin]]] = None
    actions: Omittable[NonEmpty[dict[str, Action]]] = None
    decoders: Omittable[NonEmpty[list[Pin]]] = None

    _text: str = PrivateAttr()
    _contract_documents: dict[str, Any] = PrivateAttr()
    _folder: Path | None = PrivateAttr()

    @classmethod
    def parse(
        cls, document: object, contract_documents: dict[str, Any] | None = None, folder: Path | None = None
    ) -> "Descriptor":
        """Check only the shape of a JSON document. `admit` checks its meaning too."""
        descriptor = cls.model_validate(document)
        descriptor.record_origin(document, contract_documents or {}, folder)
        return descriptor

    def record_origin(
        self, document: object, contract_documents: dict[str, Any], folder: Path | None
    ) -> None:
        """Keep the arguments of `parse`. They are not fields, since every field is a key of the document."""
        self._text = json.dumps(document)
        self._contract_documents = contract_documents
        self._folder = folder

    def to_dict(self) -> dict[str, Any]:
        """A fresh copy of the document as it was written, extensions included."""
        return dict(json.loads(self._text))

    @property
    def folder(self) -> Path | None:
        """Where the descriptor's file is, and so where its adapter is looked for first."""
        return self._folder

    @property
    def contract_documents(self) -> dict[str, Any]:
        """The JSON document of each entry of `contracts` that admission read, by the contract's ID."""
        return self._contract_documents

    @cached_property
    def channels_by_id(self) -> dict[str, Channel]:
        return {channel.id: channel for channel in self.channels or ()}

    @cached_property
    def by_name(self) -> dict[str, Parameter]:
        """The parameters, by name."""
        return {parameter.name: parameter for parameter in self.parameters}

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """The policy of each advertised verb."""
        return {verb: policy for verb, policy in self.operations if policy}

    @property
    def is_declarative_scpi(self) -> bool:
        return self.identity.strategy == "scpi_idn"

    def permits(self, permission: Permission) -> bool:
        """Whether the plugin has a permission. A declarative driver is host code, so it has them all."""
        return self.integration.adapter is None or permission in self.integration.adapter.permissions
