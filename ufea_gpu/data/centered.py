"""Rows minus their mean, never held whole: sparse rows stay sparse, dense ones are not copied."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self

import numpy as np

from ..backends import Array, Backend, backend_of, ops_for, to_host
from .dense import DenseRows, StreamedRows
from .record import Record
from .rows import ALL, Index, Rows, magnitude, safe_unit
from .sparse import SparseRows

MAX_OFFSET = 4  # a mean of more deviations than this is subtracted before any product
MAX_CANCELLATION = {"float32": 100, "float64": 1000}  # times its result, that a sum's terms may be


class Centering(Record, kind="centering"):
    """Each column's mean and standard deviation, and what the centred column is divided by."""

    mean: Array
    deviation: Array
    scale: Array

    @classmethod
    def of(cls, rows: Rows, standardize: bool = False, dtype: str = "float64") -> Centering:
        """Sum tiles in that type, and their sums in float64."""
        backend = rows.backend
        unit = safe_unit(rows.magnitude)

        def moments_about(origin: Array | None) -> tuple[np.ndarray, np.ndarray]:
            def sums(span: slice) -> Array:
                tile = rows.take(span).divided(unit)
                if origin is None and unit == 1:
                    return backend.xp.stack(tile.column_sums(dtype))
                moved = tile if origin is None else tile.minus(origin)
                return backend.xp.stack(moved.column_sums())

            if origin is None and unit == 1 and rows.moments is not None:
                totals = np.array(rows.moments[:2])
            else:  # a tile's sums must be small beside the tile, or wide rows would pile them up
                parts = backend.map_rows(sums, len(rows), min(4 * rows.row_entries, 2**14))
                totals = to_host(reduce(backend.xp.add, parts))
            mean, mean_square = totals / len(rows)
            return unit * mean, unit * np.sqrt(np.maximum(mean_square - mean**2, 0.0))

        mean, deviation = moments_about(None)
        farthest = MAX_OFFSET if dtype == "float32" else MAX_CANCELLATION["float64"] ** 0.5
        if np.any(np.abs(mean) > farthest * deviation):
            offset, deviation = moments_about(rows.origin / unit)
            mean = to_host(rows.origin) + offset
        centering = cls(mean, deviation, np.full(len(mean), unit))
        return (centering.standardized(rows.dtype) if standardize else centering).to(backend)

    def to(self, backend: Backend) -> Self:
        moved = super().to(backend)
        vars(moved)["on_host"] = self.on_host
        return moved

    @cached_property
    def on_host(self) -> Centering:
        """A copy from which decisions are made, since each array call on a GPU is costly."""
        return Centering(*map(to_host, (self.mean, self.deviation, self.scale)))

    def standardized(self, dtype: str) -> Centering:
        """Scale by the deviations, on the host. A column of mere rounding stays small."""
        sizes = abs(self.mean)
        varies = self.deviation > float(np.finfo(dtype).eps) * sizes
        return replace(self, scale=np.where(varies, self.deviation, np.maximum(sizes, self.scale)))

    @cached_property
    def varying(self) -> np.ndarray:
        """The numbers of the columns that are not constant, on the host."""
        return np.flatnonzero(self.on_host.deviation)

    @cached_property
    def is_scaled(self) -> bool:
        return bool((self.on_host.scale != 1).any())

    @cached_property
    def large_offsets(self) -> Array | None:
        """The part of the mean that would cancel digits. Its columns are never mostly zeros."""
        mean = self.on_host.mean
        is_large = abs(mean) > MAX_OFFSET * self.on_host.deviation
        return backend_of(self.mean).asarray(mean * is_large) if is_large.any() else None

    def restore(self, coordinates: Rows, basis: Array) -> Array:
        """Undo the centring and scaling of ``coordinates @ basis``."""
        restored = coordinates @ (basis * self.scale)
        restored += self.mean
        return restored


class CenteredRows:
    """``(rows - mean) / scale``, as a matrix that can be multiplied from either side."""

    def __init__(self, rows: Rows, centering: Centering) -> None:
        self.rows = rows
        self.backend = rows.backend
        self.shape = rows.shape
        self.centering = centering
        self._offsets = centering.large_offsets
        self._small_mean = (
            centering.mean if self._offsets is None else centering.mean - self._offsets
        )
        is_held = type(rows) is DenseRows and rows.dtype == "float64"
        self._is_ready_for_products = is_held and self._offsets is None

    def block(self, index: Index = ALL, columns: slice = ALL, dtype: str = "float64") -> Array:
        """Return a dense block as a new array."""
        backend = self.backend
        centering = self.centering
        mean = backend.asarray(centering.mean[columns], "float64" if centering.is_scaled else dtype)
        block = self.rows.dense(index, columns) - mean
        if centering.is_scaled:
            block /= centering.scale[columns]
        return backend.asarray(block, dtype)

    def __matmul__(self, matrix: Array) -> Array:
        weights = matrix / self.centering.scale[:, None] if self.centering.is_scaled else matrix
        if self._is_ready_for_products:
            result = self.rows @ weights
        else:
            result = self.backend.empty((self.shape[0], matrix.shape[1]))
            for span, part in self._parts():
                result[span] = part @ weights
        result -= self._small_mean @ weights
        return result

    @property
    def T(self) -> Transposed:
        return Transposed(self)

    def transposed_times(self, matrix: Array) -> Array:
        weights = self.backend.contiguous(matrix.T)
        result = -self.backend.xp.sum(weights, axis=1, keepdims=True) * self._small_mean
        for span, part in self._parts():
            result += part.T.inner(weights[:, span])
        if self.centering.is_scaled:
            result /= self.centering.scale
        return result.T

    @cached_property
    def _whole(self) -> Rows:
        return self._shifted(self.rows)

    def _shifted(self, rows: Rows) -> Rows:
        return rows if self._offsets is None else rows.minus(self._offsets)

    def _parts(self) -> Iterable[tuple[slice, Rows]]:
        """Cut the rows into parts from which the large offsets are subtracted."""
        if isinstance(self.rows, SparseRows) or self._is_ready_for_products:
            return [(ALL, self._whole)]
        return ((s, self._shifted(self.rows.take(s))) for s in self.backend.row_spans(*self.shape))


class LinearMap:
    """``(rows - mean) / scale @ matrix``, prepared for many batches.

    Rows are multiplied as they stand, unless the results' ``deviations`` show that this cancels.
    """

    def __init__(self, centering: Centering, matrix: Array, deviations: np.ndarray | float) -> None:
        backend = backend_of(matrix)
        on_host = centering.on_host
        ops = ops_for(backend)
        self._centering = centering
        self._matrix = matrix
        weights = matrix / centering.scale[:, None] if centering.is_scaled else matrix
        weights = backend.contiguous(weights)
        offset = centering.mean @ weights
        root_mean_squares = backend.asarray(np.hypot(on_host.mean, on_host.deviation))
        term_sizes = ops.column_lengths(weights * root_mean_squares[:, None])

        def is_stable(dtype: str) -> bool:
            return bool((term_sizes <= MAX_CANCELLATION[dtype] * deviations).all())

        self._by_dtype = {}
        if centering.large_offsets is None or is_stable("float64"):
            self._by_dtype["float64"] = weights, offset
        if is_stable("float32") and 1e-15 < magnitude(weights) < 1e15:
            narrow = partial(backend.asarray, dtype="float32")
            self._by_dtype["float32"] = narrow(weights), narrow(offset)

    def __call__(self, rows: Rows) -> Array:
        dtype = rows.backend.product_dtype(rows.dtype)
        if dtype != rows.dtype or dtype not in self._by_dtype or isinstance(rows, StreamedRows):
            return CenteredRows(rows, self._centering) @ self._matrix
        weights, offset = self._by_dtype[dtype]
        result = rows @ weights
        result -= offset
        return result


class Transposed(NamedTuple):
    """The transpose of centred rows."""

    T: CenteredRows

    @property
    def backend(self) -> Backend:
        return self.T.backend

    @property
    def shape(self) -> tuple[int, ...]:
        return self.T.shape[::-1]

    def __matmul__(self, matrix: Array) -> Array:
        return self.T.transposed_times(matrix)
