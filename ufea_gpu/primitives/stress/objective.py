"""Metric stress: the weighted squared misfit of distances, summed over pairs."""

from __future__ import annotations

import numpy as np

from ...backends import Array, Backend

# Sammon's weight of 1 / distance stops growing below this share of the row's mean distance.
SAMMON_FLOOR = 1e-6


def pair_weights(
    backend: Backend, targets: Array, sammon: bool, given: Array | None
) -> Array | None:
    """Weigh each pair, or return None if all weigh 1. Missing targets become 0 and weigh 0."""
    xp = backend.xp
    if given is None and not sammon and not bool(xp.isnan(xp.sum(targets))):
        return None
    weights = backend.full(tuple(targets.shape), 1.0) if given is None else given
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
    """Stress as a function of the points, which are on the host; the pairs stay on the backend."""

    def __init__(
        self, backend: Backend, targets: Array, weights: Array | None, n_axes: int
    ) -> None:
        xp, size = backend.xp, targets.shape[0]
        self.backend, self.targets, self.weights = backend, targets, weights
        self.loops = backend.loops(size, 4e-7 * size * size * n_axes)
        if weights is None:
            self.row_weights = np.full(size, float(size))
        else:
            weights[backend.arange(0, size), backend.arange(0, size)] = 0.0
            self.row_weights = backend.to_host(xp.sum(weights, axis=1))
        self.total = self(np.zeros((size, 1)))[0]  # of the squared targets

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the stress and its gradient."""
        stress, gradient = self.loops.pair_stress(
            self.targets, self.weights, self.backend.asarray(points)
        )
        return stress, self.backend.to_host(gradient)

    def spread(self, points: np.ndarray) -> float:
        """Sum the weighted squared distances over pairs."""
        points = points - points.mean(axis=0)
        pull = self.row_weights[:, None] * points
        if self.weights is not None:
            pull -= self.backend.to_host(self.weights @ self.backend.asarray(points))
        return float(np.sum(pull * points))
