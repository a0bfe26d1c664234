"""Centre, solve, extend: the one routine behind kernel PCA, classical MDS and Isomap.

It is exact, or by landmarks.
"""

from __future__ import annotations

from functools import cache, cached_property, partial

import numpy as np

from ..backends import HOST, Array, Backend, backend_of, ops_for, to_host
from ..data import ALL, Record, Rows
from ..data.blocks import Blocks
from ..data.centered import LinearMap
from ..data.distinct import sort_keys
from ..messages import named
from ..primitives.eigen import count_positive, find_eigenpairs, leading_eigenpairs
from ..primitives.eigen.orientation import Priority, axis_signs
from ..primitives.operators import DoubleCentered
from ..primitives.pairwise import Pairwise
from ..primitives.svd import PrincipalAxes, centered_svd
from ..primitives.tsqr import TsqrFactor
from ..progress import stage, warn
from .approximations.landmarks import Landmarks, Wanted
from .approximations.nystrom import Nystrom
from .approximations.nystrom_error import nystrom_error
from .state import Fit

FLOAT32_REACH = 10  # times a training row's entries, if float32 proved enough for those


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
    error: float | None = None  # its Procrustes disparity from the exact one, by estimate
    float32_reach: float = 0.0  # the largest mean of a row's entries for which float32 will do
    trace: float | None = None  # of the centred matrix

    @classmethod
    def from_top_eigenpairs(
        cls, gram: DoubleCentered, wanted: Wanted, unit: float, landmarks: Landmarks | None = None
    ) -> KernelEmbedding:
        """Solve exactly, unless there are landmarks to try first."""
        if landmarks is not None and landmarks.counts:
            nystrom = Nystrom(gram.matrix, wanted, landmarks)
            return landmarks.solve(
                approximate=partial(_by_landmarks, gram.matrix, nystrom, wanted, unit),
                exact=partial(cls.from_top_eigenpairs, gram, wanted, unit),
            )

        backend = gram.backend
        if isinstance(wanted, float):
            found = leading_eigenpairs(gram, wanted, gram.trace())
        else:
            found = find_eigenpairs(gram, min(wanted or gram.size, gram.dimension))
        n_positive = count_positive(found, gram.matrix.rounding)
        n_axes = count_with_empty_axes(wanted, n_positive)
        values = found.values[:n_positive]
        vectors = found.vectors[:, :n_positive]

        roots = np.sqrt(values)
        projection = padded(backend, vectors / backend.asarray(roots), n_axes)
        float32_reach = 0.0
        if gram.inner.dtype == "float32":
            float32_reach = FLOAT32_REACH * float(abs(gram.column_means).sum()) / gram.size
        return cls(
            coordinates=padded(backend, vectors * backend.asarray(roots * unit), n_axes),
            values=backend.asarray(padded(HOST, values, n_axes)),
            projection=projection,
            offset=gram.column_means @ projection,
            unit=unit,
            float32_reach=float32_reach,
            trace=gram.trace(),
        )

    @property
    def eigenvalues(self) -> Array:
        return self.values * self.unit * self.unit

    @property
    def variance_shares(self) -> Array:
        if self.trace is None or float(self.values.sum()) > 1.01 * self.trace:
            raise AttributeError("The trace is unknown, or negative eigenvalues have lessened it.")
        return self.values / self.trace

    def extend(self, entries: Pairwise, dtype: str) -> Array:
        """Place new rows of a type from their entries against the training rows or landmarks."""
        backend = entries.backend
        if not (self.float32_reach and backend.product_dtype(dtype) == "float32"):
            return self._in_units(entries @ self.projection)
        # A far row's entries are a large constant and a small signal, which float32 would lose.
        sums = entries.times(self._with_means, dtype)
        ranges = np.abs(ops_for(backend).column_ranges(sums))
        if not (np.isfinite(ranges).all() and ranges[:, -1].max() <= self.float32_reach):
            is_finite = backend.xp.isfinite(sums.sum(axis=1))
            far = backend.flatnonzero(~((abs(sums[:, -1]) <= self.float32_reach) & is_finite))
            sums[far] = entries.take(far, ALL) @ self._with_means
        return self._in_units(sums[:, :-1])

    @cached_property
    def _with_means(self) -> Array:
        """The projection, and a last column that gives the mean of a row's entries."""
        backend = backend_of(self.projection)
        size, count = self.projection.shape
        matrix = backend.full((size, count + 1), 1 / size)
        matrix[:, :count] = self.projection
        return matrix

    def _in_units(self, projected: Array) -> Array:
        moved = projected - self.offset
        return moved if self.unit == 1 else moved * self.unit


@stage("landmarks")
def _by_landmarks(
    matrix: Pairwise, nystrom: Nystrom, wanted: Wanted, unit: float, n_landmarks: int
) -> KernelEmbedding:
    backend = matrix.backend
    axes = nystrom.fit(n_landmarks)
    error, residual = nystrom_error(matrix, axes, wanted)
    k = axes.n_wanted
    n_axes = count_with_empty_axes(wanted, k)
    signs = axis_signs(backend, axes.coordinates[:, :k], cache(matrix.priority))

    def kept(by_axis: Array) -> Array:
        return padded(backend, by_axis[..., :k] * signs, n_axes)

    return KernelEmbedding(
        coordinates=kept(axes.coordinates) * unit,
        values=padded(backend, backend.asarray(axes.values[:k]), n_axes),
        projection=kept(axes.to_axes.projection),
        offset=kept(axes.to_axes.offset),
        unit=unit,
        landmarks=axes.landmarks,
        residual=residual,
        error=error,
        trace=axes.trace,
    )


class LinearEmbedding(Record, kind="linear-embedding"):
    """The embedding of Euclidean distances or a linear kernel, which is PCA: no n x n matrix."""

    coordinates: Array
    axes: PrincipalAxes
    factors: Array  # each axis's sign times the unit; zero where an axis is empty
    landmarks = residual = error = None

    @classmethod
    def fit(cls, rows: Rows, wanted: Wanted) -> LinearEmbedding:
        axes, scores = centered_svd(rows, _possible(wanted, rows.shape))
        scores = axes.project(rows, axes.rank) if scores is None else scores[:, : axes.rank]
        return cls._oriented(rows.backend, axes, scores, wanted, partial(sort_keys, rows))

    @classmethod
    def fit_blocks(cls, blocks: Blocks, factor: TsqrFactor, wanted: Wanted) -> LinearEmbedding:
        """Fit on a Dask array's summary, and bring only the coordinates to this process."""
        axes = centered_svd(factor, _possible(wanted, factor.shape))[0]
        purpose = f"The embedding of {len(blocks):,} rows on {axes.rank:,} axes"
        HOST.require_memory(32 * len(blocks) * axes.rank, purpose, "Ask for fewer, or use PCA.")
        parts = blocks.map(lambda rows: to_host(axes.to(rows.backend).project(rows, axes.rank)))
        return cls._oriented(HOST, axes, np.concatenate(parts), wanted, None)

    @classmethod
    def _oriented(
        cls,
        backend: Backend,
        axes: PrincipalAxes,
        scores: Array,
        wanted: Wanted,
        priority: Priority | None,
    ) -> LinearEmbedding:
        count = count_with_empty_axes(wanted, axes.rank)
        factors = axis_signs(backend, scores, priority) * float(axes.centering.on_host.scale[0])
        return cls(padded(backend, scores * factors, count), axes, padded(backend, factors, count))

    @property
    def eigenvalues(self) -> Array:
        values = self.factors**2
        rank = self.axes.rank
        values[:rank] = (self.axes.singular_values[:rank] * self.factors[:rank]) ** 2
        return values

    @property
    def variance_shares(self) -> Array:
        shares = self.axes.singular_values[: self.axes.rank] ** 2 / self.axes.total_squares
        return padded(backend_of(shares), shares, len(self.factors))

    @cached_property
    def project(self) -> LinearMap:
        backend = backend_of(self.factors)
        components = self.axes.components[: self.axes.rank]
        matrix = padded(backend, components.T, len(self.factors)) * self.factors
        sizes = padded(
            HOST, to_host(self.axes.singular_values[: self.axes.rank]), len(self.factors)
        )
        deviations = sizes * abs(to_host(self.factors)) / len(self.coordinates) ** 0.5
        return LinearMap(self.axes.centering, matrix, deviations)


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


def _possible(wanted: Wanted, shape: tuple[int, int]) -> Wanted:
    return min(wanted, *shape) if isinstance(wanted, int) else wanted


def count_with_empty_axes(wanted: Wanted, n_positive: int) -> int:
    if not isinstance(wanted, int):
        return n_positive
    if wanted > n_positive:
        warn(
            f"Only {n_positive} of the {wanted} axes have a positive eigenvalue, so the rest are "
            "zero. " + named("n_components", n_positive) + " loses nothing.",
            EmptyAxesWarning,
        )
    return wanted


def padded(backend: Backend, array: Array, count: int) -> Array:
    """Add zeros to the last axis, up to that length."""
    if array.shape[-1] == count:
        return backend.contiguous(array)
    result = backend.full((*array.shape[:-1], count), 0.0)
    result[..., : array.shape[-1]] = array
    return result
