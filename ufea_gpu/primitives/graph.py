"""A weighted graph as CSR arrays on the backend. A stored zero is an edge."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ..backends import Array, Backend, Csr, ops_for
from ..backends.csr import Entries, Shape
from ..data import evenly_spaced
from ..plan import tuning
from .operators import SparseSymmetric

ORDER_PIVOTS = 8
ORDER_LEAF = 8  # vertices


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Csr):
    """Row i holds the edges from vertex i. They may lead to another set of vertices."""

    is_symmetric: bool = False  # a promise, which graphs that are derived from this one lack

    @classmethod
    def nearest_first(cls, backend: Backend, entries: Entries, shape: Shape) -> Self:
        """Gather edges by row, and sort each row by length."""
        order = backend.lexsort(entries[2], entries[0])
        return cls.from_sorted(backend, tuple(part[order] for part in entries), shape)

    def kth_lengths(self, k: int) -> Array:
        """Give the k-th length of each sorted row, or the last of a row with fewer.

        The value of a row with no edges means nothing.
        """
        return self.data[self.backend.xp.minimum(self.indptr[:-1] + k, self.indptr[1:]) - 1]

    @property
    def T(self) -> Graph:
        return self if self.is_symmetric else self._reversed

    @cached_property
    def _reversed(self) -> Graph:
        return Graph.of(self.backend, Csr.of(self.backend, self).T)

    def symmetrized(self) -> Graph:
        """Let every edge run both ways. Of two lengths for one pair, the shorter counts."""
        return self if self.is_symmetric else self._symmetrized

    @cached_property
    def _symmetrized(self) -> Graph:
        return replace(self.both_ways(), is_symmetric=True)

    def astype(self, dtype: str) -> Graph:
        """Keep the float32 version, which every search of float32 paths asks for."""
        return self._narrowed if dtype == "float32" else super().astype(dtype)

    @cached_property
    def _narrowed(self) -> Graph:
        return self.with_data(self.backend.asarray(self.data, "float32"))

    def renumbered(self, order: Array) -> Graph:
        return replace(super().renumbered(order), is_symmetric=self.is_symmetric)

    @cached_property
    def all_paths(self) -> Array:
        """The table of all shortest path lengths, for a graph that is small enough to keep it."""
        size = self.shape[0]
        ops = ops_for(self.backend, "paths", size, size * self.nnz)
        return ops.shortest_paths(self, self.backend.arange(0, size), size)

    def lengths_from(self, source: Array) -> Array:
        """Measure the directed paths from one vertex, given as an array of one number."""
        return ops_for(self.backend).shortest_paths(self, source, self.shape[0])[0]

    def is_connected(self, directed: bool) -> bool:
        """Say if there is a vertex that all others lead to."""
        backend = self.backend
        if not directed:
            return ops_for(backend).count_components(self) == 1
        vertex = backend.xp.argmax(self.T.degrees)[None]
        while True:
            to_vertex = self.T.lengths_from(vertex)
            if float(to_vertex.max()) < math.inf:
                return True
            # If there is one, it lies beyond this vertex, with no way back.
            beyond = (to_vertex == math.inf) & (self.lengths_from(vertex) < math.inf)
            if not len(vertex := backend.flatnonzero(beyond)[:1]):
                return False

    def widest_level(self) -> int:
        """Count the most vertices on one level of a breadth-first search from the rim."""
        backend = self.backend
        xp = self.backend.xp
        hops = self.with_data(backend.full(self.nnz, 1.0)).symmetrized()
        levels = hops.lengths_from(backend.arange(0, 1))
        rim = xp.argmax(xp.where(levels < math.inf, levels, -1.0))[None]
        levels = xp.sort(hops.lengths_from(rim), stable=False)
        sizes = xp.searchsorted(levels, levels, side="right") - xp.searchsorted(levels, levels)
        return int(xp.max(sizes * (levels < math.inf)))

    def locality_order(self, is_portable: bool = False) -> Array:
        """Order the vertices as a k-d tree would, by their paths from a few pivots.

        Searches from adjacent sources then share their work. An order that ``is_portable`` is the
        same on every backend.
        """
        backend = self.backend
        size = self.shape[0]
        is_at_once = tuning.searches_pivots_at_once(backend.budget) and not is_portable
        lengths = self.symmetrized()._from_pivots(is_at_once)
        if not float(lengths.max()) < math.inf:  # other components lie on the far side of a pivot
            is_reached = lengths < math.inf
            farthest = backend.xp.max(backend.xp.where(is_reached, lengths, 0.0), axis=1)
            lengths = backend.xp.where(is_reached, lengths, -farthest[:, None])

        # Some vertices stand twice, so that all the cells of a level are equally large.
        depth = (size // ORDER_LEAF).bit_length()
        n_places = -(-size >> depth) << depth
        vertices = backend.arange(0, n_places) * size // max(n_places, 1)
        places = ops_for(backend).kd_order(backend.xp.take(lengths, vertices, axis=1), depth)
        return vertices[places[backend.flatnonzero(backend.run_starts(vertices)[places])]]

    def _from_pivots(self, is_at_once: bool) -> Array:
        """Measure from evenly spaced vertices at once, or from each farthest vertex in turn."""
        backend = self.backend
        xp = backend.xp
        size = self.shape[0]
        if is_at_once:
            pivots = evenly_spaced(backend, size, ORDER_PIVOTS)
            return ops_for(backend).shortest_paths(self, pivots, size)
        lengths = backend.empty((ORDER_PIVOTS, size))
        pivot = backend.arange(0, 1)
        to_nearest = backend.full(size, math.inf)
        for axis in range(ORDER_PIVOTS):
            lengths[axis] = self.lengths_from(pivot)
            to_nearest = xp.minimum(to_nearest, lengths[axis])
            pivot = xp.argmax(to_nearest)[None]
        return lengths

    def hubs_last_order(self, n_bands: int) -> Array:
        """Order the vertices in bands of rising degree, and by locality within each.

        All paths are searched from the last vertex to the first, each leaving out the later ones.
        One band is for landmarks, which are picked along the order.
        """
        backend = self.backend
        xp = backend.xp
        if n_bands == 1:
            return self.locality_order(is_portable=True)
        order = self.locality_order()
        degrees = self.symmetrized().degrees[order]
        ranks = backend.inverse_permutation(xp.argsort(degrees, stable=True))
        return order[xp.argsort(ranks * n_bands // len(order), stable=True)]

    def normalized_laplacian(self) -> tuple[SparseSymmetric, Array]:
        """Give ``I - D^(-1/2) W D^(-1/2)`` for symmetric weights W, and its null vector."""
        scaled = self.with_data(self.data / float(self.data.max()))
        roots = self.backend.xp.sqrt(scaled.row_sums())
        scaled = scaled.with_data(scaled.data / (roots[self.rows] * roots[self.columns]))
        laplacian = Csr.identity(self.backend, self.shape[0]) - scaled
        return SparseSymmetric(laplacian, semidefinite=True), roots

    def laplacian(self) -> tuple[SparseSymmetric, Array]:
        """Give ``D - W`` for symmetric weights W, and its null vector."""
        degrees = Csr.identity(self.backend, self.shape[0]).with_data(self.row_sums())
        return SparseSymmetric(degrees - self, semidefinite=True), self.backend.full(
            self.shape[0], 1.0
        )
