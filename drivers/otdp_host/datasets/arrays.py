"""From a dataset to numpy. This module is imported only when it is needed."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otdp_host.datasets.elements import DATATYPES, LOGIC_LEVELS, elements
from otdp_host.datasets.manifest import Axis, Dataset, Explicit, Variable

# For each datatype whose inline spelling numpy doesn't take: how to read it.
_READERS: dict[str, Any] = {
    "int64": int,
    "uint64": int,
    "logic": LOGIC_LEVELS.index,
    "complex128": lambda pair: complex(*pair),
}
_FILLERS = {"float64": np.nan, "complex128": complex(np.nan, np.nan), "string": ""}


@dataclass(frozen=True, eq=False)
class Array:
    """A variable, with an axis for each dimension of its values, or one of those axes."""

    id: str
    quantity: str
    unit: str
    values: NDArray[Any]
    axes: tuple["Array", ...] = ()


def arrays(dataset: Dataset, artifacts: Mapping[str, bytes]) -> dict[str, Array]:
    found = {}
    for variable in dataset.variables:
        axes = tuple(map(_axis, dataset.axes_of(variable)))
        values = _flat(variable, artifacts).reshape([len(axis.values) for axis in axes])
        found[variable.id] = Array(variable.id, variable.quantity, variable.unit, values, axes)
    return found


def as_npz(dataset: Dataset, artifacts: Mapping[str, bytes]) -> bytes:
    """What `numpy.load` reads: each variable and axis by its ID, and `manifest.json`."""
    variables, members = arrays(dataset, artifacts), {}
    for name, variable in variables.items():
        members[name] = np.ma.getdata(variable.values)
        if np.ma.is_masked(variable.values):
            members[f"{name}.mask"] = np.ma.getmaskarray(variable.values)
        members |= {f"{a.id}.axis" if a.id in variables else a.id: a.values for a in variable.axes}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", json.dumps(dataset.to_dict()))
        for name, values in members.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values, allow_pickle=False)
    return content.getvalue()


def _axis(axis: Axis) -> Array:
    points = axis.coordinates
    if isinstance(points, Explicit):
        return Array(axis.id, axis.quantity, axis.unit, np.array(points.values, float))
    return Array(
        axis.id, axis.quantity, axis.unit, points.start + np.arange(float(axis.length)) * points.step
    )


def _flat(variable: Variable, artifacts: Mapping[str, bytes]) -> NDArray[Any]:
    data, dtype = elements(variable, artifacts) or [None], DATATYPES[variable.dtype].numpy
    if isinstance(data, bytes):
        return np.frombuffer(data, dtype).copy()
    read, filler = _READERS.get(variable.dtype, lambda value: value), _FILLERS.get(variable.dtype, 0)
    values = np.array([filler if value is None else read(value) for value in data], dtype)
    if None in data and values.dtype.kind not in "fc":
        return np.ma.MaskedArray(values, [value is None for value in data])
    return values
