"""NumPy and SciPy on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csgraph

from . import thin_products
from .base import Array, Backend
from .loops import Csr, Loops
from .threads import parallel_map

MOST_BY_ROTATIONS, MOST_UNBLOCKED = 64, 200


class ScipyLoops(Loops):
    """The portable loops, with Dijkstra's algorithm for paths."""

    def shortest_paths(self, graph: Csr, sources: np.ndarray, n_targets: int) -> Array:
        return csgraph.dijkstra(graph.host, indices=sources)[:, :n_targets]


class NumpyBackend(Backend):
    name = "numpy"
    xp = np  # NumPy 2 is the array API standard as it stands
    device = label = "cpu"

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        return np.asarray(self.to_host(array), dtype=dtype)

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def argsmallest(self, matrix: Array, count: int) -> Array:
        # Selecting values is several times faster than selecting their places, but cannot cut ties.
        limits = np.partition(matrix, count - 1, axis=1)[:, count - 1, None]
        places = np.flatnonzero(matrix <= limits)
        if len(places) == count * len(matrix):
            return places.reshape(-1, count) % matrix.shape[1]
        return np.argpartition(matrix, count - 1, axis=1)[:, :count]

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        return matrix.host @ block

    def matmul(self, left: Array, right: Array) -> Array:
        return thin_products.matmul(left, right)

    def grams(self, stack: Array) -> Array:
        return thin_products.grams(stack)

    def orthonormal(self, block: Array) -> Array:
        return thin_products.orthonormal(block)

    def lowest_eigenpairs(self, matrix: Array, count: int) -> tuple[Array, Array]:
        # With the least workspace, these two drivers leave BLAS's threads asleep.
        size = len(matrix)
        if size <= MOST_BY_ROTATIONS and 6 * count > size:
            values, vectors, failed = lapack.dsyev(matrix)
            if not failed:
                return values, vectors
        elif 2 * count <= size <= MOST_UNBLOCKED and count * size <= thin_products.SMALL_RESULT:
            values, vectors, n_found, _, failed = lapack.dsyevx(
                matrix, range="I", il=1, iu=count, lwork=8 * size
            )
            if n_found == count and not failed:  # it can miss pairs in a tight cluster
                return values[:count], vectors
        return np.linalg.eigh(matrix)

    def triangular_factor(self, matrix: Array) -> Array:
        return np.linalg.qr(matrix, mode="r")

    def map_rows(
        self, function: Callable[[slice], Any], n_rows: int, row_entries: int
    ) -> list[Any]:
        # Outside BLAS, NumPy uses one core, but it releases the GIL.
        tiles = list(self.row_spans(n_rows, row_entries))
        return parallel_map(function, tiles, n_rows * row_entries // 8)

    def activate(self) -> AbstractContextManager[Any]:
        # As on the other backends: results are checked for finite values where that matters.
        return np.errstate(all="ignore")

    def plain_loops(self) -> Loops:
        return ScipyLoops(self)
