"""New points against a fixed configuration, each by minimising its own stress."""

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

PROBES = 16
SETTLED_ROWS = 128
BOUND_NEIGHBORS = 10
MAX_STEPS = 2000
STEP_RTOL = 1e-9  # of the configuration's radius


class OutOfSampleMap:
    """What placing new rows needs of the anchors, prepared once."""

    def __init__(
        self, anchors: Array, is_sammon: bool, monotone: MonotoneMap | None, metric: Metric
    ) -> None:
        backend = backend_of(anchors)
        offsets = anchors - backend.column_means(anchors)
        scatter = to_host(offsets.T @ offsets)
        self._anchors = anchors
        self._is_sammon = is_sammon
        self._monotone = monotone
        self._metric = metric
        self._radius = float(scatter.trace() / len(anchors)) ** 0.5
        # Gradients run along the configuration's long axes, so its short ones get longer steps.
        shape = scatter / scatter.trace() + 1e-3 * np.eye(len(scatter))
        self._descent = Descent(
            anchors=backend.contiguous(anchors.T).T,  # by axis, as the sums read them
            first_inverse=backend.asarray(np.linalg.inv(shape)),
            shortest_move=STEP_RTOL * self._radius,
            max_steps=MAX_STEPS,
        )
        self._probes, self._to_probes = _spread_out(backend, anchors, offsets)

    def place(self, ops: Ops, targets: Array, rows: Rows) -> Array:
        """Place rows from their distances to the anchors. One beside an anchor lands beside it."""
        backend = ops.backend
        xp = ops.backend.xp
        has_gaps = math.isnan(float(targets.sum()))
        known = xp.where(xp.isnan(targets), math.inf, targets) if has_gaps else targets
        links = _nearest(ops, known)
        if has_gaps and len(alone := backend.flatnonzero(links.degrees == 0)):
            row = int(rows.numbers[alone[:1]][0])
            raise ValueError(f"Row {row} has no known distance to any training row: all are NaN.")
        nearest = links.indptr[:-1]
        placed = self._anchors[links.columns[nearest]]
        new = backend.flatnonzero(links.data[nearest] > 0)
        if not len(new):
            return placed

        targets = targets if len(new) == len(targets) else targets[new]
        weights = pair_weights(backend, targets, self._is_sammon)
        targets = targets if self._monotone is None else self._monotone(backend, targets)
        first = self._descend(ops, targets, weights, placed[new])
        second = self._descend(ops, targets, weights, self._probe(backend, targets, weights))
        is_lower = second.stress < first.stress * (1 - 1e-9)
        placed[new] = xp.where(is_lower[:, None], second.points, first.points)
        return LipschitzBound(self._anchors, self._metric)(links, placed)

    def unsettled_share(self, distances: Pairwise) -> float:
        """Let some anchors settle against all, and give their moves' share of the variance.

        This sees what no sample of landmarks holds, such as far rows that pull on each other.
        """
        backend = distances.backend
        anchors = self._anchors
        moves = 0.0
        probes = probe_rows(backend, anchors - backend.column_means(anchors), SETTLED_ROWS)
        ops = ops_for(backend, "stress", len(anchors), SETTLED_ROWS * len(anchors))
        for span, targets in distances.take(probes.index, slice(0, len(anchors))).panels():
            weights = pair_weights(backend, targets, self._is_sammon)
            start = anchors[probes.index[span]]
            targets = targets if self._monotone is None else self._monotone(backend, targets)
            gaps = self._descend(ops, targets, weights, start).points - start
            moves = moves + probes.weights[span] @ (gaps * gaps).sum(axis=1)
        return float(moves) / len(anchors) / self._radius**2

    def _probe(self, backend: Backend, targets: Array, weights: Array | None) -> Array:
        """Find where, of a few anchors far apart, each row's stress is lowest."""
        lengths = self._to_probes
        squares = lengths * lengths
        if weights is None:
            stress = backend.full(len(lengths), 1.0) @ squares - 2 * (targets @ lengths)
        else:
            stress = weights @ squares - 2 * ((weights * targets) @ lengths)
        return self._probes[backend.first_least(stress)]

    def _descend(self, ops: Ops, targets: Array, weights: Array | None, starts: Array) -> Placed:
        placed = ops.place_points(self._descent, targets, weights, starts)
        if placed.n_unfinished:
            warn(
                f"{placed.n_unfinished} new rows were still moving after {MAX_STEPS} steps, so "
                "their positions may be inexact. Fewer components converge sooner."
            )
        return placed


def _nearest(ops: Ops, distances: Array) -> Csr:
    """Link each row to its nearest anchors, nearest first, by the distances that are finite."""
    backend = ops.backend
    count = min(BOUND_NEIGHBORS, distances.shape[1])
    lengths = backend.full((len(distances), count), math.inf)
    columns = backend.full((len(distances), count), -1, "int64")
    ops.keep_smallest(distances, 0, lengths, columns)
    candidates = Candidates(columns, lengths, bound=None)
    return ops.certify_neighbors(candidates, count, 0.0, None, distances.shape[1]).graph


def _spread_out(backend: Backend, anchors: Array, offsets: Array) -> tuple[Array, Array]:
    """Pick anchors that lie far apart, and measure every anchor against those."""
    xp = backend.xp
    probes = []
    squares = []
    gaps = backend.dots(offsets, offsets, 1)
    for _ in range(min(PROBES, len(anchors))):
        probes.append(anchors[xp.argmax(gaps)[None]])
        differences = anchors - probes[-1]
        squares.append(backend.dots(differences, differences, 1))
        gaps = xp.minimum(gaps, squares[-1])
    return xp.concat(probes), xp.sqrt(xp.stack(squares, axis=1))
