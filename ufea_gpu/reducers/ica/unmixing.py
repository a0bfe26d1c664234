"""The rotation of white rows that unmixes them: L-BFGS over rotations, and a check of the result.

With K the matrix ``E[g(y_i) y_j] - diag E[g'(y_i)]``, source i is to raise or lower its mean of G
by the sign of K_ii. Turning sources i and j into each other has the slope ``s_i K_ij - s_j K_ji``,
and if they are independent the curvature ``|K_ii| + |K_jj|``. Their ratio is FastICA's own step.

Only the passes over the rows run on the backend. The rotation is on the host.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import HOST, Ops
from ...data import Rows
from ...progress import stage, tracked, warn
from ..lbfgs import Lbfgs
from .contrasts import CONTRASTS
from .dependence import best_turns, moment_sums, total_entropy
from .whitening import WhiteRows

WHOLE_STEPS = 10
NEAR_CHANGE = 1e-3  # L-BFGS takes over after so many, or once they change less
LEAST_CURVATURE = 1e-2  # of the largest; nearly Gaussian sources would take huge steps
LONGEST_TURN = 0.3  # radians in one step, within which slopes tell how the contrast changes
MOST_FLIPS = 6  # of a nearly Gaussian source's sign, after which it stays
MOST_SWEEPS = 40  # of Jacobi's rotations, each a pass over the rows
CHANCE_ENTROPY = 1.5  # nats, over the root of the rows: a smaller gain in entropy may be chance
ROUGH_TOL = 1e-8  # the least that passes in float32 can meet


class Unmixing(NamedTuple):
    rotation: np.ndarray
    n_iter: int
    converged: bool


class Unmixer(NamedTuple):
    """The search under one of the contrasts."""

    white: WhiteRows
    fun: str
    max_iter: int
    tol: float

    @stage("unmixing")
    def solve(self, algorithm: str, start: np.ndarray) -> tuple[np.ndarray, int]:
        """Find the directions all at once, or by deflation; and again if sources stay mixed."""
        search = self._parallel if algorithm == "parallel" else self._deflation
        found = search(start, self.max_iter)
        if found.n_iter + 3 <= self.max_iter:
            found = self._checked(found, search)
        rotation, n_iter, converged = found
        if not converged:
            warn(
                f"FastICA did not converge in {self.max_iter} iterations. Raise max_iter or tol, "
                "or ask for fewer components: nearly Gaussian sources cannot be told apart."
            )
        return rotation, n_iter

    def _mean(
        self, sums: Callable[[np.ndarray, Rows], np.ndarray], directions: np.ndarray
    ) -> np.ndarray:
        """Make one pass over the rows."""
        parts = self.white.map(partial(sums, directions), is_rough=self.tol >= ROUGH_TOL)
        return np.sum(parts, axis=0) / self.white.n_rows

    def _parallel(self, start: np.ndarray, max_iter: int) -> Unmixing:
        rotation, n_steps = self._whole_steps(start, _polar, max_iter)
        found = self._descend(rotation, len(rotation), max_iter - n_steps)
        return found._replace(n_iter=found.n_iter + n_steps)

    def _deflation(self, start: np.ndarray, max_iter: int) -> Unmixing:
        """Find one direction after another, each turning only away from those before it."""
        taken = start[:0]
        n_iter = 0
        converged = True

        def unit_remainder(row: np.ndarray) -> np.ndarray:
            for _ in range(2):
                row = row - row @ taken.T @ taken
            return row / np.linalg.norm(row)

        for number in range(len(start)):
            row, n_steps = self._whole_steps(start[number : number + 1], unit_remainder, max_iter)
            frame = np.linalg.qr(np.r_[taken, row, start[number + 1 :]].T).Q.T[number:]
            found = self._descend(frame, 1, max_iter - n_steps)
            taken = np.r_[taken, found.rotation[:1]]
            n_iter = max(n_iter, n_steps + found.n_iter)
            converged = converged and found.converged
        return Unmixing(taken, n_iter, converged)

    def _whole_steps(
        self, start: np.ndarray, constrain: Callable[[np.ndarray], np.ndarray], max_iter: int
    ) -> tuple[np.ndarray, int]:
        """Warm-start with fixed-point steps, ``w <- E[x g(w.x)] - E[g'] w``."""
        rows = constrain(start)
        n_steps = 0
        for _ in tracked(range(min(WHOLE_STEPS, max_iter - 1))):
            update = self._mean(CONTRASTS[self.fun].gradient_sums, rows)
            n_steps += 1
            largest = np.abs(update).max()
            if not 1e-14 < largest < math.inf:
                break
            before = rows
            rows = constrain(update / largest)
            if 1 - np.abs((rows * before).sum(axis=1)).min() < NEAR_CHANGE:
                break
        return rows, n_steps

    def _moments(self, rotation: np.ndarray, n_sources: int) -> np.ndarray:
        """Find the first rows of K."""
        return self._mean(CONTRASTS[self.fun].gradient_sums, rotation[:n_sources]) @ rotation.T

    def _descend(self, rotation: np.ndarray, n_sources: int, max_iter: int) -> Unmixing:
        """Optimise the first rows of a rotation, with one pass over the data for each trial."""
        K = self._moments(rotation, n_sources)
        if not np.isfinite(K).all():
            raise ValueError("FastICA overflowed. With whiten=False, X must already be white.")
        signs = np.where(K.diagonal() < 0, -1.0, 1.0)
        n_flips = np.zeros(n_sources, int)
        lbfgs = Lbfgs(Ops(HOST), _gradient(K, signs), 1 / _curvature(K))
        no_turn = np.zeros_like(K)
        step = 1.0

        for n_iter in tracked(range(1, max_iter + 1)):
            converged = _change(lbfgs.gradient / _curvature(K)) < max(self.tol, 1e-30)
            if converged or n_iter == max_iter:
                break
            move = lbfgs.trial(no_turn, 1.0)[0]
            length = math.sqrt(2 * _change(move))
            move *= step * LONGEST_TURN / max(length, LONGEST_TURN)
            turned = _turned(rotation, move)
            new_K = self._moments(turned, n_sources)
            secant = lbfgs.measure(move, _gradient(new_K, signs))
            lbfgs.keep(secant)

            # By the trapezoid rule, the slopes at both ends say whether the step gained.
            if np.vdot(move, lbfgs.gradient) + secant.end_slope < 0:
                rotation = turned
                K = new_K
                step = 1.0
            else:
                step /= 2
            is_flipped = (K.diagonal() * signs < 0) & (n_flips < MOST_FLIPS)
            if is_flipped.any():
                signs[is_flipped] *= -1
                n_flips[is_flipped] += 1
                lbfgs.forget()
            lbfgs.reset(_gradient(K, signs), 1 / _curvature(K))
        return Unmixing(rotation, n_iter, converged)

    def _checked(self, first: Unmixing, search: Callable[[np.ndarray, int], Unmixing]) -> Unmixing:
        """If cumulants show mixed sources, part them by Jacobi's rotations, and search from there.

        Of the three solutions, the one whose sources have the least entropy is taken. The
        rotations' own is no fixed point, so it must win clearly, as where the contrast is blind.
        """
        turns = best_turns(self._mean(moment_sums, first.rotation))
        n_iter = first.n_iter + 1
        if not turns.show_mixing(self.white.n_rows):
            return first._replace(n_iter=n_iter)
        parted = first.rotation
        for _ in range(min(MOST_SWEEPS, (self.max_iter - n_iter) // 2)):
            parted = turns.applied(parted)
            turns = best_turns(self._mean(moment_sums, parted))
            n_iter += 1
            if not len(turns.angles):
                break
        second = search(parted, self.max_iter - n_iter)

        sample = self.white.sample
        margin = CHANCE_ENTROPY / math.sqrt(len(sample))
        parted_by_cumulants = Unmixing(parted, 0, converged=not len(turns.angles))
        entropies = [
            total_entropy(first.rotation, sample),
            total_entropy(second.rotation, sample) + margin / 10,
            total_entropy(parted, sample) + margin,
        ]
        best = (first, second, parted_by_cumulants)[int(np.argmin(entropies))]
        return best._replace(n_iter=n_iter + second.n_iter)


def _gradient(K: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Give the loss's slope by the angle from each source to each row."""
    signed = K * signs[:, None]
    gradient = -signed
    gradient[:, : len(K)] += signed[:, : len(K)].T
    return gradient


def _curvature(K: np.ndarray) -> np.ndarray:
    """Estimate the loss's curvature by those angles."""
    own = abs(K.diagonal())
    curvature = np.repeat(own[:, None], K.shape[1], axis=1)
    curvature[:, : len(K)] += own
    return np.maximum(curvature, LEAST_CURVATURE * abs(K).max() + 1e-12)


def _change(angles: np.ndarray) -> float:
    """Find the most that a turn changes a source, as one minus a cosine."""
    return float((angles * angles).sum(axis=1).max()) / 2


def _polar(matrix: np.ndarray) -> np.ndarray:
    """Find the orthogonal matrix nearest to a square, invertible W: ``(W W^T)^(-1/2) W``."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _turned(rotation: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Turn the first rows toward the others by small angles, through the Cayley transform."""
    count, size = angles.shape
    half_skew = np.zeros((size, size))
    half_skew[:, :count] = -angles.T / 2
    half_skew[:count] = angles / 2
    return np.linalg.solve(np.eye(size) - half_skew, rotation + half_skew @ rotation)
