"""Centre, solve, extend: the one routine behind kernel PCA, classical MDS and Isomap.

It is exact, or by landmarks (Nyström's method; Williams and Seeger, 2001).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from ..backends import Array, Backend, to_host
from ..data import Record, Rows
from ..data.distinct import sort_keys
from ..primitives import Eigenpairs, double_center, eigenpairs
from ..primitives.eigen import count_for_share, leading_eigenpairs
from ..primitives.eigen.orientation import axis_signs
from ..primitives.eigen.sampled import sampled_residuals
from ..primitives.operators import Centered, DenseSymmetric
from ..primitives.pairwise import Pairwise
from ..primitives.svd import PrincipalAxes, centered_svd
from ..progress import stage, warn
from .landmarks import Landmarks
from .state import Fit

Wanted: TypeAlias = int | float | None  # a number of axes, a share of the trace, or all

# The Procrustes disparity is about twice the residual's square, where the eigenvalues stand apart.
MAX_RESIDUAL, RESIDUAL_PROBES = {"kernel": 0.03, "geodesics": 0.05}, 200
# A landmark feature counts if its eigenvalue is above these shares of the last wanted one's, and
# of the most negative one's size. Below the second, it is noise that the extension magnifies.
EIGENVALUE_RTOL, NEGATIVE_RTOL = 1e-3, 0.3


class EmptyAxesWarning(UserWarning):
    """More axes were asked for than have a positive eigenvalue."""


class KernelEmbedding(Record, kind="kernel-embedding"):
    """Coordinates ``V sqrt(L)`` from the top eigenpairs of a double-centred matrix.

    A new row with the entries k against the training rows, or against the landmarks, lies at
    ``unit * (k @ projection - offset)``. That is Gower's formula (1968).
    """

    coordinates: Array
    values: Array  # in squares of the unit, as the entries are; zero where an axis is empty
    projection: Array
    offset: Array
    unit: float
    landmarks: Array | None = None
    residual: float | None = None  # of a landmark fit's eigenpairs, as a share of their size

    @classmethod
    def from_top_eigenpairs(
        cls, gram: Centered, wanted: Wanted, unit: float, landmarks: Landmarks | None = None
    ) -> KernelEmbedding:
        """Solve exactly, or with more and more landmarks until the result is accurate."""
        for count in landmarks.attempts() if landmarks else [None]:
            if landmarks is None or count is None:
                return _exact(gram, wanted, unit)
            with stage("landmarks"):
                embedding = _nystrom(gram.matrix, landmarks.pick(count), wanted, unit)
                residual = _residual(gram.matrix, embedding)
            if residual <= MAX_RESIDUAL[landmarks.problem] or not landmarks.is_auto:
                break
        else:
            warn(
                f"{count:,} landmarks leave the eigenpairs off by {residual:.0%}: the rows vary in "
                "too many directions, or the kernel is too narrow. Reduce X with PCA first, lower "
                "gamma, or pass n_landmarks=None for the slow exact method."
            )
        return replace(embedding, residual=residual)

    @property
    def eigenvalues(self) -> Array:
        return self.values * self.unit * self.unit

    def extend(self, entries: Pairwise) -> Array:
        """Place new rows from their entries against the training rows or the landmarks."""
        return (entries @ self.projection - self.offset) * self.unit


def _exact(gram: Centered, wanted: Wanted, unit: float) -> KernelEmbedding:
    if isinstance(wanted, float):
        found = leading_eigenpairs(gram, wanted, gram.trace())
    else:
        found = eigenpairs(gram, min(wanted or gram.size, gram.dimension))
    n_positive = _count_positive(found, gram.matrix.rounding)
    backend, count = gram.backend, count_with_empty_axes(wanted, n_positive)
    vectors, values = found.vectors[:, :n_positive], backend.asarray(found.values[:n_positive])
    projection = padded(backend, vectors / values**0.5, count)
    coordinates = padded(backend, vectors * (values**0.5 * unit), count)
    offset = gram.column_means @ projection
    return KernelEmbedding(coordinates, padded(backend, values, count), projection, offset, unit)


def _nystrom(matrix: Pairwise, landmarks: Array, wanted: Wanted, unit: float) -> KernelEmbedding:
    """Embed the landmarks on many more axes than are wanted, and take the principal axes of all
    rows' features on those. The landmarks' own top axes would be tens of times less accurate.
    """
    backend, xp, n_rows = matrix.backend, matrix.backend.xp, matrix.shape[0]
    gram = double_center(matrix.take(landmarks, landmarks))
    # A chunk's features must fit in memory. Geodesics come in one chunk, so they get fewer.
    tallest = next(iter(matrix.chunks(len(landmarks)))).stop
    limit = backend.plan.chunk_entries // tallest
    most = max(limit, 2 * wanted + 50) if isinstance(wanted, int) else math.inf
    to_features = _feature_map(gram, wanted, most)

    def placed(projection: Array) -> Iterator[Array]:
        offset = gram.column_means @ projection
        chunks = matrix.chunks(projection.shape[1])
        return (matrix.take(span, landmarks) @ projection - offset for span in chunks)

    kept, sums, products = [], 0.0, 0.0
    for features in placed(to_features):
        sums, products = sums + xp.sum(features, axis=0), products + features.T @ features
        if n_rows * features.shape[1] <= backend.plan.kept_entries or len(features) == n_rows:
            kept.append(features)
    center = backend.asarray(sums) / n_rows
    scatter = DenseSymmetric(backend, products - n_rows * center[:, None] * center)
    n_axes = min(wanted, scatter.size) if isinstance(wanted, int) else scatter.size
    found = eigenpairs(scatter, n_axes)
    if isinstance(wanted, float):
        total = max(gram.trace() * (n_rows - 1) / gram.dimension, found.values.sum())
        n_axes = min(n_axes, count_for_share(found.values, wanted, total))
    count = count_with_empty_axes(wanted, n_axes)
    backend.require_memory(24 * n_rows * count, f"{count:,} axes", "Ask for fewer components.")
    rotation = padded(backend, found.vectors[:, :n_axes], count)
    chunks = [features @ rotation for features in kept] or list(placed(to_features @ rotation))
    coordinates = (xp.concat(chunks) - center @ rotation) * unit
    signs = axis_signs(backend, coordinates, cache(matrix.priority))
    projection, values = to_features @ (rotation * signs), backend.asarray(found.values[:n_axes])
    offset = gram.column_means @ projection + center @ (rotation * signs)
    values = padded(backend, values, count)
    return KernelEmbedding(coordinates * signs, values, projection, offset, unit, landmarks)


def _feature_map(gram: Centered, wanted: Wanted, most: float) -> Array:
    """Find the projection on those of the landmarks' axes that stand above the noise."""
    found = eigenpairs(gram, gram.dimension)
    count = count_with_empty_axes(None, _count_positive(found, gram.matrix.rounding))
    k = min(wanted, count) if isinstance(wanted, int) else 0
    least = EIGENVALUE_RTOL * found.values[k - 1] if k else 0
    n_clear = int(np.count_nonzero(found.values > max(least, -NEGATIVE_RTOL * found.values[-1])))
    count = int(min(count, most, max(k, 1, n_clear)))
    return found.vectors[:, :count] / gram.backend.asarray(np.sqrt(found.values[:count]))


def _residual(matrix: Pairwise, embedding: KernelEmbedding) -> float:
    """Estimate ``|G Y - Y L| / |Y L|`` for the true double-centred matrix G."""
    values, ones = to_host(embedding.values), matrix.backend.full(matrix.shape[0], 1.0)
    axes = embedding.coordinates / embedding.unit
    residuals = sampled_residuals(matrix, axes, values, ones, RESIDUAL_PROBES)
    return float(np.linalg.norm(residuals) / np.linalg.norm(values**1.5))


class LinearEmbedding(Record, kind="linear-embedding"):
    """The embedding of Euclidean distances or a linear kernel, which is PCA: no n x n matrix."""

    coordinates: Array
    axes: PrincipalAxes
    factors: Array  # each axis's sign times the unit; zero where an axis is empty
    landmarks = residual = None

    @classmethod
    def fit(cls, rows: Rows, wanted: Wanted) -> LinearEmbedding:
        backend = rows.backend
        possible = min(wanted, *rows.shape) if isinstance(wanted, int) else wanted
        axes, scores = centered_svd(rows, possible)
        count = count_with_empty_axes(wanted, axes.rank)
        scores = axes.project(rows, axes.rank) if scores is None else scores[:, : axes.rank]
        factors = axis_signs(backend, scores, partial(sort_keys, rows)) * axes.centering.scale[0]
        return cls(padded(backend, scores * factors, count), axes, padded(backend, factors, count))

    @property
    def eigenvalues(self) -> Array:
        values, rank = self.factors**2, self.axes.rank
        values[:rank] = (self.axes.singular_values[:rank] * self.factors[:rank]) ** 2
        return values

    def project(self, rows: Rows) -> Array:
        scores = self.axes.project(rows, self.axes.rank)
        return padded(rows.backend, scores, len(self.factors)) * self.factors


class ScalingFit(Fit):
    """The record of a reducer that embeds all rows in one of those two ways."""

    scaling: KernelEmbedding | LinearEmbedding

    @property
    def embedding(self) -> Array:
        return self.scaling.coordinates

    @property
    def n_components(self) -> int:
        return self.embedding.shape[1]

    @property
    def landmarks(self) -> Array | None:
        return self.scaling.landmarks


def _count_positive(found: Eigenpairs, rounding: str) -> int:
    size = found.vectors.shape[0]
    rtol = max(100 * np.finfo(float).eps, 4 * np.finfo(rounding).eps / np.sqrt(size))
    return int(np.count_nonzero(found.values > rtol * found.norm))


def count_with_empty_axes(wanted: Wanted, n_positive: int) -> int:
    if not n_positive:
        raise ValueError(
            "The rows have no variance under this kernel or metric: once centred, the matrix has "
            "no positive eigenvalue. Standardise the columns, or change gamma or the metric."
        )
    if not isinstance(wanted, int):
        return n_positive
    if wanted > n_positive:
        warn(
            f"Only {n_positive} of the {wanted} axes have a positive eigenvalue, so the rest are "
            f"zero. n_components={n_positive} loses nothing.",
            EmptyAxesWarning,
        )
    return wanted


def padded(backend: Backend, array: Array, count: int) -> Array:
    """Add zeros to the last axis, up to that length."""
    result = backend.full((*array.shape[:-1], count), 0.0)
    result[..., : array.shape[-1]] = array
    return result
