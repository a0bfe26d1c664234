"""Shortest paths through a graph, as lazy matrices."""

from collections.abc import Iterable
from typing import Any

from ..backends import Array, ops_for
from ..data import Index
from ..plan import tuning
from .graph import Graph
from .pairwise import Pairwise


def find_geodesics(graph: Graph, dtype: str, ranks: Array | None = None) -> "Geodesics":
    """Measure between all vertices, with every edge running both ways.

    ``dtype`` is that of the rows that the graph was made from. ``ranks`` orders the vertices where
    symmetry leaves an eigenvector open; by default their numbers do.
    """
    size = graph.shape[0]
    vertices = graph.backend.arange(0, size)
    is_kept = tuning.keeps_paths(size, graph.backend.budget)
    return Geodesics(graph.symmetrized(), vertices, size, dtype, ranks=ranks, is_kept=is_kept)


class Geodesics(Pairwise):
    """Path lengths from some vertices to some. Sources that lie close together go fastest.

    ``targets`` lists vertices, or counts the first ones. With ``is_kept``, the lengths are read
    from the graph's table of all paths.
    """

    name = "shortest paths"

    def __init__(
        self,
        graph: Graph,
        sources: Array,
        targets: Array | int,
        dtype: str,
        *,
        ranks: Array | None = None,
        is_kept: bool = False,
    ) -> None:
        size = graph.shape[0]
        n_targets = targets if isinstance(targets, int) else len(targets)
        is_whole = isinstance(targets, int) and len(sources) == targets == size
        symmetric = graph.is_symmetric and (is_whole or sources is targets)
        super().__init__(graph.backend, (len(sources), n_targets), symmetric, dtype, depth=size)
        self._graph = graph
        self._sources = sources
        self._targets = targets
        self._ranks = ranks
        self._is_kept = is_kept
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
        return Geodesics(
            self._graph, sources, targets, self.dtype, ranks=self._ranks, is_kept=self._is_kept
        )

    def chunks(self, result_width: int) -> Iterable[slice]:
        return [slice(0, self.shape[0])]  # each would repeat every search

    def priority(self) -> Array:
        if self._ranks is None:
            return super().priority()
        return self.backend.asarray(self._ranks[self._sources], "float64")

    def typical_size(self) -> float:
        return float(self._graph.data.max())


class _PathsByLinks(Pairwise):
    """The least, over each new point's links, of the link plus the known path from its end."""

    def __init__(self, links: Graph, table: Array) -> None:
        super().__init__(links.backend, (links.shape[0], table.shape[1]), False, "float64", 1)
        self._links = links
        self._table = table

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        backend = self.backend
        xp = self.backend.xp
        links = self._links.take(rows)
        # A row with fewer links than the most repeats its last.
        places = links.indptr[:-1, None] + backend.arange(0, int(links.degrees.max()))
        places = xp.minimum(places, links.indptr[1:, None] - 1)
        ends = links.columns[places]
        lengths = links.data[places]
        table = self._table[:, columns]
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


def paths_through(links: Graph, graph: Graph, targets: Array | None) -> Pairwise:
    """Measure from new points, which lead into an undirected graph by their links alone.

    The paths end at the listed vertices, or at all. They are searched from the end with fewer.
    """
    backend = graph.backend
    n_new, n_old = links.shape
    if targets is None and tuning.keeps_paths(n_old, backend.budget):
        return _PathsByLinks(links, graph.all_paths)

    n_targets = n_old if targets is None else len(targets)
    if n_targets < n_new:
        new = backend.arange(n_old, n_old + n_new)
        old = backend.arange(0, n_old) if targets is None else targets
        return Geodesics(_extended(graph, links).T, old, new, "float64").T
    search = ops_for(backend).path_search(graph)
    if search is not None:
        return _PathsFromOutside(search, links, targets)
    new = backend.arange(n_old, n_old + n_new)
    return Geodesics(_extended(graph, links), new, n_old if targets is None else targets, "float64")


def _extended(graph: Graph, links: Graph) -> Graph:
    """Add a vertex for each new point. Edges leave it, but none lead to it."""
    concat = graph.backend.xp.concat
    size = graph.shape[0] + links.shape[0]
    return Graph(
        backend=graph.backend,
        indptr=concat([graph.indptr, graph.nnz + links.indptr[1:]]),
        indices=concat([graph.indices, links.indices]),
        data=concat([graph.data, links.data]),
        shape=(size, size),
    )
