"""Bookkeeping on neighbour graphs, in SciPy on the host. A stored zero is an edge."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from .distances import Distances, Precomputed
from .neighbors import TIE, graph_from_entries, nearest, row_of_each_entry

LANDMARKS = 8
ORDER_FROM_VERTICES = 1000
MOST_LINK_PAIRS = 1e10  # in one round of joining pieces; beyond it, samples of them search


def undirected(graph: sparse.csr_array) -> sparse.csr_array:
    """Let every edge run both ways. Of two lengths for one pair, the shorter counts."""
    tails = row_of_each_entry(graph)
    return _from_edges(
        np.r_[tails, graph.indices],
        np.r_[graph.indices, tails],
        np.r_[graph.data, graph.data],
        graph.shape[0],
    )


def renumbered(graph: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    """Make vertex ``order[i]`` vertex i."""
    moved = graph[order]
    new_number = np.argsort(order).astype(moved.indices.dtype)
    return sparse.csr_array((moved.data, new_number[moved.indices], moved.indptr), graph.shape)


def locality_order(graph: sparse.csr_array) -> np.ndarray | None:
    """Order the vertices so that near ones are adjacent; None if there are too few to gain.

    Searches from adjacent sources then share their work, and sparse products hit the cache.
    """
    if graph.shape[0] < ORDER_FROM_VERTICES:
        return None
    graph = undirected(graph)
    coordinates, landmark = [], 0
    to_nearest = np.full(graph.shape[0], np.inf)
    for _ in range(LANDMARKS):
        reached = csgraph.dijkstra(graph, indices=landmark)
        finite = np.isfinite(reached)
        coordinates.append(np.where(finite, reached, -reached[finite].max()))
        to_nearest = np.minimum(to_nearest, reached)
        landmark = int(to_nearest.argmax())
    return KDTree(np.transpose(coordinates), leafsize=8, compact_nodes=True).indices


def join_pieces(
    graph: sparse.csr_array, distances: Distances, directed: bool
) -> tuple[sparse.csr_array, int]:
    """Add shortest links, both ways, until the graph is in one piece; and count its pieces.

    In a directed graph a piece is a group of vertices that no edge leaves, together with the
    vertices that lead to it: each such group would give LLE a null vector of its own.
    """
    piece, is_closed = _pieces(graph, directed)
    n_pieces = piece.max() + 1
    while piece.max() > 0:
        # As in Borůvka's algorithm. The largest piece need not search: another will find it.
        searching = np.flatnonzero(is_closed & (piece != np.bincount(piece).argmax()))
        links = nearest(distances, 1, _affordable(searching, piece, distances), piece)
        if not links.nnz:  # a sparse table may store a distance only in the largest piece's row
            links = nearest(distances, 1, np.flatnonzero(is_closed), piece)
        if not links.nnz:
            raise ValueError(
                f"The known distances split the rows into {piece.max() + 1} groups with no "
                f"distance between them. "
                "Give more distances, or fit each group by itself."
            )
        tails, shortest = row_of_each_entry(links), np.full(piece.max() + 1, np.inf)
        np.minimum.at(shortest, piece[tails], links.data)
        best = links.data <= shortest[piece[tails]] * (1 + TIE)
        tails, heads, lengths = tails[best], links.indices[best], links.data[best]
        graph = _from_edges(
            np.r_[row_of_each_entry(graph), tails, heads],
            np.r_[graph.indices, heads, tails],
            np.r_[graph.data, lengths, lengths],
            graph.shape[0],
        )
        piece, is_closed = _pieces(graph, directed)
    return graph, int(n_pieces)


def _affordable(searching: np.ndarray, piece: np.ndarray, distances: Distances) -> np.ndarray:
    """Thin out the searching vertices, if they are too many, but keep one in every piece."""
    stride = math.ceil(len(searching) * len(piece) / MOST_LINK_PAIRS)
    if stride == 1 or isinstance(distances, Precomputed):
        return searching
    firsts = np.unique(piece[searching], return_index=True)[1]
    return np.union1d(searching[firsts], searching[::stride])


def _pieces(graph: sparse.csr_array, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Label each vertex's piece, and mark the vertices of the groups that no edge leaves."""
    n_groups, group = csgraph.connected_components(graph, directed, connection="strong")
    tails, heads = group[row_of_each_entry(graph)], group[graph.indices]
    is_left = np.zeros(n_groups, bool)
    is_left[tails[tails != heads]] = True
    is_closed = ~is_left[group]
    if np.count_nonzero(~is_left) == 1:
        return np.zeros_like(group), is_closed
    if not is_closed.all():
        starts = np.flatnonzero(is_closed)
        *_, end = csgraph.dijkstra(graph.T, indices=starts, min_only=True, return_predecessors=True)
        group = group[end]
    return np.unique(group, return_inverse=True)[1], is_closed


def _from_edges(
    tails: np.ndarray, heads: np.ndarray, lengths: np.ndarray, n_vertices: int
) -> sparse.csr_array:
    pairs = tails.astype(np.int64) * n_vertices + heads
    order = np.argsort(pairs)
    pairs = pairs[order]
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    shortest = np.minimum.reduceat(lengths[order], starts)
    tails, heads = np.divmod(pairs[starts], n_vertices)
    return graph_from_entries(tails, heads, shortest, (n_vertices, n_vertices))
