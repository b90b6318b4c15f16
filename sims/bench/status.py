"""Describes a device's values, and its possible faults and signals, as JSON for the live page's forms."""

import json
import math
from typing import Any

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import ModelError
from virtual_bus.links.base import Endpoint

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def of_device(runner: DeviceRunner, endpoint: Endpoint) -> dict[str, Any]:
    return {
        **endpoint.as_json(),
        "values": {name: of_value(runner, name) for name in runner.values},
        "faults": [armed.describe() for armed in runner.faults.armed],
        "failure": runner.failure,
        # The live page shows these first. A model may inherit the list, yet lack some of the values in it.
        "main_values": [name for name in runner.spec.main_values if name in runner.values],
        "options_fed_by": runner.device.sources_of_options(),
    }


def of_value(runner: DeviceRunner, name: str) -> dict[str, Any]:
    """A value's current level, with facts such as its type and unit. Facts that do not apply are left out.

    Only a bool, int, float or str has a `type`, because no other value can be set from outside the model.
    A measured value is `overridden` if it was set to a constant from outside, and still has that level.
    """
    cell = runner.values.find(name)
    value, failure = cell.value, None
    try:
        level = _as_json(runner.get(name))
    except ModelError as error:
        level, failure = None, str(error)
    except (TypeError, ValueError, RecursionError):  # The value has a key that JSON forbids, or a cycle.
        level = repr(runner.get(name))
    # A device with no link, such as a plant, is there to be given values, so none counts as overridden.
    can_be_overridden = value.measured and runner.spec.has_link
    facts = {
        "failure": failure,
        "type": _JSON_TYPES.get(value.type),
        "read_only": name in runner.spec.fixed_values or None,
        "unit": value.unit,
        "minimum": value.minimum if abs(value.minimum) < math.inf else None,
        "maximum": value.maximum if abs(value.maximum) < math.inf else None,
        "choices": list(value.choices) or None,
        "signal": cell.setting if cell.is_driven else None,
        "fed_by": [leader.name for leader in cell.leaders if cell.is_driven] or None,
        "overridden": (can_be_overridden and cell.setting is not None and cell.setting == level) or None,
    }
    return {"value": level} | {key: fact for key, fact in facts.items() if fact is not None}


def _as_json(level: Any) -> Any:
    if type(level) in _JSON_TYPES and (type(level) is not float or math.isfinite(level)):
        return level
    # A model may hold anything, so a round trip turns what JSON lacks, NaN included, into strings.
    return json.loads(json.dumps(level, default=str), parse_constant=str)


def of_fault_kinds(runner: DeviceRunner) -> dict[str, Any]:
    """The kinds of fault that can act on this device, each with a summary and the keys that it takes."""
    return {kind: of_fault_kind(runner, kind) for kind in runner.faults.kinds() if not runner.cannot(kind)}


def of_fault_kind(runner: DeviceRunner, kind: str) -> dict[str, Any]:
    schema = runner.faults.kinds()[kind].model_json_schema()
    summary = runner.spec.faults.get(kind) or schema["description"].partition("\n")[0]
    keys = {key: _of_key(facts) for key, facts in schema["properties"].items() if key != "kind"}
    return {"summary": summary, "keys": keys}


def of_signal_kinds() -> dict[str, Any]:
    from virtual_bus.model.signals import SHAPES

    kinds = {}
    for kind, shape in SHAPES.items():
        schema = shape.model_json_schema()
        keys = {key: _of_key(facts) for key, facts in schema["properties"].items() if key != "signal"}
        kinds[kind] = {"summary": schema["description"].partition("\n")[0], "keys": keys}
    return kinds


def _of_key(schema: dict[str, Any]) -> dict[str, Any]:
    """What a form needs from a key's JSON schema. An optional key lists its own type first, and then null."""
    facts = {}
    if kind := schema.get("anyOf", [schema])[0].get("type"):
        facts["type"] = kind
    if "enum" in schema:
        facts["choices"] = schema["enum"]
    if "default" in schema:
        facts["default"] = schema["default"]
    return facts
