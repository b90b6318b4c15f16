"""Checks that the samples and the axes that a driver publishes are those that the model sent."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from otdp_host.datasets.arrays import Array
from sims.otdp.conformance.trace import Act, heard

_TOLERANCE = 1e-3
"""How far a published sample may be from the one sent, as a share of the largest sample."""
_AXIS_TOLERANCE = 0.01
"""How far a point of an axis may be from the true one, as a share of the step between points."""
_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def difference(act: Act) -> str | None:
    """Say how the published samples differ from those sent, or return None if they agree."""
    if not act.main or not act.main.sends:  # The step's own call sent the device nothing.
        return None
    # The model has not said which samples it sent, so they are taken from the text of its reply.
    if act.captured and act.published and not act.sent_samples:
        return _unlike_the_wire(act, act.published["capture"].values)
    for name, sent in act.sent_samples.items():
        problems = [_wrong(act, name, np.asarray(sent), each) for each in _candidates(act, name)]
        if problems and all(problems):
            return problems[0]
    return None


def unchecked(act: Act) -> Iterator[str]:
    """Name each published variable and axis for which the model supplies no samples or points to compare."""
    for variable in act.published.values():
        names = [
            name
            for name, sent in act.sent_samples.items()
            if variable in _candidates(act, name) and not _wrong(act, name, np.asarray(sent), variable)
        ]
        if not names:
            yield variable.id
        if not any(name in act.sent_axes for name in names):
            yield from (f"the {axis.quantity} axis" for axis in variable.axes if axis.quantity != "index")


def _candidates(act: Act, name: str) -> list[Array]:
    """Return the published variables that could hold the samples which the model sent under `name`.

    Each word of a name is a channel, a quantity or a variable's ID. A single word that is none of these may
    stand for any variable.
    """
    words = set(name.split())
    own = [
        each for each in act.published.values() if words <= {each.id, each.quantity, *act.channels[each.id]}
    ]
    return own if own or len(words) > 1 else [*act.published.values()]


def _wrong(act: Act, name: str, sent: Any, variable: Array) -> str | None:
    published = variable.values.ravel()
    if act.is_partial:
        sent = sent[: len(published)]
    if len(published) != len(sent):
        return f"the model has {len(sent)} samples for {name}, but the driver published {len(published)}"
    if not _agree(published, sent):
        return f"the model sent {_shown(sent)} for {name}, but the driver published {_shown(published)}"
    if name not in act.sent_axes or len(variable.axes) != 1:
        return None
    (axis,) = variable.axes
    unit, points = act.sent_axes[name]
    points = np.asarray(points)[: len(published)]
    step = np.ptp(points) / (len(points) - 1) if len(points) > 1 else abs(points).max(initial=0)
    if axis.unit == unit and np.allclose(axis.values, points, rtol=1e-9, atol=_AXIS_TOLERANCE * step):
        return None
    return (
        f"the model took {name} at {_shown(points)} {unit},"
        f" but the driver's axis is {_shown(axis.values)} {axis.unit}"
    )


def _agree(published: Any, sent: Any) -> bool:
    """Whether two arrays agree within `_TOLERANCE`.

    A sample that is not finite, such as an overload, must be published as missing. A driver may call any
    other sample missing too, as it may know that the sample was clipped.
    """
    if published.dtype.kind not in "fciub":  # numpy's codes for float, complex, integer, unsigned and boolean
        return False
    known = ~np.ma.getmaskarray(published) & ~np.isnan(np.ma.getdata(published))
    if not np.isfinite(sent[known]).all():
        return False
    # Multiplying by 1.0 makes floats of integers, whose difference could wrap around.
    errors = abs(np.ma.getdata(published)[known] * 1.0 - sent[known])
    return bool(np.all(errors <= _TOLERANCE * abs(sent[known] * 1.0).max(initial=0)))


def _unlike_the_wire(act: Act, published: Any) -> str | None:
    """Say how the published samples differ from the numbers in a text reply, or return None.

    The numbers may be in any unit, so both series are scaled to the same span before they are compared.
    """
    assert act.main
    text = max(map(heard, act.main.operation.transfers), key=len)
    sent = np.array([*map(float, _NUMBER.findall(text))])
    # No comparison is possible unless the longest reply is text with one finite number for each sample, and
    # those numbers vary. `np.ptp` is the largest number minus the smallest.
    if len(sent) != len(published) or not text.isascii() or not np.isfinite(sent).all() or not np.ptp(sent):
        return None
    if np.ptp(published) and _agree(_normalised(published), _normalised(sent)):
        return None
    return f"the reply has {_shown(sent)}, but the driver published {_shown(published)}"


def _normalised(samples: Any) -> Any:
    """The samples, scaled to run from 0 to 1."""
    return (samples - samples.min()) / np.ptp(samples)


def _shown(samples: Any) -> str:
    return np.array2string(np.asarray(samples), precision=5, threshold=6, max_line_width=1000)
