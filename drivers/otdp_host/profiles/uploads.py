"""Builds and checks the datasets that a function generator's `upload` action takes (OTDP rule C10)."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from otdp_host.datasets.elements import elements
from otdp_host.datasets.manifest import Dataset
from otdp_host.profiles.invocation import refusal


def waveform(dataset_id: str, samples: Iterable[float], sample_rate_hz: float) -> dict[str, Any]:
    """Build the manifest of a waveform dataset that holds these normalised samples."""
    if not sample_rate_hz > 0:
        raise ValueError("sample_rate_hz must be above zero")
    values = [float(sample) for sample in samples]
    steps = {"kind": "regular", "start": 0, "step": 1 / sample_rate_hz}
    axis = {"id": "time", "quantity": "time", "unit": "s", "length": len(values), "coordinates": steps}
    variable = {
        "id": "amplitude",
        "quantity": "normalised_amplitude",
        "unit": "1",
        "dtype": "float64",
        "channel_ids": [],
        "dimensions": ["time"],
        "values": values,
        "status": "valid",
        "uncertainty": {"status": "unknown"},
        "calibration": {"status": "unknown"},
    }
    return {
        "configuration_id": None,
        "acquisition_id": None,
        "started_at": None,
        "dataset_id": dataset_id,
        "kind": "waveform",
        "clock": {
            "domain_id": "caller",
            "timestamp_source": "unknown",
            "synchronisation": "unknown",
            "uncertainty_s": None,
        },
        "axes": [axis],
        "variables": [variable],
        "trigger": {"source": "unknown", "time_relative_s": None},
        "status": "complete",
        "context": {},
    }


def check_upload(dataset: Dataset, artifacts: Mapping[str, bytes]) -> None:
    """Raise Failure unless the dataset is one complete waveform whose samples are all from -1 to 1."""
    variable = dataset.variables[0]
    is_one_waveform = dataset.kind == "waveform" and len(dataset.variables) == 1 and len(dataset.axes) == 1
    if not is_one_waveform or variable.dtype != "float64" or variable.unit != "1":
        raise refusal("C10", "an upload takes a waveform with one axis, and one float64 variable of unit 1")
    if (dataset.status, variable.status) != ("complete", "valid"):
        raise refusal("C10", "an upload takes only a complete and valid waveform")
    data = elements(variable, artifacts)
    samples = data if isinstance(data, list) else (sample for (sample,) in struct.iter_unpack("<d", data))
    if not all(-1 <= sample <= 1 for sample in samples):
        raise refusal("C10", "each sample of an upload must be from -1 to 1")
