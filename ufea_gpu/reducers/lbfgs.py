"""L-BFGS (Nocedal, 1980), with the long vectors on a backend and all else on the host."""

import math
from typing import NamedTuple

import numpy as np

from ..backends import Array, Ops, to_host

HISTORY = 10
SLOTS = HISTORY + 1  # a trial's secant takes the spare one, until it is kept or dropped


class Secant(NamedTuple):
    """A move s and the gradient's change y, stored in a slot, with their products."""

    slot: int
    gradient: Array  # at the move's end
    with_change: np.ndarray  # [S; Y P; g P] y
    with_gradient: np.ndarray  # [S; Y P; g P] g

    @property
    def curvature(self) -> float:
        return float(self.with_change[self.slot])

    @property
    def end_slope(self) -> float:
        """The slope along the move at its end, ``s . g``."""
        return float(self.with_gradient[self.slot])


class Lbfgs:
    """The last few secants, and the move that they suggest from the current gradient g.

    The rows of S are the moves, those of Y the changes of the gradient, and P is a diagonal
    preconditioner. The two-loop recursion needs only their inner products (Chen, Wang and Zhou,
    2014). So a step passes over the long vectors twice, and waits for the backend once.
    """

    def __init__(self, ops: Ops, gradient: Array, preconditioner: Array) -> None:
        self._ops = ops
        self._secants = ops.backend.full((2 * SLOTS, math.prod(gradient.shape)), 0.0)  # S, then Y
        self._slots: list[int] = []  # of the secants that are kept, the oldest first
        self._SY = np.zeros((SLOTS, SLOTS))
        self._scale = 1.0
        self.reset(gradient, preconditioner)

    def reset(self, gradient: Array, preconditioner: Array) -> None:
        """Take another gradient and preconditioner, and keep the secants."""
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

    def forget(self) -> None:
        self._slots = []
        self._scale = 1.0

    def trial(self, point: Array, step: float) -> tuple[Array, Array, float]:
        """Give ``step`` times the move ``-H g``, the point that it leads to, and its slope."""
        of_moves, of_changes = np.zeros((2, SLOTS))  # H g is S^T a + P (Y^T b + c g)
        shares = np.zeros(SLOTS)
        for slot in reversed(self._slots):
            shares[slot] = (self._Sg[slot] - self._SY[slot] @ shares) / self._SY[slot, slot]
        of_changes -= self._scale * shares
        overlaps = self._scale * self._YPg + self._YPY @ of_changes
        for slot in self._slots:
            overlap = overlaps[slot] + of_moves @ self._SY[:, slot]
            of_moves[slot] = shares[slot] - overlap / self._SY[slot, slot]

        coefficients = -step * np.concatenate([of_moves, of_changes, [self._scale]])
        slope = coefficients @ np.concatenate([self._Sg, self._YPg, [self._gPg]])
        vectors = self.gradient, self._preconditioner, point
        return *self._ops.lbfgs_move(self._secants, coefficients, *vectors), float(slope)

    def measure(self, move: Array, gradient: Array) -> Secant:
        """Store a trial's secant in the spare slot, given the gradient at the end of its move."""
        slot = min(set(range(SLOTS)) - set(self._slots))
        gradients = self.gradient, gradient
        products = self._ops.lbfgs_products(
            self._secants, slot, move, gradients, self._preconditioner
        )
        if not np.isfinite(products).all():  # even a coefficient of zero would pass that on
            self._secants[slot::SLOTS] = 0.0
        return Secant(slot, gradient, products[:, 0], products[:, 1])

    def keep(self, secant: Secant) -> None:
        """Let a secant take the place of the oldest, unless it is not convex."""
        if not secant.curvature > 0:
            return
        slot = secant.slot
        self._SY[slot] = 0.0  # the recursion uses s_i . y_j only where j is no earlier than i
        self._SY[:, slot] = secant.with_change[:SLOTS]
        self._YPY[slot] = self._YPY[:, slot] = secant.with_change[SLOTS:-1]
        self._scale = secant.curvature / self._YPY[slot, slot]
        self._slots = [*self._slots, slot][-HISTORY:]

    def advance(self, secant: Secant) -> None:
        """Go to the end of a secant's move."""
        self.gradient = secant.gradient
        self._Sg = secant.with_gradient[:SLOTS]
        self._YPg = secant.with_gradient[SLOTS:-1]
        self._gPg = float(secant.with_gradient[-1])
