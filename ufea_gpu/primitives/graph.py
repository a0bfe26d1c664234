"""A weighted graph as CSR arrays on the backend. A stored zero is an edge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ..backends import Array, Backend, Csr, ops_for
from ..backends.csr import Entries, Shape
from ..data import evenly_spaced
from ..plan import tuning
from .operators import SparseSymmetric

N_PIVOTS = 8  # vertices, whose path lengths serve as coordinates for ``locality_order``
LEAF_SIZE = 8  # the most vertices in a leaf of its k-d tree


def concat_entries(backend: Backend, parts: Sequence[Entries]) -> Entries:
    """Join several lists of edges, each given as (rows, columns, lengths), into one."""
    rows, columns, lengths = zip(*parts, strict=True)
    return backend.concat(rows), backend.concat(columns), backend.concat(lengths)


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Csr):
    """Row i holds the edges from vertex i. If it is not square, they lead to other vertices."""

    is_symmetric: bool = False  # known to be; ``select``, ``with_data`` and the like reset it

    @classmethod
    def nearest_first(cls, backend: Backend, entries: Entries, shape: Shape) -> Self:
        """Gather edges by row, and sort each row by length."""
        rows, columns, lengths = entries
        order = backend.lexsort(lengths, rows)
        return cls.from_sorted(backend, (rows[order], columns[order], lengths[order]), shape)

    def kth_lengths(self, k: int) -> Array:
        """Return the ``k``-th length in each sorted row, or the last in a row with fewer edges.

        For a row with no edges the value is arbitrary.
        """
        stops = self.backend.xp.minimum(self.indptr[:-1] + k, self.indptr[1:])
        return self.data[stops - 1]

    @property
    def T(self) -> Graph:
        """The graph with every edge reversed."""
        return self if self.is_symmetric else self._reversed

    @cached_property
    def _reversed(self) -> Graph:
        as_matrix = Csr.of(self.backend, self)
        return Graph.of(self.backend, as_matrix.T)

    def symmetrized(self) -> Graph:
        """Let every edge run both ways. Of two lengths for one pair, the shorter counts."""
        return self if self.is_symmetric else self._symmetrized

    @cached_property
    def _symmetrized(self) -> Graph:
        return replace(self.symmetrized_by_minimum(), is_symmetric=True)

    def astype(self, dtype: str) -> Graph:
        """Convert the lengths. The float32 copy is cached, as each float32 path search needs it."""
        return self._as_float32 if dtype == "float32" else super().astype(dtype)

    @cached_property
    def _as_float32(self) -> Graph:
        return self.with_data(self.backend.asarray(self.data, "float32"))

    def renumbered(self, order: Array) -> Graph:
        """Give vertex ``order[i]`` the number i."""
        return replace(super().renumbered(order), is_symmetric=self.is_symmetric)

    @cached_property
    def all_paths(self) -> Array:
        """The n x n table of shortest path lengths, for a graph that is small enough to keep it."""
        size = self.shape[0]
        ops = ops_for(self.backend, "paths", size, size * self.nnz)
        return ops.shortest_paths(self, self.backend.arange(0, size), size)

    def lengths_from(self, source: Array) -> Array:
        """Compute the directed path lengths from the vertex in ``source``, of shape (1,)."""
        return ops_for(self.backend).shortest_paths(self, source, self.shape[0])[0]

    def is_connected(self, directed: bool) -> bool:
        """Say whether there is a root: a vertex that every other one has a path to."""
        backend = self.backend
        if not directed:
            return ops_for(backend).count_components(self) == 1

        candidate = backend.xp.argmax(self.T.degrees)[None]  # the vertex with most incoming edges
        while len(candidate):
            to_candidate = self.T.lengths_from(candidate)
            if float(to_candidate.max()) < math.inf:
                return True
            # The candidate has a path to any root. No root has one back, or it would be a root too.
            may_be_root = (to_candidate == math.inf) & (self.lengths_from(candidate) < math.inf)
            candidate = backend.flatnonzero(may_be_root)[:1]
        return False

    def widest_level(self) -> int:
        """Count the vertices on the largest level of a breadth-first search.

        The search starts from a peripheral vertex, the one with the most hops from vertex 0.
        """
        backend = self.backend
        xp = backend.xp
        unweighted = self.with_data(backend.full(self.nnz, 1.0)).symmetrized()
        hops = unweighted.lengths_from(backend.arange(0, 1))
        peripheral = xp.argmax(xp.where(hops < math.inf, hops, -1.0))[None]

        hops = xp.sort(unweighted.lengths_from(peripheral), stable=False)
        level_sizes = xp.searchsorted(hops, hops, side="right") - xp.searchsorted(hops, hops)
        is_reached = hops < math.inf
        return int(xp.max(level_sizes * is_reached))

    def locality_order(self, is_portable: bool = False) -> Array:
        """List the vertices so that near ones are adjacent, and their searches share work.

        That is the order of a k-d tree's leaves, with path lengths from a few pivots as the
        coordinates. With ``is_portable``, it is the same on every backend.
        """
        backend = self.backend
        xp = backend.xp
        size = self.shape[0]
        graph = self.symmetrized()
        if tuning.searches_pivots_at_once(backend.budget) and not is_portable:
            pivots = evenly_spaced(backend, size, N_PIVOTS)
            coordinates = ops_for(backend).shortest_paths(graph, pivots, size)
        else:
            coordinates = graph._lengths_from_farthest_pivots()

        # Vertices that a pivot cannot reach are placed on its far side, at a finite coordinate.
        if not float(coordinates.max()) < math.inf:
            is_reached = coordinates < math.inf
            farthest = xp.max(xp.where(is_reached, coordinates, 0.0), axis=1)
            coordinates = xp.where(is_reached, coordinates, -farthest[:, None])

        # ``kd_order`` needs leaves of equal size, so some vertices are repeated and later dropped.
        depth = (size // LEAF_SIZE).bit_length()
        n_leaves = 2**depth
        n_padded = math.ceil(size / n_leaves) * n_leaves
        padded = backend.arange(0, n_padded) * size // max(n_padded, 1)
        order = ops_for(backend).kd_order(xp.take(coordinates, padded, axis=1), depth)
        is_first_copy = backend.run_starts(padded)
        return padded[order[backend.flatnonzero(is_first_copy[order])]]

    def _lengths_from_farthest_pivots(self) -> Array:
        """Compute path lengths, of shape (N_PIVOTS, n), from pivots in farthest-first order.

        The first pivot is vertex 0, and each next one is the farthest from all those before it.
        """
        backend = self.backend
        xp = backend.xp
        size = self.shape[0]
        lengths = backend.empty((N_PIVOTS, size))
        pivot = backend.arange(0, 1)
        to_nearest_pivot = backend.full(size, math.inf)
        for row in range(N_PIVOTS):
            lengths[row] = self.lengths_from(pivot)
            to_nearest_pivot = xp.minimum(to_nearest_pivot, lengths[row])
            pivot = xp.argmax(to_nearest_pivot)[None]
        return lengths

    def hubs_last_order(self, n_bands: int) -> Array:
        """List the vertices in ``n_bands`` bands of rising degree, and by locality within each.

        A GPU searches all paths from the last vertex to the first, and skips the vertices that are
        done. With the hubs last, the rest of the graph soon falls apart. With one band, the order
        is the same on every backend, so that landmarks can be picked along it.
        """
        if n_bands == 1:
            return self.locality_order(is_portable=True)
        xp = self.backend.xp
        order = self.locality_order()
        degrees = self.symmetrized().degrees[order]
        degree_ranks = self.backend.inverse_permutation(xp.argsort(degrees, stable=True))
        bands = degree_ranks * n_bands // len(order)
        return order[xp.argsort(bands, stable=True)]

    def normalized_laplacian(self) -> tuple[SparseSymmetric, Array]:
        """Return ``I - D^(-1/2) W D^(-1/2)`` for symmetric weights W, and a null vector of it.

        D holds the row sums of W, and that vector is proportional to ``D^(1/2) 1``.
        """
        weights = self.with_data(self.data / float(self.data.max()))  # so that no sum overflows
        roots = self.backend.xp.sqrt(weights.row_sums())
        weights = weights.with_data(weights.data / (roots[self.rows] * roots[self.columns]))
        laplacian = Csr.identity(self.backend, self.shape[0]) - weights
        return SparseSymmetric(laplacian, semidefinite=True), roots

    def laplacian(self) -> tuple[SparseSymmetric, Array]:
        """Return ``D - W`` for symmetric weights W with row sums D, and its null vector of ones."""
        size = self.shape[0]
        degrees = Csr.identity(self.backend, size).with_data(self.row_sums())
        laplacian = SparseSymmetric(degrees - self, semidefinite=True)
        return laplacian, self.backend.full(size, 1.0)
