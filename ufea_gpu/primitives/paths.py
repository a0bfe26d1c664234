"""Shortest paths through a graph, as lazy matrices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..backends import Array, ops_for
from ..data import Index
from ..plan import tuning
from .graph import Graph
from .pairwise import Pairwise

if TYPE_CHECKING:
    from ..backends.cuda.path_ops import PathSearch

CACHED_TILE_DIVISOR = 32  # a temporary this many times smaller than a tile fits a CPU's cache


def find_geodesics(graph: Graph, dtype: str, ranks: Array | None = None) -> Geodesics:
    """Return the lazy matrix of path lengths among all vertices, with edges running both ways.

    ``dtype`` is that of the rows that the graph was made from. ``ranks`` holds each vertex's
    ``priority``, which by default is its number.
    """
    size = graph.shape[0]
    return Geodesics(
        graph.symmetrized(),
        sources=graph.backend.arange(0, size),
        targets=size,
        dtype=dtype,
        is_all_pairs=True,
        ranks=ranks,
        from_table=tuning.keeps_paths(size, graph.backend.budget),
    )


class Geodesics(Pairwise):
    """The lengths of the shortest paths from ``sources`` to ``targets``, along directed edges.

    ``targets`` is an array of vertices, or a number m for the first m. Searches are quickest if
    successive sources are near each other. With ``from_table`` there is no search: the lengths are
    read from ``graph.all_paths``. ``is_all_pairs`` says that both are all vertices, in order.
    """

    name = "shortest paths"

    def __init__(
        self,
        graph: Graph,
        sources: Array,
        targets: Array | int,
        dtype: str,
        *,
        is_all_pairs: bool = False,
        ranks: Array | None = None,
        from_table: bool = False,
    ) -> None:
        size = graph.shape[0]
        n_targets = targets if isinstance(targets, int) else len(targets)
        has_same_points = is_all_pairs or sources is targets
        super().__init__(
            graph.backend,
            shape=(len(sources), n_targets),
            symmetric=graph.is_symmetric and has_same_points,
            dtype=dtype,
            depth=size,
        )
        self._graph = graph
        self._sources = sources
        self._targets = targets
        self._ranks = ranks
        self._is_kept = from_table

        # On a large graph, even a few sources are a job that may repay compiled code.
        n_rows = max(len(sources), size // 4)
        self._ops = ops_for(self.backend, "paths", n_rows, len(sources) * graph.nnz)

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        sources = self._sources[rows]
        if isinstance(self._targets, int):
            tile = self._search(sources, columns.stop, dtype)[:, columns]
        else:
            to_all = self._search(sources, self._graph.shape[0], dtype)
            tile = self.backend.xp.take(to_all, self._targets[columns], axis=1)
        return self.backend.contiguous(tile)

    def _search(self, sources: Array, n_targets: int, dtype: str) -> Array:
        """Return the path lengths from ``sources`` to the first ``n_targets`` vertices."""
        if self._is_kept:
            return self.backend.asarray(self._graph.all_paths[sources, :n_targets], dtype)
        return self._ops.shortest_paths(self._graph, sources, n_targets, dtype)

    def store(self, dtype: str) -> list[Array]:
        if self._is_kept or not isinstance(self._targets, int):
            return super().store(dtype)
        return self._ops.lower_paths(self._graph, list(self.panel_spans()), dtype)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        sources = self._sources[rows]
        if self.symmetric and rows is columns:
            targets = sources
        elif isinstance(self._targets, int):
            targets = self.backend.arange(0, self._targets)[columns]
        else:
            targets = self._targets[columns]

        if self._graph.is_symmetric and len(targets) < len(sources):  # each source costs a search
            return self._between(targets, sources).T
        return self._between(sources, targets)

    def _between(self, sources: Array, targets: Array) -> Pairwise:
        """Return the path lengths between other vertices of the same graph."""
        return Geodesics(
            self._graph, sources, targets, self.dtype, ranks=self._ranks, from_table=self._is_kept
        )

    def chunks(self, result_width: int) -> Iterable[slice]:
        return [slice(0, self.shape[0])]  # each further chunk could repeat every search

    def priority(self) -> Array:
        if self._ranks is None:
            return super().priority()
        return self.backend.asarray(self._ranks[self._sources], "float64")

    def typical_size(self) -> float:
        return float(self._graph.data.max())


def paths_through(links: Graph, graph: Graph, targets: Array | None) -> Pairwise:
    """Return the lazy path lengths from new points to the vertices of an undirected ``graph``.

    ``links`` has a row for each new point, with its edges into the graph; no path passes through
    another new point. ``targets`` lists the vertices to measure to, or is None for all.
    """
    backend = graph.backend
    n_new, n_vertices = links.shape
    if targets is None and tuning.keeps_paths(n_vertices, backend.budget):
        return _PathsFromTable(links, graph.all_paths)

    # Each source costs a search, so with fewer targets than new points the search runs backwards.
    n_targets = n_vertices if targets is None else len(targets)
    if n_targets < n_new:
        new_vertices = backend.arange(n_vertices, n_vertices + n_new)
        sources = backend.arange(0, n_vertices) if targets is None else targets
        return Geodesics(_extended(graph, links).T, sources, new_vertices, "float64").T

    search = ops_for(backend).path_search(graph)
    if search is not None:
        return _PathsFromLinks(search, links, targets)

    new_vertices = backend.arange(n_vertices, n_vertices + n_new)
    ends = n_vertices if targets is None else targets
    return Geodesics(_extended(graph, links), new_vertices, ends, "float64")


def _extended(graph: Graph, links: Graph) -> Graph:
    """Append a vertex for each row of ``links``. Those edges leave it, and none lead to it."""
    xp = graph.backend.xp
    size = graph.shape[0] + links.shape[0]
    return Graph(
        backend=graph.backend,
        indptr=xp.concat([graph.indptr, graph.nnz + links.indptr[1:]]),
        indices=xp.concat([graph.indices, links.indices]),
        data=xp.concat([graph.data, links.data]),
        shape=(size, size),
    )


class _PathsFromTable(Pairwise):
    """Path lengths from new points, given the ``table`` of all those within the graph.

    Entry (i, j) is the minimum of ``links[i, v] + table[v, j]`` over the links of point i.
    """

    def __init__(self, links: Graph, table: Array) -> None:
        shape = (links.shape[0], table.shape[1])
        super().__init__(links.backend, shape, symmetric=False, dtype="float64", depth=1)
        self._links = links
        self._table = table

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        backend = self.backend
        xp = backend.xp
        links = self._links.take(rows)
        table = self._table[:, columns]

        # Lay the links out as a rectangle. A point with fewer than the most repeats its last.
        max_degree = int(links.degrees.max())
        positions = links.indptr[:-1, None] + backend.arange(0, max_degree)
        positions = xp.minimum(positions, links.indptr[1:, None] - 1)
        vertices = links.columns[positions]
        link_lengths = links.data[positions]

        n_points = links.shape[0]
        n_targets = table.shape[1]
        tile = backend.empty((n_points, n_targets), dtype)
        for span in backend.row_spans(n_points, CACHED_TILE_DIVISOR * max_degree * n_targets):
            by_each_link = table[vertices[span]]
            by_each_link += link_lengths[span, :, None]
            tile[span] = xp.min(by_each_link, axis=1)
        return tile

    def take(self, rows: Index, columns: Index) -> Pairwise:
        return _PathsFromTable(self._links.take(rows), self._table[:, columns])


class _PathsFromLinks(Pairwise):
    """Path lengths from new points, by a GPU's search that starts from their ``links``.

    That spares building an extended graph. ``targets`` lists vertices, or is None for all.
    """

    def __init__(self, search: PathSearch, links: Graph, targets: Array | None) -> None:
        n_new, n_vertices = links.shape
        shape = (n_new, n_vertices if targets is None else len(targets))
        super().__init__(links.backend, shape, symmetric=False, dtype="float64", depth=n_vertices)
        self._search = search
        self._links = links
        self._targets = targets

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        n_vertices = self._links.shape[1]
        to_all = self._search.from_links(self._links.take(rows), n_vertices, dtype)
        if self._targets is None:
            return self.backend.contiguous(to_all[:, columns])
        return self.backend.xp.take(to_all, self._targets[columns], axis=1)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        targets = self._targets
        if targets is None:
            targets = self.backend.arange(0, self._links.shape[1])
        return _PathsFromLinks(self._search, self._links.take(rows), targets[columns])
