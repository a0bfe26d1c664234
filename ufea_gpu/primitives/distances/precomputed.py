"""Distances that the user has already computed, and the checks that such tables must pass."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from ...backends import Array, spans
from ..inputs import first_cell
from ..rows import Index, Rows, SparseRows
from .base import Distances

ROUNDING = 1e-5  # a defect this small, beside the table's largest entry, is rounding


class Precomputed(Distances):
    """A table of distances. In a sparse graph, pairs that are not stored are infinitely far."""

    def __init__(
        self, table: Rows, kept: np.ndarray | None, is_symmetric: bool, sparse_is_graph: bool
    ) -> None:
        super().__init__(table, table)
        n_columns = table.shape[1] if kept is None else len(kept)
        self.shape = (n_columns if is_symmetric else len(table), n_columns)
        self.is_graph = sparse_is_graph and isinstance(table, SparseRows)
        self.is_symmetric = is_symmetric and not self.is_graph
        self._is_square, self._kept = is_symmetric, kept

    @classmethod
    def checked(cls, table: Rows, sparse_is_graph: bool) -> Precomputed:
        check_square(table, "distances")
        distances = cls(table, None, True, sparse_is_graph)
        check_not_negative(table, "distance")
        diagonal = table.backend.to_host(table.values.diagonal())
        if (wrong := np.flatnonzero(np.abs(diagonal) > ROUNDING * table.magnitude)).size:
            raise ValueError(
                f"A table of distances has a zero diagonal, but row {wrong[0]}, column {wrong[0]} "
                f"is {diagonal[wrong[0]]:g}. Turn similarities into distances first."
            )
        if not distances.is_graph:
            check_symmetric(table, "distances")
        return distances

    @classmethod
    def of_new_rows(
        cls, table: Rows, kept: np.ndarray | None, sparse_is_graph: bool
    ) -> Precomputed:
        check_not_negative(table, "distance")
        return cls(table, kept, False, sparse_is_graph)

    def subset(self, kept: np.ndarray) -> Distances:
        kept = kept if self._kept is None else self._kept[kept]
        return Precomputed(self.rows, kept, True, self.is_graph)

    def tile(self, index: Index, columns: slice) -> Array:
        backend, table = self.backend, self.rows
        down = self._kept[index] if self._is_square and self._kept is not None else index
        block = table.dense(down)
        if self.is_graph:
            stored = table.host(down).copy()
            stored.data[:] = 1
            block = backend.xp.where(SparseRows(backend, stored).dense() > 0, block, math.inf)
        across = columns if self._kept is None else backend.asarray(self._kept[columns])
        tile = backend.contiguous(backend.xp.abs(backend.asarray(block[:, across], "float64")))
        return self._zero_diagonal(tile, index, columns) if self._is_square else tile

    def stored(self) -> sparse.csr_array:
        """List a graph's entries. Among the training rows, each is also no distance from itself."""
        table, kept = self.rows.values, self._kept
        if kept is not None:
            table = (table[kept] if self._is_square else table)[:, kept]
        entries = table.tocoo()
        own = np.arange(self.shape[0] * self._is_square)
        other = (entries.row != entries.col) | (not self._is_square)
        places = np.r_[entries.row[other], own], np.r_[entries.col[other], own]
        return sparse.csr_array((np.r_[abs(entries.data[other]), 0.0 * own], places), self.shape)

    def _zero_diagonal(self, tile: Array, index: Index, columns: slice) -> Array:
        own = self._numbers(index) - columns.start
        inside = np.flatnonzero((own >= 0) & (own < tile.shape[1]))
        tile[self.backend.asarray(inside), self.backend.asarray(own[inside])] = 0.0
        return tile


def check_square(table: Rows, what: str) -> None:
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"A table of {what} must be square, but its shape is {table.shape}. Pass one row and "
            "one column for each sample."
        )


def check_not_negative(table: Rows, what: str) -> None:
    limit = -ROUNDING * table.magnitude
    if float(table.values.min()) >= limit:  # not so if there are NaNs
        return
    for span in table.backend.row_spans(*table.shape):
        block = table.dense(span)
        if bool(table.backend.xp.any(block < limit)):
            row, column = first_cell(table.backend, block < limit)
            raise ValueError(
                f"Negative values in data: no {what} can be negative, but row "
                f"{table.numbers[span][row]}, column {column} is {float(block[row, column]):g}."
            )


def check_symmetric(table: Rows, what: str) -> None:
    """Require a square table that equals its transpose to rounding, NaNs included."""
    check_square(table, what)
    if (cell := _asymmetric_cell(table, ROUNDING * table.magnitude)) is not None:
        row, column = cell
        here, there = (float(table.dense(slice(i, i + 1))[0, j]) for i, j in (cell, cell[::-1]))
        raise ValueError(
            f"A table of {what} must be symmetric, but row {row}, column {column} is {here:g} and "
            f"row {column}, column {row} is {there:g}. If both count, pass (X + X.T) / 2."
        )


def _asymmetric_cell(table: Rows, limit: float) -> tuple[int, int] | None:
    backend, xp = table.backend, table.backend.xp
    if isinstance(table, SparseRows):
        rows, columns = (abs(table.values - table.values.T) > limit).nonzero()
        return (int(rows[0]), int(columns[0])) if len(rows) else None
    side = math.isqrt(backend.tile_entries()) // 4
    for down in spans(len(table), side):
        for across in spans(down.stop, side):
            here, there = table.dense(down, across), table.dense(across, down).T
            agree = xp.abs(here - there) <= limit
            if not bool(xp.all(agree)):
                wrong = ~(agree | (xp.isnan(here) & xp.isnan(there)))
                if bool(xp.any(wrong)):
                    row, column = first_cell(backend, wrong)
                    return down.start + row, across.start + column
    return None
