"""Builds the manifests of datasets (OTDP §14), and publishes them through the host."""

import struct
from typing import Any

from otdp_classes.scpi import Json, ScpiAdapter

_MOST_INLINE = 4096
"""A variable with more values than this is published as a binary artifact, if it is float64 with no gaps."""
UNITS = {
    "voltage": "V",
    "current": "A",
    "power": "W",
    "resistance": "Ohm",
    "capacitance": "F",
    "frequency": "Hz",
    "temperature": "K",
    "time": "s",
}


def variable(
    name: str,
    quantity: str,
    channel: str,
    values: list[Any],
    axis: str = "",
    why: str = "out of range",
    **more: Any,
) -> Json:
    """Build one variable of a manifest. `more` adds keys to the variable, or overrides its default keys.

    None in `values` stands for a value that could not be measured, and `why` is the reason.
    """
    missing = values.count(None)
    quality = {"status": "invalid" if missing == len(values) else "partial", "status_reason": why}
    return {
        "id": name,
        "quantity": quantity,
        "unit": UNITS.get(quantity, "1"),
        "dtype": "float64",
        "channel_ids": [channel],
        "dimensions": [axis] if axis else [],
        "values": values,
        "uncertainty": {"status": "unknown"},
        "calibration": {"status": "unknown"},
        **(quality if missing else {"status": "valid"}),
        **more,
    }


def axis(quantity: str, length: int, start: float = 0, step: float = 1, name: str = "") -> Json:
    """An evenly spaced axis of a manifest. Its ID is `name`, or else the quantity."""
    unit = UNITS.get(quantity, "1")
    coordinates = {"kind": "regular", "start": start, "step": step}
    return {
        "id": name or quantity,
        "quantity": quantity,
        "unit": unit,
        "length": length,
        "coordinates": coordinates,
    }


async def publish(adapter: ScpiAdapter, given: Json, variables: list[Json], **fields: Any) -> Json:
    """Publish a dataset, and return its manifest. Its kind is `scalar_set`, unless `fields` give another.

    A long variable becomes an artifact (a binary payload outside the manifest) only if it is float64 and none
    of its values is missing.
    """
    services = adapter.services
    context = adapter.context
    for each in variables:
        if len(each["values"]) > _MOST_INLINE and (each["dtype"], each["status"]) == ("float64", "valid"):
            data = struct.pack(f"<{len(each['values'])}d", *each["values"])
            del each["values"]
            name = await services.payload_create("f64le", len(data), context)
            await services.payload_append(name, data, context)
            each["artifact"] = await services.payload_finalise(name, context)
    clock = {
        "domain_id": "host",
        "timestamp_source": "host",
        "synchronisation": "unknown",
        "uncertainty_s": None,
    }
    manifest = {
        "dataset_id": context.dataset_id,
        "kind": "scalar_set",
        "status": "complete",
        **{key: given.get(key) for key in ("configuration_id", "acquisition_id")},
        "started_at": services.utc_now(),
        "clock": clock,
        "axes": [],
        "variables": variables,
        "trigger": {"source": "unknown", "time_relative_s": None},
        "context": {},
    }
    published: Json = await services.dataset_publish(manifest | fields, context)
    return published
