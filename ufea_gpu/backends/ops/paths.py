"""Ops on graphs: shortest paths and connected components."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from ..base import Array
from ..csr import Csr
from .arrays import ArrayOps


class _EdgeLayer(NamedTuple):
    """Edges that all lead to different vertices, and so can be relaxed in one assignment."""

    heads: Array
    tails: Array
    lengths: Array  # a column, to broadcast over the sources


class PathOps(ArrayOps):
    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        """Return the directed path lengths from ``sources`` to the first ``n_targets`` vertices.

        The result has a row for each source and the type ``dtype``, in which the edges may also be
        added. This version is Bellman-Ford, for all the sources at once.
        """
        backend = self.backend
        layers = self._edge_layers(graph)
        distances = backend.full((graph.shape[1], len(sources)), np.inf)
        distances[sources, backend.arange(0, len(sources))] = 0.0
        while True:
            before = backend.copy(distances)
            for heads, tails, lengths in layers:
                distances[heads] = backend.xp.minimum(distances[heads], distances[tails] + lengths)
            if backend.all(distances == before):
                return backend.copy(distances[:n_targets].T, dtype)

    def _edge_layers(self, graph: Csr) -> list[_EdgeLayer]:
        """Partition the edges, so that layer i holds the i-th incoming edge of every vertex."""
        incoming = graph.T
        degrees = incoming.degrees
        tails = incoming.columns
        layers = []
        for rank in range(int(self.backend.xp.max(degrees))):
            heads = self.backend.flatnonzero(degrees > rank)
            edges = incoming.indptr[heads] + rank
            lengths = incoming.data[edges][:, None]
            layers.append(_EdgeLayer(heads=heads, tails=tails[edges], lengths=lengths))
        return layers

    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        """Return the block lower triangle of an undirected graph's matrix D of path lengths.

        ``panels`` are successive ranges of rows, and each gives ``D[start:stop, :stop]``.
        """
        vertices = self.backend.arange(0, graph.shape[0])
        return [self.shortest_paths(graph, vertices[span], span.stop, dtype) for span in panels]

    def path_search(self, graph: Csr) -> Any:
        """Return a GPU's ``PathSearch``, whose sources may lie outside the graph, or None."""
        return None

    def kd_order(self, coordinates: Array, depth: int) -> Array:
        """Return the order of points in the leaves of a k-d tree with ``depth`` levels of splits.

        Each cell is split at the median of its widest axis. ``coordinates`` is (n_axes, n_points),
        and ``2**depth`` must divide the number of points.
        """
        backend = self.backend
        xp = backend.xp
        n_axes, n_points = coordinates.shape
        order = backend.arange(0, n_points)
        for level in range(depth):
            cells = xp.reshape(coordinates, (n_axes, 2**level, -1))
            cell_numbers = backend.arange(0, 2**level)
            # Negated, because `row_argmin` spares CuPy from compiling an argmax.
            negated_widths = xp.min(cells, axis=2) - xp.max(cells, axis=2)
            widest_axes = backend.row_argmin(negated_widths.T)

            within_cells = xp.argsort(cells[widest_axes, cell_numbers], axis=1, stable=True)
            permutation = xp.reshape(within_cells + cell_numbers[:, None] * cells.shape[2], (-1,))
            order = order[permutation]
            coordinates = xp.take(coordinates, permutation, axis=1)
        return order

    def count_components(self, graph: Csr) -> int:
        """Count the connected components, ignoring the direction of edges, on the host."""
        matrix = graph.to_scipy()
        return int(csgraph.connected_components(matrix, directed=False, return_labels=False))
