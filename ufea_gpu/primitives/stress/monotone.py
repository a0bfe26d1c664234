"""Non-metric stress: only the order of the dissimilarities counts."""

from __future__ import annotations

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


class OrdinalStress(Stress):
    """The square of Kruskal's stress-1, times the total of the squared dissimilarities.

    Tied dissimilarities may get different distances at no cost (Kruskal's primary approach).
    The matrix of targets is overwritten at each call.
    """

    def __init__(
        self, backend: Backend, targets: Array, weights: Array | None, n_axes: int
    ) -> None:
        super().__init__(backend, targets, weights, n_axes)
        xp, size = backend.xp, targets.shape[0]
        self._flat = xp.reshape(targets, (-1,))
        counted = backend.arange(0, size)[:, None] > backend.arange(0, size)
        pairs = xp.nonzero(
            xp.reshape(counted if weights is None else counted & (weights > 0), (-1,))
        )[0]
        self._pairs = pairs = pairs[xp.argsort(self._flat[pairs], stable=True)]

        ranked = self._flat[pairs]
        self._knots = np.unique(np.linspace(0, len(pairs) - 1, KNOTS).astype(np.int64))
        self._knot_inputs = backend.to_host(ranked[backend.asarray(self._knots)])
        is_new = backend.full(len(pairs) + 1, True, "bool")
        is_new[1:-1] = ranked[1:] > ranked[:-1] * (1 + TIE)
        self._tied = xp.nonzero(~(is_new[:-1] & is_new[1:]))[0]
        self._tie_group = xp.cumulative_sum(backend.asarray(is_new[self._tied], "int64"))

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        backend = self.backend
        here = backend.asarray(points)
        self._write_disparities(*self._regress(here))
        misfit, misfit_gradient = self._misfit(here)
        spread, spread_gradient = self.spread(here)
        gradient = (misfit_gradient - misfit / spread * spread_gradient) * (self.total / spread)
        return misfit / spread * self.total, backend.to_host(gradient)

    def fitted_map(self, points: np.ndarray) -> MonotoneMap:
        levels, lengths = self._regress(self.backend.asarray(points))
        outputs = levels[np.searchsorted(np.cumsum(lengths), self._knots, side="right")]
        # Tied knots merge, and the curve starts at the origin.
        is_new = np.diff(self._knot_inputs, prepend=0) > TIE * self._knot_inputs
        group, counts = np.cumsum(is_new), np.bincount(np.cumsum(is_new))
        means = np.bincount(group, outputs)[1:] / counts[1:]
        return MonotoneMap(np.r_[0, self._knot_inputs[is_new]], np.r_[0, means])

    def _regress(self, points: Array) -> tuple[np.ndarray, np.ndarray]:
        backend, xp, size = self.backend, self.backend.xp, points.shape[0]
        for span in backend.row_spans(size, 16 * size):
            listed = xp.broadcast_to(
                backend.arange(0, span.stop), (span.stop - span.start, span.stop)
            )
            self.targets[span, : span.stop] = self.loops.difference_sums(
                points[span], points, listed, 2
            )
        distances = self._flat[self._pairs]
        xp.sqrt(distances, out=distances)
        if self._tied.shape[0]:
            tied = distances[self._tied]
            keys = tied / (2 * xp.max(distances)) + self._tie_group
            order = xp.argsort(keys, stable=backend.on_gpu)
            distances[self._tied], self._pairs[self._tied] = (
                tied[order],
                self._pairs[self._tied[order]],
            )
        weights = None if self.weights is None else xp.reshape(self.weights, (-1,))[self._pairs]
        return monotone_blocks(backend, distances, weights)

    def _write_disparities(self, levels: np.ndarray, lengths: np.ndarray) -> None:
        backend, xp, size = self.backend, self.backend.xp, self.targets.shape[0]
        self._flat[self._pairs] = backend.repeat(levels, lengths)
        for span in backend.row_spans(size, 16 * size):
            self.targets[: span.start, span] = self.targets[span, : span.start].T + 0.0
            lower = xp.tril(self.targets[span, span], k=-1)
            self.targets[span, span] = lower + lower.T
