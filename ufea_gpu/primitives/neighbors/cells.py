"""Exact neighbours among very many rows, when they lie near a surface of few dimensions.

Each row belongs to the cell of its nearest pivot. The plane halfway between two pivots bounds how
near a query can be to any row of the other cell, so a cell's queries search only a few cells.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from ..distances import Distances, Euclidean
from ..rows import DenseRows, Rows, evenly_spaced
from .entries import graph_from_entries, row_of_each_entry
from .exact import nearest, suits_tree

FROM_PAIRS = 1e9
WORTHWHILE_SHARE = 0.15  # of all rows, that a typical query must still search
TRIAL_QUERIES = 10
SLACK = 1e-8  # far more than the rounding of the distances to the pivots


def nearest_by_cells(distances: Distances, k: int) -> sparse.csr_array | None:
    """Do as ``nearest`` does, or return None if that would be no slower."""
    (n_queries, n_rows), n_cells = distances.shape, 2 * math.isqrt(distances.shape[1])
    if (
        not isinstance(distances, Euclidean)
        or not isinstance(distances.rows, DenseRows)
        or distances.backend.on_gpu
        or suits_tree(distances)
        or n_queries * n_rows < FROM_PAIRS
        or n_queries < 8 * n_cells
    ):
        return None
    cells = _Cells(distances, n_cells, k)
    trials = [len(cells.candidates(cell)) for cell in evenly_spaced(cells.homes, TRIAL_QUERIES)]
    if np.mean(trials) > WORTHWHILE_SHARE * n_rows:
        return None
    found = [cells.search(cell) for cell in np.unique(cells.homes)]
    owners, columns, lengths = map(np.concatenate, zip(*found, strict=True))
    lengths = distances.from_sums(distances.backend.asarray(lengths**2))
    return graph_from_entries(owners, columns, distances.backend.to_host(lengths), distances.shape)


class _Cells:
    """Lengths here are plain Euclidean ones between the rows as ``distances`` has scaled them."""

    def __init__(self, distances: Euclidean, count: int, k: int) -> None:
        self._queries, self._rows, self._k = distances.queries, distances.rows, k
        self._pivots = self._rows.take(evenly_spaced(np.arange(len(self._rows)), count))
        self._centers = self._pivots.host().astype(np.float64)
        self._between = self._pivots.backend.to_host(Euclidean(self._pivots, self._pivots).matrix())
        row_homes = self._nearest_pivots(self._rows)
        self.homes = row_homes if distances.is_symmetric else self._nearest_pivots(self._queries)
        self._rows_of, self._queries_of = _members(row_homes, count), _members(self.homes, count)
        self._sizes = np.bincount(row_homes, minlength=count)

    def candidates(self, cell: int) -> np.ndarray:
        """List the rows that can be among the nearest to any query of a cell."""
        pivot, gaps = self._centers[cell], self._between[cell]
        queries = self._queries.host(self._queries_of[cell]) - pivot
        own_squares = np.einsum("ij,ij->i", queries, queries)

        # The k-th nearest of any rows bounds how far a query must look.
        by_gap = np.argsort(gaps)
        enough = by_gap[: np.searchsorted(np.cumsum(self._sizes[by_gap]), 4 * self._k) + 1]
        some = self._rows.host(evenly_spaced(self._rows_in(enough), 16 * self._k)) - pivot
        squares = (1 + SLACK) * np.einsum("ij,ij->i", some, some) - 2 * queries @ some.T
        kth = np.partition(squares, self._k - 1, axis=1)[:, self._k - 1]
        reach = np.sqrt(kth + (1 + SLACK) * own_squares)[:, None]

        farthest = np.sqrt(own_squares)[:, None] + reach
        close = np.flatnonzero(gaps <= 2 * farthest.max() * (1 + SLACK))
        beyond_plane = gaps[close] ** 2 - 2 * queries @ (self._centers[close] - pivot).T
        allowed = 2 * gaps[close] * reach + SLACK * farthest.max() ** 2
        return self._rows_in(close[(beyond_plane <= allowed).any(axis=0)])

    def search(self, cell: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        owners, listed = self._queries_of[cell], self.candidates(cell)
        distances = Euclidean(self._queries.take(owners), self._rows.take(listed))
        distances.n_alike = len(self._pivots)
        graph = nearest(distances, self._k)
        return owners[row_of_each_entry(graph)], listed[graph.indices], graph.data

    def _rows_in(self, cells: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([self._rows_of[cell] for cell in cells]))

    def _nearest_pivots(self, rows: Rows) -> np.ndarray:
        graph = nearest(Euclidean(rows, self._pivots), 1)
        return graph.indices[graph.indptr[:-1]]


def _members(homes: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(homes, minlength=count))
    return np.split(np.argsort(homes, kind="stable"), ends[:-1])
