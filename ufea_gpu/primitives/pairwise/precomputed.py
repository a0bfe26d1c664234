"""Tables that the user has already computed, and the checks that they must pass."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable

from ...backends import Array, Backend, Csr, spans
from ...data import ALL, Index, Rows, SparseRows
from ...data.distinct import sort_keys
from ...plan import costs
from .base import Pairwise
from .sparse_tables import filled_table, without_gaps

ROUNDING_RTOL = 1e-5  # a defect below this share of the table's largest entry is rounding


class Table(Pairwise):
    """A matrix whose entries are read from ``table``.

    With ``of_distances``, rounding errors are cleaned up: entries lose their signs, and a symmetric
    table's diagonal is zero.
    """

    def __init__(self, table: Rows, symmetric: bool = False, of_distances: bool = False) -> None:
        super().__init__(table.backend, table.shape, symmetric, table.dtype, depth=table.shape[1])
        self.rounding = table.dtype
        self._table = table
        self._of_distances = of_distances
        # The table's rows and columns that ``take`` has selected; None for all.
        self._rows: Array | None = None
        self._columns: Array | None = None

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        index = rows if self._rows is None else self._rows[rows]
        if self._columns is None:
            tile = self._table.copied(index, columns, dtype)
        else:
            tile = self.backend.copy(self._table.dense(index)[:, self._columns[columns]], dtype)

        if self._of_distances:
            self.backend.xp.abs(tile, out=tile)
            _zero_diagonal(self, tile, rows, columns)
        return tile

    def take(self, rows: Index, columns: Index) -> Pairwise:
        part = copy.copy(self)
        part._rows = _narrowed(self.backend, self._rows, self.shape[0], rows)
        part._columns = _narrowed(self.backend, self._columns, self.shape[1], columns)
        part.shape = (len(part._rows), len(part._columns))
        part.symmetric = self.symmetric and rows is columns
        return part

    def chunks(self, result_width: int) -> Iterable[slice]:
        return spans(self.shape[0], max(1, costs.CHUNK_ENTRIES // result_width))

    def diagonal(self) -> Array:
        backend = self.backend
        side = math.isqrt(backend.budget.tile_entries) // 8  # small, as only a diagonal is used
        parts = []
        for span in spans(self.shape[0], side):
            parts.append(backend.copy(self.tile(span, span).diagonal()))
        return backend.xp.concat(parts)

    def typical_size(self) -> float:
        return self._table.magnitude

    def priority(self) -> Array:
        keys = sort_keys(self._table)
        return keys[ALL if self._rows is None else self._rows]


def _narrowed(backend: Backend, selected: Array | None, length: int, index: Index) -> Array:
    """Return ``selected[index]``, where None stands for all of ``range(length)``."""
    if selected is None:
        selected = backend.arange(0, length)
    return selected[index]


def _zero_diagonal(matrix: Pairwise, tile: Array, rows: Index, columns: slice) -> None:
    """If ``matrix`` is symmetric, zero its diagonal within ``tile = matrix[rows, columns]``."""
    if not matrix.symmetric:
        return
    backend = matrix.backend
    own_columns = backend.arange(0, matrix.shape[0])[rows] - columns.start
    is_inside = (own_columns >= 0) & (own_columns < tile.shape[1])
    # Selecting by the mask would make a GPU's host wait, so the other rows rewrite their column 0.
    cells = (backend.arange(0, len(tile)), own_columns * is_inside)
    tile[cells] = backend.xp.where(is_inside, 0.0, tile[cells])


class StoredDistances(Pairwise):
    """The distances that a sparse ``graph`` stores, which may differ by direction.

    The others are unknown, and read as infinity. ``numbers`` holds each row's number in the user's
    table, for error messages.
    """

    def __init__(self, graph: Csr, symmetric: bool, numbers: Array) -> None:
        dtype = f"float{8 * graph.data.dtype.itemsize}"
        super().__init__(graph.backend, graph.shape, symmetric, dtype, depth=graph.shape[1])
        self.graph = graph
        self.numbers = numbers

    def with_diagonal(self) -> StoredDistances:
        """Return a float64 copy that stores a zero in every cell of the diagonal."""
        backend = self.backend
        size = self.shape[0]
        points = backend.arange(0, size)
        diagonal = (points, points, backend.full(size, 0.0))
        entries = self.graph.without_loops().astype("float64").joined(diagonal)

        complete = copy.copy(self)
        complete.graph = Csr.from_entries(backend, entries, self.shape)
        return complete

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        tile = self.backend.copy(self.graph.take(rows).toarray(math.inf)[:, columns], dtype)
        _zero_diagonal(self, tile, rows, columns)
        return tile

    def take(self, rows: Index, columns: Index) -> Pairwise:
        column_numbers = self.backend.arange(0, self.shape[1])[columns]
        return StoredDistances(
            graph=self.graph.take(rows).take_columns(column_numbers),
            symmetric=self.symmetric and rows is columns,
            numbers=self.numbers[rows],
        )


def distance_table(table: Rows, is_training: bool, sparse_is_graph: bool) -> Pairwise:
    """Check a user's table of distances, and return it as a lazy matrix.

    With ``is_training`` the distances are among the training rows, and otherwise from new rows to
    them. With ``sparse_is_graph``, a sparse table is a neighbour graph, and may leave pairs out.
    """
    if is_training:
        check_square(table, "distances")
    check_not_negative(table, "distance")
    if is_training:
        _check_zero_diagonal(table)

    if sparse_is_graph and isinstance(table, SparseRows):
        graph = table.values.with_data(abs(table.values.data))
        if is_training:  # so that one triangle will do
            graph = graph.symmetrized_by_minimum()
        return StoredDistances(graph, symmetric=is_training, numbers=table.numbers)

    if is_training:
        if isinstance(table, SparseRows):
            table = without_gaps(filled_table(table))
        check_symmetric(table, "distances")
    return Table(table, symmetric=is_training, of_distances=True)


def check_square(table: Rows, what: str) -> None:
    """Require a square table. ``what`` names its entries, in the plural."""
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"A table of {what} must be square, but its shape is {table.shape}. Pass one row and "
            "one column for each sample."
        )


def check_not_negative(table: Rows, what: str) -> None:
    """Refuse an entry that is negative beyond rounding. ``what`` names one entry."""
    limit = -ROUNDING_RTOL * table.magnitude
    values = table.values.data if isinstance(table, SparseRows) else table.values
    if not len(values) or float(values.min()) >= limit:
        return

    cell = table.first_cell(lambda block: block < limit)
    if cell is not None:  # there may be none, if the minimum was NaN
        row, column, value = cell
        raise ValueError(
            f"Negative values in data: no {what} can be negative, but row {row}, column {column} "
            f"is {value:g}."
        )


def _check_zero_diagonal(table: Rows) -> None:
    """Require a diagonal that is zero to rounding."""
    diagonal = table.values.diagonal()
    nonzero = table.backend.flatnonzero(abs(diagonal) > ROUNDING_RTOL * table.magnitude)
    if len(nonzero):
        row = int(nonzero[0])
        raise ValueError(
            f"A table of distances has a zero diagonal, but row {row}, column {row} is "
            f"{float(diagonal[row]):g}. Turn similarities into distances first."
        )


def check_symmetric(table: Rows, what: str) -> None:
    """Require a square table that equals its transpose to rounding, NaNs included."""
    check_square(table, what)
    tolerance = ROUNDING_RTOL * table.magnitude
    if isinstance(table, SparseRows):
        cell = _asymmetric_sparse_cell(table, tolerance)
    else:
        cell = _asymmetric_dense_cell(table, tolerance)
    if cell is None:
        return

    row, column = cell
    value = float(table.dense(slice(row, row + 1))[0, column])
    transposed = float(table.dense(slice(column, column + 1))[0, row])
    raise ValueError(
        f"A table of {what} must be symmetric, but row {row}, column {column} is {value:g} and "
        f"row {column}, column {row} is {transposed:g}. If both count, pass (X + X.T) / 2."
    )


def _asymmetric_sparse_cell(table: SparseRows, tolerance: float) -> tuple[int, int] | None:
    """Find a cell (i, j) with ``|A[i, j] - A[j, i]| > tolerance``, or None."""
    differences = table.values - table.values.T
    first = table.backend.flatnonzero(abs(differences.data) > tolerance)[:1]
    if not len(first):
        return None
    return int(differences.rows[first][0]), int(differences.indices[first][0])


def _asymmetric_dense_cell(table: Rows, tolerance: float) -> tuple[int, int] | None:
    """Find a cell (i, j) with ``|A[i, j] - A[j, i]| > tolerance`` or with one NaN, or None."""
    backend = table.backend
    xp = backend.xp

    def differs_from_transpose(rows: slice, columns: slice) -> Array:
        block = table.dense(rows, columns)
        transposed = table.dense(columns, rows).T
        return (xp.abs(block - transposed) > tolerance) | (xp.isnan(block) != xp.isnan(transposed))

    side = math.isqrt(backend.budget.tile_entries) // 4  # small, as one block is read by columns
    for rows in spans(len(table), side):
        for columns in spans(rows.stop, side):
            differs = differs_from_transpose(rows, columns)
            if backend.any(differs):
                found_rows, found_columns = xp.nonzero(differs)
                return rows.start + int(found_rows[0]), columns.start + int(found_columns[0])
    return None
