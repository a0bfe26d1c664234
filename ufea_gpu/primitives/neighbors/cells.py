"""Exact neighbours among very many rows, when they lie near a surface of few dimensions.

Each row belongs to the cell of its nearest pivot. The plane halfway between two pivots bounds how
near a query can be to any row of the other cell, so a cell's queries search only a few cells.
"""

import math

import numpy as np

from ...backends import HOST
from ...data import Rows, evenly_spaced
from ..graph import Graph
from ..pairwise import Euclidean, Pairwise
from .candidates import shortcuts
from .exact import nearest

TRIAL_QUERIES = 10
SLACK = 1e-8  # far more than the rounding of the distances to the pivots


def nearest_by_cells(distances: Pairwise, k: int) -> Graph | None:
    """Find what ``nearest`` finds, or return None if that would be no slower."""
    if "cells" not in shortcuts(distances):
        return None
    assert isinstance(distances, Euclidean)
    backend, n_rows = distances.backend, distances.shape[1]
    cells = _Cells(distances, 2 * math.isqrt(n_rows), k)
    trials = [len(cells.candidates(cell)) for cell in _some(cells.homes, TRIAL_QUERIES)]
    if np.mean(trials) > backend.plan.cells_searched_share * n_rows:
        return None
    found = [cells.search(cell) for cell in np.unique(cells.homes)]
    rows, columns, lengths = (backend.asarray(np.concatenate(a)) for a in zip(*found, strict=True))
    entries = rows, columns, distances.from_sums(lengths**2)
    return Graph.from_entries(backend, entries, distances.shape)


class _Cells:
    """Lengths here are plain Euclidean ones between the rows as ``distances`` has scaled them."""

    def __init__(self, distances: Euclidean, count: int, k: int) -> None:
        host = HOST.planned(distances.backend.plan)
        self._queries = distances.scaled(distances.queries).to(host)
        self._rows = distances.scaled(distances.rows).to(host)
        self._pivots, self._k = self._rows.take(evenly_spaced(host, len(self._rows), count)), k
        self._centers = self._pivots.copied()
        self._between = Euclidean(self._pivots, self._pivots).dense()
        row_homes = self._nearest_pivots(self._rows)
        self.homes = row_homes if distances.symmetric else self._nearest_pivots(self._queries)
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
        some = self._rows.host(_some(self._rows_in(enough), 16 * self._k)) - pivot
        squares = (1 + SLACK) * np.einsum("ij,ij->i", some, some) - 2 * queries @ some.T
        kth = np.partition(squares, self._k - 1, axis=1)[:, self._k - 1]
        reach = np.sqrt(kth + (1 + SLACK) * own_squares)[:, None]

        farthest = np.sqrt(own_squares)[:, None] + reach
        close = np.flatnonzero(gaps <= 2 * farthest.max() * (1 + SLACK))
        beyond_plane = gaps[close] ** 2 - 2 * queries @ (self._centers[close] - pivot).T
        allowed = 2 * gaps[close] * reach + SLACK * farthest.max() ** 2
        return self._rows_in(close[(beyond_plane <= allowed).any(axis=0)])

    def search(self, cell: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        queries, listed = self._queries_of[cell], self.candidates(cell)
        distances = Euclidean(self._queries.take(queries), self._rows.take(listed))
        distances.n_alike = len(self._pivots)
        graph = nearest(distances, self._k)
        return queries[graph.rows], listed[graph.indices], graph.data

    def _rows_in(self, cells: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([self._rows_of[cell] for cell in cells]))

    def _nearest_pivots(self, rows: Rows) -> np.ndarray:
        graph = nearest(Euclidean(rows, self._pivots), 1)
        return graph.indices[graph.indptr[:-1]]


def _members(homes: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(homes, minlength=count))
    return np.split(np.argsort(homes, kind="stable"), ends[:-1])


def _some(items: np.ndarray, count: int) -> np.ndarray:
    return items[evenly_spaced(HOST, len(items), count)]
