"""Shortest paths from groups of sources, one source per vector lane.

Each vertex takes the best offer of its neighbours, in sweeps outwards from the group. That settles
in a few sweeps when the sources lie close together. Sources far apart are searched one at a time.
"""

import numpy as np

from .jit import kernel
from .lanes import LANES, aligned_zeros, any_below, load, minimum, store

GROUP = 2 * LANES
WIDEST_GROUP = 16  # in edges


@kernel()
def search_groups(graph: tuple, job: tuple, known: tuple, start: int, stop: int) -> None:
    """Fill in the sources' distances, or mark them in ``is_left``. Edges come as CSR arrays.

    ``known`` is a count of vertices to search, the later ones that border on those, and a flat
    array with the places in it where each one's distances from the sources begin.
    """
    (outgoing, _), (sources, distances, is_left) = graph, job
    (n_open, border, lengths, places), n_vertices = known, len(outgoing[0]) - 1
    reached = aligned_zeros(n_vertices * GROUP).reshape(n_vertices, GROUP)
    order, hops = np.empty(n_open + 1, np.uint32), np.zeros(n_vertices, np.int32)
    is_stale = np.empty(n_vertices, np.bool_)
    for first in range(start * GROUP, stop * GROUP, GROUP):
        members = sources[first : first + GROUP]
        if not _order_outwards(outgoing, members, order, hops):
            is_left[first : first + GROUP] = True
            continue
        reached[:n_open], is_stale[:] = np.inf, True
        for lane, source in enumerate(members):
            reached[source, lane] = 0.0
        for i, vertex in enumerate(border):
            for lane in range(len(members)):
                reached[vertex, lane] = lengths[places[i] + first + lane]
        while _sweep(graph, order[:n_open], reached, is_stale):
            pass
        for begin in range(0, distances.shape[1], 128):
            for lane in range(len(members)):
                row = distances[first + lane, begin : begin + 128]
                column = reached[begin : begin + 128, lane]
                for i in range(len(row)):
                    row[i] = column[i]


@kernel()
def _order_outwards(graph: tuple, members: np.ndarray, order: np.ndarray, hops: np.ndarray) -> bool:
    """List the vertices to search breadth first from one member, unless another is far from it."""
    (indptr, successors, _), n_open = graph, len(order) - 1
    hops[:n_open] = -1
    order[0] = center = members[len(members) // 2]
    hops[center], size, done, is_near = 0, 1, 0, False
    while done < size < n_open:
        vertex, done = order[done], done + 1
        if hops[vertex] == WIDEST_GROUP and not is_near:
            for member in members:  # which may have no way in, so a neighbour stands for it
                if indptr[member] < indptr[member + 1] and hops[successors[indptr[member]]] < 0:
                    return False
            is_near = True
        further = hops[vertex] + 1
        for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            neighbor = np.uint32(successors[edge])
            is_new = hops[neighbor] < 0  # which cannot be predicted, so nothing branches on it
            order[np.uint64(size)], hops[neighbor] = neighbor, further if is_new else hops[neighbor]
            size += is_new
    if size < n_open:
        order[size:-1] = np.flatnonzero(hops < 0)
    return True


@kernel()
def _sweep(graph: tuple, order: np.ndarray, reached: np.ndarray, is_stale: np.ndarray) -> bool:
    """Bring each stale vertex up to date, and say if any distance fell."""
    ((out_indptr, successors, _), (indptr, predecessors, lengths)), has_fallen = graph, False
    for vertex in order:
        if not is_stale[vertex]:
            continue
        is_stale[vertex] = False
        low = old_low = load(reached, vertex * GROUP)
        high = old_high = load(reached, vertex * GROUP + LANES)
        for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            at, length = np.uint32(predecessors[edge]) * GROUP, lengths[edge]
            low = minimum(low, load(reached, at) + length)
            high = minimum(high, load(reached, at + LANES) + length)
        if any_below(low, old_low, high, old_high):
            store(reached, vertex * GROUP, low)
            store(reached, vertex * GROUP + LANES, high)
            has_fallen = True
            for edge in range(np.uint64(out_indptr[vertex]), np.uint64(out_indptr[vertex + 1])):
                is_stale[np.uint32(successors[edge])] = True
    return has_fallen


@kernel()
def search_singly(outgoing: tuple, job: tuple, stride: float, start: int, stop: int) -> None:
    """Search from each listed source. A vertex waits until an advancing limit passes it."""
    (indptr, indices, lengths), (sources, distances, listed) = outgoing, job
    n_vertices = len(indptr) - 1
    reached, is_queued = np.empty(n_vertices), np.zeros(n_vertices, np.bool_)
    frontier, upcoming = np.empty(n_vertices + 1, np.uint32), np.empty(n_vertices + 1, np.uint32)
    for row in listed[start:stop]:
        reached[:] = np.inf
        frontier[0], reached[sources[row]], size, limit = sources[row], 0.0, 1, 0.0
        while size:
            n_upcoming, least = 0, np.inf
            for vertex in frontier[:size]:
                distance = reached[vertex]
                least = min(least, distance)
                if distance > limit:
                    upcoming[np.uint64(n_upcoming)] = vertex
                    n_upcoming += 1
                    continue
                is_queued[vertex] = False
                for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                    neighbor, offer = np.uint32(indices[edge]), distance + lengths[edge]
                    fell = offer < reached[neighbor]
                    reached[neighbor] = min(offer, reached[neighbor])
                    upcoming[np.uint64(n_upcoming)] = neighbor
                    n_upcoming += fell & ~is_queued[neighbor]
                    is_queued[neighbor] |= fell
            frontier, upcoming, size = upcoming, frontier, n_upcoming
            limit = max(least, limit) + stride
        distances[row] = reached[: distances.shape[1]]
