"""Metric stress, ``sum w_ij (|y_i - y_j| - d_ij)^2`` over the pairs i < j, and its gradient.

The y are the points of a configuration, and the d are the target distances. With
``w_ij = 1 / d_ij`` it is Sammon's stress (Sammon, 1969), up to a constant factor.
"""

import math
from typing import TypeAlias

from ...backends import Array, Backend, ops_for, spans
from ...primitives.pairwise import Pairwise

PairWeights: TypeAlias = Pairwise | str | None  # a weight for each pair, "sammon", or None for 1

SAMMON_FLOOR = 1e-6  # Sammon's 1 / d stops growing below this share of the row's mean distance
PACKED_PANELS = 32  # the blocks of rows in which `PackedStress` holds its triangle

# `Stress.short_target_ratio` estimates this quantile of the targets, from a sample of whole rows.
SHORT_QUANTILE = 0.1
SAMPLED_ENTRIES = 2**18
MIN_SAMPLED_ROWS = 16


def pair_weights(
    backend: Backend, targets: Array, is_sammon: bool, given: Array | None = None
) -> Array | None:
    """Return the weight of each entry of ``targets``, or None if all weigh 1.

    A pair is missing if its target is NaN or its ``given`` weight is 0. Its weight is then 0, and
    its target is set to 0 in place. The ``given`` matrix is overwritten with the result.
    """
    xp = backend.xp
    if given is None and not is_sammon:
        has_missing = math.isnan(float(targets.max()))
        if not has_missing:
            return None

    weights = xp.ones_like(targets) if given is None else given
    for span in backend.row_spans(*targets.shape):
        is_missing = xp.isnan(targets[span])
        if given is not None:
            is_missing |= given[span] == 0
        tile = xp.where(is_missing, 0.0, targets[span])
        targets[span] = tile

        if is_sammon:
            # Duplicate rows would weigh 1 / 0. They weigh 0 instead, and start at the same point.
            floor = SAMMON_FLOOR * xp.mean(tile, axis=1, keepdims=True)
            weights[span] = xp.where(tile > 0, 1 / xp.maximum(tile, floor), 0.0)
        else:
            weights[span] = xp.where(is_missing, 0.0, weights[span])
    return weights


class Stress:
    """Metric stress as a function of the points, with the targets stored as an n x n matrix.

    Attributes
    ----------
    targets, weights : arrays of shape (n, n)
        The weights are None if all are 1.
    row_weights : array of shape (n,)
        The sum of each row's weights, or n if all are 1.
    total : float
        ``sum w d^2``, the scale against which a stress is judged.
    """

    is_metric = True

    def __init__(
        self, distances: Pairwise, n_axes: int, dtype: str, weights: PairWeights = None
    ) -> None:
        backend = distances.backend
        n_rows = distances.shape[0]
        self.backend = backend
        self.dtype = dtype

        self.targets = distances.dense(dtype, dtype)
        given = weights.dense(dtype) if isinstance(weights, Pairwise) else None
        self.weights = pair_weights(backend, self.targets, weights == "sammon", given)
        self.ops = ops_for(backend, "stress", n_rows, n_rows * n_rows * n_axes)

        self.row_weights = backend.full(n_rows, n_rows)
        if self.weights is not None:
            diagonal = backend.arange(0, n_rows)
            self.weights[diagonal, diagonal] = 0.0
            for span in backend.row_spans(n_rows, n_rows):
                self.row_weights[span] = backend.asarray(self.weights[span], "float64").sum(axis=1)
        self.total = self._sum_of_squared_targets(n_rows)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the stress of an (n, k) configuration, and its gradient of the same shape."""
        return self.ops.pair_stress(self.targets, self.weights, points)

    def _sum_of_squared_targets(self, n_rows: int) -> float:
        """Return ``sum w d^2``, which is the stress with every point at the origin."""
        value, _ = self(self.backend.full((n_rows, 1), 0.0))
        return float(value)

    def sum_of_squared_distances(self, points: Array) -> float:
        """Return ``sum w |y_i - y_j|^2``, as ``trace(Y^T L Y)`` with L the weights' Laplacian."""
        backend = self.backend
        centered = points - points.mean(axis=0)
        # If all weights are 1, L is n I - 1 1^T, whose second term vanishes on centred points.
        LY = self.row_weights[:, None] * centered
        if self.weights is not None:
            for span in backend.row_spans(len(points), len(points)):
                LY[span] -= backend.asarray(self.weights[span], "float64") @ centered
        return float((LY * centered).sum())

    def rescaled(self, points: Array) -> Array:
        """Centre the points, and scale them so that ``sum w |y_i - y_j|^2 = sum w d^2``."""
        factor = math.sqrt(self.total / self.sum_of_squared_distances(points))
        return (points - points.mean(axis=0)) * factor

    def short_target_ratio(self) -> float:
        """Estimate ``(10th percentile / root mean square)^2`` of the positive targets.

        The ratio is rounded up to a power of 4, and any above 1/16 counts as 1. It is small when
        an outlier or distant groups make up nearly all of `total`. A tolerance relative to `total`
        would then be too coarse for the short distances.
        """
        backend = self.backend
        rows = self._complete_rows
        n_sampled = min(len(rows), max(MIN_SAMPLED_ROWS, SAMPLED_ENTRIES // rows.shape[1]))
        sampled = backend.arange(0, n_sampled) * len(rows) // n_sampled
        targets = backend.asarray(rows[sampled], "float64")

        n_positive = int(backend.count(targets > 0))
        n_zeros = math.prod(targets.shape) - n_positive
        sum_of_squares = float(backend.dots(targets, targets, 1).sum())
        root_mean_square = math.sqrt(sum_of_squares / max(n_positive, 1))

        def is_above_quantile(ratio: float) -> bool:
            n_short = int(backend.count(targets <= ratio * root_mean_square)) - n_zeros
            return n_short > SHORT_QUANTILE * n_positive

        ratio = 1 / 4
        if not is_above_quantile(ratio):
            return 1.0
        while is_above_quantile(ratio / 2):
            ratio /= 2
        return ratio**2

    @property
    def _complete_rows(self) -> Array:
        """The rows of the matrix of targets that are stored with all n of their entries."""
        return self.targets


class PackedStress(Stress):
    """Unweighted stress on a float32 lower triangle, for when the whole matrix does not fit.

    The triangle is held as panels: rows ``start:stop`` of the matrix, with the columns ``:stop``.
    """

    dtype = "float32"

    def __init__(self, distances: Pairwise, n_axes: int) -> None:
        backend = distances.backend
        n_rows = distances.shape[0]
        self.backend = backend
        self.distances = distances
        self.weights = None

        panel_height = math.ceil(n_rows / PACKED_PANELS)
        self._panels = [_lower_panel(distances, span) for span in spans(n_rows, panel_height)]
        self.ops = ops_for(backend, "stress", n_rows, n_rows * n_rows * n_axes)
        self.row_weights = backend.full(n_rows, n_rows)
        self.total = self._sum_of_squared_targets(n_rows)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        value = 0.0
        gradient = self.backend.full(tuple(points.shape), 0.0)
        for panel in self._panels:
            stop = panel.shape[1]
            panel_value, panel_gradient = self.ops.pair_stress(panel, None, points[:stop])
            value = value + panel_value
            gradient[:stop] = gradient[:stop] + panel_gradient
        return value, gradient

    @property
    def _complete_rows(self) -> Array:
        return self._panels[-1]


def _lower_panel(distances: Pairwise, rows: slice) -> Array:
    """Compute ``distances[rows, :rows.stop]`` a tile at a time, and store it as float32."""
    backend = distances.backend
    columns = slice(0, rows.stop)
    panel = backend.empty((rows.stop - rows.start, rows.stop), "float32")
    tile_height = backend.budget.panel_height(rows.stop, distances.depth)
    for span in spans(len(panel), tile_height):
        tile_rows = slice(rows.start + span.start, rows.start + span.stop)
        panel[span] = distances.tile(tile_rows, columns, distances.dtype)
    return panel
