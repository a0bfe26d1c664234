"""Metric stress: the weighted squared error of distances, summed over pairs."""

from __future__ import annotations

from ...backends import Array, Backend, ops_for
from ...primitives.pairwise import Pairwise

# Sammon's weight of 1 / distance stops growing below this share of the row's mean distance.
SAMMON_FLOOR = 1e-6


def pair_weights(
    backend: Backend, targets: Array, sammon: bool, given: Array | None
) -> Array | None:
    """Weigh each pair, or return None if all weigh 1. Missing targets become 0 and weigh 0."""
    xp = backend.xp
    if given is None and not sammon and not bool(xp.isnan(targets.max())):
        return None
    weights = xp.ones_like(targets) if given is None else given
    for span in backend.row_spans(*targets.shape):
        missing = xp.isnan(targets[span])
        targets[span] = tile = xp.where(missing, 0.0, targets[span])
        if sammon:  # copies of a row have no distance to keep; they share a start instead
            floor = SAMMON_FLOOR * xp.mean(tile, axis=1, keepdims=True)
            weights[span] = xp.where(tile > 0, 1 / xp.maximum(tile, floor), 0.0)
        else:
            weights[span] = xp.where(missing, 0.0, weights[span])
    return weights


class Stress:
    """``sum w (|y_i - y_j| - target)^2`` over pairs, as a function of the points y."""

    def __init__(
        self, backend: Backend, targets: Array, weights: Array | None, n_axes: int
    ) -> None:
        xp, size = backend.xp, targets.shape[0]
        self.backend, self.targets, self.weights = backend, targets, weights
        self.ops = ops_for(backend, "stress", size, size * size * n_axes)
        if weights is None:
            self.row_weights = backend.full(size, size)
        else:
            weights[backend.arange(0, size), backend.arange(0, size)] = 0.0
            self.row_weights = xp.concat(
                [
                    xp.sum(weights[s], axis=1, dtype=xp.float64)
                    for s in backend.row_spans(size, size)
                ]
            )
        self.total = float(self(backend.full((size, 1), 0.0))[0])  # of the squared targets

    @classmethod
    def of(
        cls, distances: Pairwise, n_axes: int, dtype: str, sammon: bool, weights: Pairwise | None
    ) -> Stress:
        """Store the targets and their weights in a type. The sums are float64 all the same."""
        backend, targets = distances.backend, distances.dense(dtype)
        given = None if weights is None else weights.dense(dtype)
        return cls(backend, targets, pair_weights(backend, targets, sammon, given), n_axes)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the stress and its gradient."""
        return self.ops.pair_stress(self.targets, self.weights, points)

    def spread(self, points: Array) -> float:
        """Sum the weighted squared distances over pairs."""
        backend, points = self.backend, points - points.mean(axis=0)
        laplacian_times = self.row_weights[:, None] * points
        for span in backend.row_spans(len(points), len(points)) if self.weights is not None else []:
            laplacian_times[span] -= backend.asarray(self.weights[span], "float64") @ points
        return float((laplacian_times * points).sum())
