"""Non-metric stress: only the order of the dissimilarities counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...backends import Array, Backend
from ..neighbors import TIE
from .isotonic import monotone_blocks
from .objective import Stress

KNOTS = 1000


@dataclass
class MonotoneMap:
    """The fitted rising curve from dissimilarity to distance, proportional beyond its last knot."""

    inputs: np.ndarray
    outputs: np.ndarray

    def __call__(self, backend: Backend, tile: Array) -> Array:
        xp = backend.xp
        slopes = np.r_[
            np.diff(self.outputs) / np.diff(self.inputs), self.outputs[-1] / self.inputs[-1]
        ]
        inputs, outputs, slope = map(backend.asarray, (self.inputs, self.outputs, slopes))
        knot = xp.searchsorted(inputs, tile, side="right") - 1
        return outputs[knot] + slope[knot] * (tile - inputs[knot])


class OrdinalStress:
    """The square of Kruskal's stress-1, times the total of the squared dissimilarities.

    Tied dissimilarities may get different distances at no cost (Kruskal's primary approach).
    Pairs are sorted once and kept as a list. The metric stress gives up its matrices for that.
    """

    def __init__(self, metric: Stress) -> None:
        self.backend = backend = metric.backend
        self.row_weights, self.total, self._loops = metric.row_weights, metric.total, metric.loops
        ranked, self._weights, self._pairs = _ranked_pairs(metric)
        self._knots = np.unique(np.linspace(0, len(ranked) - 1, KNOTS).astype(np.int64))
        self._knot_inputs = backend.to_host(ranked[backend.asarray(self._knots)])
        self._ties = _tied_runs(backend, ranked)

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        backend, here = self.backend, self.backend.asarray(points)
        distances = self._distances(here)
        excess = backend.repeat(*monotone_blocks(backend, distances, self._weights))
        backend.xp.subtract(distances, excess, out=excess)
        spread = self._sum_of_squares(distances)
        share = self._sum_of_squares(excess) / spread

        distances[distances == 0] = np.inf  # points that coincide pull in no direction
        strengths = excess
        strengths /= distances
        strengths -= share
        if self._weights is not None:
            strengths *= self._weights
        pulls = self._loops.pair_pulls(here, self._pairs, strengths)
        return share * self.total, backend.to_host(pulls) * (2 * self.total / spread)

    def spread(self, points: np.ndarray) -> float:
        return self._sum_of_squares(self._distances(self.backend.asarray(points)))

    def fitted_map(self, points: np.ndarray) -> MonotoneMap:
        distances = self._distances(self.backend.asarray(points))
        levels, lengths = monotone_blocks(self.backend, distances, self._weights)
        outputs = levels[np.searchsorted(np.cumsum(lengths), self._knots, side="right")]
        # Tied knots merge, and the curve starts at the origin.
        is_new = np.diff(self._knot_inputs, prepend=0) > TIE * self._knot_inputs
        group = np.cumsum(is_new)
        means = np.bincount(group, outputs)[1:] / np.bincount(group)[1:]
        return MonotoneMap(np.r_[0, self._knot_inputs[is_new]], np.r_[0, means])

    def _sum_of_squares(self, values: Array) -> float:
        weighted = values if self._weights is None else values * self._weights
        return float(self.backend.xp.einsum("i,i->", values, weighted))

    def _distances(self, points: Array) -> Array:
        """Measure the pairs, and put those whose dissimilarities tie in order of distance."""
        xp, distances = self.backend.xp, self._loops.pair_lengths(points, self._pairs)
        widest = 2 * xp.max(distances)
        for places, groups in self._ties:
            moved = places[xp.argsort(distances[places] / widest + groups, stable=True)]
            for column in (distances, self._pairs, self._weights):
                if column is not None:
                    column[places] = column[moved]
        return distances


def _ranked_pairs(metric: Stress) -> tuple[Array, Array | None, Array]:
    """List the targets, weights and pairs of rows that weigh anything, the least target first."""
    backend, xp, size = metric.backend, metric.backend.xp, len(metric.targets)
    targets, metric.targets = _lower_triangle(backend, metric.targets), None
    weights = None
    if metric.weights is not None:
        weights, metric.weights = _lower_triangle(backend, metric.weights), None
        targets[weights <= 0] = np.inf
    pairs = xp.argsort(targets, stable=False)[: int(xp.count_nonzero(xp.isfinite(targets)))]
    targets = targets[pairs]
    weights = None if weights is None else weights[pairs]

    row_starts = backend.arange(0, size) * backend.arange(-1, size - 1) // 2
    for span in backend.row_spans(len(pairs), 16):
        row = backend.asarray(
            xp.sqrt(2 * backend.asarray(pairs[span], "float64") + 0.25) + 0.5, "int64"
        )
        pairs[span] = (row << 32) | (pairs[span] - row_starts[row])
    return targets, weights, pairs


def _tied_runs(backend: Backend, ranked: Array) -> list[tuple[Array, Array]]:
    """Give the places of tied values and their groups' numbers, in short runs of whole groups."""
    xp, is_new = backend.xp, backend.full(len(ranked) + 1, True, "bool")
    for span in backend.row_spans(len(ranked) - 1, 16):
        later = slice(span.start + 1, span.stop + 1)
        is_new[later] = ranked[later] > ranked[span] * (1 + TIE)
    places = xp.nonzero(~(is_new[:-1] & is_new[1:]))[0]
    if not len(places):
        return []
    groups = xp.cumulative_sum(backend.asarray(is_new[places], "int64"))
    marks = backend.asarray(np.array([span.start for span in backend.row_spans(len(places), 16)]))
    cuts = np.unique(backend.to_host(xp.searchsorted(groups, groups[marks]))).tolist()
    return [(places[a:b], groups[a:b]) for a, b in pairwise([*cuts, len(places)])]


def _lower_triangle(backend: Backend, matrix: Array) -> Array:
    size = len(matrix)
    entries = backend.empty(math.comb(size, 2))
    for span in backend.row_spans(size, 16 * size):
        is_lower = backend.arange(span.start, span.stop)[:, None] > backend.arange(0, size)
        entries[math.comb(span.start, 2) : math.comb(span.stop, 2)] = matrix[span][is_lower]
    return entries
