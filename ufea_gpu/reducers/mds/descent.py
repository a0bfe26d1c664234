"""The minimisation of stress by preconditioned L-BFGS, with a backtracking line search.

The preconditioner is ``1 / (2 sum_j w_ij)``. For unit weights that is ``1 / (2 n)``, counting
``w_ii``, and a gradient step is the Guttman transform, the step of SMACOF (de Leeuw, 1977). So
L-BFGS starts as SMACOF does, and it needs about a fifth as many steps.
"""

import math
from collections import deque
from typing import NamedTuple

from ...backends import Array, ops_for
from ...progress import tracked
from ..lbfgs import Lbfgs, Secant
from .starts import Start
from .stress import Stress

CONVERGENCE_STEPS = 3  # judged together, since one short step does not show convergence
MAX_SMACOF_STEPS = 300
# Below a stress of scale / 100, the tolerance is this factor times eps * sqrt(stress * scale).
NEAR_PERFECT_FACTOR = 10

ARMIJO_SHARE = 1e-4  # a step must achieve this share of the decrease that its slope predicts
BACKTRACKING_FACTOR = 3
MIN_STEP = 1e-4  # as a share of the full move
FLAT_SLOPE = 1e-28  # a slope below this share of the scale is rounding


class Stopping(NamedTuple):
    """A descent ends when `CONVERGENCE_STEPS` steps lower the stress by under ``eps * scale``.

    The scale is ``Stress.total * short_target_ratio``.
    """

    max_iter: int
    eps: float
    short_target_ratio: float  # see `Stress.short_target_ratio`


class Solution(NamedTuple):
    points: Array
    stress: float
    n_iter: int
    converged: bool


class _Trial(NamedTuple):
    """The point at which a line search ended, and the secant pair of the move to it."""

    points: Array
    stress: float
    secant: Secant


def lowest_minimum(stress: Stress, starts: list[Start], stopping: Stopping) -> Solution:
    """Descend from each start. A later minimum wins only if it is lower by over the tolerance."""
    tolerance = stopping.eps * stopping.short_target_ratio * stress.total
    best = minimize_stress(stress, starts[0], stopping)
    for start in starts[1:]:
        other = minimize_stress(stress, start, stopping)
        if other.stress < best.stress - tolerance:
            best = other
    return best


def minimize_stress(stress: Stress, start: Start, stopping: Stopping) -> Solution:
    """Descend from one start to a local minimum.

    From a rough start, the long steps of L-BFGS tend to land in worse minima. So metric stress
    first takes SMACOF's steps, for as long as they make progress.
    """
    backend = stress.backend
    scale = stress.total * stopping.short_target_ratio
    points = start.points
    first_value, gradient = stress(points)
    value = float(first_value)

    preconditioner = backend.full(tuple(points.shape), 0.5) / stress.row_weights[:, None]
    lbfgs = Lbfgs(ops_for(backend), gradient, preconditioner)
    is_smacof = start.is_rough and stress.is_metric
    recent_values = deque([math.inf] * CONVERGENCE_STEPS, maxlen=CONVERGENCE_STEPS)
    converged = False

    for n_iter in tracked(range(1, stopping.max_iter + 1)):
        trial = _line_search(stress, lbfgs, points, value, FLAT_SLOPE * scale)
        if trial is None:
            converged = True
            break

        recent_values.append(value)
        if trial.stress < value:
            points = trial.points
            value = trial.stress
            lbfgs.keep(trial.secant)
            lbfgs.advance(trial.secant)
        else:  # the search failed, at a kink of the stress or through rounding
            lbfgs.clear_history()

        if is_smacof:
            last_decrease = recent_values[-1] - value
            is_smacof = n_iter < MAX_SMACOF_STEPS and last_decrease > stopping.eps * scale / 2
            if is_smacof:
                lbfgs.clear_history()  # so that the next move is a gradient step again
        elif recent_values[0] - value <= _tolerance(value, scale, stopping.eps):
            converged = True
            break
    return Solution(points=points, stress=value, n_iter=n_iter, converged=converged)


def _tolerance(value: float, scale: float, eps: float) -> float:
    """Return the decrease that counts as none: ``eps * scale``, or less if ``value`` is near 0."""
    near_perfect_scale = NEAR_PERFECT_FACTOR * math.sqrt(max(value, 0.0) * scale)
    return eps * min(scale, near_perfect_scale)


def _line_search(
    stress: Stress, lbfgs: Lbfgs, points: Array, value: float, flat_slope: float
) -> _Trial | None:
    """Shorten the move of L-BFGS until it meets Armijo's condition, or is below `MIN_STEP`.

    ``value`` is the stress at ``points``. Return None if the slope along the full move is no
    steeper than ``-flat_slope``, which means that the points are stationary.
    """
    step = 1.0
    while True:
        proposal = lbfgs.propose(points, step)
        if proposal.slope >= -flat_slope * step:
            return None

        new_value, gradient = stress(proposal.point)
        secant = lbfgs.measure(proposal.move, gradient)
        trial = _Trial(points=proposal.point, stress=float(new_value), secant=secant)
        if trial.stress <= value + ARMIJO_SHARE * proposal.slope or step < MIN_STEP:
            return trial
        step /= BACKTRACKING_FACTOR
