"""L-BFGS on stress. Its first step is SMACOF's, and it needs about a fifth as many.

Every decision is a selection on the backend, so that no step waits for the host.
"""

import math
from typing import NamedTuple

from ...backends import Array, Backend
from .stress import Stress

HISTORY = 10
PATIENCE = 3  # a single short step does not show convergence
SHORTEST_STEP = 1e-4
MAX_SMACOF_STEPS = 300


class Solution(NamedTuple):
    points: Array
    stress: float
    n_iter: int
    converged: bool


class _InverseHessian:
    """The last few secants, in the compact form of Byrd, Nocedal and Schnabel (1994).

    The rows of S are the moves, those of Y the changes of the gradient, and R is the triangle of
    ``S Y^T`` in which a move is no later than a change. They are kept in a ring.
    """

    def __init__(self, backend: Backend, preconditioner: Array) -> None:
        self._xp, self._preconditioner = backend.xp, preconditioner
        self._scale = backend.full((), 1.0)
        self._S, self._Y = (backend.full((HISTORY, len(preconditioner)), 0.0) for _ in range(2))
        self._R_inverse = backend.full((HISTORY, HISTORY), 0.0)
        self._curvatures = backend.full(HISTORY, 0.0)
        self._slot, self._slots = backend.arange(0, 1), backend.arange(0, HISTORY)

    def __matmul__(self, gradient: Array) -> Array:
        shares = self._R_inverse @ (self._S @ gradient)
        middle = (gradient - shares @ self._Y) * self._preconditioner * self._scale
        return middle + ((self._curvatures * shares - self._Y @ middle) @ self._R_inverse) @ self._S

    def update(self, move: Array, change: Array, is_wanted: Array, forgets: Array) -> None:
        """Put a secant in the place of the oldest, if it is wanted and convex; or forget all."""
        where, slot, curvature = self._xp.where, self._slot, (move * change).sum()
        is_taken = is_wanted & (curvature > 0)
        is_slot = (self._slots == slot) & is_taken
        self._S[slot] = where(is_taken, move, self._S[slot])
        self._Y[slot] = where(is_taken, change, self._Y[slot])
        others = where(is_slot | is_slot[:, None], 0.0, self._R_inverse)
        column = where(is_slot, 1.0, -(others @ (self._S @ change))) / curvature
        self._R_inverse = where(forgets, 0.0, where(is_slot, column[:, None], others))
        self._curvatures = where(is_slot, curvature, self._curvatures)
        self._slot = (slot + is_taken) % HISTORY
        scale = curvature / (change * change * self._preconditioner).sum()
        self._scale = where(forgets, 1.0, where(is_taken, scale, self._scale))


def minimize_stress(
    stress: Stress, start: Array, max_iter: int, eps: float, smacof_first: bool
) -> Solution:
    """Descend until the last few steps together gain less than ``eps`` of the squared targets.

    From a random or given start, long steps leap into worse minima, so SMACOF's go first.
    """
    backend, xp, where = stress.backend, stress.backend.xp, stress.backend.xp.where
    total = stress.total

    def evaluate(flat: Array) -> tuple[Array, Array]:
        value, gradient = stress(xp.reshape(flat, start.shape))
        return value, gradient.ravel()

    # This gradient step is a Guttman transform, which is SMACOF's step.
    guttman = xp.broadcast_to(0.5 / stress.row_weights[:, None], start.shape).ravel()
    inverse_hessian, points = _InverseHessian(backend, guttman), start.ravel()
    (value, gradient), earlier = evaluate(points), backend.full(PATIENCE, math.inf)
    step, n_iter = backend.full((), 1.0), backend.full((), 0.0)
    is_smacof = backend.full((), smacof_first and stress.is_metric, "bool")
    converged, is_done = backend.full((), False, "bool"), backend.full((), False, "bool")

    for _ in backend.steps(until=is_done):  # each is one trial of a backtracking line search
        move = -step * (inverse_hessian @ gradient)
        descent = (move * gradient).sum()
        new_value, new_gradient = evaluate(points + move)
        is_flat = ~is_done & (descent >= -1e-28 * total * step)
        is_enough = new_value <= value + 1e-4 * descent  # Armijo's condition
        ends = ~is_done & ~is_flat & (is_enough | (step < SHORTEST_STEP))
        falls = ends & (new_value < value)  # if not, it is a kink or rounding: start afresh
        earlier = where(ends, xp.concat([earlier[1:], value[None]]), earlier)
        change, n_iter = new_gradient - gradient, n_iter + (ends | is_flat)
        step = where(ends, 1.0, step / 3)
        points, value = where(falls, points + move, points), where(falls, new_value, value)
        gradient = where(falls, new_gradient, gradient)

        # A nearly perfect fit has a stress near zero, so there the bar drops with it.
        gain = earlier[0] - value
        is_level = (gain <= eps * total) & (gain <= 10 * eps * xp.sqrt(value * total))
        converged = converged | is_flat | (ends & ~is_smacof & is_level)
        gains = (n_iter < MAX_SMACOF_STEPS) & (earlier[-1] - value > eps * total / 2)
        is_smacof = is_smacof & (~ends | gains)
        inverse_hessian.update(move, change, falls, is_smacof | (ends & ~falls))
        is_done |= converged | (n_iter >= max_iter)
    return Solution(xp.reshape(points, start.shape), float(value), int(n_iter), bool(converged))
