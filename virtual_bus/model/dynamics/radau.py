"""Solves ordinary differential equations by Radau IIA of order 5, which suits stiff ones too.

A step is the cubic that satisfies the equations at three points. Its error is estimated from how far it
misses the equations at two other points, so the estimate holds between the ends of a step as well.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from virtual_bus.model.shapes import Array, hair
from virtual_bus.time.timeline import SECOND

Rates = Callable[[float, list[float]], list[float]]
"""Takes a time in nanoseconds and the states, and gives each state's rate per second."""

TOLERANCE = 1e-7
"""The error that one step may have, as a share of a state."""

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.arange(1, 4)
_TO_CUBIC = np.linalg.inv(_NODES[:, None] ** _POWERS)
"""Turns the rises at the nodes into the coefficients of the cubic, from the first power up."""
_TO_WHOLE_CUBIC = np.concatenate([np.zeros((1, 3)), _TO_CUBIC])
_BUTCHER = np.linalg.inv((_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _TO_CUBIC)
_EIGENVALUES, _EIGENVECTORS = np.linalg.eig(_BUTCHER)
_, _REAL, _COMPLEX = _EIGENVALUES.imag.argsort()
"""Where the real eigenvalue is, and one of the complex pair. The other gives only the conjugate."""
_PROJECTIONS = [np.outer(*pair) for pair in zip(_EIGENVECTORS.T, np.linalg.inv(_EIGENVECTORS), strict=True)]
_BLOCK_WEIGHTS = np.array(
    [_PROJECTIONS[_REAL].real, 2 * _PROJECTIONS[_COMPLEX].real, -2 * _PROJECTIONS[_COMPLEX].imag]
)
"""How much of a real inverse, and of a complex inverse's two parts, is in each block of Newton's matrix."""
_CHECKS = np.array([0, 0.4])
_RISE_AT_CHECKS = _CHECKS[:, None] ** _POWERS @ _TO_CUBIC
_SLOPE_AT_CHECKS = _POWERS * _CHECKS[:, None] ** (_POWERS - 1) @ _TO_CUBIC
_MOST_ITERATIONS = 7
_MOST_INVERSES = 16
_NUDGE = 1e-8
"""By what share a state is changed, to find how the rates depend on it."""


class Jacobian:
    """How the rates depend on the states. It is kept for as long as Newton's method converges with it."""

    def __init__(self, rates: Rates, ns: float, states: Array, scales: Array) -> None:
        self.ns = ns
        self._inverses: dict[float, Any] = {}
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
        self.own_rates = np.abs(self._matrix.diagonal())
        """For each state, one over its own time constant in seconds."""

    def inverses(self, size_s: float) -> tuple[Array, Array]:
        """Two matrices for steps of about this size: one gives Newton's moves, and one a step's errors."""
        size_s = float(f"{size_s:.6g}")
        if size_s not in self._inverses:
            if len(self._inverses) >= _MOST_INVERSES:
                self.forget_inverses()
            self._inverses[size_s] = _inverses(size_s * self._matrix)
        return self._inverses[size_s]  # type: ignore[no-any-return]

    def forget_inverses(self) -> None:
        self._inverses.clear()


def _inverses(scaled_jacobian: Array) -> tuple[Array, Array]:
    """Return the inverse of Newton's matrix, and a matrix that damps stiff states in the error's estimate.

    Newton's equations have three unknowns for each state. Along the eigenvectors of `_BUTCHER`, they fall
    apart into a real and a complex system with one unknown for each state, which take a fifth of the work to
    invert.
    """
    states = len(scaled_jacobian)
    damping = _EIGENVALUES[_REAL].real
    real = np.linalg.inv(np.eye(states) - damping * scaled_jacobian)
    pair = np.linalg.inv(np.eye(states) - _EIGENVALUES[_COMPLEX] * scaled_jacobian)
    blocks = np.tensordot(_BLOCK_WEIGHTS, np.array([real, pair.real, pair.imag]), (0, 0))
    return blocks.swapaxes(1, 2).reshape(3 * states, 3 * states), damping * real.T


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
    """The error, as a share of what is allowed. It is infinite if Newton's method has not converged."""
    worst: int
    """The index of the state that has the greatest error."""


def attempt(
    rates: Rates, start: float, end: float, states: Array, floors: Array, jacobian: Jacobian
) -> Attempt:
    """Try one step. `floors` holds the error that each state may have however small the state is."""
    size = end - start
    size_s = size / SECOND
    to_moves, to_errors = jacobian.inverses(size_s)
    weights = size_s * _BUTCHER
    # An input may jump at either end of the step, so the rates are taken a hair inside.
    inside = hair(end)
    nodes = start + size * _NODES.item(0), start + size * _NODES.item(1), end - inside

    def iterate(rises: Array) -> Array:
        found = list(map(rates, nodes, (states + rises).tolist()))
        return to_moves.dot((weights.dot(found) - rises).ravel()).reshape(3, -1)  # type: ignore[no-any-return]

    rises = iterate(np.zeros((3, len(states))))
    allowed = floors + TOLERANCE * np.abs(states)
    previous = np.abs(rises).max(axis=0)
    allowed += TOLERANCE * previous
    for _ in range(_MOST_ITERATIONS):
        changes = iterate(rises)
        rises += changes
        moves = np.abs(changes).max(axis=0)
        if _has_converged(moves, previous, allowed):
            break
        previous = moves
    else:
        return Attempt(rises, math.inf, int((moves / allowed).argmax()))
    checks = start + inside, start + size * _CHECKS.item(1)
    found = list(map(rates, checks, (states + _RISE_AT_CHECKS.dot(rises)).tolist()))
    defects = size_s * np.array(found) - _SLOPE_AT_CHECKS.dot(rises)
    allowed = floors + TOLERANCE * np.maximum(np.abs(states), np.abs(states + rises[2]))
    errors = np.abs(defects.dot(to_errors)) / allowed
    worst = int(errors.argmax())
    cubic = _TO_WHOLE_CUBIC.dot(rises)
    cubic[0] = states
    return Attempt(cubic, errors.item(worst), worst % len(states))


def _has_converged(moves: Array, previous: Array, allowed: Array) -> bool:
    """Whether all further corrections by Newton's method would add up to little.

    Each state is judged alone, because one may have stopped converging while the others go on.
    """
    is_negligible = moves <= 1e-5 * allowed
    return bool(
        is_negligible.all() or (is_negligible | (moves**2 <= 0.03 * allowed * (previous - moves))).all()
    )
