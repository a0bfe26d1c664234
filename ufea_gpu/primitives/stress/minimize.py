"""L-BFGS on stress. Its first step is SMACOF's, and it needs about a fifth as many.

SciPy's L-BFGS-B takes no preconditioner, and wakes BLAS threads that halve the kernels' speed.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, TypeAlias

import numpy as np

from .monotone import OrdinalStress
from .objective import Stress

Objective: TypeAlias = Stress | OrdinalStress

HISTORY = 10
PATIENCE = 3  # a single short step does not show convergence
SHORTEST_STEP = 1e-4
MOST_PLAIN_STEPS = 300


class Solution(NamedTuple):
    points: np.ndarray
    stress: float
    n_iter: int
    converged: bool


class _Secant(NamedTuple):
    move: np.ndarray
    change: np.ndarray  # of the gradient
    curvature: float


def rescaled(stress: Objective, points: np.ndarray) -> np.ndarray:
    """Centre the points and match their spread to the targets'."""
    return (points - points.mean(axis=0)) * np.sqrt(stress.total / stress.spread(points))


def minimize_stress(
    stress: Objective, start: np.ndarray, max_iter: int, eps: float, is_rough: bool
) -> Solution:
    """Descend until the last few steps together gain less than ``eps`` of the squared targets.

    From a rough start, long steps leap into worse minima, so SMACOF's short ones go first.
    """
    guttman = 0.5 / stress.row_weights[:, None]  # the gradient step that is a Guttman transform
    is_plain = is_rough and isinstance(stress, Stress)
    secants: deque[_Secant] = deque(maxlen=HISTORY)
    points, (value, gradient) = start, stress(start)
    values = [value]
    for iteration in range(1, max_iter + 1):
        if is_plain:
            secants.clear()
        direction = _direction(gradient, secants, guttman)
        slope, step = _dot(direction, gradient), 1.0
        if slope >= -1e-28 * stress.total:
            return Solution(points, value, iteration, True)
        while True:
            new_value, new_gradient = stress(points + step * direction)
            if new_value <= value + 1e-4 * step * slope or step < SHORTEST_STEP:
                break
            step /= 3
        if new_value < value:
            move, change = step * direction, new_gradient - gradient
            if (curvature := _dot(move, change)) > 0:
                secants.append(_Secant(move, change, curvature))
            points, value, gradient = points + move, new_value, new_gradient
        else:  # a kink, or rounding: a plain step will tell
            secants.clear()
        values.append(value)
        # A nearly perfect fit has a stress near zero, so there the bar drops with it.
        negligible = eps * min(stress.total, 10 * np.sqrt(value * stress.total))
        if is_plain:
            is_plain = iteration < MOST_PLAIN_STEPS and values[-2] - value > eps * stress.total / 2
        elif len(values) > PATIENCE and values[-1 - PATIENCE] - value <= negligible:
            return Solution(points, value, iteration, True)
    return Solution(points, value, max_iter, False)


def _direction(gradient: np.ndarray, secants: deque[_Secant], guttman: np.ndarray) -> np.ndarray:
    """Nocedal's two-loop recursion."""
    direction, shares = -gradient, []
    for move, change, curvature in reversed(secants):
        shares.append(_dot(move, direction) / curvature)
        direction -= shares[-1] * change
    direction *= guttman
    if secants:
        _, change, curvature = secants[-1]
        direction *= curvature / _dot(change, guttman * change)
    for (move, change, curvature), share in zip(secants, reversed(shares), strict=True):
        direction += (share - _dot(change, direction) / curvature) * move
    return direction


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.einsum("ij,ij", left, right))  # not BLAS, whose threads would linger
