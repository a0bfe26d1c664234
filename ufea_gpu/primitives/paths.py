"""Shortest paths through a graph."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import HOST, Array, Backend, Csr, select_backend, spans
from .distances.base import panel_height
from .graphs import locality_order, renumbered, undirected
from .inputs import as_table
from .kernel_matrices import Tiles
from .neighbors import graph_from_entries, row_of_each_entry

ORDER_FROM_SOURCES = 100


class Geodesics:
    """Path lengths in a directed graph. Sources that lie close together are searched fastest."""

    def __init__(self, graph: sparse.csr_array, backend: Backend, n_sources: int) -> None:
        self.backend, self.size, self._graph = backend, graph.shape[0], Csr(graph, backend)
        self._loops = backend.loops(
            max(n_sources, graph.shape[0] // 4), 1.5e-8 * n_sources * graph.nnz
        )

    def tile(self, sources: slice | np.ndarray, targets: slice) -> Array:
        """Measure from some vertices to a range of vertices that starts at 0."""
        if isinstance(sources, slice):
            sources = np.arange(sources.start, sources.stop)
        return self._loops.shortest_paths(self._graph, sources, targets.stop)

    def lower_triangle(self) -> Tiles:
        """Measure an undirected graph whole, and hand out each panel of the triangle once."""
        panels = list(spans(self.size, panel_height(self.backend, self.size)))
        found = self._loops.lower_paths(self._graph, panels)
        by_start = {span.start: tile for span, tile in zip(panels, found, strict=True)}
        return lambda down, across: by_start.pop(down.start)

    def among(self, vertices: np.ndarray) -> Tiles:
        """Measure between some vertices, a few sources at a time."""
        backend, size = self.backend, self.size

        def tiles(down: slice, across: slice) -> Array:
            sources, targets = vertices[down], backend.asarray(vertices[across])
            parts = spans(len(sources), panel_height(backend, size))
            return backend.xp.concat(
                [self.tile(sources[part], slice(0, size))[:, targets] for part in parts]
            )

        return tiles


def geodesics_through(
    links: sparse.csr_array,
    graph: sparse.csr_array,
    backend: Backend,
    targets: np.ndarray | None = None,
) -> Tiles:
    """Measure from new points that lead into the graph by their links, and by nothing else."""

    def tiles(down: slice, across: slice) -> Array:
        new, n_old = links[down], graph.shape[0]
        size = n_old + new.shape[0]
        data, indices = np.r_[graph.data, new.data], np.r_[graph.indices, new.indices]
        indptr = np.r_[graph.indptr, graph.nnz + new.indptr[1:]]
        geodesics = Geodesics(
            sparse.csr_array((data, indices, indptr), (size, size)), backend, links.shape[0]
        )
        tile = geodesics.tile(slice(n_old, size), slice(0, n_old))
        return tile[:, across if targets is None else backend.asarray(targets[across])]

    return tiles


def geodesics_to(
    links: sparse.csr_array, graph: sparse.csr_array, backend: Backend, sources: np.ndarray
) -> Tiles:
    """Measure the same paths from their other ends, which is faster if those are fewer."""
    n_old, size = graph.shape[0], graph.shape[0] + links.shape[0]
    tails = np.r_[row_of_each_entry(graph), links.indices]
    heads = np.r_[graph.indices, n_old + row_of_each_entry(links)]
    extended = graph_from_entries(tails, heads, np.r_[graph.data, links.data], (size, size))
    geodesics = Geodesics(extended, backend, len(sources))
    return lambda down, across: geodesics.tile(sources[down], slice(0, size))[:, n_old:][:, across]


def shortest_paths(
    graph: Any,
    sources: Any = None,
    *,
    directed: bool = False,
    backend: str = "auto",
    device: Any = None,
) -> np.ndarray:
    """Measure the shortest paths from all or some vertices.

    Parameters
    ----------
    graph : SciPy sparse matrix of shape (n, n)
        Each stored value is an edge's length, as ``knn_graph`` returns. A stored zero is an edge.
    sources : sequence of int, optional
        All vertices by default.
    directed : bool
        If False, every edge runs both ways.
    backend, device
        Where to compute, as for the reducers.

    Returns
    -------
    ndarray of shape (number of sources, n)
        Infinite where there is no path.

    Examples
    --------
    >>> from ufea_gpu.primitives import knn_graph
    >>> shortest_paths(knn_graph([[0.0], [1.0], [3.0]], 1), [0])
    array([[0., 1., 3.]])
    """
    edges, dtype = _checked_graph(graph), np.float32 if graph.dtype == np.float32 else np.float64
    n_vertices = edges.shape[0]
    starts = _checked_sources(sources, n_vertices)
    chosen = select_backend(backend, device, None, 300.0 * len(starts) * edges.nnz)
    HOST.require_memory(
        len(starts) * n_vertices * np.dtype(dtype).itemsize,
        f"A table of {len(starts):,} x {n_vertices:,} path lengths",
        "Pass fewer sources.",
    )
    order = locality_order(edges) if len(starts) >= ORDER_FROM_SOURCES else None
    order = np.arange(n_vertices) if order is None else order
    new_number = np.argsort(order)
    by_place = np.argsort(new_number[starts])

    lengths = np.empty((len(starts), n_vertices), dtype)
    with chosen.activate():
        geodesics = Geodesics(
            renumbered(edges if directed else undirected(edges), order), chosen, len(starts)
        )
        columns = chosen.asarray(new_number)

        def store(tile: Array, places: np.ndarray, span: slice) -> None:
            lengths[places[span]] = chosen.to_host(chosen.xp.take(tile[span], columns, axis=1))

        for span in spans(len(starts), panel_height(chosen, n_vertices)):
            tile = geodesics.tile(new_number[starts[by_place[span]]], slice(0, n_vertices))
            chosen.map_rows(partial(store, tile, by_place[span]), len(tile), 8 * n_vertices)
    return lengths


def _checked_graph(graph: Any) -> sparse.csr_array:
    if not sparse.issparse(graph) or graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(
            "graph must be a square SciPy sparse matrix of edge lengths, such as knn_graph returns."
        )
    edges = as_table(graph, "graph").astype(np.float64)
    owners = row_of_each_entry(edges)
    if (wrong := np.flatnonzero(~(edges.data >= 0))).size:
        raise ValueError(
            f"Edge lengths cannot be negative or NaN, but row {owners[wrong[0]]}, column "
            f"{edges.indices[wrong[0]]} is {edges.data[wrong[0]]}."
        )
    return graph_from_entries(owners, edges.indices, edges.data, edges.shape)


def _checked_sources(sources: Any, n_vertices: int) -> np.ndarray:
    if sources is None:
        return np.arange(n_vertices)
    starts = np.atleast_1d(HOST.asarray(sources))
    is_integer = starts.dtype.kind in "iu" or not starts.size
    if starts.ndim != 1 or not is_integer or ((starts < 0) | (starts >= n_vertices)).any():
        raise ValueError(f"sources must list integers from 0 to {n_vertices - 1}, not {sources!r}.")
    return starts.astype(np.int64)
