"""L-BFGS on stress. Its first step is SMACOF's, and it needs about a fifth as many."""

import math
from collections import deque
from typing import NamedTuple

from ...backends import Array, ops_for
from ...progress import tracked
from ..lbfgs import Lbfgs, Secant
from .starts import Start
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


class Stopping(NamedTuple):
    """A descent ends when its last few steps together gain less than ``eps`` of the scale."""

    max_iter: int
    eps: float
    fine_share: float  # of the squared targets, that is the scale


def lowest_minimum(stress: Stress, starts: list[Start], stopping: Stopping) -> Solution:
    """Descend from each start. Of minima within the stopping rule of each other, keep the first."""
    best = minimize_stress(stress, starts[0], stopping)
    for start in starts[1:]:
        other = minimize_stress(stress, start, stopping)
        if other.stress < best.stress - stopping.eps * stopping.fine_share * stress.total:
            best = other
    return best


def minimize_stress(stress: Stress, start: Start, stopping: Stopping) -> Solution:
    """From a random or given start, long steps leap into worse minima, so SMACOF's go first."""
    backend = stress.backend
    max_iter, eps, fine_share = stopping
    total = stress.total * fine_share
    points = start.points
    first_value, gradient = stress(points)
    value = float(first_value)
    # A gradient step with this preconditioner is a Guttman transform, which is SMACOF's step.
    guttman = backend.full(tuple(points.shape), 0.5) / stress.row_weights[:, None]
    lbfgs = Lbfgs(ops_for(backend), gradient, guttman)
    is_smacof = start.is_rough and stress.is_metric
    earlier = deque([math.inf] * PATIENCE, maxlen=PATIENCE)
    converged = False

    for n_iter in tracked(range(1, max_iter + 1)):
        trial = _line_search(stress, lbfgs, points, value, FLAT_SLOPE * total)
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


def _line_search(
    stress: Stress, lbfgs: Lbfgs, points: Array, value: float, flat: float
) -> _Trial | None:
    """Shorten the move until it meets Armijo's condition; None if there is no slope."""
    step = 1.0
    while True:
        move, moved, slope = lbfgs.trial(points, step)
        if slope >= -flat * step:
            return None
        new_value, gradient = stress(moved)
        secant = lbfgs.measure(move, gradient)
        trial = _Trial(moved, float(new_value), secant)
        if trial.stress <= value + ARMIJO_SHARE * slope or step < SHORTEST_STEP:
            return trial
        step /= 3
