"""L-BFGS on stress. Its first step is SMACOF's, and it needs about a fifth as many."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .objective import Stress

PATIENCE = 3  # a single short step of L-BFGS does not show that it has converged


class Solution(NamedTuple):
    points: np.ndarray
    stress: float
    n_iter: int
    converged: bool


def minimize_stress(stress: Stress, start: np.ndarray, max_iter: int, eps: float) -> Solution:
    """Descend until the last few steps together gain less than ``eps`` of the squared targets."""
    first_value, first_gradient = stress(start)
    # In these variables the Guttman transform is a gradient step, at first of length 1.
    curvature = np.sqrt(2 * stress.row_weights)[:, None]
    length = float(np.linalg.norm(first_gradient / curvature))
    if length**2 <= 1e-24 * stress.total:
        return Solution(start, first_value, 1, True)
    stride = length / curvature

    def evaluate(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = (
            stress(start + stride * move.reshape(start.shape))
            if move.any()
            else (first_value, first_gradient)
        )
        return value / length**2, (gradient * stride).ravel() / length**2

    history = [first_value]

    def has_levelled() -> bool:
        return len(history) > PATIENCE and history[-1 - PATIENCE] - history[-1] < eps * stress.total

    def record(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun * length**2)
        if has_levelled():
            raise StopIteration

    limits = {"maxiter": max_iter, "maxfun": 25 * max_iter, "ftol": 0, "gtol": 0}
    result = minimize(
        evaluate, np.zeros(start.size), method="L-BFGS-B", jac=True, callback=record, options=limits
    )
    # Stopping short of the limit otherwise means that rounding allows no further descent.
    converged = has_levelled() or result.nit < max_iter
    points = start + stride * result.x.reshape(start.shape)
    return Solution(points, history[-1], max(result.nit, 1), converged)
