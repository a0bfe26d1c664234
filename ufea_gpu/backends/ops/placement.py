"""The ops that place new rows against fitted coordinates."""

import math
from typing import Any, NamedTuple

from ..base import Array
from ..csr import Csr
from .stress import StressOps

MAX_STRETCH = 3  # times what the fit itself does to distances nearby


class Descent(NamedTuple):
    """What the BFGS iteration of new points needs to know of the fixed ones."""

    anchors: Array
    first_inverse: Array  # of the Hessian, for a point whose pairs weigh 1 in all
    shortest_move: float  # a point has settled once its next move is no longer
    max_steps: int


class Placed(NamedTuple):
    points: Array
    stress: Array  # of each point
    n_unfinished: int  # the points that were still moving at the last step


class PlacementOps(StressOps):
    def place_points(
        self, descent: Descent, targets: Array, weights: Array | None, starts: Array
    ) -> Placed:
        """Minimise each point's own stress against the anchors, by BFGS.

        Each has its own step and its own end, so that its batch does not affect it. A step that
        raises the stress is taken back and quartered, and one that meets no curvature is doubled.
        """
        backend = self.backend
        xp = backend.xp
        anchors = descent.anchors
        count = len(starts)
        totals = backend.full(count, len(anchors)) if weights is None else xp.sum(weights, axis=1)
        inverse = descent.first_inverse / totals[:, None, None]  # of each point's Hessian
        points = backend.copy(starts)
        step = backend.full(count, 1.0)
        active = backend.arange(0, count)
        stress, gradient = self.stress_step(targets, weights, points, anchors)
        all_points = backend.copy(points)
        all_stress = backend.copy(stress)
        for _ in range(descent.max_steps):
            move = -step[:, None] * (inverse @ gradient[:, :, None])[:, :, 0]
            is_moving = xp.sum(move * move, axis=1) > descent.shortest_move**2
            moving = backend.flatnonzero(is_moving)
            if not len(moving):
                break
            if len(moving) < len(active) // 2:  # a few points take far longer than the rest
                all_points[active] = points
                all_stress[active] = stress
                state = active, targets, points, step, inverse, stress, gradient, move, is_moving
                active, targets, points, step, inverse, stress, gradient, move, is_moving = (
                    part[moving] for part in state
                )
                weights = None if weights is None else weights[moving]

            new_stress, new_gradient = self.stress_step(targets, weights, points + move, anchors)
            is_kept = is_moving & (new_stress <= stress * (1 + 1e-14))
            change = new_gradient - gradient
            bend = xp.sum(move * change, axis=1)
            is_convex = is_kept & (bend > 0)
            inverse += _bfgs_update(xp, inverse, move, change, xp.where(is_convex, bend, math.inf))
            step = xp.where(is_convex, 1.0, xp.where(is_kept, 2 * step, step * is_moving / 4))
            points += move * is_kept[:, None]
            stress = xp.where(is_kept, new_stress, stress)
            gradient = xp.where(is_kept[:, None], new_gradient, gradient)
        all_points[active] = points
        all_stress[active] = stress
        return Placed(all_points, all_stress, len(moving))

    def lipschitz_projection(
        self,
        links: Csr,
        are_squared: bool,
        coordinates: Array,
        scales: Array | None,
        usual_stretch: float,
        placed: Array,
    ) -> Array:
        """Project each placed row on a ball about the end of its first link, which is its nearest.

        The radius is ``MAX_STRETCH * length * stretch``. The stretch is the largest ratio, over the
        other links, of their ends' distance from the centre to ``min(length, beyond)``, where the
        longest link is ``beyond`` longer than the first. So the radius grows without limit as the
        lengths become equal. If they are equal, the usual stretch counts. Distances between
        coordinates are taken after dividing the axes by their scales.
        """
        xp = self.backend.xp
        rows = links.rows
        first = links.indptr[:-1]
        scales = 1.0 if scales is None else scales
        lengths = links.data**0.5 if are_squared else links.data
        nearest = lengths[first]
        beyond = links.with_data(lengths).row_maxima() - nearest
        neighbors = coordinates[links.columns] / scales
        homes = neighbors[first]
        gaps = xp.linalg.vector_norm(neighbors - homes[rows], axis=1)
        spans = xp.minimum(lengths, beyond[rows])
        stretches = links.with_data(gaps / xp.where(spans > 0, spans, math.inf)).row_maxima()
        radii = MAX_STRETCH * nearest * xp.where(beyond > 0, stretches, usual_stretch)

        offsets = placed / scales - homes
        shares = radii[:, None] / xp.linalg.vector_norm(offsets, axis=1, keepdims=True)
        return xp.where(shares < 1, (homes + offsets * shares) * scales, placed)


def _bfgs_update(xp: Any, inverse: Array, move: Array, change: Array, bend: Array) -> Array:
    """Make each inverse Hessian map the gradient's change to the move; an infinite bend skips."""
    mapped = (inverse @ change[:, :, None])[:, :, 0]
    scaled = move / bend[:, None]
    stretch = 1 + xp.sum(change * mapped, axis=1) / bend
    half = (0.5 * stretch[:, None] * move - mapped)[:, :, None] * scaled[:, None, :]
    return half + xp.matrix_transpose(half)
