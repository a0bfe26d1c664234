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


def shortest_paths(
    graph: SparseArray,
    sources: Sequence[int] | Array | None = None,
    *,
    directed: bool = False,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Array:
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
    if not is_sparse(graph) or len(graph.shape) != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError("graph must be a square sparse matrix of edge lengths, as from knn_graph.")
    table = as_table(graph, "graph")
    size = graph.shape[0]
    starts = _checked_sources(sources, size)
    problem = Problem(Task.MANY_PASSES, n_rows=len(starts), n_columns=table.nnz)
    chosen = Request(backend, device, plan).select(backend_of(table), problem)
    with chosen.activate():
        edges = Graph.of(chosen, table)
        dtype = dtype_name(edges.data)
        shape = len(starts), size
        lengths = allocate_like(graph, shape, dtype, "A table of {} path lengths", plan)
        edges = edges.astype("float64")
        _check_lengths(edges)
        if not directed:
            edges = edges.symmetrized()
        _write_paths(lengths, edges, chosen.asarray(starts), dtype)
    return lengths


def _write_paths(out: Array, graph: Graph, sources: Array, dtype: str) -> None:
    """Search from nearby sources together, and write the lengths in the caller's numbering."""
    backend = graph.backend
    size = graph.shape[0]
    new_number = backend.arange(0, size)
    if len(sources) >= costs.REORDER_FROM_SOURCES and size >= costs.REORDER_FROM_VERTICES:
        order = graph.locality_order()
        graph = graph.renumbered(order)
        new_number = backend.inverse_permutation(order)
    source_order = backend.xp.argsort(new_number[sources])
    out_rows = backend_of(out).asarray(source_order)

    def write(panel: Array, panel_rows: Array, span: slice) -> None:
        lengths = backend.xp.take(panel[span], new_number, axis=1)
        write_like(out, panel_rows[span], lengths, dtype)

    geodesics = Geodesics(graph, new_number[sources[source_order]], size, dtype)
    for span, panel in geodesics.panels():
        backend.map_rows(partial(write, panel, out_rows[span]), len(panel), 8 * size)


def _check_lengths(graph: Graph) -> None:
    wrong = graph.backend.flatnonzero(~(graph.data >= 0))
    if len(wrong):
        entry = int(wrong[0])
        raise ValueError(
            f"Edge lengths cannot be negative or NaN, but row {int(graph.rows[entry])}, column "
            f"{int(graph.indices[entry])} is {float(graph.data[entry])}."
        )


def _checked_sources(sources: Any, n_vertices: int) -> np.ndarray:
    if sources is None:
        return np.arange(n_vertices)
    starts = np.atleast_1d(HOST.asarray(sources))
    is_integer = starts.dtype.kind in "iu" or not starts.size
    if starts.ndim != 1 or not is_integer or ((starts < 0) | (starts >= n_vertices)).any():
        raise ValueError(f"sources must list integers from 0 to {n_vertices - 1}, not {sources!r}.")
    return starts.astype(np.int64)
