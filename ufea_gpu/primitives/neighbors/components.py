"""Joining the connected components of a split graph. That is rare, so SciPy does it on the host."""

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

LEAST_STRIDE = 8  # so that a sample which rules nothing out adds little


def join_components(
    graph: Graph, distances: Pairwise, directed: bool, ties: TieRule
) -> tuple[Graph, int]:
    """Add shortest links, both ways, until the graph is connected; and count its components.

    In a directed graph, a component is a group of vertices that no edge leaves, together with the
    vertices that lead to it: each such group would give LLE a null vector of its own.
    """
    if graph.is_connected(directed):
        return graph, 1
    backend = graph.backend
    send = graph.backend.asarray
    labels, is_closed = _components(graph.to_scipy(), directed)
    n_components = int(labels.max()) + 1
    while labels.max() > 0:
        # As in Borůvka's algorithm. The largest component need not search: another will find it.
        searching = np.flatnonzero(is_closed & (labels != np.bincount(labels).argmax()))
        groups = send(labels, "int64")
        contenders = _contenders(searching, labels, distances, ties.rtol)
        links = nearest(distances, 1, contenders, groups, tie_rtol=ties.rtol)
        if not links.nnz:
            raise ValueError(
                f"The known distances split the rows into {labels.max() + 1} groups with no "
                "distance between them. Give more distances, or fit each group by itself."
            )
        shortest = backend.scatter_min(groups[links.rows], links.data, int(labels.max()) + 1)
        links = links.select(links.data <= shortest[groups[links.rows]] * (1 + ties.rtol))
        links = break_ties(links, distances, 1, ties, groups)
        entries = graph.joined(links.entries, (links.columns, links.rows, links.data))
        graph = Graph.merged(backend, entries, graph.shape, least=True)
        labels, is_closed = _components(graph.to_scipy(), directed)
    return Graph.nearest_first(backend, graph.entries, graph.shape), n_components


def _contenders(
    searching: np.ndarray, labels: np.ndarray, distances: Pairwise, rtol: float
) -> Array:
    """Of very many vertices, keep those that may hold their component's shortest link.

    A sample searches first. By the triangle inequality, no vertex is nearer to another component
    than its nearest sampled one is, less the distance between the two.
    """
    backend = distances.backend
    send = distances.backend.asarray
    stride = math.ceil(len(searching) * len(labels) / costs.LINK_PAIRS)
    if stride <= 1 or not isinstance(distances, Euclidean | Manhattan):
        return send(searching)
    stride = max(stride, LEAST_STRIDE)
    firsts = np.unique(labels[searching], return_index=True)[1]
    sample = send(np.union1d(searching[firsts], searching[::stride]))
    searching = send(searching)
    groups = send(labels, "int64")
    power = 0.5 if isinstance(distances, Cosine) else 1
    outward = nearest(distances, 1, sample, groups).row_minima()[sample] ** power
    shortest = backend.scatter_min(groups[sample], outward, int(labels.max()) + 1)
    to_sample = nearest(distances.take(searching, sample), 1)
    proxy = to_sample.columns[to_sample.indptr[:-1]]
    gaps = to_sample.row_minima() ** power
    is_near = outward[proxy] - gaps <= shortest[groups[searching]] * (1 + 1e-6 + rtol)
    return searching[is_near | (groups[sample][proxy] != groups[searching])]


def _components(graph: sparse.csr_array, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Label each vertex's component, and mark the vertices of the groups that no edge leaves."""
    n_groups, group = csgraph.connected_components(graph, directed, connection="strong")
    sources = np.repeat(group, np.diff(graph.indptr))
    targets = group[graph.indices]
    is_left = np.zeros(n_groups, bool)
    is_left[sources[sources != targets]] = True
    is_closed = ~is_left[group]
    if np.count_nonzero(~is_left) == 1:
        return np.zeros_like(group), is_closed
    if not is_closed.all():
        starts = np.flatnonzero(is_closed)
        *_, end = csgraph.dijkstra(graph.T, indices=starts, min_only=True, return_predecessors=True)
        group = group[end]
    return np.unique(group, return_inverse=True)[1], is_closed
