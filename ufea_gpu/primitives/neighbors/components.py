"""Joining the connected components of a split graph. That is rare, so SciPy labels them."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...backends import Array
from ...plan import costs
from ..graph import Graph
from ..pairwise import Euclidean, Manhattan, Pairwise
from ..pairwise.distances import Cosine
from .exact import nearest
from .ties import TieRule, break_ties

MIN_SAMPLE_STRIDE = 8  # so that a sample which rules out no vertex adds little work
TRIANGLE_RTOL = 1e-6  # the rounding that is allowed for in the triangle inequality


def join_components(
    graph: Graph, distances: Pairwise, directed: bool, ties: TieRule
) -> tuple[Graph, int]:
    """Connect ``graph`` by Borůvka's algorithm; return it, and how many components it had.

    Each round links every component, both ways, to the nearest vertex outside it.

    In a directed graph, a component is a *sink*, a strongly connected set that no edge leaves,
    together with the vertices that lead to it. Each sink would give LLE a null vector of its own.
    """
    if graph.is_connected(directed):
        return graph, 1
    backend = graph.backend
    labels, in_sink = _label_components(graph.to_scipy(), directed)
    n_components = int(labels.max()) + 1

    while labels.max() > 0:
        links = _shortest_links(distances, labels, in_sink, ties)
        entries = graph.joined(links.entries, (links.columns, links.rows, links.data))
        graph = Graph.merged(backend, entries, graph.shape, least=True)
        labels, in_sink = _label_components(graph.to_scipy(), directed)
    return Graph.nearest_first(backend, graph.entries, graph.shape), n_components


def _shortest_links(
    distances: Pairwise, labels: np.ndarray, in_sink: np.ndarray, ties: TieRule
) -> Graph:
    """Find the shortest links from each component's sink to a vertex of another component.

    ``labels`` holds each vertex's component. ``in_sink`` marks the vertices from which a link may
    start, as `join_components` explains.

    The largest component is skipped, to save work: another one will link to it.
    """
    backend = distances.backend
    n_components = int(labels.max()) + 1
    largest = np.bincount(labels).argmax()
    vertices = np.flatnonzero(in_sink & (labels != largest))

    groups = backend.asarray(labels, "int64")
    queries = _pruned_by_sample(vertices, labels, distances, ties.rtol)
    links = nearest(distances, 1, queries, groups, tie_rtol=ties.rtol)
    if not links.nnz:
        raise ValueError(
            f"The known distances split the rows into {n_components} groups with no "
            "distance between them. Give more distances, or fit each group by itself."
        )

    shortest = backend.scatter_min(groups[links.rows], links.data, n_components)
    links = links.select(links.data <= shortest[groups[links.rows]] * (1 + ties.rtol))
    return break_ties(links, distances, 1, ties, groups)


def _pruned_by_sample(
    vertices: np.ndarray, labels: np.ndarray, distances: Pairwise, tie_rtol: float
) -> Array:
    """Drop the ``vertices`` at which their component's shortest link cannot start, if that pays.

    Let out(v) be the distance from v to the nearest other component. It is computed for a sample.
    If s is a sampled vertex of v's component, ``out(v) >= out(s) - d(v, s)`` by the triangle
    inequality, and v is dropped if that exceeds the component's least sampled out(s).
    """
    backend = distances.backend
    n_pairs = len(vertices) * len(labels)
    stride = math.ceil(n_pairs / costs.LINK_PAIRS)
    if stride <= 1 or not isinstance(distances, Euclidean | Manhattan):
        return backend.asarray(vertices)

    stride = max(stride, MIN_SAMPLE_STRIDE)
    _, first_of_each = np.unique(labels[vertices], return_index=True)
    sample = backend.asarray(np.union1d(vertices[first_of_each], vertices[::stride]))
    queries = backend.asarray(vertices)
    groups = backend.asarray(labels, "int64")
    power = 0.5 if isinstance(distances, Cosine) else 1  # only its square root is a metric

    sample_out = nearest(distances, 1, sample, groups).row_minima()[sample] ** power
    shortest = backend.scatter_min(groups[sample], sample_out, int(labels.max()) + 1)

    to_sample = nearest(distances.take(queries, sample), 1)
    closest = to_sample.columns[to_sample.indptr[:-1]]  # as positions in the sample
    lower_bounds = sample_out[closest] - to_sample.row_minima() ** power
    may_be_shortest = lower_bounds <= shortest[groups[queries]] * (1 + TRIANGLE_RTOL + tie_rtol)
    has_no_bound = groups[sample][closest] != groups[queries]
    return queries[may_be_shortest | has_no_bound]


def _label_components(graph: sparse.csr_array, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Label each vertex by the nearest sink that it reaches, and mark the vertices inside sinks.

    A sink is a strongly connected set that no edge leaves. In an undirected graph the sinks are the
    ordinary components. The labels count from 0.
    """
    n_sets, labels = csgraph.connected_components(graph, directed, connection="strong")
    source_labels = np.repeat(labels, np.diff(graph.indptr))
    target_labels = labels[graph.indices]
    is_sink = np.ones(n_sets, bool)
    is_sink[source_labels[source_labels != target_labels]] = False
    in_sink = is_sink[labels]
    if np.count_nonzero(is_sink) == 1:
        return np.zeros_like(labels), in_sink

    if not in_sink.all():  # any other vertex joins the sink that it reaches by the shortest path
        _, _, nearest_in_sink = csgraph.dijkstra(
            graph.T, indices=np.flatnonzero(in_sink), min_only=True, return_predecessors=True
        )
        labels = labels[nearest_in_sink]
    _, labels = np.unique(labels, return_inverse=True)
    return labels, in_sink
