"""Sparse rows, which stay on the backend and are made dense only a tile at a time."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from ..backends import Array, Backend, Csr, Ops, ops_for, to_host
from ..plan import tuning
from .dense import DenseRows
from .rows import ALL, Index, Rows, covers, magnitude

FEWEST_PRODUCTS = 10  # that an eigensolver takes


class SparseRows(Rows):
    """A ``Csr`` that stores no cell twice."""

    values: Csr

    def __init__(self, backend: Backend, values: Csr, n_products: int = 1) -> None:
        """``n_products`` says how often they will be multiplied, which may repay compiling."""
        super().__init__(backend, values)
        self._n_products = n_products

    @property
    def dtype(self) -> str:
        return "float32" if self.values.data.dtype.itemsize == 4 else "float64"

    @property
    def row_entries(self) -> int:
        return self.values.nnz // len(self) + 1

    @cached_property
    def _wide(self) -> Csr:
        return self.values.astype("float64")

    def for_iteration(self) -> Rows:
        """Give the same rows, for an eigensolver to multiply by again and again."""
        return SparseRows(self.backend, self._wide, FEWEST_PRODUCTS)

    def _largest(self) -> float:
        return magnitude(self.values.data) if self.values.nnz else 0.0

    def _amid(self) -> np.ndarray:
        """Only the columns that these rows use need a median."""
        origin = np.zeros(self.shape[1])
        used = np.unique(self.values.columns)
        if len(used):
            origin[used] = DenseRows(self.backend, self.values.take_columns(used).toarray())._amid()
        return origin

    def _select(self, index: Index) -> Rows:
        return SparseRows(self.backend, self.values.take(index))

    def _divided(self, unit: float) -> Rows:
        return SparseRows(self.backend, self._wide.with_data(self._wide.data / unit))

    def _directions(self) -> tuple[Rows, Array]:
        xp = self.backend.xp
        matrix = self._wide
        rows = self.values.rows
        peaks = matrix.with_data(xp.abs(matrix.data)).row_maxima()
        scaled = matrix.data / xp.where(peaks > 0, peaks, 1.0)[rows]
        scaled /= xp.where(peaks > 0, xp.sqrt(matrix.with_data(scaled**2).row_sums()), 1.0)[rows]
        return SparseRows(self.backend, matrix.with_data(scaled)), peaks <= 0

    def to(self, backend: Backend) -> Rows:
        return SparseRows(backend, self.values.to(backend))

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        part = self.values.take(index)
        if not covers(columns, self.shape[1]):
            part = part.take_columns(self.backend.arange(0, self.shape[1])[columns])
        return part.toarray()

    def host(self, index: Index = ALL) -> sparse.csr_array:
        is_held = index is ALL and self.source is not None
        return self.source if is_held else self.values.take(index).to_scipy()

    def inner(self, block: Array, span: slice = ALL) -> Array:
        columns = self.backend.asarray(block, "float64").T
        return self._times(self._wide.take(span), columns).T

    def __matmul__(self, matrix: Array) -> Array:
        is_narrow = matrix.dtype == self.values.data.dtype != self.backend.xp.float64
        if is_narrow and self.backend.has_float32_sparse_product:
            return self.backend.sparse_product(self.values, matrix)
        return self._times(self._wide, self.backend.asarray(matrix, "float64"))

    def _times(self, part: Csr, matrix: Array) -> Array:
        work = self._n_products * self.values.nnz * matrix.shape[1]
        return ops_for(self.backend, "sparse product", len(self), work).csr_matmul(part, matrix)

    def products_with(self, queries: Rows, dtype: str = "float64") -> Callable[[slice], Array]:
        if not self._favors_sparse(queries):
            return super().products_with(queries, dtype)
        left = queries.values.astype("float64")
        work = len(self) ** 2 * (len(queries) > 16)
        ops = ops_for(self.backend, "entries", len(self), work)

        return partial(ops.sparse_inner, left, self._wide)

    def _favors_sparse(self, queries: Rows) -> bool:
        """Say if the queries share so few columns with the rows that they best stay sparse."""
        if not (self.backend.uses_scipy and isinstance(queries, SparseRows)):
            return False
        steps = int(to_host(self._wide.T.degrees)[to_host(queries.values.indices)].sum())
        steps += len(queries) * len(self)
        return tuning.keeps_queries_sparse(steps, len(queries), self.values.nnz, self.shape[1])

    @property
    def T(self) -> Rows:
        return SparseRows(self.backend, self._wide.T, self._n_products)

    def minus(self, shift: Array) -> Rows:
        moved = self.backend.flatnonzero(shift != 0)
        if not len(moved):
            return SparseRows(self.backend, self._wide, self._n_products)
        filled = self.backend.xp.broadcast_to(shift[moved], (len(self), len(moved)))
        shifted = self._wide - self._in_columns(filled, moved, self.shape[1])
        return SparseRows(self.backend, shifted, self._n_products)

    def _in_columns(self, block: Array, columns: Array, width: int) -> Csr:
        """Make a sparse matrix of a dense block that lies in some of its columns."""
        xp = self.backend.xp
        indptr = self.backend.arange(0, len(block) + 1) * len(columns)
        indices, data = (xp.broadcast_to(part, block.shape).ravel() for part in (columns, block))
        return Csr(self.backend, indptr, indices, data, (len(block), width))

    def column_sums(self, dtype: str = "float64") -> tuple[Array, Array]:
        matrix = self._wide
        return matrix.column_sums(), matrix.with_data(matrix.data**2).column_sums()

    def squared_lengths(self) -> Array:
        return self._wide.with_data(self._wide.data**2).row_sums()

    def hashes(self) -> Array:
        backend = self.backend
        matrix = self.values
        running = backend.running_count(self._hashed(matrix.data, matrix.columns))
        totals = backend.xp.concat([backend.full(1, 0, "int64"), running])[matrix.indptr]
        return totals[1:] - totals[:-1]

    def _differences(self, others: Rows, listed: Array) -> Csr:
        """Give ``rows[listed[i, j]] - others[i]``, one below the other."""
        backend = self.backend
        count, size = listed.shape
        if isinstance(others, SparseRows):
            matrix = others._wide
        else:
            width = self.shape[1]
            matrix = self._in_columns(others.copied(), backend.arange(0, width), width)
            matrix = matrix.select(matrix.data != 0)
        repeated = matrix.take(backend.arange(0, count * size) // size)
        return self._wide.take(backend.xp.reshape(listed, (-1,))) - repeated

    def difference_sums(self, ops: Ops, queries: Rows, listed: Array, power: int) -> Array:
        sums = self.backend.empty(tuple(listed.shape))
        entries = max(listed.shape[1] * self.row_entries, queries.row_entries)
        for span in self.backend.row_spans(len(queries), entries):
            gaps = self._differences(queries.take(span), listed[span])
            totals = gaps.with_data(abs(gaps.data) ** power).row_sums()
            sums[span] = self.backend.xp.reshape(totals, (-1, listed.shape[1]))
        return sums

    def refine_distances(self, ops: Ops, tile: Array, limits: Array, queries: Rows) -> None:
        row, column = self.backend.xp.nonzero(tile <= limits[:, None])
        for span in self.backend.row_spans(len(row), queries.row_entries):
            sums = self.difference_sums(ops, queries.take(row[span]), column[span, None], 2)
            tile[row[span], column[span]] = sums[:, 0]

    def offsets(self, centers: Rows, listed: Array) -> Array:
        backend = self.backend
        xp = self.backend.xp
        count, size = listed.shape
        gaps = self._differences(centers, listed)
        # Each patch numbers the columns that it uses from 0.
        rows = gaps.rows
        cells = rows // size * self.shape[1] + gaps.columns
        ranked = xp.sort(cells, stable=False)
        used = ranked[backend.run_starts(ranked)]
        starts = xp.searchsorted(used, backend.arange(0, count + 1) * self.shape[1])
        offsets = backend.full((count * size, max(1, int(xp.max(starts[1:] - starts[:-1])))), 0.0)
        offsets[rows, xp.searchsorted(used, cells) - starts[rows // size]] = gaps.data
        return xp.reshape(offsets, (count, size, -1))
