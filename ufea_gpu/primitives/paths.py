"""Shortest paths through a graph."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..backends import HOST, Array, backend_of, ops_for
from ..data import Index
from ..data.inputs import Request, as_table, is_sparse
from ..data.results import allocate_like, write_like
from ..plan import Plan
from .graph import Graph
from .pairwise import Pairwise


class Geodesics(Pairwise):
    """Path lengths from some vertices to some. Sources that lie close together go fastest."""

    name = "shortest paths"

    def __init__(self, graph: Graph, sources: Array, targets: Array | int, dtype: str) -> None:
        """``targets`` lists vertices, or counts the first ones."""
        n_targets = targets if isinstance(targets, int) else len(targets)
        is_whole = isinstance(targets, int) and len(sources) == targets == graph.shape[0]
        symmetric = graph.is_symmetric and (is_whole or sources is targets)
        super().__init__(graph.backend, (len(sources), n_targets), symmetric, dtype, graph.shape[0])
        self._graph, self._sources, self._targets = graph, sources, targets
        n_rows = max(len(sources), graph.shape[0] // 4)
        self._ops = ops_for(self.backend, "paths", n_rows, len(sources) * graph.nnz)

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        search = partial(self._search, self._sources[rows])
        if isinstance(self._targets, int):
            tile = search(columns.stop, dtype)[:, columns]
        else:
            tile = self.backend.xp.take(search(self.depth, dtype), self._targets[columns], axis=1)
        return self.backend.contiguous(tile)

    def _search(self, sources: Array, n_targets: int, dtype: str) -> Array:
        if self._graph.all_paths is not None:
            return self.backend.asarray(self._graph.all_paths[sources, :n_targets], dtype)
        return self._ops.shortest_paths(self._graph, sources, n_targets, dtype)

    def store(self, dtype: str) -> list[Array]:
        if not isinstance(self._targets, int) or self._graph.all_paths is not None:
            return super().store(dtype)
        return self._ops.lower_paths(self._graph, list(self.panel_spans()), dtype)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        every = self._targets
        every = self.backend.arange(0, every) if isinstance(every, int) else every
        sources = self._sources[rows]
        targets = sources if self.symmetric and rows is columns else every[columns]
        if self._graph.is_symmetric and len(targets) < len(sources):
            return Geodesics(self._graph, targets, sources, self.dtype).T
        return Geodesics(self._graph, sources, targets, self.dtype)

    def chunks(self, result_width: int) -> Iterable[slice]:
        return [slice(0, self.shape[0])]  # each would repeat every search

    def priority(self) -> Array:
        if self._graph.ranks is None:
            return super().priority()
        return self.backend.asarray(self._graph.ranks[self._sources], "float64")

    def typical_size(self) -> float:
        return float(self._graph.data.max())


class _PathsByLinks(Pairwise):
    """The least, over each new point's links, of the link plus the known path from its end."""

    def __init__(self, links: Graph, table: Array) -> None:
        super().__init__(links.backend, (links.shape[0], table.shape[1]), False, "float64", 1)
        self._links, self._table = links, table

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        backend, xp, links = self.backend, self.backend.xp, self._links.take(rows)
        # A row with fewer links than the most repeats its last.
        places = links.indptr[:-1, None] + backend.arange(0, int(links.degrees.max()))
        places = xp.minimum(places, links.indptr[1:, None] - 1)
        ends, lengths, table = links.columns[places], links.data[places], self._table[:, columns]
        tile = backend.empty((len(ends), table.shape[1]), dtype)
        for span in backend.row_spans(len(ends), 32 * ends.shape[1] * table.shape[1]):
            offers = table[ends[span]]
            offers += lengths[span, :, None]
            tile[span] = xp.min(offers, axis=1)
        return tile

    def take(self, rows: Index, columns: Index) -> Pairwise:
        return _PathsByLinks(self._links.take(rows), self._table[:, columns])


class _PathsFromOutside(Pairwise):
    """Paths from new points, by a search that starts at their links and needs no larger graph."""

    def __init__(self, search: Any, links: Graph, targets: Array | None) -> None:
        n_targets = links.shape[1] if targets is None else len(targets)
        super().__init__(
            links.backend, (links.shape[0], n_targets), False, "float64", links.shape[1]
        )
        self._search = search
        self._links = links
        self._targets = targets

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        paths = self._search.from_links(self._links.take(rows), self.depth, dtype)
        if self._targets is None:
            return self.backend.contiguous(paths[:, columns])
        return self.backend.xp.take(paths, self._targets[columns], axis=1)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        every = self.backend.arange(0, self.depth) if self._targets is None else self._targets
        return _PathsFromOutside(self._search, self._links.take(rows), every[columns])


def _keep_all_paths(graph: Graph) -> Array | None:
    """Let a small graph keep its table of paths, for the fit and for new points."""
    backend, size = graph.backend, graph.shape[0]
    if graph.all_paths is None and backend.plan.keeps_paths(size):
        everyone = backend.arange(0, size)
        graph.all_paths = Geodesics(graph, everyone, size, "float64").tile(everyone, slice(0, size))
    return graph.all_paths


def paths_through(links: Graph, graph: Graph, targets: Array | None) -> Pairwise:
    """Measure from new points, which lead into an undirected graph by their links alone.

    The paths end at the listed vertices, or at all. They are searched from the end with fewer.
    """
    if targets is None and (table := _keep_all_paths(graph)) is not None:
        return _PathsByLinks(links, table)
    backend, concat, (n_new, n_old) = graph.backend, graph.backend.xp.concat, links.shape
    has_fewer_old = (n_old if targets is None else len(targets)) < n_new
    if not has_fewer_old and (search := ops_for(backend).path_search(graph)):
        return _PathsFromOutside(search, links, targets)
    indptr = concat([graph.indptr, graph.nnz + links.indptr[1:]])
    edges = concat([graph.indices, links.indices]), concat([graph.data, links.data])
    extended = Graph(backend, indptr, *edges, (n_old + n_new,) * 2)
    new = backend.arange(n_old, n_old + n_new)
    if has_fewer_old:
        old = backend.arange(0, n_old) if targets is None else targets
        return Geodesics(extended.T, old, new, "float64").T
    return Geodesics(extended, new, n_old if targets is None else targets, "float64")


def shortest_paths(
    graph: Any,
    sources: Any = None,
    *,
    directed: bool = False,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Any:
    """Measure the shortest paths from all or some vertices.

    Parameters
    ----------
    graph : sparse matrix of shape (n, n), of SciPy, CuPy or torch
        Each stored value is an edge's length, as ``knn_graph`` returns. A stored zero is an edge.
    sources : sequence of int, optional
        All vertices by default.
    directed : bool
        If False, every edge runs both ways.
    backend, device, plan
        Where and how to compute, as for the reducers.

    Returns
    -------
    array of shape (number of sources, n), of the same library and device as ``graph``
        Infinite where there is no path.

    Examples
    --------
    >>> from ufea_gpu.primitives import knn_graph
    >>> shortest_paths(knn_graph([[0.0], [1.0], [3.0]], 1), [0])
    array([[0., 1., 3.]])
    """
    if isinstance(graph, Graph):
        everyone, dtype = graph.backend.arange(0, graph.shape[0]), graph.dtype
        graph = graph if directed else graph.symmetrized()
        _keep_all_paths(graph)
        return Geodesics(graph, everyone, len(everyone), dtype)
    if not is_sparse(graph) or len(graph.shape) != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError("graph must be a square sparse matrix of edge lengths, as from knn_graph.")
    table, size = as_table(graph, "graph"), graph.shape[0]
    starts = _checked_sources(sources, size)
    request, size_of_job = Request(backend, device, plan), (len(starts), table.nnz)
    chosen = request.select(backend_of(table), "many passes", size_of_job)
    with chosen.activate():
        edges = Graph.of(chosen, table)
        dtype = f"float{8 * edges.data.dtype.itemsize}"
        what = "A table of {} path lengths"
        lengths = allocate_like(graph, (len(starts), size), dtype, what, plan)
        edges = _checked_lengths(edges.astype("float64"))
        _fill(lengths, edges if directed else edges.symmetrized(), chosen.asarray(starts), dtype)
    return lengths


def _fill(lengths: Array, graph: Graph, sources: Array, dtype: str) -> None:
    """Search near sources together, and write the paths in the caller's numbering."""
    backend, xp, plan, size = graph.backend, graph.backend.xp, graph.backend.plan, graph.shape[0]
    number = backend.arange(0, size)
    if len(sources) >= plan.reorder_from_sources and size >= plan.reorder_from_vertices:
        order = graph.locality_order()
        graph, number = graph.renumbered(order), backend.inverse_permutation(order)
    by_place = xp.argsort(number[sources])
    places = backend_of(lengths).asarray(by_place)

    def write(panel: Array, places: Array, span: slice) -> None:
        write_like(lengths, places[span], xp.take(panel[span], number, axis=1), dtype)

    for span, panel in Geodesics(graph, number[sources[by_place]], size, dtype).panels():
        backend.map_rows(partial(write, panel, places[span]), len(panel), 8 * size)


def _checked_lengths(graph: Graph) -> Graph:
    if len(wrong := graph.backend.flatnonzero(~(graph.data >= 0))):
        entry = int(wrong[0])
        raise ValueError(
            f"Edge lengths cannot be negative or NaN, but row {int(graph.rows[entry])}, column "
            f"{int(graph.indices[entry])} is {float(graph.data[entry])}."
        )
    return graph


def _checked_sources(sources: Any, n_vertices: int) -> np.ndarray:
    if sources is None:
        return np.arange(n_vertices)
    starts = np.atleast_1d(HOST.asarray(sources))
    is_integer = starts.dtype.kind in "iu" or not starts.size
    if starts.ndim != 1 or not is_integer or ((starts < 0) | (starts >= n_vertices)).any():
        raise ValueError(f"sources must list integers from 0 to {n_vertices - 1}, not {sources!r}.")
    return starts.astype(np.int64)
