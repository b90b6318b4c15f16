"""The requests that a descriptor's actions call for (OTDP §14), each with the requests that must come first.

An action's inputs come from the driver package's test vectors and from our own examples. The examples are
adjusted to fit the descriptor's constraints.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from otdp_host.admission.classes import FAILURE
from otdp_host.admission.package import first_bytes
from otdp_host.operation import Failure
from otdp_host.profiles.catalog import catalog_of
from otdp_host.requests import checked_arguments
from otdp_host.strict_json import walk
from sims.otdp.conformance.examples import examples, fitted
from sims.otdp.conformance.script import Request
from sims.otdp.conformance.subject import Subject

Json = dict[str, Any]

_MOST_INPUTS = 3
_ISSUED = ("configuration_id", "acquisition_id")
"""The input fields whose values the host issues."""
CONFIGURES = ("configure", "configure_sweep")
MOST_VECTOR_BYTES = 16 << 20


def action_name(request: Request) -> str:
    """The request's action, such as `fetch`. It is empty for a core verb and for a vendor's action."""
    return standard_name(request.arguments.get("action_id", ""))


def standard_name(action: str) -> str:
    """Return `fetch` for `otdp.daq.fetch/1.0.0`. Return "" for a vendor's action, which we can't judge."""
    return action.partition("/")[0].rpartition(".")[2] if action.startswith("otdp.") else ""


def action_requests(subject: Subject) -> Iterator[Request]:
    catalog = catalog_of(subject.descriptor)
    classes: dict[str, dict[str, list[Request]]] = {}
    for action in subject.descriptor.actions or ():
        requests = [_request(action, given) for given in _inputs(subject, action)]
        contract = catalog.actions[action]
        classes.setdefault(contract.device_class, {})[contract.name or action] = requests
    for by_name in classes.values():
        yield from _in_order(by_name)


def _request(action: str, given: Json, previous: Request | None = None) -> Request:
    needs = (*previous.needs, previous) if previous else ()
    return Request("invoke", {"action_id": action, "input": given}, optional=True, needs=needs)


def _in_order(by_name: dict[str, list[Request]]) -> Iterator[Request]:
    """The requests of one device class, each linked to the requests that must come before it."""

    def after(name: str, earlier: list[Request], **wanted: Any) -> list[Request]:
        """The named action's requests with the `wanted` input, each made to follow `earlier[0]`.

        If `earlier[0]` names channels, a request that names any other channel is left out.
        """
        if not earlier:
            return []
        previous = earlier[0]
        prepared = _channels(previous.arguments["input"])
        requests = []
        for request in by_name.get(name, ()):
            given = request.arguments["input"]
            is_wanted = all(given.get(key) == value for key, value in wanted.items())
            if is_wanted and (not prepared or _channels(given) <= prepared):
                requests.append(_request(request.arguments["action_id"], given, previous))
        return requests

    def triggered_by(kind: str) -> list[Request]:
        configures = (each for name in CONFIGURES for each in by_name.get(name, ()))
        return [each for each in configures if each.arguments["input"].get("trigger", {}).get("kind") == kind]

    configured = by_name.get("configure", [])
    enabled = after("output", configured, enabled=True)
    armed = after("arm", triggered_by("immediate"))
    waiting = after("arm", triggered_by("software"))
    triggered = after("trigger", waiting)
    fetched = after("fetch", armed or triggered)
    chained = {
        "output": [*enabled, *after("output", enabled, enabled=False)],
        "measure": after("measure", enabled or configured),
        "arm": [*armed, *waiting],
        "trigger": triggered,
        "fetch": fetched,
        "abort": after("abort", waiting or armed),
        **{name: after(name, fetched) for name in ("decode", "decode_annotated")},
        **{name: after(name, by_name.get("route", [])) for name in ("open_all", "read_routes")},
    }
    for name, requests in by_name.items():
        yield from chained.get(name, requests)


def _channels(given: Json) -> set[str]:
    named = [given.get("channel"), *given.get("channels", ())]
    return {each for each in named if isinstance(each, str)}


def _inputs(subject: Subject, action: str) -> list[Json]:
    """Return a few distinct inputs for the action, all of which the host accepts.

    An action that takes a trigger gets inputs with an immediate trigger and with a software trigger.
    """
    descriptor = subject.descriptor
    assert descriptor.actions
    ours = [
        fitted(each, descriptor.actions[action].input_constraints) for each in examples(descriptor, action)
    ]
    theirs = [*_from_vectors(subject, action)]
    # Later requests build on the first input. A vector's input goes first only if it sets no cutoff voltage:
    # an electronic load with a cutoff turns on only when a source is connected, and the model may have no
    # source. Our own examples set no cutoff.
    first = [each for each in theirs if not each.get("min_voltage_v")][:1]
    found = [*first, *ours, *theirs]
    if found and "trigger" in found[0]:
        kinds = ("immediate", "software")
        found = [*(each | {"trigger": {"kind": kind}} for each in found[:2] for kind in kinds), *found]
    takes = catalog_of(descriptor).actions[action].takes
    # The IDs that the host issues are removed from each input. A placeholder stands in for them only while
    # the input is checked.
    ids = dict.fromkeys(takes.model_fields.keys() & _ISSUED if takes else (), "an-id")
    accepted: dict[str, Json] = {}
    for given in found:
        given = {key: value for key, value in given.items() if not (takes and key in _ISSUED)}
        with suppress(Failure):
            checked_arguments(descriptor, "invoke", {"action_id": action, "input": given | ids})
            accepted.setdefault(json.dumps(given, sort_keys=True), given)
    return [*accepted.values()][:_MOST_INPUTS]


def _from_vectors(subject: Subject, action: str) -> Iterator[Json]:
    """The action's inputs in the package's vectors.

    OTDP gives vectors no format, so any object with the action's ID and an input counts, unless its vector
    also describes a failure.
    """
    if standard_name(action) in ("arm", "fetch", "output"):
        # These use only our own examples: a 10 s limit for `arm`, a complete dataset for `fetch`, and both on
        # and off for `output`. A vector's input might time out, accept partial data, or crowd those out.
        return
    for file in subject.descriptor.provenance.test_vectors:
        with suppress(ValueError):
            nodes = dict(walk(json.loads(first_bytes(subject.folder, file.path, MOST_VECTOR_BYTES))))
            for place, node in nodes.items():
                if not isinstance(node, dict) or node.get("action_id") != action:
                    continue
                given = node.get("input")
                # A `waveform_id` names an earlier upload, which our run has not made.
                if not isinstance(given, dict) or "waveform_id" in given:
                    continue
                # If the node is a request's arguments, the whole vector is the object that holds the request.
                vector = nodes[place[:-2]] if place[-2:] == ("request", "arguments") else node
                if not FAILURE.search(json.dumps(vector).encode()):
                    yield given
