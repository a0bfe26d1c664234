"""Non-metric stress: only the order of the dissimilarities counts."""

from __future__ import annotations

import math
from dataclasses import dataclass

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
    Pairs are sorted once and kept as a list, so the matrices can be freed.
    """

    def __init__(self, metric: Stress) -> None:
        self.backend = backend = metric.backend
        self.row_weights, self.total, self._loops = metric.row_weights, metric.total, metric.loops
        xp, self._pairs = backend.xp, _ranked_pairs(backend, metric.targets, metric.weights)
        self._weights = (
            None if metric.weights is None else _entries(backend, metric.weights, self._pairs)
        )

        ranked = _entries(backend, metric.targets, self._pairs)
        self._knots = np.unique(np.linspace(0, len(ranked) - 1, KNOTS).astype(np.int64))
        self._knot_inputs = backend.to_host(ranked[backend.asarray(self._knots)])
        is_new = backend.full(len(ranked) + 1, True, "bool")
        for span in backend.row_spans(len(ranked) - 1, 16):
            later = slice(span.start + 1, span.stop + 1)
            is_new[later] = ranked[later] > ranked[span] * (1 + TIE)
        self._tied = xp.nonzero(~(is_new[:-1] & is_new[1:]))[0]
        self._tie_group = xp.cumulative_sum(backend.asarray(is_new[self._tied], "int64"))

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
        if len(self._tied):
            keys = distances[self._tied] / (2 * xp.max(distances)) + self._tie_group
            moved = self._tied[xp.argsort(keys, stable=True)]
            for column in (distances, self._pairs, self._weights):
                if column is not None:
                    column[self._tied] = column[moved]
        return distances


def _ranked_pairs(backend: Backend, targets: Array, weights: Array | None) -> Array:
    """List the pairs that weigh anything, the least dissimilar first."""
    xp, size = backend.xp, len(targets)
    values = backend.empty(math.comb(size, 2))
    for span in backend.row_spans(size, 16 * size):
        is_lower = backend.arange(span.start, span.stop)[:, None] > backend.arange(0, size)
        tile = (
            targets[span] if weights is None else xp.where(weights[span] > 0, targets[span], np.inf)
        )
        values[math.comb(span.start, 2) : math.comb(span.stop, 2)] = tile[is_lower]
    pairs = xp.argsort(values, stable=False)[: int(xp.count_nonzero(xp.isfinite(values)))]

    row_starts = backend.arange(0, size) * backend.arange(-1, size - 1) // 2
    for span in backend.row_spans(len(pairs), 16):
        row = backend.asarray(
            xp.sqrt(2 * backend.asarray(pairs[span], "float64") + 0.25) + 0.5, "int64"
        )
        pairs[span] = (row << 32) | (pairs[span] - row_starts[row])
    return pairs


def _entries(backend: Backend, matrix: Array, pairs: Array) -> Array:
    entries = backend.empty(len(pairs))
    for span in backend.row_spans(len(pairs), 16):
        entries[span] = matrix[pairs[span] >> 32, pairs[span] & 0xFFFFFFFF]
    return entries
