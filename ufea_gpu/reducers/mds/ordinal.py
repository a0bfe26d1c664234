"""Non-metric stress: only the order of the dissimilarities counts."""

import math
from itertools import pairwise

import numpy as np

from ...backends import Array, Backend, Ties, to_host
from ...data import Record
from ...primitives.neighbors import TIE_RTOL
from .stress import Stress

KNOTS = 1000
ROUNDED_TIE_RTOL = 1e-5  # of distances between float32 rows, whose values may be far larger
NARROW_GAPS_SHARE = 0.01  # of the range of the lower half of the dissimilarities
# Groups have collapsed if, from some rank to this many times it, the disparities grow by so much
# more than the dissimilarities do. Distances among scattered points grow smoothly with their rank.
COLLAPSE_WINDOW = 1.25
COLLAPSE_JUMP = 5
METRIC_SHARE = 0.2  # of the stress, that then holds their rows apart


class CollapseWarning(UserWarning):
    """The order of the dissimilarities left non-metric MDS free to shrink groups to points."""


class MonotoneMap(Record, kind="monotone-map"):
    """The fitted rising curve from dissimilarity to distance, proportional beyond its last knot."""

    inputs: Array
    outputs: Array

    def __call__(self, backend: Backend, tile: Array) -> Array:
        xp = backend.xp
        inputs = self.inputs
        outputs = self.outputs
        rises = (outputs[1:] - outputs[:-1]) / (inputs[1:] - inputs[:-1])
        slopes = xp.concat([rises, outputs[-1:] / inputs[-1:]])
        knot = xp.searchsorted(inputs, tile, side="right") - 1
        return outputs[knot] + slopes[knot] * (tile - inputs[knot])


class OrdinalStress(Stress):
    """The square of Kruskal's stress-1, times the total of the squared dissimilarities.

    Tied dissimilarities may get different distances at no cost (Kruskal's primary approach).
    Pairs are sorted once and kept as a list. The metric stress gives up its matrices for that.
    With a ``metric_share``, the disparities are that far toward the dissimilarities themselves.
    """

    is_metric = False

    def __init__(self, metric: Stress, metric_share: float = 0.0) -> None:
        self.backend = backend = metric.backend
        self.row_weights = metric.row_weights
        self.total = metric.total
        self.ops = metric.ops
        ranked, self._weights, self._pairs = _ranked_pairs(metric)
        knots = np.unique(np.linspace(0, len(ranked) - 1, KNOTS).astype(np.int64))
        self._knots = backend.asarray(knots)
        self._knot_ranks = knots
        self.metric_share = metric_share
        self._ranked = ranked if metric_share else None
        self._knot_inputs = to_host(ranked[self._knots])
        self._tie_rtol = _tie_tolerance(backend, ranked)
        self._ties = _tied_runs(backend, ranked, self._tie_rtol)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the stress and its gradient."""
        xp = self.backend.xp
        distances = self._distances(points)
        errors = self._disparities(distances)
        xp.subtract(distances, errors, out=errors)
        spread = self._dot(distances, distances) or math.nan  # if all the points coincide
        share = self._dot(errors, errors if self._ranked is None else distances) / spread
        self.ops.ordinal_strengths(errors, distances, self._weights, share)
        gradient = self.ops.pair_gradient(points, self._pairs, errors)
        return share * self.total, gradient * (2 * self.total / spread)

    def spread(self, points: Array) -> float:
        """Sum the weighted squared distances over pairs."""
        distances = self._distances(points)
        return self._dot(distances, distances)

    def centered_with_map(self, points: Array) -> tuple[Array, MonotoneMap]:
        """Fix the scale, and find the targets at which each point's metric stress is stationary.

        They are the disparities over ``1 - stress^2``, since those alone have shrunk.
        """
        distances = self._distances(points := self.rescaled(points))
        disparities = self._disparities(distances)
        stretch = self._dot(distances, distances) / self._dot(distances, disparities)
        inputs = self._knot_inputs
        outputs = to_host(disparities[self._knots] * stretch)
        # Tied knots merge, and the curve starts at the origin.
        is_new = np.diff(inputs, prepend=0) > self._tie_rtol * inputs
        group = np.cumsum(is_new)
        means = np.bincount(group, outputs)[1:] / np.bincount(group)[1:]
        return points, MonotoneMap(np.r_[0, inputs[is_new]], np.r_[0, means]).to(self.backend)

    def has_collapsed(self, points: Array) -> bool:
        """Say if whole groups of rows lie far closer together than their dissimilarities ask."""
        ranks = self._knot_ranks
        inputs = self._knot_inputs
        outputs = to_host(self._disparities(self._distances(points))[self._knots])
        later = np.minimum(np.searchsorted(ranks, COLLAPSE_WINDOW * ranks), len(ranks) - 1)
        jumps = outputs[later] * inputs > COLLAPSE_JUMP * outputs * inputs[later]
        return bool(jumps[2 * ranks >= len(points)].any())

    def ordinal_part(self, points: Array) -> float:
        """Give the value that the order alone accounts for."""
        distances = self._distances(points)
        errors = distances - self._isotonic(distances)
        return self._dot(errors, errors) / self._dot(distances, distances) * self.total

    def _disparities(self, distances: Array) -> Array:
        disparities = self._isotonic(distances)
        if (ranked := self._ranked) is not None:
            disparities *= 1 - self.metric_share
            disparities += ranked * (self.metric_share * self._dot(distances, ranked) / self.total)
        return disparities

    def _isotonic(self, distances: Array) -> Array:
        longest_run = max((ties.longest for ties in self._ties), default=1)
        return self.ops.isotonic(distances, self._weights, longest_run)

    def _dot(self, first: Array, second: Array) -> float:
        weighted = second if self._weights is None else second * self._weights
        return float(self.backend.dots(first[None], weighted[None], 1)[0])

    def _distances(self, points: Array) -> Array:
        """Measure the pairs, and put those whose dissimilarities tie in order of distance."""
        distances = self.ops.pair_lengths(points, self._pairs)
        for ties in self._ties:
            self.ops.sort_ties(ties, distances, self._pairs, self._weights)
        return distances


def _ranked_pairs(metric: Stress) -> tuple[Array, Array | None, Array]:
    """List the targets, weights and pairs of rows that weigh anything, the least target first."""
    backend = metric.backend
    xp = metric.backend.xp
    targets = _lower_triangle(backend, metric.targets)
    metric.targets = None
    weights = None
    if metric.weights is not None:
        weights = _lower_triangle(backend, metric.weights)
        metric.weights = None
        targets[weights <= 0] = np.inf
    pairs = xp.argsort(targets, stable=False)[: int(backend.count(xp.isfinite(targets)))]
    targets = targets[pairs]
    weights = None if weights is None else weights[pairs]

    for span in backend.row_spans(len(pairs), 16):
        row, column = _cell_of(backend, pairs[span])
        pairs[span] = (row << 32) | column
    return targets, weights, pairs


def _tie_tolerance(backend: Backend, ranked: Array) -> float:
    """Allow for rounding if the dissimilarities come in a few levels, as those of scores do."""
    xp = backend.xp
    totals = backend.full(2, 0.0)
    for span in backend.row_spans(len(ranked) - 1, 16):
        gaps = ranked[span.start + 1 : span.stop + 1] - ranked[span]
        is_step = backend.asarray(gaps > ROUNDED_TIE_RTOL * ranked[span], "float64")
        totals += xp.stack([is_step.sum(), (gaps * (1 - is_step)).sum()])
    n_steps, narrow_gaps = to_host(totals)
    # A dense continuum has few steps too, but its narrow gaps add up.
    is_thin = narrow_gaps < NARROW_GAPS_SHARE * float(ranked[len(ranked) // 2] - ranked[0])
    return ROUNDED_TIE_RTOL if 2 * n_steps < len(ranked) and is_thin else TIE_RTOL


def _tied_runs(backend: Backend, ranked: Array, rtol: float) -> list[Ties]:
    """Find the groups of tied values, in short runs of whole groups."""
    xp = backend.xp
    is_new = backend.full(len(ranked) + 1, True, "bool")
    for span in backend.row_spans(len(ranked) - 1, 16):
        later = slice(span.start + 1, span.stop + 1)
        is_new[later] = ranked[later] > ranked[span] * (1 + rtol)
    places = xp.nonzero(~(is_new[:-1] & is_new[1:]))[0]
    if not len(places):
        return []
    groups = backend.running_count(is_new[places])
    marks = backend.asarray(np.array([span.start for span in backend.row_spans(len(places), 16)]))
    cuts = np.unique(to_host(xp.searchsorted(groups, groups[marks]))).tolist()
    runs = [slice(*ends) for ends in pairwise([*cuts, len(places)])]
    ranks = (
        backend.arange(0, len(groups[s])) - xp.searchsorted(groups[s], groups[s]) for s in runs
    )
    longest = (1 + to_host(xp.stack([xp.max(rank) for rank in ranks]))).tolist()
    return [Ties(places[run], groups[run], size) for run, size in zip(runs, longest, strict=True)]


def _lower_triangle(backend: Backend, matrix: Array) -> Array:
    entries = backend.empty(math.comb(len(matrix), 2))
    for span in backend.row_spans(len(entries), 16):
        entries[span] = matrix[_cell_of(backend, backend.arange(span.start, span.stop))]
    return entries


def _cell_of(backend: Backend, places: Array) -> tuple[Array, Array]:
    """Give the row and column of places in a lower triangle that is laid out by rows."""
    roots = backend.xp.sqrt(2 * backend.asarray(places, "float64") + 0.25)
    row = backend.asarray(roots + 0.5, "int64")
    return row, places - row * (row - 1) // 2
