"""``shortest_paths``."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...backends import HOST, Array, SparseArray, backend_of, dtype_name
from ...data.inputs import Request, as_table, is_sparse
from ...data.results import allocate_like, write_like
from ...plan import Plan, Problem, Task, costs
from ..graph import Graph
from ..paths import Geodesics

CACHED_TILE_DIVISOR = 8  # a temporary this many times smaller than a tile fits a CPU's cache


def shortest_paths(
    graph: SparseArray,
    sources: Sequence[int] | Array | None = None,
    *,
    directed: bool = False,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Array:
    """Compute the lengths of the shortest paths from ``sources`` to every vertex.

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
    if not is_sparse(graph) or len(graph.shape) != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError("graph must be a square sparse matrix of edge lengths, as from knn_graph.")
    table = as_table(graph, "graph")
    size = graph.shape[0]
    sources = _checked_sources(sources, size)

    problem = Problem(Task.MANY_PASSES, n_rows=len(sources), n_columns=table.nnz)
    chosen = Request(backend, device, plan).select(backend_of(table), problem)
    with chosen.activate():
        edges = Graph.of(chosen, table)
        dtype = dtype_name(edges.data)
        shape = (len(sources), size)
        lengths = allocate_like(graph, shape, dtype, "A table of {} path lengths", plan)

        edges = edges.astype("float64")
        _check_lengths(edges)
        if not directed:
            edges = edges.symmetrized()
        _write_paths(lengths, edges, chosen.asarray(sources), dtype)
    return lengths


def _write_paths(out: Array, graph: Graph, sources: Array, dtype: str) -> None:
    """Write the path lengths from ``sources[i]`` to every vertex into ``out[i]``.

    A large graph is renumbered first, and the sources are sorted, so that near ones are searched
    together. ``out`` keeps the caller's numbering.
    """
    backend = graph.backend
    size = graph.shape[0]
    new_number = backend.arange(0, size)
    if len(sources) >= costs.REORDER_FROM_SOURCES and size >= costs.REORDER_FROM_VERTICES:
        order = graph.locality_order()
        graph = graph.renumbered(order)
        new_number = backend.inverse_permutation(order)

    source_order = backend.xp.argsort(new_number[sources])
    geodesics = Geodesics(graph, new_number[sources[source_order]], size, dtype)
    out_rows = backend_of(out).asarray(source_order)

    def write(panel: Array, panel_rows: Array, span: slice) -> None:
        lengths = backend.xp.take(panel[span], new_number, axis=1)
        write_like(out, panel_rows[span], lengths, dtype)

    for span, panel in geodesics.panels():
        backend.map_rows(
            partial(write, panel, out_rows[span]), len(panel), CACHED_TILE_DIVISOR * size
        )


def _check_lengths(graph: Graph) -> None:
    """Refuse an edge whose length is negative or NaN."""
    invalid = graph.backend.flatnonzero(~(graph.data >= 0))
    if len(invalid):
        entry = int(invalid[0])
        raise ValueError(
            f"Edge lengths cannot be negative or NaN, but row {int(graph.rows[entry])}, column "
            f"{int(graph.indices[entry])} is {float(graph.data[entry])}."
        )


def _checked_sources(sources: Sequence[int] | Array | None, n_vertices: int) -> np.ndarray:
    """Return a user's ``sources`` as int64 vertices on the host; None stands for all."""
    if sources is None:
        return np.arange(n_vertices)
    vertices = np.atleast_1d(HOST.asarray(sources))
    is_integer = vertices.dtype.kind in "iu" or not vertices.size  # an empty list becomes float64
    if vertices.ndim != 1 or not is_integer or ((vertices < 0) | (vertices >= n_vertices)).any():
        raise ValueError(f"sources must list integers from 0 to {n_vertices - 1}, not {sources!r}.")
    return vertices.astype(np.int64)
