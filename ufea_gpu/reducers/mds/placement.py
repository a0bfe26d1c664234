"""The out-of-sample map of MDS.

A new row at the distances d_j from the fitted points a_j, called anchors, is placed at the y that
minimises its own stress, ``sum_j w_j (|y - a_j| - d_j)^2``. The anchors stay fixed.
"""

import math

import numpy as np

from ...backends import (
    Array,
    Backend,
    Candidates,
    Csr,
    Descent,
    Ops,
    Placed,
    backend_of,
    ops_for,
    to_host,
)
from ...data import Rows
from ...primitives.eigen.sampled import probe_rows
from ...primitives.pairwise import Metric, Pairwise
from ...progress import warn
from ..continuity import LipschitzBound
from .ordinal import MonotoneMap
from .stress import pair_weights

MAX_STEPS = 2000  # of BFGS, for one point
STEP_RTOL = 1e-9  # a point has converged when its move is below this share of the anchors' radius
STRESS_RTOL = 1e-9  # the second start's minimum must be lower than the first's by this share
HESSIAN_RIDGE = 1e-3  # keeps the first Hessian invertible if an axis is empty
N_CANDIDATES = 16  # the widely spaced anchors among which the second start is chosen
N_NEIGHBORS = 10  # the nearest anchors from which the Lipschitz bound is estimated
N_REOPTIMIZED = 128  # the points that `reoptimization_error` samples


class OutOfSampleMap:
    """Places new rows against ``anchors``, an (m, k) array of fitted points."""

    def __init__(
        self, anchors: Array, is_sammon: bool, monotone: MonotoneMap | None, metric: Metric
    ) -> None:
        backend = backend_of(anchors)
        self._anchors = anchors
        self._is_sammon = is_sammon
        self._monotone = monotone
        self._metric = metric

        centered = anchors - backend.column_means(anchors)
        scatter = to_host(centered.T @ centered)
        self._radius = float(scatter.trace() / len(anchors)) ** 0.5  # the root of the variance

        # A point's stress curves most along the anchors' long axes, so BFGS takes their scatter
        # matrix as its first Hessian.
        hessian = scatter / scatter.trace() + HESSIAN_RIDGE * np.eye(len(scatter))
        self._descent = Descent(
            anchors=backend.contiguous(anchors.T).T,  # column-major, as the sums read them
            initial_inverse_hessian=backend.asarray(np.linalg.inv(hessian)),
            move_tolerance=STEP_RTOL * self._radius,
            max_steps=MAX_STEPS,
        )
        self._candidates, self._candidate_distances = _farthest_points(backend, anchors, centered)

    def place(self, ops: Ops, distances: Array, rows: Rows) -> Array:
        """Return the coordinates of ``rows``, given their (n, m) ``distances`` to the anchors.

        A distance of NaN is missing, and ``distances`` may be overwritten. A row at distance zero
        from an anchor gets that anchor's coordinates, and a row near one lands near it.
        """
        backend = ops.backend
        neighbors = _nearest_known_anchors(ops, distances, rows)
        nearest = neighbors.indptr[:-1]
        placed = self._anchors[neighbors.columns[nearest]]
        new = backend.flatnonzero(neighbors.data[nearest] > 0)
        if not len(new):
            return placed

        if len(new) < len(distances):
            distances = distances[new]
        weights = pair_weights(backend, distances, self._is_sammon)
        targets = self._targets(backend, distances)
        del distances  # frees the copy, if the targets are another array

        # A point's stress may have several minima, so it descends from two starts.
        first = self._descend(ops, targets, weights, placed[new])
        second = self._descend(ops, targets, weights, self._best_candidates(ops, targets, weights))
        is_second_lower = second.stress < first.stress * (1 - STRESS_RTOL)
        placed[new] = backend.xp.where(is_second_lower[:, None], second.points, first.points)

        bound = LipschitzBound(self._anchors, self._metric)
        return bound(neighbors, placed)

    def reoptimization_error(self, distances: Pairwise) -> float:
        """Re-optimise 128 sampled anchors, each against all the anchors, and measure their moves.

        Return their mean squared move over the anchors' variance. ``distances`` are the (m, m)
        dissimilarities among the anchors. This detects errors that no sample of landmarks shows,
        such as those of outlying rows that pull on each other.
        """
        backend = distances.backend
        anchors = self._anchors
        n_anchors = len(anchors)
        sample = probe_rows(backend, anchors - backend.column_means(anchors), N_REOPTIMIZED)
        ops = ops_for(backend, "stress", n_anchors, N_REOPTIMIZED * n_anchors)

        sum_of_squares = 0.0  # over all the anchors, as estimated from the weighted sample
        for span, panel in distances.take(sample.index, slice(0, n_anchors)).panels():
            weights = pair_weights(backend, panel, self._is_sammon)
            starts = anchors[sample.index[span]]
            panel = self._targets(backend, panel)
            moves = self._descend(ops, panel, weights, starts).points - starts
            sum_of_squares = sum_of_squares + sample.weights[span] @ (moves * moves).sum(axis=1)
        return float(sum_of_squares) / n_anchors / self._radius**2

    def _targets(self, backend: Backend, distances: Array) -> Array:
        """Return the distances themselves, or for non-metric MDS their disparities."""
        if self._monotone is None:
            return distances
        return self._monotone(backend, distances)

    def _best_candidates(self, ops: Ops, targets: Array, weights: Array | None) -> Array:
        """For each row of ``targets``, return the candidate anchor at which its stress is lowest.

        With e the candidate's distances to the anchors, that stress is ``sum w (e^2 - 2 d e)``,
        plus a term that is the same for all candidates.
        """
        backend = ops.backend
        distances = self._candidate_distances
        squares = distances * distances
        if weights is None:
            stress = backend.full(len(distances), 1.0) @ squares - 2 * (targets @ distances)
        else:
            stress = weights @ squares - 2 * ((weights * targets) @ distances)
        return self._candidates[backend.row_argmin(stress)]

    def _descend(self, ops: Ops, targets: Array, weights: Array | None, starts: Array) -> Placed:
        """Minimise each point's stress by BFGS from its start, and warn if any did not converge."""
        placed = ops.place_points(self._descent, targets, weights, starts)
        if placed.n_unfinished:
            warn(
                f"{placed.n_unfinished} new rows were still moving after {MAX_STEPS} steps, so "
                "their positions may be inexact. Fewer components converge sooner."
            )
        return placed


def _nearest_known_anchors(ops: Ops, distances: Array, rows: Rows) -> Csr:
    """Link each row to its nearest anchors, skipping NaN. Refuse a row that has only NaN."""
    backend = ops.backend
    xp = backend.xp
    has_missing = math.isnan(float(distances.sum()))
    if not has_missing:
        return _nearest_anchors(ops, distances)

    neighbors = _nearest_anchors(ops, xp.where(xp.isnan(distances), math.inf, distances))
    isolated = backend.flatnonzero(neighbors.degrees == 0)
    if len(isolated):
        row = int(rows.numbers[isolated[:1]][0])
        raise ValueError(f"Row {row} has no known distance to any training row: all are NaN.")
    return neighbors


def _nearest_anchors(ops: Ops, distances: Array) -> Csr:
    """Link each row to up to `N_NEIGHBORS` anchors at finite distances, the nearest first."""
    n_rows, n_anchors = distances.shape
    count = min(N_NEIGHBORS, n_anchors)
    smallest = ops.backend.full((n_rows, count), math.inf)
    columns = ops.backend.full((n_rows, count), -1, "int64")
    ops.keep_smallest(distances, 0, smallest, columns)

    candidates = Candidates(columns, smallest, bound=None)
    return ops.certify_neighbors(candidates, count, 0.0, None, n_anchors).graph


def _farthest_points(backend: Backend, anchors: Array, centered: Array) -> tuple[Array, Array]:
    """Pick c anchors, up to ``N_CANDIDATES``, by farthest-point sampling from their mean.

    ``centered`` are the m anchors minus that mean. Return the (c, k) chosen points, and the (m, c)
    distances of all anchors to them.
    """
    xp = backend.xp
    chosen = []
    squared_distances = []
    to_nearest_chosen = backend.dots(centered, centered, 1)
    for _ in range(min(N_CANDIDATES, len(anchors))):
        farthest = anchors[xp.argmax(to_nearest_chosen)[None]]  # indexed by an array, so no wait
        differences = anchors - farthest
        to_farthest = backend.dots(differences, differences, 1)
        to_nearest_chosen = xp.minimum(to_nearest_chosen, to_farthest)
        chosen.append(farthest)
        squared_distances.append(to_farthest)
    return xp.concat(chosen), xp.sqrt(xp.stack(squared_distances, axis=1))
