"""Sparse rows, which are made dense only a tile at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from ...backends import HOST, Array, Csr, Loops
from .base import ALL, Index, Rows

# Costs in steps of a product with dense queries: of a step with sparse ones, and of a dense cell.
SPARSE_STEP, DENSE_CELL = 15, 30


class SparseRows(Rows):
    """A canonical CSR matrix. SciPy picks and subtracts rows; products run on the backend."""

    @property
    def row_entries(self) -> int:
        return self.values.nnz // len(self) + 1

    @cached_property
    def _csr(self) -> Csr:
        return Csr(self.values.astype(np.float64, copy=False), self.backend)

    def _select(self, index: Index) -> sparse.csr_array:
        is_whole = isinstance(index, slice) and index.indices(len(self))[:2] == (0, len(self))
        return self.values if is_whole else self.values[index]

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        send, entries = self.backend.asarray, self._select(index)[:, columns].tocoo()
        block = self.backend.full(entries.shape, 0.0, self.dtype)
        block[send(entries.row, "int64"), send(entries.col, "int64")] = send(entries.data)
        return block

    def host(self, index: Index = ALL) -> sparse.csr_array:
        return self._select(index)

    def inner(self, block: Array, span: slice = ALL) -> Array:
        selected = self._select(span)
        part = self if selected is self.values else SparseRows(self.backend, selected)
        seconds = 1e-9 * self.values.nnz * block.shape[0]
        loops = self.backend.loops(len(self), seconds)
        return self.backend.contiguous(loops.csr_matmul(part._csr, self._widen(block).T).T)

    def products_with(self, queries: Rows, dtype: str = "float64") -> Callable[[slice], Array]:
        if not self._favors_sparse(queries):
            return super().products_with(queries, dtype)
        left, transposed = queries.values.astype(np.float64, copy=False), self._transposed.values

        def products(span: slice) -> Array:
            if span.indices(len(self))[:2] == (0, len(self)):
                return self.backend.asarray((left @ transposed).toarray())
            return self.backend.asarray((self._select(span) @ left.T).T.toarray(order="C"))

        return products

    def _favors_sparse(self, queries: Rows) -> bool:
        """Say if the queries share so few columns with the rows that they best stay sparse."""
        if self.backend.on_gpu or not isinstance(queries, SparseRows):
            return False
        steps = self._column_counts[queries.values.indices].sum() + len(queries) * len(self)
        return SPARSE_STEP * steps < len(queries) * (self.values.nnz + DENSE_CELL * self.shape[1])

    @cached_property
    def _column_counts(self) -> np.ndarray:
        return np.bincount(self.values.indices, minlength=self.shape[1])

    def divided(self, unit: float) -> Rows:
        return self if unit == 1 else SparseRows(self.backend, self._csr.host / unit, self._numbers)

    def transposed(self) -> Rows:
        return self._transposed

    @cached_property
    def _transposed(self) -> Rows:
        return SparseRows(self.backend, self.values.T.tocsr())

    def minus(self, shift: np.ndarray) -> Rows:
        ones = sparse.csr_array(np.ones((len(self), 1)))
        return SparseRows(self.backend, self.values - ones @ sparse.csr_array(shift[None]))

    def column_sums(self) -> tuple[Array, Array]:
        values, send = self._csr.host, self.backend.asarray
        return send(values.sum(axis=0)), send(values.power(2).sum(axis=0))

    def normalized(self) -> tuple[Rows, np.ndarray]:
        scaled = self.values.astype(np.float64)
        scaled.eliminate_zeros()
        counts = np.diff(scaled.indptr)
        scaled.data /= np.repeat(abs(scaled).max(axis=1).toarray().ravel(), counts)
        scaled.data /= np.repeat(np.sqrt(scaled.power(2).sum(axis=1)), counts)
        return SparseRows(self.backend, scaled, self._numbers), np.flatnonzero(counts == 0)

    def lifted(self, origin: np.ndarray, dtype: str) -> Rows:
        shifted = self.minus(origin).values
        extra = np.c_[np.ones(len(self)), shifted.power(2).sum(axis=1)]
        return SparseRows(self.backend, sparse.hstack([shifted, sparse.csr_array(extra)], "csr"))

    def mirrored(self, shrink: float) -> Rows:
        ends = self.dense(ALL, slice(-2, None))
        swapped = sparse.csr_array(self.backend.to_host(ends)[:, ::-1] * shrink)
        return SparseRows(self.backend, sparse.hstack([self.values[:, :-2] * -2.0, swapped], "csr"))

    def _gaps(self, others: Rows, index: np.ndarray, listed: np.ndarray) -> sparse.csr_array:
        repeated = sparse.csr_array(others.host(index))[np.arange(listed.size) // listed.shape[1]]
        return self._csr.host[listed.ravel()] - repeated

    def difference_sums(
        self, loops: Loops, queries: Rows, index: np.ndarray, listed: Array, power: int
    ) -> Array:
        listed = self.backend.to_host(listed)
        sums = np.empty(listed.shape)
        for span in HOST.row_spans(len(index), listed.shape[1] * self.row_entries):
            gaps = abs(self._gaps(queries, index[span], listed[span]))
            sums[span] = gaps.power(power).sum(axis=1).reshape(-1, listed.shape[1])
        return self.backend.asarray(sums)

    def patch_grams(self, centers: Rows, index: np.ndarray, neighbors: np.ndarray) -> Array:
        size = neighbors.shape[1]
        parts = HOST.map_rows(
            lambda span: self._block_grams(self._gaps(centers, index[span], neighbors[span]), size),
            len(index),
            size * self.row_entries,
        )
        return self.backend.asarray(np.concatenate(parts))

    def _block_grams(self, offsets: sparse.csr_array, size: int) -> np.ndarray:
        gaps = offsets.tocoo()
        # With columns of its own for each patch, one product gives a block per patch.
        own = gaps.row.astype(np.int64) // size * self.shape[1] + gaps.col
        used, columns = np.unique(own, return_inverse=True)
        apart = sparse.csr_array((gaps.data, (gaps.row, columns)), (gaps.shape[0], len(used) + 1))
        blocks, grams = (apart @ apart.T).tocoo(), np.zeros((gaps.shape[0], size))
        grams[blocks.row, blocks.col % size] = blocks.data
        return grams.reshape(-1, size, size)
