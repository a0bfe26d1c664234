"""Tables that the user has already computed, and the checks that they must pass."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable

from ...backends import Array, Csr, spans
from ...data import ALL, Index, Rows, SparseRows
from ...data.distinct import sort_keys
from ...plan import costs
from .base import Pairwise
from .sparse_tables import filled_table, without_gaps

ROUNDING_RTOL = 1e-5  # a defect this small, beside the table's largest entry, is rounding


class Table(Pairwise):
    """Given entries. If they are distances, rounding below zero and on the diagonal is removed."""

    def __init__(self, table: Rows, symmetric: bool = False, of_distances: bool = False) -> None:
        super().__init__(table.backend, table.shape, symmetric, table.dtype, table.shape[1])
        self.rounding = table.dtype
        self._table = table
        self._of_distances = of_distances
        self._rows = self._columns = None  # those selected, if not all

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        index = rows if self._rows is None else self._rows[rows]
        if self._columns is None:
            tile = self._table.copied(index, columns, dtype)
        else:
            tile = self.backend.copy(self._table.dense(index)[:, self._columns[columns]], dtype)
        if not self._of_distances:
            return tile
        return self.zero_diagonal(self.backend.xp.abs(tile, out=tile), rows, columns)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        def selected(before: Array | None, length: int, index: Index) -> Array:
            return (self.backend.arange(0, length) if before is None else before)[index]

        part = copy.copy(self)
        part._rows = selected(self._rows, self.shape[0], rows)
        part._columns = selected(self._columns, self.shape[1], columns)
        part.shape = len(part._rows), len(part._columns)
        part.symmetric = self.symmetric and rows is columns
        return part

    def chunks(self, result_width: int) -> Iterable[slice]:
        return spans(self.shape[0], max(1, costs.CHUNK_ENTRIES // result_width))

    def diagonal(self) -> Array:
        side = math.isqrt(self.backend.budget.tile_entries) // 8
        blocks = (self.tile(span, span) for span in spans(self.shape[0], side))
        return self.backend.xp.concat([self.backend.copy(block.diagonal()) for block in blocks])

    def typical_size(self) -> float:
        return self._table.magnitude

    def priority(self) -> Array:
        return sort_keys(self._table)[ALL if self._rows is None else self._rows]


class StoredDistances(Pairwise):
    """The distances that a graph stores, which may differ by direction. Others are unknown."""

    def __init__(self, graph: Csr, symmetric: bool, numbers: Array) -> None:
        dtype = f"float{8 * graph.data.dtype.itemsize}"
        super().__init__(graph.backend, graph.shape, symmetric, dtype, graph.shape[1])
        self.graph = graph
        self.numbers = numbers

    def with_diagonal(self) -> StoredDistances:
        """Store each point's distance of zero from itself, as other distances have it."""
        others = self.graph.without_loops().astype("float64")
        entries = others.joined((Csr.identity(self.backend, self.shape[0]) * 0.0).entries)
        complete = copy.copy(self)
        complete.graph = Csr.from_entries(self.backend, entries, self.shape)
        return complete

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        tile = self.backend.copy(self.graph.take(rows).toarray(math.inf)[:, columns], dtype)
        return self.zero_diagonal(tile, rows, columns)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        part = self.graph.take(rows).take_columns(self.backend.arange(0, self.shape[1])[columns])
        return StoredDistances(part, self.symmetric and rows is columns, self.numbers[rows])


def distance_table(table: Rows, is_training: bool, sparse_is_graph: bool) -> Pairwise:
    """Check the distances among the training rows, or from new rows to them."""
    if is_training:
        check_square(table, "distances")
    check_not_negative(table, "distance")
    if is_training:
        diagonal = table.values.diagonal()
        wrong = table.backend.flatnonzero(abs(diagonal) > ROUNDING_RTOL * table.magnitude)
        if len(wrong):
            row = int(wrong[0])
            raise ValueError(
                f"A table of distances has a zero diagonal, but row {row}, column {row} is "
                f"{float(diagonal[row]):g}. Turn similarities into distances first."
            )
    if sparse_is_graph and isinstance(table, SparseRows):
        graph = table.values.with_data(abs(table.values.data))
        if is_training:  # so that one triangle will do
            graph = graph.both_ways()
        return StoredDistances(graph, is_training, table.numbers)
    if is_training and isinstance(table, SparseRows):
        table = without_gaps(filled_table(table))
    if is_training:
        check_symmetric(table, "distances")
    return Table(table, is_training, of_distances=True)


def check_square(table: Rows, what: str) -> None:
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"A table of {what} must be square, but its shape is {table.shape}. Pass one row and "
            "one column for each sample."
        )


def check_not_negative(table: Rows, what: str) -> None:
    limit = -ROUNDING_RTOL * table.magnitude
    values = table.values.data if isinstance(table, SparseRows) else table.values
    if not len(values) or float(values.min()) >= limit:  # not so if there are NaNs
        return
    if cell := table.first_cell(lambda block: block < limit):
        raise ValueError(
            f"Negative values in data: no {what} can be negative, but row {cell[0]}, column "
            f"{cell[1]} is {cell[2]:g}."
        )


def check_symmetric(table: Rows, what: str) -> None:
    """Require a square table that equals its transpose to rounding, NaNs included."""
    check_square(table, what)
    if (cell := _asymmetric_cell(table, ROUNDING_RTOL * table.magnitude)) is not None:
        row, column = cell
        here, there = (float(table.dense(slice(i, i + 1))[0, j]) for i, j in (cell, cell[::-1]))
        raise ValueError(
            f"A table of {what} must be symmetric, but row {row}, column {column} is {here:g} and "
            f"row {column}, column {row} is {there:g}. If both count, pass (X + X.T) / 2."
        )


def _asymmetric_cell(table: Rows, limit: float) -> tuple[int, int] | None:
    backend = table.backend
    xp = table.backend.xp
    if isinstance(table, SparseRows):
        gaps = table.values - table.values.T
        wrong = backend.flatnonzero(abs(gaps.data) > limit)[:1]
        return (int(gaps.rows[wrong][0]), int(gaps.indices[wrong][0])) if len(wrong) else None

    def is_wrong(rows: slice, columns: slice) -> Array:
        here = table.dense(rows, columns)
        there = table.dense(columns, rows).T
        return (xp.abs(here - there) > limit) | (xp.isnan(here) != xp.isnan(there))

    side = math.isqrt(backend.budget.tile_entries) // 4
    tiles = [(span, part) for span in spans(len(table), side) for part in spans(span.stop, side)]
    for rows, columns in tiles:
        if backend.any(wrong := is_wrong(rows, columns)):
            row, column = (int(axis[0]) for axis in xp.nonzero(wrong))
            return rows.start + row, columns.start + column
    return None
