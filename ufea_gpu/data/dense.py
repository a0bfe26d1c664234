"""Dense rows: held whole on the backend, or streamed to it a tile at a time."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ..backends import Array, Backend, ColumnMoments, Ops, dtype_name, ops_for, to_host
from ..plan import tuning
from .rows import ALL, Index, Numbering, Rows, magnitude

SHORT_SUM = 16  # terms


class DenseRows(Rows):
    """A row-major array on the backend."""

    @property
    def dtype(self) -> str:
        return "float32" if self.values.dtype.itemsize == 4 else "float64"

    @property
    def row_entries(self) -> int:
        return self.shape[1]

    @cached_property
    def moments(self) -> ColumnMoments | None:
        return ops_for(self.backend).column_moments(self.values)

    def _largest(self) -> float:
        if self.source is not None and not tuning.is_large_copy(self.source.nbytes):
            return magnitude(self.source)  # in less time than a GPU takes to answer
        if self.moments is not None:
            return self.moments.magnitude
        by_tile = self.backend.map_rows(
            lambda span: magnitude(self.dense(span)), len(self), 8 * self.shape[1]
        )
        return float(np.max(by_tile))

    def _select(self, index: Index) -> Rows:
        return DenseRows(self.backend, self.dense(index))

    def _widened(self) -> Array:
        return self.backend.asarray(self.values, "float64")

    def _divided(self, unit: float) -> Rows:
        return DenseRows(self.backend, self._widened() / unit)

    def _directions(self) -> tuple[Rows, Array]:
        xp = self.backend.xp
        scaled = self.copied()
        peaks = xp.maximum(xp.max(scaled, axis=1), -xp.min(scaled, axis=1))
        scaled /= xp.where(peaks > 0, peaks, 1.0)[:, None]
        scaled /= xp.where(peaks > 0, xp.sqrt(self.backend.dots(scaled, scaled, 1)), 1.0)[:, None]
        return DenseRows(self.backend, scaled), peaks == 0

    def to(self, backend: Backend) -> Rows:
        return DenseRows(backend, backend.contiguous(backend.asarray(self.values)))

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        return self.values[index][:, columns]

    def host(self, index: Index = ALL) -> np.ndarray:
        is_held = index is ALL and self.source is not None
        return self.source if is_held else to_host(self.values[index])

    def inner(self, block: Array, span: slice = ALL) -> Array:
        return block @ self.backend.asarray(self.values[span], dtype_name(block)).T

    def __matmul__(self, matrix: Array) -> Array:
        return self.backend.asarray(self.values, dtype_name(matrix)) @ matrix

    @property
    def T(self) -> Rows:
        return DenseRows(self.backend, self.values.T)

    def minus(self, shift: Array) -> Rows:
        return DenseRows(self.backend, self.values - shift)

    def column_sums(self, dtype: str = "float64") -> tuple[Array, Array]:
        backend = self.backend
        xp = self.backend.xp
        whole = len(self) // SHORT_SUM * SHORT_SUM
        if not (dtype == self.dtype == "float32" and whole):
            values = self._widened()
            return backend.column_sums(values), backend.dots(values, values, 0)
        # Rounding in a long float32 sum of like values does not cancel.
        runs = xp.reshape(self.values[:whole], (SHORT_SUM, -1))
        rest = self.copied(slice(whole, None))
        sums, squares = (
            backend.column_sums(xp.reshape(part, (-1, self.shape[1])))
            for part in (xp.sum(runs, axis=0), backend.dots(runs, runs, 0))
        )
        return sums + xp.sum(rest, axis=0), squares + xp.sum(rest * rest, axis=0)

    def hashes(self) -> Array:
        columns = self.backend.arange(0, self.shape[1])
        return self.backend.xp.sum(self._hashed(self.values, columns), axis=1)

    def squared_distances(
        self, queries: Rows, dtype: str, factor: float = 1.0
    ) -> tuple[Callable[[slice], Array], Array]:
        """They are inner products of ``[-2 x, c |x|^2, c]`` and ``[y, 1, |y|^2]``."""
        right = self.prepared(("augmented", dtype), partial(self._augmented, self, dtype))
        if queries is self:
            left = self.backend.xp.concat([right[:, :-2], right[:, -1:], right[:, -2:-1]], axis=1)
            left[:, :-2] *= -2.0
            left[:, -2:] *= factor
        else:
            left = self._augmented(queries, dtype, is_left=True, factor=factor)
        return lambda span: left @ right[span].T, left[:, -2]

    def _augmented(
        self, rows: Rows, dtype: str, is_left: bool = False, factor: float = 1.0
    ) -> Array:
        backend = self.backend
        ops = ops_for(self.backend)
        result = backend.empty((len(rows), rows.shape[1] + 2), dtype)
        # The origin is made of these rows' values, so in their type each gap is rounded once.
        origin = backend.asarray(self.origin, dtype if self.dtype == dtype else "float64")

        def fill(span: slice) -> None:
            ops.augment_rows(rows.dense(span), origin, is_left, factor, result[span])

        backend.map_rows(fill, len(rows), 8 * rows.shape[1])
        return result

    def _alike(self, queries: Rows) -> Array:
        """Give the values in a type that also holds the queries."""
        return self.values if self.dtype == queries.dtype else self.prepared("wide", self._widened)

    def difference_sums(self, ops: Ops, queries: Rows, listed: Array, power: int) -> Array:
        backend = self.backend
        values = self._alike(queries)

        def sums(span: slice) -> Array:
            block = backend.asarray(queries.dense(span), dtype_name(values))
            return ops.difference_sums(block, values, listed[span], power)

        return backend.concat(backend.map_rows(sums, len(queries), 4 * self.shape[1]))

    def refine_distances(self, ops: Ops, tile: Array, limits: Array, queries: Rows) -> None:
        values = self._alike(queries)
        block = self.backend.asarray(queries.dense(), dtype_name(values))
        ops.refine_distances(tile, limits, block, values)

    def offsets(self, centers: Rows, listed: Array) -> Array:
        offsets = self.backend.asarray(self.values[listed], "float64")
        offsets -= centers.dense()[:, None, :]
        return offsets


class StreamedRows(DenseRows):
    """A host array of any real type and layout. Only code that reads ``values`` loads it all."""

    def __init__(self, backend: Backend, source: np.ndarray) -> None:
        self.backend = backend
        self.source = np.asarray(source)
        self._prepared = {}
        self.shape = (source.shape[0], source.shape[1])
        self._upload = backend.uploader()
        self.numbering = Numbering(range(len(self)))

    @property
    def dtype(self) -> str:
        return "float32" if self.source.dtype.name == "float32" else "float64"

    @cached_property
    def values(self) -> Array:
        n_bytes = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        remedy = "Fit on a sample of the rows and transform the rest."
        self.backend.require_memory(n_bytes, "This method needs all of X at once, which", remedy)
        return self.backend.asarray(np.ascontiguousarray(self.host()))

    @cached_property
    def moments(self) -> ColumnMoments | None:
        ops = ops_for(self.backend)
        parts = []
        for span in self.backend.row_spans(len(self), 8 * self.shape[1]):
            if (part := ops.column_moments(self.dense(span))) is None:
                return None
            parts.append(part)
        sums, squares, magnitudes = zip(*parts, strict=True)
        return ColumnMoments(
            np.sum(sums, axis=0), np.sum(squares, axis=0), float(np.max(magnitudes))
        )

    def take(self, index: Index) -> Rows:
        part = super().take(index)
        return self._select(ALL) if part is self else part

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        return self._upload(np.ascontiguousarray(self.host(index, columns)))

    def host(self, index: Index = ALL, columns: slice = ALL) -> np.ndarray:
        index = index if isinstance(index, slice) else to_host(index)
        return np.asarray(self.source[index, columns], self.dtype)
