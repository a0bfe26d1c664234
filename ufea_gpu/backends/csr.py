"""A sparse matrix as three arrays on a backend. On a CPU, SciPy works on the same memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from .base import Array, Backend, to_host

Entries: TypeAlias = tuple[Array, ...]  # the rows, the columns and the values
Shape: TypeAlias = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Csr:
    """Compressed sparse rows, never modified. Stored zeros and the order within a row are kept."""

    backend: Backend
    indptr: Array
    indices: Array
    data: Array
    shape: Shape

    def __post_init__(self) -> None:
        """Give the arrays the types and the layout that the kernels read."""
        backend = self.backend
        vars(self).update(
            indptr=backend.contiguous(backend.asarray(self.indptr, "int64")),
            indices=backend.contiguous(backend.asarray(self.indices, "int32")),
            data=backend.contiguous(backend.asarray(self.data)),
        )

    @property
    def nnz(self) -> int:
        return len(self.data)

    @classmethod
    def of(cls, backend: Backend, matrix: Any) -> Self:
        """Bring a ``Csr``, or SciPy's CSR, to a backend."""
        return cls(backend, matrix.indptr, matrix.indices, matrix.data, matrix.shape)

    @classmethod
    def from_entries(cls, backend: Backend, entries: Entries, shape: Shape) -> Self:
        """Gather entries by row, in the order in which they come."""
        order = backend.xp.argsort(entries[0], stable=True)
        return cls.from_sorted(backend, tuple(part[order] for part in entries), shape)

    @classmethod
    def merged(cls, backend: Backend, entries: Entries, shape: Shape, least: bool = False) -> Self:
        """Sort entries by row and column. Those of one cell are summed, or the least is kept."""
        xp = backend.xp
        rows, columns, data = entries
        if backend.uses_scipy and not least:
            cells = to_host(rows), to_host(columns)
            return cls.of(backend, sparse.coo_array((to_host(data), cells), shape).tocsr())
        cells = backend.asarray(rows, "int64") * shape[1] + columns
        order = xp.argsort(cells, stable=not least)
        starts = backend.flatnonzero(backend.run_starts(cells := cells[order]))
        indptr = xp.concat([starts, backend.full(1, len(order), "int64")])
        by_cell = Csr(backend, indptr, xp.zeros_like(order), data[order], (len(starts), 1))
        merged = by_cell.row_minima() if least else by_cell.row_sums()
        cells = cells[starts]
        merged = xp.astype(merged, data.dtype, copy=False)
        return cls.from_sorted(backend, (cells // shape[1], cells % shape[1], merged), shape)

    @classmethod
    def from_sorted(cls, backend: Backend, entries: Entries, shape: Shape) -> Self:
        """Gather entries that are in the order of their rows."""
        rows = backend.asarray(entries[0], "int64")
        edges = backend.arange(0, shape[0] + 1)
        return cls(backend, backend.xp.searchsorted(rows, edges), entries[1], entries[2], shape)

    @classmethod
    def identity(cls, backend: Backend, size: int) -> Self:
        indptr = backend.arange(0, size + 1)
        return cls(backend, indptr, indptr[:-1], backend.full(size, 1.0), (size, size))

    def to(self, backend: Backend) -> Self:
        return self.of(backend, self)

    def to_scipy(self) -> sparse.csr_array:
        """Give SciPy's view of the matrix, or its copy from a GPU."""
        indptr = to_host(self.indptr).astype(np.int32 if self.nnz < 2**31 else np.int64)
        return sparse.csr_array((to_host(self.data), to_host(self.indices), indptr), self.shape)

    @cached_property
    def scipy_view(self) -> sparse.csr_array:
        """``to_scipy``, kept: making it takes longer than a small product."""
        return self.to_scipy()

    @property
    def degrees(self) -> Array:
        """The number of entries in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return _segments(self.backend, self.indptr, self.nnz)

    @property
    def columns(self) -> Array:
        """The column of each entry, as int64."""
        return self.backend.asarray(self.indices, "int64")

    @property
    def entries(self) -> Entries:
        return self.rows, self.columns, self.data

    def joined(self, *others: Entries) -> Entries:
        """List these entries, and then some more."""
        return tuple(map(self.backend.xp.concat, zip(self.entries, *others, strict=True)))

    def with_data(self, data: Array) -> Self:
        return type(self)(self.backend, self.indptr, self.indices, data, self.shape)

    def astype(self, dtype: str) -> Self:
        data = self.backend.asarray(self.data, dtype)
        return self if data.dtype == self.data.dtype else self.with_data(data)

    def select(self, mask: Array) -> Self:
        """Keep the entries where a mask is true."""
        kept = self.backend.flatnonzero(mask)
        indptr = self.backend.xp.searchsorted(kept, self.indptr)
        return type(self)(self.backend, indptr, self.indices[kept], self.data[kept], self.shape)

    def without_loops(self) -> Self:
        """Leave out the diagonal."""
        return self.select(self.rows != self.indices)

    def both_ways(self) -> Self:
        """Store each entry of a square matrix in both its cells. Of two values, the less counts."""
        entries = self.joined((self.columns, self.rows, self.data))
        return self.merged(self.backend, entries, self.shape, least=True)

    def take(self, index: slice | Array) -> Self:
        """Select rows, by a range or by their numbers."""
        backend = self.backend
        xp = self.backend.xp
        if isinstance(index, slice):
            start, stop, _ = index.indices(self.shape[0])
            if stop - start == self.shape[0]:
                return self
            indptr = self.indptr[start : stop + 1]
            entries = slice(int(indptr[0]), int(indptr[-1]))
            indptr = indptr - entries.start
        elif backend.uses_scipy:
            return self.of(backend, self.to_scipy()[to_host(index)])
        else:
            starts = self.indptr[index]
            ends = backend.running_count(self.indptr[index + 1] - starts)
            indptr = xp.concat([backend.full(1, 0, "int64"), ends])
            rows = _segments(backend, indptr, int(indptr[-1]))
            entries = backend.arange(0, len(rows)) + (starts - indptr[:-1])[rows]
        shape = len(indptr) - 1, self.shape[1]
        return type(self)(backend, indptr, self.indices[entries], self.data[entries], shape)

    def take_columns(self, index: Array) -> Self:
        """Select distinct columns, and number them in the order given."""
        renumbered = self.backend.full(self.shape[1], -1, "int64")
        renumbered[index] = self.backend.arange(0, len(index))
        columns = renumbered[self.columns]
        shape = (self.shape[0], len(index))
        return type(self)(self.backend, self.indptr, columns, self.data, shape).select(columns >= 0)

    def renumbered(self, order: Array) -> Self:
        """Make row and column ``order[i]`` of a square matrix its i-th."""
        moved = self.take(order)
        number = self.backend.inverse_permutation(order)
        return type(self)(self.backend, moved.indptr, number[moved.columns], moved.data, self.shape)

    @cached_property
    def T(self) -> Self:
        if self.backend.uses_scipy:
            return self.of(self.backend, self.to_scipy().T.tocsr())
        entries = self.columns, self.rows, self.data
        return self.from_entries(self.backend, entries, (self.shape[1], self.shape[0]))

    def __add__(self, other: Csr) -> Self:
        """Add a matrix of the same shape. Sums of zero may be dropped."""
        if self.backend.uses_scipy:
            return self.of(self.backend, self.to_scipy() + other.to_scipy())
        return self.merged(self.backend, self.joined(other.entries), self.shape)

    def __sub__(self, other: Csr) -> Self:
        return self + other * -1.0

    def __mul__(self, factor: float) -> Self:
        return self.with_data(self.data * factor)

    def __matmul__(self, block: Array) -> Array:
        """Multiply by a dense float64 block."""
        return self.backend.sparse_product(self.astype("float64"), block)

    def row_sums(self) -> Array:
        if self.backend.uses_scipy:
            return self._reduced_rows(np.add, 0.0)
        return (self @ self.backend.full((self.shape[1], 1), 1.0))[:, 0]

    def _reduced_rows(self, function: np.ufunc, empty: float) -> Array:
        indptr = to_host(self.indptr)
        result = np.full(self.shape[0], empty)
        is_filled = indptr[1:] > indptr[:-1]
        result[is_filled] = function.reduceat(
            to_host(self.data), indptr[:-1][is_filled], dtype=float
        )
        return self.backend.asarray(result)

    def column_sums(self) -> Array:
        if not self.backend.uses_scipy:
            return self.T.row_sums()
        return self.backend.asarray(self.to_scipy().T @ np.ones(self.shape[0]))

    def row_minima(self) -> Array:
        """Find each row's least stored value; infinity if it stores none."""
        if self.backend.uses_scipy:
            return self._reduced_rows(np.minimum, np.inf)
        values = self.backend.asarray(self.data, "float64")
        return self.backend.scatter_min(self.rows, values, self.shape[0])

    def row_maxima(self) -> Array:
        return -(self * -1.0).row_minima()

    def diagonal(self) -> Array:
        return self.with_data(self.data * (self.rows == self.indices)).row_sums()

    def toarray(self, missing: float = 0.0) -> Array:
        """Make a dense matrix, with that value in the cells that are not stored."""
        if self.backend.uses_scipy and not missing and self.nnz > 4096:
            return self.backend.asarray(self.to_scipy().toarray())
        dense = self.backend.full(self.shape, missing, f"float{8 * self.data.dtype.itemsize}")
        dense[self.rows, self.columns] = self.data
        return dense


def _segments(backend: Backend, indptr: Array, length: int) -> Array:
    """Number the segment that each position lies in."""
    if backend.uses_scipy:
        return backend.asarray(np.repeat(np.arange(len(indptr) - 1), np.diff(to_host(indptr))))
    return backend.xp.searchsorted(indptr[1:], backend.arange(0, length), side="right")
