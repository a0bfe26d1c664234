"""A table of rows on a backend. Dense and sparse tables differ here and nowhere above."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from ..backends import HOST, Array, Backend, Csr, Loops

Index: TypeAlias = slice | np.ndarray  # a slice, or row numbers on the host
ALL = slice(None)
ORIGIN_SAMPLE = 9


def safe_unit(magnitude: float) -> float:
    """Choose a power of two to divide by, so that fourth powers stay in range. Mostly 1."""
    if magnitude == 0 or 2.0**-20 < magnitude < 2.0**30:
        return 1.0
    return 2.0 ** min(max(math.frexp(magnitude)[1], -1020), 1020)


class Rows(ABC):
    """Float32 or float64 values, which are never modified."""

    def __init__(self, backend: Backend, values: Any, numbers: np.ndarray | None = None) -> None:
        self.backend = backend
        self.values = values
        self.shape: tuple[int, int] = (values.shape[0], values.shape[1])
        self.dtype = "float32" if "float32" in str(values.dtype) else "float64"
        self._numbers = numbers

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's number in the user's table, for error messages."""
        return np.arange(len(self)) if self._numbers is None else self._numbers

    @cached_property
    def magnitude(self) -> float:
        """The largest absolute value; not finite if any value is not."""
        return float(np.abs(self.values.data).max(initial=0))

    @cached_property
    def origin(self) -> np.ndarray:
        """A point amid the rows: the median of a few of them.

        Subtracting it removes offsets as the mean would, but it ignores outliers, is exact on
        integers and constant columns, and is zero in the mostly empty columns of sparse data.
        """
        picked = np.linspace(0, len(self) - 1, min(len(self), ORIGIN_SAMPLE)).astype(np.int64)
        sample = self.backend.to_host(self.dense(picked))
        return np.sort(sample, axis=0)[len(picked) // 2].astype(np.float64)

    def take(self, index: Index) -> Self:
        return type(self)(self.backend, self._select(index), self.numbers[index])

    def copied_tile(self, index: Index, columns: slice) -> Array:
        """Return a block as a new float64 array."""
        return self._widen(self.dense(index, columns)) + 0.0

    def _widen(self, block: Array) -> Array:
        return self.backend.asarray(block, "float64")

    @abstractmethod
    def _select(self, index: Index) -> Any: ...

    @abstractmethod
    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        """Return a block on the backend, in the stored type. It may be a view."""

    @abstractmethod
    def host(self, index: Index = ALL) -> Any:
        """Return rows as NumPy or SciPy CSR. They may be a view."""

    @abstractmethod
    def inner(self, block: Array, span: slice = ALL) -> Array:
        """Compute ``block @ rows[span].T``."""

    @abstractmethod
    def transposed(self) -> Rows: ...

    @abstractmethod
    def minus(self, shift: np.ndarray) -> Rows:
        """Subtract a row from every row, in float64. Only the columns that move fill in."""

    @abstractmethod
    def column_sums(self) -> tuple[Array, Array]:
        """Sum each column's values, and their squares, in float64."""

    @abstractmethod
    def normalized(self) -> tuple[Rows, np.ndarray]:
        """Scale each row to length 1, in float64, and list the rows of zeros, which stay so."""

    @abstractmethod
    def lifted(self, origin: np.ndarray, dtype: str) -> Rows:
        """Turn each ``x = row - origin`` into ``[x, 1, x @ x]``."""

    @abstractmethod
    def difference_sums(
        self, loops: Loops, queries: Rows, index: np.ndarray, listed: Array, power: int
    ) -> Array:
        """Sum ``|queries[index[i]] - rows[listed[i, j]]| ** power`` in float64."""

    @abstractmethod
    def patch_grams(self, centers: Rows, index: np.ndarray, neighbors: np.ndarray) -> Array:
        """Form the Gram matrix of ``rows[neighbors[i]] - centers[index[i]]`` for each i."""

    @abstractmethod
    def divided(self, unit: float) -> Rows:
        """Divide by a power of two."""

    @property
    @abstractmethod
    def row_entries(self) -> int:
        """How many values a typical row stores."""


class DenseRows(Rows):
    """A row-major array on the backend."""

    @property
    def row_entries(self) -> int:
        return self.shape[1]

    @cached_property
    def magnitude(self) -> float:
        def extremes(span: slice) -> Array:
            return self.backend.xp.stack([self.values[span].max(), self.values[span].min()])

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
        return block @ (values if values.dtype == block.dtype else self._widen(values)).T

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
        backend = self.backend
        lifted, shift = (
            backend.empty((len(self), self.shape[1] + 2), dtype),
            backend.asarray(origin),
        )
        for span in backend.row_spans(*self.shape):
            block = self.values[span] - shift
            lifted[span, :-2] = block
            lifted[span, -1] = backend.xp.einsum("ij,ij->i", block, block)
        lifted[:, -2] = 1.0
        return DenseRows(backend, lifted)

    def difference_sums(
        self, loops: Loops, queries: Rows, index: np.ndarray, listed: Array, power: int
    ) -> Array:
        dtype = self.dtype if self.dtype == queries.dtype else "float64"
        values = self.backend.asarray(self.values, dtype)
        sums = self.backend.empty(tuple(listed.shape))
        for span in self.backend.row_spans(len(index), self.shape[1]):
            block = self.backend.asarray(queries.dense(index[span]), dtype)
            sums[span] = loops.difference_sums(block, values, listed[span], power)
        return sums

    def patch_grams(self, centers: Rows, index: np.ndarray, neighbors: np.ndarray) -> Array:
        backend = self.backend

        def grams(span: slice) -> Array:
            gaps = self._widen(self._select(neighbors[span]))
            gaps -= centers.dense(index[span])[:, None, :]
            return gaps @ backend.xp.matrix_transpose(gaps)

        entries = 8 * neighbors.shape[1] * self.shape[1]
        return backend.xp.concat(backend.map_rows(grams, len(index), entries))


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
        part = self if self._select(span) is self.values else self.take(span)
        seconds = 1e-9 * self.values.nnz * block.shape[0]
        loops = self.backend.loops(len(self), seconds)
        return self.backend.contiguous(loops.csr_matmul(part._csr, self._widen(block).T).T)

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
