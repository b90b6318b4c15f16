"""Solves ordinary differential equations by Radau IIA of order 5, which suits stiff ones too.

A step is the cubic that meets the equations at three points. Its error is estimated from how far it misses
them at two others, so the estimate holds between the ends of a step as well.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.shapes import Array, hair
from virtual_bus.time.timeline import SECOND

Rates = Callable[[float, list[float]], list[float]]
"""Takes a time in nanoseconds and the states, and gives each state's rate per second."""

TOLERANCE = 1e-7
"""The error that one step may have, as a share of a state."""
LEAST_ERROR = 1e-12
"""The error that one step may have in any case."""

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.arange(1, 4)
_TO_CUBIC = np.linalg.inv(_NODES[:, None] ** _POWERS)
"""Turns the rises at the nodes into the coefficients of the cubic, from the first power up."""
_BUTCHER = np.linalg.inv((_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _TO_CUBIC)
# In the basis of the Butcher matrix's eigenvectors, Newton's method solves for each node apart.
_EIGENVALUES, _FROM_BASIS = np.linalg.eig(_BUTCHER)
_TO_BASIS = np.linalg.inv(_FROM_BASIS)
_REAL = int(np.argmin(np.abs(_EIGENVALUES.imag)))
_CHECKS = np.array([0, 0.4])
_RISE_AT_CHECKS = _CHECKS[:, None] ** _POWERS @ _TO_CUBIC
_SLOPE_AT_CHECKS = _POWERS * _CHECKS[:, None] ** (_POWERS - 1) @ _TO_CUBIC
_MOST_ITERATIONS = 7
_MOST_INVERSES = 16
_NUDGE = 1e-8
"""By what share a state is changed, to find how the rates depend on it."""


class Jacobian:
    """How the rates depend on the states. It serves for as long as Newton's method converges with it."""

    def __init__(self, rates: Rates, ns: float, states: Array, scales: Array) -> None:
        self.ns = ns
        self._inverses: dict[float, NDArray[np.complex128]] = {}
        present = np.array(rates(ns, states.tolist()))
        self._matrix = np.zeros((len(states), len(states)))
        for index, nudge in enumerate(_NUDGE * np.maximum(np.abs(states), scales)):
            slopes = []
            for change in (nudge, -nudge):
                nudged = states.copy()
                nudged[index] += change
                try:
                    slopes.append((rates(ns, nudged.tolist()) - present) / change)
                except (ValueError, ArithmeticError):  # The state is at the edge of what a formula can take.
                    slopes.append(np.zeros(len(states)))
            # The gentler side is taken, because the other may hold a jump.
            up, down = slopes
            self._matrix[:, index] = np.where(np.abs(up) < np.abs(down), up, down)

    def inverses(self, size_s: float) -> NDArray[np.complex128]:
        """Newton's three matrices, inverted, for steps of about this size."""
        size_s = float(f"{size_s:.6g}")
        if size_s not in self._inverses:
            if len(self._inverses) >= _MOST_INVERSES:
                self.forget_inverses()
            matrices = np.eye(len(self._matrix)) - size_s * _EIGENVALUES[:, None, None] * self._matrix
            self._inverses[size_s] = np.linalg.inv(matrices)
        return self._inverses[size_s]

    def forget_inverses(self) -> None:
        self._inverses.clear()


class Step(NamedTuple):
    start: float
    end: float
    cubic: Array
    """Four rows of coefficients, with a column for each state. The variable runs from 0 to 1."""
    size: float
    """The size for the next step, in nanoseconds."""
    jacobian: Jacobian

    def states_at(self, ns: float) -> Array:
        share = (ns - self.start) / (self.end - self.start)
        return np.dot([1, share, share * share, share**3], self.cubic)  # type: ignore[no-any-return]

    def state_at(self, index: int, ns: float) -> float:
        share = (ns - self.start) / (self.end - self.start)
        level, slope, square, cube = self.cubic[:, index].tolist()
        return float(level + share * (slope + share * (square + share * cube)))


class Attempt(NamedTuple):
    cubic: Array
    error: float
    """Up to 1, the step is good enough. It is infinite if Newton's method has not converged."""
    worst: int
    """The index of the state that has the greatest error."""


def attempt(
    rates: Rates, start: float, end: float, states: Array, floors: Array, jacobian: Jacobian
) -> Attempt:
    """Try one step. `floors` holds the error that each state may have however small the state is."""
    size_s = (end - start) / SECOND
    inverses = jacobian.inverses(size_s)
    # An input may jump at either end of the step, so the rates are taken a hair inside.
    inside = hair(end)
    nodes = [start + (end - start) * node for node in _NODES.tolist()[:2]] + [end - inside]
    rises = np.zeros((3, len(states)))
    previous = None
    for _ in range(_MOST_ITERATIONS):
        found = [rates(ns, trial) for ns, trial in zip(nodes, (states + rises).tolist(), strict=True)]
        misses = size_s * (_BUTCHER @ found) - rises
        changes = (_FROM_BASIS @ (inverses @ (_TO_BASIS @ misses)[:, :, None])[:, :, 0]).real
        rises += changes
        allowed = floors + TOLERANCE * np.maximum(np.abs(states), np.abs(states + rises[2]))
        moves = np.abs(changes).max(axis=0) / allowed
        if previous is not None and _has_converged(moves, previous):
            break
        previous = moves
    else:
        return Attempt(rises, math.inf, int(moves.argmax()))
    checks = start + inside, start + (end - start) * _CHECKS.item(1)
    found = [
        rates(ns, trial)
        for ns, trial in zip(checks, (states + _RISE_AT_CHECKS @ rises).tolist(), strict=True)
    ]
    defects = size_s * np.array(found) - _SLOPE_AT_CHECKS @ rises
    errors = np.abs(defects @ inverses[_REAL].T).max(axis=0) * _EIGENVALUES[_REAL].real / allowed
    worst = int(errors.argmax())
    return Attempt(np.concatenate([[states], _TO_CUBIC @ rises]), errors.item(worst), worst)


def _has_converged(moves: Array, previous: Array) -> bool:
    """Whether all later moves would add up to little. Each state is judged alone, as one may be stuck."""
    return bool(((moves <= 1e-5) | (moves * moves <= 0.03 * (previous - moves))).all())
