"""The ops that place new rows against fitted coordinates."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..base import Array
from ..csr import Csr
from .stress import StressOps

MAX_STRETCH = 3  # the Lipschitz constant of `transform`, as a multiple of the fit's own nearby
STRESS_RTOL = 1e-14  # a rise in stress this small is rounding, and does not reject a step


class Descent(NamedTuple):
    """The fixed points, and the settings, of the BFGS iteration that places new points."""

    anchors: Array  # (n_anchors, n_axes) coordinates of the fixed points
    initial_inverse_hessian: (
        Array  # the initial inverse Hessian, for a point whose weights sum to 1
    )
    move_tolerance: float  # a point has converged once its next move is no longer than this
    max_steps: int


class Placed(NamedTuple):
    """The result of ``place_points``."""

    points: Array
    stress: Array  # of each point
    n_unfinished: int  # how many points were still moving at the last step


@dataclass
class _Iterates:
    """The BFGS state of the points that are still iterated. Each array has a row for each."""

    indices: Array  # of these points in the whole batch
    targets: Array
    weights: Array | None
    points: Array
    step_sizes: Array
    inverse_hessians: Array
    stress: Array
    gradient: Array

    def take(self, index: Array) -> "_Iterates":
        return _Iterates(
            indices=self.indices[index],
            targets=self.targets[index],
            weights=None if self.weights is None else self.weights[index],
            points=self.points[index],
            step_sizes=self.step_sizes[index],
            inverse_hessians=self.inverse_hessians[index],
            stress=self.stress[index],
            gradient=self.gradient[index],
        )


class PlacementOps(StressOps):
    def place_points(
        self, descent: Descent, targets: Array, weights: Array | None, starts: Array
    ) -> Placed:
        """Minimise each point's stress against the anchors by BFGS, from ``starts``.

        The stress of x is ``sum_j w_j (|x - anchor_j| - target_j)^2``. ``targets`` and ``weights``
        are (n_points, n_anchors), and None means weights of 1. Each point has its own step size and
        convergence test, so that its result does not depend on its batch.
        """
        backend = self.backend
        state = self._first_iterates(descent, targets, weights, starts)
        points = backend.copy(state.points)
        stress = backend.copy(state.stress)

        for _ in range(descent.max_steps):
            move = -state.step_sizes[:, None] * _matvec(state.inverse_hessians, state.gradient)
            is_moving = backend.xp.sum(move * move, axis=1) > descent.move_tolerance**2
            moving = backend.flatnonzero(is_moving)
            if len(moving) == 0:
                break

            # A few points take far longer than the rest, so the converged ones are set aside.
            if len(moving) < len(state.indices) // 2:
                points[state.indices] = state.points
                stress[state.indices] = state.stress
                state = state.take(moving)
                move = move[moving]
                is_moving = is_moving[moving]
            self._try_move(state, descent.anchors, move, is_moving)

        points[state.indices] = state.points
        stress[state.indices] = state.stress
        return Placed(points=points, stress=stress, n_unfinished=len(moving))

    def _first_iterates(
        self, descent: Descent, targets: Array, weights: Array | None, starts: Array
    ) -> _Iterates:
        backend = self.backend
        n_points = len(starts)
        if weights is None:
            weight_sums = backend.full(n_points, len(descent.anchors))
        else:
            weight_sums = backend.xp.sum(weights, axis=1)

        points = backend.copy(starts)
        stress, gradient = self.stress_step(targets, weights, points, descent.anchors)
        return _Iterates(
            indices=backend.arange(0, n_points),
            targets=targets,
            weights=weights,
            points=points,
            step_sizes=backend.full(n_points, 1.0),
            inverse_hessians=descent.initial_inverse_hessian / weight_sums[:, None, None],
            stress=stress,
            gradient=gradient,
        )

    def _try_move(self, state: _Iterates, anchors: Array, move: Array, is_moving: Array) -> None:
        """Accept each moving point's ``move`` unless it raises the stress, and update ``state``.

        A rejected move quarters the step size. An accepted one updates the inverse Hessian and
        resets the step size to 1 if it meets positive curvature, and otherwise doubles it.
        """
        xp = self.backend.xp
        stress, gradient = self.stress_step(
            state.targets, state.weights, state.points + move, anchors
        )
        is_accepted = is_moving & (stress <= state.stress * (1 + STRESS_RTOL))

        change = gradient - state.gradient
        curvature = xp.sum(move * change, axis=1)
        is_convex = is_accepted & (curvature > 0)
        curvature = xp.where(is_convex, curvature, math.inf)
        state.inverse_hessians += self._bfgs_update(state.inverse_hessians, move, change, curvature)

        doubled = 2 * state.step_sizes
        quartered = state.step_sizes * is_moving / 4  # zero keeps a converged point still
        state.step_sizes = xp.where(is_convex, 1.0, xp.where(is_accepted, doubled, quartered))

        state.points += move * is_accepted[:, None]
        state.stress = xp.where(is_accepted, stress, state.stress)
        state.gradient = xp.where(is_accepted[:, None], gradient, state.gradient)

    def _bfgs_update(self, inverse: Array, move: Array, change: Array, curvature: Array) -> Array:
        """Return the BFGS increment of each inverse Hessian H in the stack ``inverse``.

        With s the ``move``, y the ``change`` of the gradient and ``curvature = s.y``, it is
        ``((1 + y.Hy / s.y) s s^T - Hy s^T - s (Hy)^T) / s.y``. An infinite curvature gives zero.
        """
        xp = self.backend.xp
        mapped_change = _matvec(inverse, change)
        scaled_move = move / curvature[:, None]
        coefficient = 1 + xp.sum(change * mapped_change, axis=1) / curvature
        left = 0.5 * coefficient[:, None] * move - mapped_change
        half = left[:, :, None] * scaled_move[:, None, :]
        return half + xp.matrix_transpose(half)

    def lipschitz_projection(
        self,
        links: Csr,
        are_squared: bool,
        coordinates: Array,
        scales: Array | None,
        usual_stretch: float,
        placed: Array,
    ) -> Array:
        """Project each row of ``placed`` onto a ball about its nearest training row's position.

        Row i of ``links`` holds new row i's input distances d_j to its neighbours, with the
        nearest, d_1, first; ``are_squared`` says that they are stored squared. The neighbours'
        fitted positions y_j are rows of ``coordinates``. The ball about y_1 has the radius

            MAX_STRETCH * d_1 * max_j |y_j - y_1| / min(d_j, d_max - d_1),

        which grows without limit as the neighbour distances become equal. If they are all equal,
        ``usual_stretch`` replaces the maximum. Distances between positions are measured after
        dividing the axes by ``scales``.
        """
        xp = self.backend.xp
        scales = 1.0 if scales is None else scales
        rows = links.rows
        first_links = links.indptr[:-1]

        lengths = links.data**0.5 if are_squared else links.data
        nearest = lengths[first_links]
        length_ranges = links.with_data(lengths).row_maxima() - nearest

        neighbors = coordinates[links.columns] / scales
        centers = neighbors[first_links]
        output_distances = xp.linalg.vector_norm(neighbors - centers[rows], axis=1)
        divisors = xp.minimum(lengths, length_ranges[rows])
        ratios = output_distances / xp.where(divisors > 0, divisors, math.inf)
        stretches = links.with_data(ratios).row_maxima()
        radii = MAX_STRETCH * nearest * xp.where(length_ranges > 0, stretches, usual_stretch)

        offsets = placed / scales - centers
        shrinkage = radii[:, None] / xp.linalg.vector_norm(offsets, axis=1, keepdims=True)
        return xp.where(shrinkage < 1, (centers + offsets * shrinkage) * scales, placed)


def _matvec(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix of an (n, d, d) stack by its row of the (n, d) ``vectors``."""
    return (matrices @ vectors[:, :, None])[:, :, 0]
