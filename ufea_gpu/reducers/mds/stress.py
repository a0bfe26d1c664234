"""Metric stress: the weighted squared error of distances, summed over pairs."""

import math
from typing import Any

from ...backends import Array, Backend, ops_for, spans
from ...primitives.pairwise import Pairwise

# Sammon's weight of 1 / distance stops growing below this share of the row's mean distance.
SAMMON_FLOOR = 1e-6
PANELS = 32
PROBED_ENTRIES = 2**18
FEWEST_PROBES = 16  # rows
SHORT_SHARE = 0.1  # of the pairs


def pair_weights(backend: Backend, targets: Array, sammon: bool, given: Array = None) -> Array:
    """Weigh each pair, or return None if all weigh 1. Missing targets become 0 and weigh 0."""
    xp = backend.xp
    if given is None and not sammon and not math.isnan(float(targets.max())):
        return None
    weights = xp.ones_like(targets) if given is None else given
    for span in backend.row_spans(*targets.shape):
        missing = xp.isnan(targets[span])
        if given is not None:
            missing |= given[span] == 0
        targets[span] = tile = xp.where(missing, 0.0, targets[span])
        if sammon:  # copies of a row have no distance to keep; they share a start instead
            floor = SAMMON_FLOOR * xp.mean(tile, axis=1, keepdims=True)
            weights[span] = xp.where(tile > 0, 1 / xp.maximum(tile, floor), 0.0)
        else:
            weights[span] = xp.where(missing, 0.0, weights[span])
    return weights


class Stress:
    """``sum w (|y_i - y_j| - target)^2`` over pairs, as a function of the points y."""

    is_metric = True
    metric_share = 0.0

    def __init__(self, distances: Pairwise, n_axes: int, dtype: str, weights: Any = None) -> None:
        """Store the targets in a type, with weights that are None, "sammon" or a ``Pairwise``."""
        backend = distances.backend
        size = distances.shape[0]
        self.backend = backend
        self.targets = distances.dense(dtype, dtype)
        self.dtype = dtype
        given = weights.dense(dtype) if isinstance(weights, Pairwise) else None
        self.weights = pair_weights(backend, self.targets, weights == "sammon", given)
        self.ops = ops_for(backend, "stress", size, size * size * n_axes)
        self.row_weights = backend.full(size, size)
        if self.weights is not None:
            self.weights[backend.arange(0, size), backend.arange(0, size)] = 0.0
            for span in backend.row_spans(size, size):
                self.row_weights[span] = backend.asarray(self.weights[span], "float64").sum(axis=1)
        self.total = float(self(backend.full((size, 1), 0.0))[0])  # of the squared targets

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the stress and its gradient."""
        return self.ops.pair_stress(self.targets, self.weights, points)

    def fine_share(self) -> float:
        """Find the share of the mean squared target that the short targets reach, as a power of 4.

        It counts as 1, unless a wild value or far groups make nearly all of that mean.
        """
        backend = self.backend
        rows = self._whole_rows
        count = min(len(rows), max(FEWEST_PROBES, PROBED_ENTRIES // rows.shape[1]))
        probes = backend.arange(0, count) * len(rows) // count
        targets = backend.asarray(rows[probes], "float64")
        n_positive = int(backend.count(targets > 0))
        n_zeros = math.prod(targets.shape) - n_positive
        squares = float(backend.dots(targets, targets, 1).sum())
        root_mean_square = math.sqrt(squares / max(n_positive, 1))

        def has_many_within(share: float) -> bool:
            n_short = int(backend.count(targets <= share * root_mean_square)) - n_zeros
            return n_short > SHORT_SHARE * n_positive

        share = 1 / 4
        if not has_many_within(share):
            return 1.0
        while has_many_within(share / 2):
            share /= 2
        return share**2

    @property
    def _whole_rows(self) -> Array:
        return self.targets

    def spread(self, points: Array) -> float:
        """Sum the weighted squared distances over pairs."""
        backend = self.backend
        points = points - points.mean(axis=0)
        laplacian_times = self.row_weights[:, None] * points
        if self.weights is not None:
            for span in backend.row_spans(len(points), len(points)):
                laplacian_times[span] -= backend.asarray(self.weights[span], "float64") @ points
        return float((laplacian_times * points).sum())

    def rescaled(self, points: Array) -> Array:
        """Centre the points and match their spread to the targets'."""
        return (points - points.mean(axis=0)) * math.sqrt(self.total / self.spread(points))

    def centered_with_map(self, points: Array) -> tuple[Array, Any]:
        """Centre a solution, and give the monotone map to its disparities, if there is one."""
        return points - self.backend.column_means(points), None


class PackedStress(Stress):
    """Unweighted stress on a float32 lower triangle, for when the whole matrix does not fit."""

    dtype = "float32"

    def __init__(self, distances: Pairwise, n_axes: int) -> None:
        backend = distances.backend
        size = distances.shape[0]
        self.backend = backend
        self.distances = distances
        self.weights = None
        self._panels = []
        for span in spans(size, -(-size // PANELS)):
            panel = backend.empty((span.stop - span.start, span.stop), "float32")
            for part in spans(len(panel), backend.budget.panel_height(span.stop, distances.depth)):
                rows = slice(span.start + part.start, span.start + part.stop)
                panel[part] = distances.tile(rows, slice(0, span.stop), distances.dtype)
            self._panels.append(panel)
        self.ops = ops_for(backend, "stress", size, size * size * n_axes)
        self.row_weights = backend.full(size, size)
        self.total = float(self(backend.full((size, 1), 0.0))[0])

    @property
    def _whole_rows(self) -> Array:
        return self._panels[-1]

    def __call__(self, points: Array) -> tuple[Array, Array]:
        total = 0.0
        gradient = self.backend.full(tuple(points.shape), 0.0)
        for panel in self._panels:
            stress, part = self.ops.pair_stress(panel, None, points[: panel.shape[1]])
            total = total + stress
            gradient[: len(part)] = gradient[: len(part)] + part
        return total, gradient
