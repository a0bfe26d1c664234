"""Shortest paths from groups of sources, one source per vector lane.

Each vertex takes the best offer of its neighbours, in sweeps outwards from the group. That settles
in a few sweeps when the sources lie close together. Sources far apart are searched one at a time.
"""

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, any_below, load_as_stored, minimum, store

GROUP_BYTES = 256  # of the sources' distances to one vertex
WIDEST_GROUP = 32  # in edges


@kernel()
def search_groups(graph: tuple, job: tuple, known: tuple, start: int, stop: int) -> None:
    """Fill in the sources' distances, or mark them in ``is_left``. Edges come as CSR arrays.

    ``known`` is a count of vertices to search, the later ones that border on those, and a flat
    array with the places in it where each one's distances from the sources begin.
    """
    outgoing, _ = graph
    sources, distances, is_left = job
    n_open, border, lengths, places = known
    n_vertices = len(outgoing[0]) - 1
    group = GROUP_BYTES // distances.itemsize
    reached = aligned_zeros(n_vertices * 4 * LANES).view(distances.dtype).reshape(-1, group)
    order = np.empty(n_open + 1, np.uint32)
    hops = np.zeros(n_vertices, np.int32)
    is_stale = np.empty(n_vertices, np.bool_)
    for first in range(start * group, stop * group, group):
        members = sources[first : first + group]
        if not _order_outwards(outgoing, members, order, hops):
            is_left[first : first + group] = True
            continue
        reached[:n_open] = np.inf
        is_stale[:] = True
        for lane, source in enumerate(members):
            reached[source, lane] = 0.0
        for i, vertex in enumerate(border):
            known_row = lengths[places[i] + first :]
            row = reached[vertex]
            for lane in range(len(members)):
                row[lane] = known_row[lane]
        while _sweep(graph, order[:n_open], reached, is_stale):
            pass
        for begin in range(0, distances.shape[1], 64):
            count = min(64, distances.shape[1] - begin)
            block = reached[begin:]
            for lane in range(len(members)):
                row = distances[first + lane, begin:]
                for i in range(count):
                    row[i] = block[i, lane]


@kernel()
def _order_outwards(graph: tuple, members: np.ndarray, order: np.ndarray, hops: np.ndarray) -> bool:
    """List the vertices to search breadth first from one member, unless another is far from it."""
    indptr, successors, _ = graph
    n_open = len(order) - 1
    hops[:n_open] = -1
    order[0] = center = members[len(members) // 2]
    hops[center] = 0
    size = 1
    done = 0
    is_near = False
    while done < size < n_open:
        vertex = order[done]
        done = done + 1
        if hops[vertex] == WIDEST_GROUP and not is_near:
            for member in members:  # which may have no way in, so a neighbour stands for it
                if indptr[member] < indptr[member + 1] and hops[successors[indptr[member]]] < 0:
                    return False
            is_near = True
        further = hops[vertex] + 1
        for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            neighbor = np.uint32(successors[edge])
            is_new = hops[neighbor] < 0  # which cannot be predicted, so nothing branches on it
            order[np.uint64(size)] = neighbor
            hops[neighbor] = further if is_new else hops[neighbor]
            size += is_new
    if size < n_open:
        order[size:-1] = np.flatnonzero(hops < 0)
    return True


@njit(inline="always")
def _load_four(array: np.ndarray, at: int, each: int) -> tuple:
    first = load_as_stored(array, at)
    second = load_as_stored(array, at + each)
    return first, second, load_as_stored(array, at + 2 * each), load_as_stored(array, at + 3 * each)


@kernel()
def _sweep(graph: tuple, order: np.ndarray, reached: np.ndarray, is_stale: np.ndarray) -> bool:
    """Bring each stale vertex up to date, and say if any distance fell."""
    (out_indptr, successors, _), (indptr, predecessors, lengths) = graph
    has_fallen = False
    each = 64 // reached.itemsize
    for vertex in order:
        if not is_stale[vertex]:
            continue
        is_stale[vertex] = False
        own = vertex * 4 * each
        a, b, c, d = old = _load_four(reached, own, each)
        for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            p, q, r, s = _load_four(reached, np.uint32(predecessors[edge]) * 4 * each, each)
            length = lengths[edge]
            a = minimum(a, p + length)
            b = minimum(b, q + length)
            c = minimum(c, r + length)
            d = minimum(d, s + length)
        if any_below(a, old[0], b, old[1]) | any_below(c, old[2], d, old[3]):
            for number, lanes in enumerate((a, b, c, d)):
                store(reached, own + number * each, lanes)
            has_fallen = True
            for edge in range(np.uint64(out_indptr[vertex]), np.uint64(out_indptr[vertex + 1])):
                is_stale[np.uint32(successors[edge])] = True
    return has_fallen


@kernel()
def search_singly(outgoing: tuple, job: tuple, stride: float, start: int, stop: int) -> None:
    """Search from each listed source. A vertex waits until an advancing limit passes it."""
    indptr, indices, lengths = outgoing
    sources, distances, listed = job
    n_vertices = len(indptr) - 1
    reached = np.empty(n_vertices)
    is_queued = np.zeros(n_vertices, np.bool_)
    frontier = np.empty(n_vertices + 1, np.uint32)
    upcoming = np.empty(n_vertices + 1, np.uint32)
    for row in listed[start:stop]:
        reached[:] = np.inf
        frontier[0] = sources[row]
        reached[sources[row]] = 0.0
        size = 1
        limit = 0.0
        while size:
            n_upcoming = 0
            least = np.inf
            for vertex in frontier[:size]:
                distance = reached[vertex]
                least = min(least, distance)
                if distance > limit:
                    upcoming[np.uint64(n_upcoming)] = vertex
                    n_upcoming += 1
                    continue
                is_queued[vertex] = False
                for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                    neighbor = np.uint32(indices[edge])
                    offer = distance + lengths[edge]
                    fell = offer < reached[neighbor]
                    reached[neighbor] = min(offer, reached[neighbor])
                    upcoming[np.uint64(n_upcoming)] = neighbor
                    n_upcoming += fell & ~is_queued[neighbor]
                    is_queued[neighbor] |= fell
            frontier, upcoming, size = upcoming, frontier, n_upcoming
            limit = max(least, limit) + stride
        distances[row] = reached[: distances.shape[1]]
