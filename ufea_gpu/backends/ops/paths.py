"""Ops on graphs: shortest paths and connected components."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from ..base import Array
from ..csr import Csr
from .arrays import ArrayOps


class PathOps(ArrayOps):
    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        """Measure directed paths from each source to the first ``n_targets`` vertices.

        Their edges may be added in the result's type.
        """
        backend = self.backend
        xp = backend.xp
        incoming = graph.T
        # Layer i is every vertex's i-th incoming edge, so no layer writes a vertex twice.
        layers = []
        degrees = incoming.degrees
        neighbors = incoming.columns
        for rank in range(int(xp.max(degrees))):
            vertices = backend.flatnonzero(degrees > rank)
            edges = incoming.indptr[vertices] + rank
            layers.append((vertices, neighbors[edges], incoming.data[edges][:, None]))

        reached = backend.full((len(degrees), len(sources)), np.inf)
        reached[sources, backend.arange(0, len(sources))] = 0.0
        while True:
            before = backend.copy(reached)
            for vertices, neighbors, lengths in layers:
                reached[vertices] = xp.minimum(reached[vertices], reached[neighbors] + lengths)
            if backend.all(reached == before):
                return backend.copy(reached[:n_targets].T, dtype)

    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        """Measure an undirected graph's paths as row panels that end at the diagonal block."""
        vertices = self.backend.arange(0, graph.shape[0])
        return [self.shortest_paths(graph, vertices[span], span.stop, dtype) for span in panels]

    def path_search(self, graph: Csr) -> Any:
        """Give a ``PathSearch``, whose sources may lie outside the graph, if there is one."""
        return None

    def kd_order(self, coordinates: Array, depth: int) -> Array:
        """Order points by halving each cell along its widest axis, so many times.

        There is a row of coordinates for each axis, and ``2**depth`` divides the number of points.
        """
        backend = self.backend
        xp = backend.xp
        order = backend.arange(0, coordinates.shape[1])
        for level in range(depth):
            cells = xp.reshape(coordinates, (len(coordinates), 2**level, -1))
            numbers = backend.arange(0, 2**level)
            widest = backend.first_least((xp.min(cells, axis=2) - xp.max(cells, axis=2)).T)
            within = xp.argsort(cells[widest, numbers], axis=1, stable=True)
            moved = xp.reshape(within + numbers[:, None] * cells.shape[2], (-1,))
            order = order[moved]
            coordinates = xp.take(coordinates, moved, axis=1)
        return order

    def count_components(self, graph: Csr) -> int:
        """Count the connected components, with every edge running both ways. It is on the host."""
        return int(csgraph.connected_components(graph.to_scipy(), False, return_labels=False))
