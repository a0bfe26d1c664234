"""Preconditioned L-BFGS (Nocedal, 1980), with the long vectors on a backend.

A secant pair is a move s and the change y of the gradient over that move. The rows of S and Y are
the last few pairs, g is the current gradient, and P is a diagonal preconditioner. The next move is
``-H g``, where H is the BFGS update by those pairs of the inverse Hessian ``gamma P``, and
``gamma = s.y / y.P y`` for the newest pair.

The two-loop recursion that computes ``H g`` needs only the inner products of those vectors (Chen,
Wang and Zhou, 2014), so it runs on the host. A step passes over the long vectors twice, and waits
for the backend once.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Array, Ops, to_host

HISTORY = 10  # secant pairs
SLOTS = HISTORY + 1  # the spare slot holds a trial's pair until that is kept or dropped


class Proposal(NamedTuple):
    """A trial step of L-BFGS."""

    move: Array  # s
    point: Array  # the current point plus s
    slope: float  # s.g, the first-order change of the objective


class Secant(NamedTuple):
    """A secant pair (s, y) that is stored in a slot, and its inner products with all the slots."""

    slot: int
    gradient: Array  # g, at the end of the move
    change_products: np.ndarray  # [S; Y P; g P] y
    gradient_products: np.ndarray  # [S; Y P; g P] g

    @property
    def curvature(self) -> float:
        """``s.y``, which must be positive for the update to keep H positive definite."""
        return float(self.change_products[self.slot])

    @property
    def end_slope(self) -> float:
        """``s.g``, the slope along the move at its end."""
        return float(self.gradient_products[self.slot])


class Lbfgs:
    """The state of L-BFGS. The caller evaluates the objective and runs the line search.

    A step is `propose`, then `measure` with the gradient at the proposed point, and if the step is
    accepted, `keep` and `advance`. Points, gradients and the preconditioner share any one shape.
    """

    def __init__(self, ops: Ops, gradient: Array, preconditioner: Array) -> None:
        self._ops = ops
        self._secants = ops.backend.full((2 * SLOTS, math.prod(gradient.shape)), 0.0)  # [S; Y]
        self._history: list[int] = []  # the slots of the pairs in use, the oldest first
        self._SY = np.zeros((SLOTS, SLOTS))
        self._gamma = 1.0
        self.set_gradient(gradient, preconditioner)

    def set_gradient(self, gradient: Array, preconditioner: Array) -> None:
        """Replace g and P, and recompute the inner products with them. The history is kept."""
        self.gradient = gradient
        self._preconditioner = preconditioner

        S = self._secants[:SLOTS]
        Y = self._secants[SLOTS:]
        g = gradient.ravel()
        P = preconditioner.ravel()
        self._YPY = np.array(to_host((Y * P) @ Y.T))
        self._Sg = to_host(S @ g)
        self._YPg = to_host(Y @ (P * g))
        self._gPg = float(g @ (P * g))

    def clear_history(self) -> None:
        """Drop all secant pairs, so that the next move is the gradient step ``-P g``."""
        self._history = []
        self._gamma = 1.0

    def propose(self, point: Array, step: float) -> Proposal:
        """Return the move ``-step * H g`` from ``point``."""
        coefficients = -step * self._two_loop_recursion()
        slope = coefficients @ np.concatenate([self._Sg, self._YPg, [self._gPg]])
        move, new_point = self._ops.lbfgs_move(
            self._secants, coefficients, self.gradient, self._preconditioner, point
        )
        return Proposal(move=move, point=new_point, slope=float(slope))

    def _two_loop_recursion(self) -> np.ndarray:
        """Return the coefficients ``[a, b, gamma]`` of ``H g = S^T a + P (Y^T b + gamma g)``."""
        alpha = np.zeros(SLOTS)
        for slot in reversed(self._history):
            alpha[slot] = (self._Sg[slot] - self._SY[slot] @ alpha) / self._SY[slot, slot]
        b = -self._gamma * alpha

        # Between the loops, the vector of the recursion is r = P (Y^T b + gamma g).
        Yr = self._gamma * self._YPg + self._YPY @ b
        a = np.zeros(SLOTS)
        for slot in self._history:
            beta = (Yr[slot] + a @ self._SY[:, slot]) / self._SY[slot, slot]
            a[slot] = alpha[slot] - beta
        return np.concatenate([a, b, [self._gamma]])

    def measure(self, move: Array, gradient: Array) -> Secant:
        """Store the secant pair of ``move`` in a free slot. ``gradient`` is that at its end."""
        slot = min(set(range(SLOTS)) - set(self._history))
        products = self._ops.lbfgs_products(
            self._secants, slot, move, (self.gradient, gradient), self._preconditioner
        )
        if not np.isfinite(products).all():
            # An unused slot has a coefficient of zero, but zero times NaN is still NaN.
            self._secants[slot::SLOTS] = 0.0
        return Secant(
            slot=slot,
            gradient=gradient,
            change_products=products[:, 0],
            gradient_products=products[:, 1],
        )

    def keep(self, secant: Secant) -> None:
        """Add a pair to the history if ``s.y > 0``. A full history drops its oldest pair."""
        if not secant.curvature > 0:
            return
        slot = secant.slot
        Sy = secant.change_products[:SLOTS]
        YPy = secant.change_products[SLOTS:-1]

        self._SY[slot] = 0.0  # the recursion uses s_i.y_j only where pair j is no older than i
        self._SY[:, slot] = Sy
        self._YPY[slot] = YPy
        self._YPY[:, slot] = YPy
        self._gamma = secant.curvature / self._YPY[slot, slot]
        self._history = [*self._history, slot][-HISTORY:]

    def advance(self, secant: Secant) -> None:
        """Make the gradient at the end of a measured move the current one."""
        self.gradient = secant.gradient
        self._Sg = secant.gradient_products[:SLOTS]
        self._YPg = secant.gradient_products[SLOTS:-1]
        self._gPg = float(secant.gradient_products[-1])
