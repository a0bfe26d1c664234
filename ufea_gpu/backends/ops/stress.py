"""The ops of MDS's descent: stress over pairs, isotonic regression, and the sums of L-BFGS."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from ..base import Array, to_host
from .arrays import ArrayOps

Pair: TypeAlias = tuple[Array, Array]
# Of the groups of ties that a kernel sorts, in time that grows as its square.
LONGEST_INSERTION = 64


class Ties(NamedTuple):
    """Groups of adjacent places in a list."""

    places: Array
    groups: Array  # the rising number of each place's group
    longest: int


class StressOps(ArrayOps):
    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        """Return each point's stress against the anchors, and half of its gradient.

        The stress is ``sum(weights * (distances - targets) ** 2)`` along the point's row.
        The weights may be None, for 1; they and the targets may both be float32.
        """
        backend = self.backend
        xp = backend.xp
        stress = backend.empty(points.shape[0])
        gradient = backend.empty(tuple(points.shape))
        anchor_axes = backend.contiguous(anchors.T)
        for span in backend.row_spans(points.shape[0], anchors.shape[0] * anchors.shape[1]):
            gaps = points[span, :, None] - anchor_axes
            distances = xp.sqrt(xp.einsum("ikj,ikj->ij", gaps, gaps))
            excess = distances - targets[span]
            weighted = excess if weights is None else weights[span] * excess
            stress[span] = xp.einsum("ij,ij->i", weighted, excess)
            strength = weighted / xp.where(distances > 0, distances, np.inf)
            gradient[span] = (gaps @ strength[:, :, None])[:, :, 0]
        return stress, gradient

    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Return the stress over all pairs, and its gradient. The matrices are symmetric.

        Unweighted targets may be only the last rows, to count only the pairs with one of those.
        """
        xp = self.backend.xp
        start = len(points) - len(targets)
        own = points[start:]
        earlier = points[:start]
        by_row, half_gradient = self.stress_step(targets[:, start:], weights, own, own)
        if not start:
            return xp.sum(by_row) / 2, 2 * half_gradient
        across, to_earlier = self.stress_step(targets[:, :start], None, own, earlier)
        to_own = self.stress_step(targets[:, :start].T, None, earlier, own)[1]
        return xp.sum(by_row) / 2 + xp.sum(across), 2 * xp.concat(
            [to_own, half_gradient + to_earlier]
        )

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        """Measure listed pairs of points, each an int64 ``first << 32 | second``."""
        xp = self.backend.xp
        lengths = self.backend.empty(len(listed))
        for span in self.backend.row_spans(len(listed), 4 * points.shape[1]):
            gaps = xp.take(points, listed[span] >> 32, axis=0)
            gaps -= xp.take(points, listed[span] & 0xFFFFFFFF, axis=0)
            lengths[span] = xp.sqrt(xp.einsum("ij,ij->i", gaps, gaps))
        return lengths

    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        """Put each group of pairs in the order of its distances, in place."""
        xp = self.backend.xp
        tied = distances[ties.places]
        keys = tied / (2 * xp.max(tied) + 1e-300) + ties.groups
        moved = ties.places[xp.argsort(keys, stable=True)]
        for column in (distances, pairs, weights):
            if column is not None:
                column[ties.places] = column[moved]

    def ordinal_strengths(
        self, errors: Array, distances: Array, weights: Array | None, share: float
    ) -> None:
        """Replace each pair's error by ``weight * (error / distance - share)``.

        Points that coincide push in no direction, so their error counts as zero.
        """
        xp = self.backend.xp

        def replace(span: slice) -> None:
            errors[span] /= xp.where(distances[span] > 0, distances[span], math.inf)
            errors[span] -= share
            if weights is not None:
                errors[span] *= weights[span]

        self.backend.map_rows(replace, len(errors), 16)

    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        """Sum, at each point, its offsets from its partners times the strengths of those pairs.

        No pair is listed twice. Going through a matrix keeps the order of the sums fixed.
        """
        xp = self.backend.xp
        matrix = self.backend.full((len(points), len(points)), 0.0)
        for span in self.backend.row_spans(len(listed), 4):
            matrix[listed[span] >> 32, listed[span] & 0xFFFFFFFF] = strengths[span]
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
        """Give the move ``S^T a + P (Y^T b + c g)``, and the point that it leads to.

        ``secants`` stacks S and Y. The coefficients a, b and c are joined, on the host. Here and
        below, the other arrays share any one shape, and count as vectors.
        """
        n_slots = len(secants) // 2
        factors = self.backend.asarray(coefficients)
        move = (factors[n_slots:-1] @ secants[n_slots:]).reshape(point.shape)
        move += float(coefficients[-1]) * gradient
        move *= preconditioner
        move += (factors[:n_slots] @ secants[:n_slots]).reshape(point.shape)
        return move, point + move

    def lbfgs_products(
        self,
        secants: Array,
        slot: int,
        move: Array,
        gradients: Pair,
        preconditioner: Array,
    ) -> np.ndarray:
        """Store a move and the change y from the old gradient to the new one, g, in a slot.

        Then bring ``[S; Y P; g P] @ [y, g]`` to the host.
        """
        backend = self.backend
        n_slots = len(secants) // 2
        old_gradient, gradient = (each.ravel() for each in gradients)
        pair = backend.empty((2, len(gradient)))
        pair[0] = gradient - old_gradient
        pair[1] = gradient
        secants[slot] = move.ravel()
        secants[n_slots + slot] = pair[0]
        products = backend.empty((2 * n_slots + 1, 2))
        products[:n_slots] = secants[:n_slots] @ pair.T
        pair *= preconditioner.ravel()
        products[n_slots:-1] = secants[n_slots:] @ pair.T
        products[-1] = pair @ gradient
        return to_host(products)

    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Fit a rising sequence to non-negative values by weighted least squares.

        Adjacent violators may be pooled in any order. So most are pooled in parallel rounds, and
        SciPy finishes the few blocks that are left. ``longest_run`` values may have been sorted.
        """
        backend = self.backend
        xp = backend.xp
        edges = backend.arange(0, len(values) + 1)
        sums, sum_unit = self._running_total(values if weights is None else values * weights)
        masses, mass_unit = (edges, 1.0) if weights is None else self._running_total(weights)
        while True:
            mass = backend.asarray(masses[1:] - masses[:-1], "float64") * mass_unit
            means = backend.asarray(sums[1:] - sums[:-1], "float64") * sum_unit / mass
            stays = backend.full(len(edges), True, "bool")
            stays[1:-1] = means[:-1] < means[1:]
            kept = backend.flatnonzero(stays)
            if len(kept) > 0.95 * len(edges):
                break
            edges = edges[kept]
            sums = sums[kept]
            masses = masses[kept]
        levels = backend.asarray(isotonic_regression(to_host(means), weights=to_host(mass)).x)
        return levels[xp.searchsorted(edges, backend.arange(0, len(values)), side="right") - 1]

    def _running_total(self, values: Array) -> tuple[Array, float]:
        """Accumulate in fixed point, because a GPU's running sums of floats do not repeat."""
        backend = self.backend
        xp = backend.xp
        unit = float(xp.sum(values)) / 2**61
        steps = backend.asarray(values / unit, "int64") + 1
        return xp.concat([backend.full(1, 0, "int64"), backend.running_count(steps)]), unit
