"""L-BFGS on stress. Its first step is SMACOF's, and it needs about a fifth as many."""

import math
from collections import deque
from typing import NamedTuple

from ...backends import Array, ops_for
from ...progress import tracked
from ..lbfgs import Lbfgs, Secant
from .stress import Stress

PATIENCE = 3  # a single short step does not show convergence
SHORTEST_STEP = 1e-4
MAX_SMACOF_STEPS = 300
ARMIJO_SHARE = 1e-4  # of the fall that a move's slope promises
FLAT_SLOPE = 1e-28  # of the squared targets


class Solution(NamedTuple):
    points: Array
    stress: float
    n_iter: int
    converged: bool


class _Trial(NamedTuple):
    points: Array
    stress: float
    secant: Secant


def minimize_stress(
    stress: Stress, start: Array, max_iter: int, eps: float, smacof_first: bool
) -> Solution:
    """Descend until the last few steps together gain less than ``eps`` of the squared targets.

    From a random or given start, long steps leap into worse minima, so SMACOF's go first.
    """
    backend = stress.backend
    total = stress.total
    first_value, gradient = stress(start)
    value = float(first_value)
    points = start
    # A gradient step with this preconditioner is a Guttman transform, which is SMACOF's step.
    guttman = backend.full(tuple(start.shape), 0.5) / stress.row_weights[:, None]
    lbfgs = Lbfgs(ops_for(backend), gradient, guttman)
    is_smacof = smacof_first and stress.is_metric
    earlier = deque([math.inf] * PATIENCE, maxlen=PATIENCE)
    converged = False

    for n_iter in tracked(range(1, max_iter + 1)):
        trial = _line_search(stress, lbfgs, points, value)
        if trial is None:
            converged = True
            break
        earlier.append(value)
        if trial.stress < value:
            points = trial.points
            value = trial.stress
            lbfgs.keep(trial.secant)
            lbfgs.advance(trial.secant)
        else:  # it is a kink, or rounding
            lbfgs.forget()

        if is_smacof:
            is_smacof = n_iter < MAX_SMACOF_STEPS and earlier[-1] - value > eps * total / 2
            if is_smacof:
                lbfgs.forget()
        # A nearly perfect fit has a stress near zero, so there the bar drops with it.
        elif earlier[0] - value <= eps * min(total, 10 * math.sqrt(max(value, 0.0) * total)):
            converged = True
            break
    return Solution(points, value, n_iter, converged)


def _line_search(stress: Stress, lbfgs: Lbfgs, points: Array, value: float) -> _Trial | None:
    """Shorten the move until it meets Armijo's condition; None if there is no slope."""
    step = 1.0
    while True:
        move, moved, slope = lbfgs.trial(points, step)
        if slope >= -FLAT_SLOPE * stress.total * step:
            return None
        new_value, gradient = stress(moved)
        secant = lbfgs.measure(move, gradient)
        trial = _Trial(moved, float(new_value), secant)
        if trial.stress <= value + ARMIJO_SHARE * slope or step < SHORTEST_STEP:
            return trial
        step /= 3
