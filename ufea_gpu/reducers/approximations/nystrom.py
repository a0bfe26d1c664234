"""Nyström's method (Williams and Seeger, 2001), with landmarks drawn by importance.

The landmarks are embedded on many more axes than are wanted, and the result is the principal axes
of all rows' features on those. The landmarks' own top axes would be tens of times less accurate.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...data import magnitude
from ...data.sampling import Sample, shares
from ...plan import costs
from ...primitives.eigen import count_for_share, count_positive, find_eigenpairs
from ...primitives.operators import DenseSymmetric
from ...primitives.pairwise import Pairwise
from .landmarks import Landmarks, Wanted

PILOT_ROWS = 16
SPARE_AXES = 16  # beyond twice the wanted ones, to see how easily the two mix
# A landmark feature counts if its eigenvalue is above these shares of the last wanted one's, and
# of the most negative one's size. Below the second, it is noise that the extension magnifies.
EIGENVALUE_RTOL = 1e-3
NEGATIVE_RTOL = 0.3


class AffineMap(NamedTuple):
    """From a row's entries against the landmarks to its coordinates."""

    projection: Array
    offset: Array

    def __call__(self, entries: Array | Pairwise) -> Array:
        return entries @ self.projection - self.offset


class NystromAxes(NamedTuple):
    """The wanted axes and then some spare ones, with what the landmarks leave out."""

    landmarks: Array
    to_features: AffineMap
    to_axes: AffineMap
    coordinates: Array
    values: np.ndarray
    n_wanted: int
    shortfall: float  # of the wanted eigenvalues' sum, if a share of the trace was not reached
    unexplained: Array  # each row's share of the diagonal that the features miss
    trace: float


class Nystrom:
    """Fits one matrix on more and more landmarks, which go where earlier ones explained least."""

    def __init__(self, matrix: Pairwise, wanted: Wanted, landmarks: Landmarks) -> None:
        self._matrix = matrix
        self._wanted = wanted
        self._landmarks = landmarks
        self._backend = backend = matrix.backend
        self._diagonal = matrix.diagonal()
        self._importance = backend.full(len(self._diagonal), 1 / len(self._diagonal))
        # A far row can hold an axis by itself, so half of the first landmarks go by distance.
        pilot = landmarks.drawn(PILOT_ROWS, self._importance)
        to_mean = AffineMap(shares(backend, pilot.weights)[:, None], 0.0)
        means = backend.xp.concat(list(self._placed(pilot.index, to_mean)))[:, 0]
        self._attend_to(self._diagonal - 2 * means + pilot.mean(means[pilot.index]))

    def _attend_to(self, squares: Array) -> Array:
        self._importance = self._importance + (added := shares(self._backend, abs(squares)))
        return added

    def _placed(self, landmarks: Array, mapping: AffineMap) -> Iterator[Array]:
        chunks = self._matrix.chunks(mapping.projection.shape[1])
        return (mapping(self._matrix.take(span, landmarks)) for span in chunks)

    def fit(self, count: int) -> NystromAxes:
        backend = self._backend
        xp = self._backend.xp
        n_rows = len(self._diagonal)
        landmarks = self._landmarks.drawn(count, self._importance)
        among = self._matrix.take(landmarks.index, landmarks.index)
        entries = among.check_finite(among.dense())
        projection = self._feature_map(entries, landmarks)
        column_means = landmarks.mean(entries)
        to_features = AffineMap(projection, column_means @ projection)

        # One pass gives the features, and in a last column each row's mean entry.
        with_mean = xp.concat([projection, shares(backend, landmarks.weights)[:, None]], axis=1)
        kept = []
        means = []
        lengths = []
        sums = 0.0
        products = 0.0
        for part in self._placed(landmarks.index, AffineMap(with_mean, 0.0)):
            features = part[:, :-1] - to_features.offset
            sums = sums + xp.sum(features, axis=0)
            products = products + features.T @ features
            means.append(backend.copy(part[:, -1]))
            lengths.append(backend.dots(features, features, 1))
            if n_rows * features.shape[1] <= costs.KEPT_ENTRIES or len(features) == n_rows:
                kept.append(features)
        diagonal = self._diagonal - 2 * xp.concat(means) + landmarks.mean(column_means)
        unexplained = self._attend_to(diagonal - xp.concat(lengths))

        center = backend.asarray(sums) / n_rows
        scatter = DenseSymmetric(backend, products - n_rows * center[:, None] * center)
        trace = float(diagonal.sum() - n_rows * (center * center).sum())
        found, n_wanted, shortfall = self._principal_axes(scatter, trace)
        n_axes = min(2 * n_wanted + SPARE_AXES, len(found.values))
        backend.require_memory(32 * n_rows * n_axes, f"{n_wanted:,} axes", "Ask for fewer.")
        rotation = found.vectors[:, :n_axes]
        to_axes = AffineMap(projection @ rotation, (to_features.offset + center) @ rotation)
        chunks = [features @ rotation - center @ rotation for features in kept]
        coordinates = xp.concat(chunks or list(self._placed(landmarks.index, to_axes)))
        maps = (to_features, to_axes)
        rest = (n_wanted, shortfall, unexplained, trace)
        return NystromAxes(landmarks.index, *maps, coordinates, found.values[:n_axes], *rest)

    def _feature_map(self, entries: Array, landmarks: Sample) -> Array:
        """Find the projection on those of the landmarks' axes that stand above the noise."""
        backend = self._backend
        wanted = self._wanted
        roots = landmarks.weights[:, None] ** 0.5
        gram = DenseSymmetric(backend, landmarks.double_centered(entries) * roots * roots.T)
        found = find_eigenpairs(gram, gram.size - 1, orthogonal_to=roots[:, 0])
        found = found._replace(norm=max(found.norm, magnitude(landmarks.weights @ entries)))
        count = count_positive(found, self._matrix.rounding)
        if isinstance(wanted, int):
            k = min(wanted, count)
            least = max(EIGENVALUE_RTOL * found.values[k - 1], -NEGATIVE_RTOL * found.values[-1])
            # A chunk's features must fit in memory. Geodesics come in one chunk, so they get fewer.
            tallest = next(iter(self._matrix.chunks(gram.size))).stop
            most = max(costs.CHUNK_ENTRIES // tallest, 2 * wanted + 50)
        else:
            k = 1
            least = -NEGATIVE_RTOL * found.values[-1]
            most = count
        count = min(count, most, max(k, int(np.count_nonzero(found.values > least))))
        return roots * found.vectors[:, :count] / backend.asarray(np.sqrt(found.values[:count]))

    def _principal_axes(self, scatter: DenseSymmetric, trace: float) -> tuple:
        """Give the features' eigenpairs, how many are wanted, and by how much those fall short."""
        wanted = self._wanted
        size = scatter.size
        if isinstance(wanted, int):
            return (
                find_eigenpairs(scatter, min(2 * wanted + SPARE_AXES, size)),
                min(wanted, size),
                0.0,
            )
        found = find_eigenpairs(scatter, size)
        total = max(trace, found.values.sum())
        count = min(size, count_for_share(found.values, wanted or math.inf, total))
        return found, count, max(0.0, (wanted or 1) * total - found.values[:count].sum())
