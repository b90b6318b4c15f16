"""Converts a dataset to numpy arrays. This module is imported only on demand, as numpy is slow to import."""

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

# Converters for the datatypes whose inline JSON values numpy can't take as they are.
_READERS: dict[str, Any] = {
    "int64": int,
    "uint64": int,
    "logic": LOGIC_LEVELS.index,
    "complex128": lambda pair: complex(*pair),
}
# The value that replaces a null element in an array. A datatype that is not listed uses 0.
_FILLERS = {"float64": np.nan, "complex128": complex(np.nan, np.nan), "string": ""}


@dataclass(frozen=True, eq=False)
class Array:
    """The values of a variable or of an axis. A variable's `axes` has one Array for each dimension."""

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
    """The dataset as a file for `numpy.load`: each variable and axis by its ID, and `manifest.json`."""
    variables = arrays(dataset, artifacts)
    members = {}
    for name, variable in variables.items():
        members[name] = np.ma.getdata(variable.values)
        if np.ma.is_masked(variable.values):
            members[f"{name}.mask"] = np.ma.getmaskarray(variable.values)
        for axis in variable.axes:
            key = f"{axis.id}.axis" if axis.id in variables else axis.id
            members[key] = axis.values
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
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
    """A variable's elements as a flat array. A null becomes NaN if the type has NaN, and is masked if not."""
    # A derived variable whose operand is missing has no elements. It becomes a single null.
    data = elements(variable, artifacts) or [None]
    dtype = DATATYPES[variable.dtype].numpy
    if isinstance(data, bytes):
        return np.frombuffer(data, dtype).copy()
    read = _READERS.get(variable.dtype, lambda value: value)
    filler = _FILLERS.get(variable.dtype, 0)
    values = np.array([filler if value is None else read(value) for value in data], dtype)
    if None in data and not np.issubdtype(values.dtype, np.inexact):
        return np.ma.MaskedArray(values, [value is None for value in data])
    return values
