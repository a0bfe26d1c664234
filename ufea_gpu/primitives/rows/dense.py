"""Rows that are held whole on the backend."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ...backends import Array, Loops
from .base import ALL, Index, Rows

SKIPS_FROM = 128  # rows and columns
MOST_NONZERO = 0.3  # BLAS does over twice as many multiplications in the same time


class DenseRows(Rows):
    """A row-major array on the backend."""

    @property
    def row_entries(self) -> int:
        return self.shape[1]

    @cached_property
    def magnitude(self) -> float:
        def extremes(span: slice) -> Array:
            tile = self._select(span)
            return self.backend.xp.stack([tile.max(), tile.min()])

        parts = self.backend.map_rows(extremes, len(self), 8 * self.shape[1])
        return float(abs(self.backend.xp.concat(parts)).max())

    def _select(self, index: Index) -> Array:
        return self.values[
            index if isinstance(index, slice) else self.backend.asarray(index, "int64")
        ]

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        return self._select(index)[:, columns]

    def host(self, index: Index = ALL) -> np.ndarray:
        return self.backend.to_host(self._select(index))

    def inner(self, block: Array, span: slice = ALL) -> Array:
        values = self.values[span]
        alike = values if values.dtype == block.dtype else self._widen(values)
        return self.backend.matmul(block, alike.T)

    def times(self, matrix: Array) -> Array:
        return self.backend.matmul(self._widen(self.values), self.backend.contiguous(matrix))

    def products_with(self, queries: Rows, dtype: str = "float64") -> Callable[[slice], Array]:
        backend, block = self.backend, self.backend.asarray(queries.dense(), dtype)
        is_large = min(block.shape) >= SKIPS_FROM and self.dtype == dtype == "float64"
        if backend.on_gpu or not is_large or not _is_mostly_zeros(backend.to_host(block)):
            return partial(self.inner, block)
        loops = backend.loops(len(self), len(self) ** 2 * (8e-9 + 1e-11 * self.shape[1]))
        return lambda span: loops.skipping_product(block, self.values[span])

    def divided(self, unit: float) -> Rows:
        if unit == 1:
            return self
        return DenseRows(self.backend, self._widen(self.values) / unit, self._numbers)

    def transposed(self) -> Rows:
        return DenseRows(self.backend, self.values.T)

    def minus(self, shift: np.ndarray) -> Rows:
        return DenseRows(self.backend, self.values - self.backend.asarray(shift, "float64"))

    def column_sums(self) -> tuple[Array, Array]:
        xp, values = self.backend.xp, self._widen(self.values)
        return xp.sum(values, axis=0), xp.einsum("ij,ij->j", values, values)

    def normalized(self) -> tuple[Rows, np.ndarray]:
        xp = self.backend.xp
        peaks = self._widen(xp.max(xp.abs(self.values), axis=1, keepdims=True))
        scaled = self.values / xp.where(peaks > 0, peaks, 1.0)
        lengths = xp.sqrt(xp.einsum("ij,ij->i", scaled, scaled))
        scaled /= xp.where(lengths > 0, lengths, 1.0)[:, None]
        empty = np.flatnonzero(self.backend.to_host(lengths) == 0)
        return DenseRows(self.backend, scaled, self._numbers), empty

    def lifted(self, origin: np.ndarray, dtype: str) -> Rows:
        backend, shift = self.backend, self.backend.asarray(origin)
        values, lifted = self.values, backend.empty((len(self), self.shape[1] + 2), dtype)

        def lift(span: slice) -> None:
            block = values[span] - shift
            lifted[span, :-2], lifted[span, -2] = block, 1.0
            lifted[span, -1] = backend.xp.einsum("ij,ij->i", block, block)

        backend.map_rows(lift, len(self), 8 * self.shape[1])
        return DenseRows(backend, lifted)

    def mirrored(self, shrink: float) -> Rows:
        values = self.values * -2.0
        values[:, -2] = self.values[:, -1] * shrink
        values[:, -1] = shrink
        return DenseRows(self.backend, values)

    def difference_sums(
        self, loops: Loops, queries: Rows, index: np.ndarray, listed: Array, power: int
    ) -> Array:
        dtype = self.dtype if self.dtype == queries.dtype else "float64"
        values = self.backend.asarray(self.values, dtype)

        def sums(span: slice) -> Array:
            block = self.backend.asarray(queries.dense(index[span]), dtype)
            return loops.difference_sums(block, values, listed[span], power)

        return self.backend.xp.concat(self.backend.map_rows(sums, len(index), 4 * self.shape[1]))

    def patch_grams(self, centers: Rows, index: np.ndarray, neighbors: np.ndarray) -> Array:
        backend = self.backend

        def grams(span: slice) -> Array:
            gaps = self._widen(self._select(neighbors[span]))
            gaps -= centers.dense(index[span])[:, None, :]
            return backend.grams(gaps)

        entries = 8 * neighbors.shape[1] * self.shape[1]
        return backend.xp.concat(backend.map_rows(grams, len(index), entries))


def _is_mostly_zeros(block: np.ndarray) -> bool:
    return bool(np.mean(block[::8] != 0) <= MOST_NONZERO)
