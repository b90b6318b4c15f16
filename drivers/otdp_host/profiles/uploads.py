"""The datasets that a generator's `upload` takes (C10)."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from otdp_host.datasets.elements import elements
from otdp_host.datasets.manifest import Dataset
from otdp_host.profiles.invocation import refusal


def waveform(dataset_id: str, samples: Iterable[float], sample_rate_hz: float) -> dict[str, Any]:
    """The manifest of some normalised samples."""
    if not sample_rate_hz > 0:
        raise ValueError("sample_rate_hz must be above zero")
    values, unknown = [float(sample) for sample in samples], {"status": "unknown"}
    steps = {"kind": "regular", "start": 0, "step": 1 / sample_rate_hz}
    variable = {"id": "amplitude", "quantity": "normalised_amplitude", "unit": "1", "dtype": "float64"}
    data = {"channel_ids": [], "dimensions": ["time"], "values": values, "status": "valid"}
    clock = {"domain_id": "caller", "timestamp_source": "unknown", "synchronisation": "unknown"}
    return dict.fromkeys(("configuration_id", "acquisition_id", "started_at")) | {
        "dataset_id": dataset_id,
        "kind": "waveform",
        "clock": clock | {"uncertainty_s": None},
        "axes": [
            {"id": "time", "quantity": "time", "unit": "s", "length": len(values), "coordinates": steps}
        ],
        "variables": [{**variable, **data, "uncertainty": unknown, "calibration": unknown}],
        "trigger": {"source": "unknown", "time_relative_s": None},
        "status": "complete",
        "context": {},
    }


def check_upload(dataset: Dataset, artifacts: Mapping[str, bytes]) -> None:
    variable = dataset.variables[0]
    shape = (dataset.kind, len(dataset.variables), len(dataset.axes), variable.dtype, variable.unit)
    if shape != ("waveform", 1, 1, "float64", "1"):
        raise refusal("C10", "an upload takes a waveform with one axis, and one float64 variable of unit 1")
    if (dataset.status, variable.status) != ("complete", "valid"):
        raise refusal("C10", "an upload takes only a complete and valid waveform")
    data = elements(variable, artifacts)
    samples = data if isinstance(data, list) else (sample for (sample,) in struct.iter_unpack("<d", data))
    if not all(-1 <= sample <= 1 for sample in samples):
        raise refusal("C10", "each sample of an upload must be from -1 to 1")
