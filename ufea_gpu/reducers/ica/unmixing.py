"""The rotation W of white rows x that unmixes them into sources ``y = W x``.

Let ``K = E[g(y) y^T] - diag E[g'(y)]``, and let s_i be the sign of K_ii. The loss is
``-sum_i s_i E[G(y_i)]``. Its derivative by the angle that rotates source i towards source j is
``s_j K_ji - s_i K_ij``. If the sources are independent, the second derivative is
``|K_ii| + |K_jj|``, and Newton's step with it is FastICA's. Here it preconditions L-BFGS on the
rotations instead, as in Picard-O (Ablin, Cardoso and Gramfort, 2018).

Only the passes over the rows run on the backend. The rotation is on the host.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import HOST, Ops
from ...data import Rows
from ...progress import stage, tracked, warn
from ..lbfgs import Lbfgs
from .contrasts import Contrast, fixed_point_sums
from .dependence import GivensRotations, best_rotations, moment_sums, total_entropy
from .whitening import WhiteRows

# L-BFGS takes over from the fixed-point steps after this many, or once 1 - |cos| between each
# direction and its last value is below WARM_START_TOL.
MAX_WARM_START_STEPS = 10
WARM_START_TOL = 1e-3
NEGLIGIBLE_UPDATE = 1e-14  # a fixed-point update this small is rounding, and has no direction

MIN_TOL = 1e-30  # so that a gradient of zero converges even with tol=0
MIN_FLOAT32_TOL = 1e-8  # the least tol that passes over float32 rows can meet
MIN_RELATIVE_CURVATURE = 1e-2  # of K's largest entry; nearly Gaussian sources would take huge steps
MIN_CURVATURE = 1e-12
MAX_ANGLE = 0.3  # radians in one step; within it, the two end slopes predict the change of the loss
MAX_SIGN_FLIPS = 6  # after which s_i is fixed, since a nearly Gaussian source's would never settle

MIN_CHECK_PASSES = 3  # the check by cumulants needs passes for a test, a sweep and a search
MAX_JACOBI_SWEEPS = 40
# In nats, times the root of the sample's size: a smaller fall in entropy may be chance.
ENTROPY_NOISE = 1.5


class Unmixing(NamedTuple):
    rotation: np.ndarray  # with a row for each source
    n_iter: int  # passes over the rows
    converged: bool


@dataclass(frozen=True)
class Unmixer:
    """The search for the unmixing rotation, with the parameters of `FastICA`."""

    white: WhiteRows
    contrast: Contrast
    algorithm: str
    max_iter: int
    tol: float

    @stage("unmixing")
    def solve(self, start: np.ndarray) -> Unmixing:
        """Search from the rows of ``start``, and check the result if ``max_iter`` leaves room."""
        found = self._search(start, self.max_iter)
        if found.n_iter + MIN_CHECK_PASSES <= self.max_iter:
            found = self._checked_by_cumulants(found)
        if not found.converged:
            warn(
                f"FastICA did not converge in {self.max_iter} iterations. Raise max_iter or tol, "
                "or ask for fewer components: nearly Gaussian sources cannot be told apart."
            )
        return found

    def _search(self, start: np.ndarray, max_iter: int) -> Unmixing:
        if self.algorithm == "parallel":
            return self._parallel(start, max_iter)
        return self._deflation(start, max_iter)

    def _parallel(self, start: np.ndarray, max_iter: int) -> Unmixing:
        """Find all the directions at once."""
        rotation, n_steps = self._warm_start(start, _symmetric_decorrelation, max_iter)
        found = self._descend(rotation, len(rotation), max_iter - n_steps)
        return found._replace(n_iter=n_steps + found.n_iter)

    def _deflation(self, start: np.ndarray, max_iter: int) -> Unmixing:
        """Find the directions one at a time, each orthogonal to those before it."""
        directions = start[:0]
        n_iter = 0
        converged = True
        for source in range(len(start)):
            constrain = partial(_gram_schmidt, basis=directions)
            direction, n_steps = self._warm_start(start[source : source + 1], constrain, max_iter)

            # The first of these orthonormal rows is the new direction, and the others span the
            # space in which it is still free to rotate.
            all_directions = np.r_[directions, direction, start[source + 1 :]]
            remaining_basis = np.linalg.qr(all_directions.T).Q.T[source:]
            found = self._descend(remaining_basis, 1, max_iter - n_steps)

            directions = np.r_[directions, found.rotation[:1]]
            n_iter = max(n_iter, n_steps + found.n_iter)
            converged = converged and found.converged
        return Unmixing(rotation=directions, n_iter=n_iter, converged=converged)

    def _warm_start(
        self, start: np.ndarray, constrain: Callable[[np.ndarray], np.ndarray], max_iter: int
    ) -> tuple[np.ndarray, int]:
        """Take a few fixed-point steps, ``w <- E[x g(w.x)] - E[g'(w.x)] w``, on each row w.

        ``constrain`` makes the rows orthonormal again. Return them, and the number of steps.
        """
        directions = constrain(start)
        n_steps = 0
        for _ in tracked(range(min(MAX_WARM_START_STEPS, max_iter - 1))):
            update = self._fixed_point_update(directions)
            n_steps += 1
            largest = np.abs(update).max()
            if not NEGLIGIBLE_UPDATE < largest < math.inf:
                break

            previous = directions
            directions = constrain(update / largest)
            cosines = (directions * previous).sum(axis=1)
            if 1 - np.abs(cosines).min() < WARM_START_TOL:
                break
        return directions, n_steps

    def _descend(self, rotation: np.ndarray, n_sources: int, max_iter: int) -> Unmixing:
        """Optimise the first ``n_sources`` rows of ``rotation`` by L-BFGS, within its rows' span.

        The variables are the angles from each of those rows towards every row, measured from the
        current rotation. Each trial step takes one pass over the data.
        """
        K = self._k_matrix(rotation, n_sources)
        if not np.isfinite(K).all():
            raise ValueError("FastICA overflowed. With whiten=False, X must already be white.")
        signs = np.where(K.diagonal() < 0, -1.0, 1.0)
        n_flips = np.zeros(n_sources, int)
        lbfgs = Lbfgs(Ops(HOST), _gradient(K, signs), preconditioner=1 / _curvature(K))
        origin = np.zeros_like(K)
        step = 1.0

        for n_iter in tracked(range(1, max_iter + 1)):
            newton_step = lbfgs.gradient / _curvature(K)
            converged = _largest_change(newton_step) < max(self.tol, MIN_TOL)
            if converged or n_iter == max_iter:
                break

            move = lbfgs.propose(origin, 1.0).move
            largest_angle = math.sqrt(2 * _largest_change(move))
            move *= step * MAX_ANGLE / max(largest_angle, MAX_ANGLE)
            new_rotation = _cayley_rotated(rotation, move)
            new_K = self._k_matrix(new_rotation, n_sources)
            secant = lbfgs.measure(move, _gradient(new_K, signs))
            lbfgs.keep(secant)

            # The loss is never computed. By the trapezoid rule, it changes by the two slopes' mean.
            start_slope = np.vdot(move, lbfgs.gradient)
            if start_slope + secant.end_slope < 0:
                rotation = new_rotation
                K = new_K
                step = 1.0
            else:
                step /= 2

            is_flipped = (K.diagonal() * signs < 0) & (n_flips < MAX_SIGN_FLIPS)
            if is_flipped.any():
                signs[is_flipped] *= -1
                n_flips[is_flipped] += 1
                lbfgs.clear_history()  # since the loss is now another function
            lbfgs.set_gradient(_gradient(K, signs), preconditioner=1 / _curvature(K))
        return Unmixing(rotation=rotation, n_iter=n_iter, converged=converged)

    def _checked_by_cumulants(self, first: Unmixing) -> Unmixing:
        """If cumulants show that sources are mixed, unmix them by Jacobi sweeps and search again.

        Of the ``first`` solution, the second search's and the sweeps' own, return the one whose
        sources have the least entropy. The sweeps' is no fixed point of FastICA, so it must win by
        a clear margin, as it does where the contrast is blind to a source.
        """
        givens = self._best_givens_rotations(first.rotation)
        n_iter = first.n_iter + 1
        if not givens.indicate_mixing(self.white.n_rows):
            return first._replace(n_iter=n_iter)

        max_sweeps = min(MAX_JACOBI_SWEEPS, (self.max_iter - n_iter) // 2)
        swept = self._jacobi_sweeps(first.rotation, givens, max_sweeps)
        n_iter += swept.n_iter
        second = self._search(swept.rotation, self.max_iter - n_iter)
        n_iter += second.n_iter

        sample = self.white.sample
        margin = ENTROPY_NOISE / math.sqrt(len(sample))
        solutions = [first, second, swept]
        entropies = [
            total_entropy(first.rotation, sample),
            total_entropy(second.rotation, sample) + margin / 10,  # so a near tie keeps the first
            total_entropy(swept.rotation, sample) + margin,
        ]
        best = solutions[int(np.argmin(entropies))]
        return best._replace(n_iter=n_iter)

    def _jacobi_sweeps(
        self, rotation: np.ndarray, givens: GivensRotations, max_sweeps: int
    ) -> Unmixing:
        """Apply ``givens``, and then the best further rotations, until no pair gains by one."""
        n_sweeps = 0
        while n_sweeps < max_sweeps and len(givens.angles):
            rotation = givens.apply(rotation)
            givens = self._best_givens_rotations(rotation)
            n_sweeps += 1
        return Unmixing(rotation=rotation, n_iter=n_sweeps, converged=len(givens.angles) == 0)

    def _best_givens_rotations(self, rotation: np.ndarray) -> GivensRotations:
        moments = self._mean_over_rows(partial(moment_sums, rotation))
        return best_rotations(moments)

    def _k_matrix(self, rotation: np.ndarray, n_sources: int) -> np.ndarray:
        """Return the first ``n_sources`` rows of ``K = E[g(y) y^T] - diag E[g'(y)]``."""
        return self._fixed_point_update(rotation[:n_sources]) @ rotation.T

    def _fixed_point_update(self, directions: np.ndarray) -> np.ndarray:
        """Return ``E[x g(w.x)] - E[g'(w.x)] w`` for each row w of ``directions``."""
        return self._mean_over_rows(partial(fixed_point_sums, self.contrast, directions))

    def _mean_over_rows(self, sum_over: Callable[[Rows], np.ndarray]) -> np.ndarray:
        """Make one pass: add up ``sum_over`` each part of the white rows, and divide by n."""
        sums = self.white.map(sum_over, allow_float32=self.tol >= MIN_FLOAT32_TOL)
        return np.sum(sums, axis=0) / self.white.n_rows


def _gradient(K: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return the loss's derivative by each angle (i, j), ``s_j K_ji - s_i K_ij``.

    K has a row for each source that is optimised. For any other j, the first term is left out.
    """
    n_sources = len(K)
    signed = K * signs[:, None]
    gradient = -signed
    gradient[:, :n_sources] += signed[:, :n_sources].T
    return gradient


def _curvature(K: np.ndarray) -> np.ndarray:
    """Approximate the loss's second derivative by each angle (i, j) as ``|K_ii| + |K_jj|``.

    K has a row for each source that is optimised. For any other j, the second term is left out.
    """
    n_sources, n_directions = K.shape
    diagonal = abs(K.diagonal())
    curvature = np.repeat(diagonal[:, None], n_directions, axis=1)
    curvature[:, :n_sources] += diagonal
    floor = MIN_RELATIVE_CURVATURE * abs(K).max() + MIN_CURVATURE
    return np.maximum(curvature, floor)


def _largest_change(angles: np.ndarray) -> float:
    """Return the largest ``t^2 / 2``, about ``1 - cos t``, over the row norms t of ``angles``."""
    return float((angles * angles).sum(axis=1).max()) / 2


def _symmetric_decorrelation(W: np.ndarray) -> np.ndarray:
    """Return ``(W W^T)^(-1/2) W``, the orthogonal matrix nearest to a square, invertible W."""
    left, _, right = np.linalg.svd(W)
    return left @ right


def _gram_schmidt(direction: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Make ``direction`` a unit vector that is orthogonal to the orthonormal rows of ``basis``."""
    for _ in range(2):  # the second pass removes the rounding of the first
        direction = direction - direction @ basis.T @ basis
    return direction / np.linalg.norm(direction)


def _cayley_rotated(rotation: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return ``(I - A/2)^-1 (I + A/2) rotation``, which rotates row i towards j by about A_ij.

    A is the skew-symmetric matrix whose first rows are ``angles``.
    """
    n_sources, size = angles.shape
    half_skew = np.zeros((size, size))
    half_skew[:, :n_sources] = -angles.T / 2
    half_skew[:n_sources] = angles / 2
    return np.linalg.solve(np.eye(size) - half_skew, rotation + half_skew @ rotation)
