"""The ops of MDS's descent: stress over pairs, isotonic regression, and the sums of L-BFGS.

A list of pairs of points is an int64 vector, with each pair packed as ``first << 32 | second``.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from ..base import Array, to_host
from .arrays import LOW_32_BITS, TINY, ArrayOps

Pair: TypeAlias = tuple[Array, Array]

LONGEST_INSERTION = 64  # the largest group of ties that a kernel sorts; its time is quadratic
PAIR_TEMPORARIES = 4  # tile entries allowed for each value that is gathered for a listed pair
STRENGTH_PARTS_PER_TILE = 16  # strengths are computed in this small a part of a tile at a time
STALLED_POOLING = 0.95  # parallel pooling stops once a round leaves this fraction of the blocks
FIXED_POINT_TOTAL = 2**61  # what a sequence sums to in fixed point, safely within int64


class Ties(NamedTuple):
    """The runs of tied dissimilarities in a sorted list of pairs."""

    places: Array  # the positions in the list of all the tied pairs, ascending
    groups: Array  # for each position, the number of its run, ascending
    longest: int  # the length of the longest run


class StressOps(ArrayOps):
    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        """Return each point's stress against the anchors, and half of its gradient.

        The stress of point x is ``sum_j w_j (|x - anchor_j| - target_j)^2``. ``targets`` and
        ``weights`` are (n_points, n_anchors), and may both be float32. None means weights of 1.
        """
        backend = self.backend
        xp = backend.xp
        n_points, n_axes = points.shape
        stress = backend.empty(n_points)
        gradient = backend.empty((n_points, n_axes))
        anchor_axes = backend.contiguous(anchors.T)

        for span in backend.row_spans(n_points, len(anchors) * n_axes):
            offsets = points[span, :, None] - anchor_axes
            distances = xp.sqrt(xp.einsum("ikj,ikj->ij", offsets, offsets))
            residuals = distances - targets[span]
            weighted = residuals if weights is None else weights[span] * residuals
            stress[span] = xp.einsum("ij,ij->i", weighted, residuals)

            strengths = weighted / xp.where(distances > 0, distances, np.inf)
            gradient[span] = (offsets @ strengths[:, :, None])[:, :, 0]
        return stress, gradient

    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Return the raw stress ``sum_(i<j) w_ij (|x_i - x_j| - target_ij)^2``, and its gradient.

        ``targets`` and ``weights`` are symmetric. Without weights, ``targets`` may be a panel: only
        the last rows of that matrix. Then only the pairs with a point in the panel are counted.
        """
        xp = self.backend.xp
        start = len(points) - len(targets)
        panel = points[start:]
        earlier = points[:start]

        # Within the panel every pair is met twice, once from each end.
        inner_stress, inner_gradient = self.stress_step(targets[:, start:], weights, panel, panel)
        if start == 0:
            return xp.sum(inner_stress) / 2, 2 * inner_gradient

        cross_targets = targets[:, :start]
        cross_stress, cross_gradient = self.stress_step(cross_targets, None, panel, earlier)
        _, earlier_gradient = self.stress_step(cross_targets.T, None, earlier, panel)
        stress = xp.sum(inner_stress) / 2 + xp.sum(cross_stress)
        return stress, 2 * xp.concat([earlier_gradient, inner_gradient + cross_gradient])

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        """Return the Euclidean distance of each packed pair of points in ``listed``."""
        xp = self.backend.xp
        lengths = self.backend.empty(len(listed))
        for span in self.backend.row_spans(len(listed), PAIR_TEMPORARIES * points.shape[1]):
            offsets = xp.take(points, listed[span] >> 32, axis=0)
            offsets -= xp.take(points, listed[span] & LOW_32_BITS, axis=0)
            lengths[span] = xp.sqrt(xp.einsum("ij,ij->i", offsets, offsets))
        return lengths

    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        """Sort each run of tied pairs by distance, which is Kruskal's primary approach to ties.

        ``distances``, ``pairs`` and ``weights`` are permuted alike, in place.
        """
        xp = self.backend.xp
        tied = distances[ties.places]
        # One sort serves all runs: a key's whole part is its run, and its fraction the distance.
        keys = tied / (2 * xp.max(tied) + TINY) + ties.groups
        sources = ties.places[xp.argsort(keys, stable=True)]
        for column in (distances, pairs, weights):
            if column is not None:
                column[ties.places] = column[sources]

    def ordinal_strengths(
        self, errors: Array, distances: Array, weights: Array | None, share: float
    ) -> None:
        """Replace each pair's error by ``weight * (error / distance - share)``, in place.

        An error is a distance minus its disparity, and ``share`` is the squared normalised stress.
        ``pair_gradient`` turns the results into the gradient of non-metric stress, up to a factor.
        Where two points coincide, ``error / distance`` counts as zero.
        """
        xp = self.backend.xp

        def replace(span: slice) -> None:
            errors[span] /= xp.where(distances[span] > 0, distances[span], math.inf)
            errors[span] -= share
            if weights is not None:
                errors[span] *= weights[span]

        self.backend.map_rows(replace, len(errors), STRENGTH_PARTS_PER_TILE)

    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        """Return ``sum_j strength_ij (x_i - x_j)`` for each point i, over its pairs in ``listed``.

        No pair may be listed twice.
        """
        xp = self.backend.xp
        # Unlike a scatter-add, a dense matrix keeps the order of the sums fixed.
        matrix = self.backend.full((len(points), len(points)), 0.0)
        for span in self.backend.row_spans(len(listed), PAIR_TEMPORARIES):
            matrix[listed[span] >> 32, listed[span] & LOW_32_BITS] = strengths[span]
        totals = xp.sum(matrix, axis=0) + xp.sum(matrix, axis=1)
        return totals[:, None] * points - matrix @ points - matrix.T @ points

    def lbfgs_move(
        self,
        secants: Array,
        coefficients: np.ndarray,
        gradient: Array,
        preconditioner: Array,
        point: Array,
    ) -> Pair:
        """Return the L-BFGS move ``S^T a + P (Y^T b + c g)``, and ``point`` plus that move.

        ``secants`` stacks the rows of S, the stored moves, on the rows of Y, the stored changes of
        gradient. ``coefficients`` is ``[a, b, c]``, on the host. The ``gradient`` g, the diagonal
        ``preconditioner`` P and ``point`` share any one shape, and count as flat vectors.
        """
        n_slots = len(secants) // 2
        on_device = self.backend.asarray(coefficients)
        move = (on_device[n_slots:-1] @ secants[n_slots:]).reshape(point.shape)
        move += float(coefficients[-1]) * gradient
        move *= preconditioner
        move += (on_device[:n_slots] @ secants[:n_slots]).reshape(point.shape)
        return move, point + move

    def lbfgs_products(
        self,
        secants: Array,
        slot: int,
        move: Array,
        gradients: Pair,
        preconditioner: Array,
    ) -> np.ndarray:
        """Store a new secant pair, and return the inner products that L-BFGS needs, on the host.

        ``gradients`` holds the old gradient and the new one, g, which differ by y. ``move`` and y
        become row ``slot`` of S and of Y, in ``secants``. The result is ``[S; Y P; g P] @ [y, g]``,
        of shape (len(secants) + 1, 2). The notation is that of ``lbfgs_move``.
        """
        backend = self.backend
        n_slots = len(secants) // 2
        old_gradient = gradients[0].ravel()
        gradient = gradients[1].ravel()

        y_and_g = backend.empty((2, len(gradient)))
        y_and_g[0] = gradient - old_gradient
        y_and_g[1] = gradient
        secants[slot] = move.ravel()
        secants[n_slots + slot] = y_and_g[0]

        products = backend.empty((2 * n_slots + 1, 2))
        products[:n_slots] = secants[:n_slots] @ y_and_g.T
        y_and_g *= preconditioner.ravel()
        products[n_slots:-1] = secants[n_slots:] @ y_and_g.T
        products[-1] = y_and_g @ gradient
        return to_host(products)

    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Return the non-decreasing weighted least-squares fit to non-negative ``values``.

        Adjacent violators may be pooled in any order. So most are pooled in parallel rounds, and
        SciPy finishes the blocks that are left. ``longest_run`` is the length of the longest run
        that ``sort_ties`` has sorted; it only helps a GPU to choose its method.
        """
        backend = self.backend
        xp = backend.xp

        # The blocks are described by their boundaries, and by the cumulative sums at each.
        boundaries = backend.arange(0, len(values) + 1)
        sums, sum_unit = self._fixed_point_cumsum(values if weights is None else values * weights)
        if weights is None:
            masses = boundaries
            mass_unit = 1.0
        else:
            masses, mass_unit = self._fixed_point_cumsum(weights)

        while True:
            block_weights = backend.asarray(masses[1:] - masses[:-1], "float64") * mass_unit
            means = backend.asarray(sums[1:] - sums[:-1], "float64") * sum_unit / block_weights
            is_kept = backend.full(len(boundaries), True, "bool")
            is_kept[1:-1] = means[:-1] < means[1:]
            kept = backend.flatnonzero(is_kept)
            if len(kept) > STALLED_POOLING * len(boundaries):
                break
            boundaries = boundaries[kept]
            sums = sums[kept]
            masses = masses[kept]

        levels = isotonic_regression(to_host(means), weights=to_host(block_weights)).x
        levels = backend.asarray(levels)
        blocks = xp.searchsorted(boundaries, backend.arange(0, len(values)), side="right") - 1
        return levels[blocks]

    def _fixed_point_cumsum(self, values: Array) -> tuple[Array, float]:
        """Return the cumulative sums of ``values`` as int64, starting with 0, and their unit.

        A GPU's cumulative sums of floats differ between runs, but those of integers are exact.
        """
        backend = self.backend
        xp = backend.xp
        unit = float(xp.sum(values)) / FIXED_POINT_TOTAL
        steps = backend.asarray(values / unit, "int64") + 1  # so that no block has zero weight
        return xp.concat([backend.full(1, 0, "int64"), backend.cumulative_count(steps)]), unit
