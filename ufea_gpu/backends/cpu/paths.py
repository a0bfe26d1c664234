"""Kernels for shortest paths from many sources.

``search_groups`` runs Bellman-Ford from a group of sources at once, one source to a SIMD lane. It
sweeps the vertices in breadth-first order from the group, and so converges in a few sweeps if the
sources lie close together. Sources that lie far apart are left to ``search_singly``.

Indices are made unsigned to spare numba its test for negative ones.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, VECTOR_BYTES, aligned_zeros, any_below, load_as_stored, minimum, store
from .sparse_product import CsrArrays

GROUP_VECTORS = 4  # SIMD vectors that hold the distances from a group's sources to one vertex
GROUP_BYTES = GROUP_VECTORS * VECTOR_BYTES
WIDEST_GROUP = 32  # edges between a group's middle source and the others, at most
TRANSPOSED_BLOCK = 64  # vertices whose distances are copied out together, to stay in the cache


class KnownPaths(NamedTuple):
    """Distances from the sources that are known already, which confine a search.

    Only the first ``n_open`` vertices are searched. A path through later vertices re-enters those
    from a ``border`` vertex, whose distance from source i is ``lengths[offsets[b] + i]`` for b its
    position in ``border``.
    """

    n_open: int
    border: np.ndarray
    lengths: np.ndarray
    offsets: np.ndarray


@kernel()
def search_groups(
    outgoing: CsrArrays,
    incoming: CsrArrays,
    known: KnownPaths,
    sources: np.ndarray,
    distances: np.ndarray,
    is_skipped: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill in the rows of ``distances`` for groups ``start:stop`` of consecutive ``sources``.

    ``incoming`` is the transpose of the graph ``outgoing``, with lengths of the type of
    ``distances``. The sources of a group that is too spread out are marked in ``is_skipped``.
    """
    n_open, border, known_lengths, known_offsets = known
    n_vertices = len(outgoing.indptr) - 1
    group_size = GROUP_BYTES // distances.itemsize

    storage = aligned_zeros(n_vertices * GROUP_VECTORS * LANES)
    tentative = storage.view(distances.dtype).reshape(-1, group_size)  # by vertex, then source
    order = np.empty(n_open + 1, np.uint32)
    hops = np.zeros(n_vertices, np.int32)
    is_stale = np.empty(n_vertices, np.bool_)

    for first in range(start * group_size, stop * group_size, group_size):
        members = sources[first : first + group_size]
        if not _breadth_first_order(outgoing, members, order, hops):
            is_skipped[first : first + group_size] = True
            continue

        tentative[:n_open] = np.inf
        for lane, source in enumerate(members):
            tentative[source, lane] = 0.0
        for i, vertex in enumerate(border):
            known_row = known_lengths[known_offsets[i] + first :]
            row = tentative[vertex]
            for lane in range(len(members)):
                row[lane] = known_row[lane]

        is_stale[:] = True
        while _sweep(outgoing, incoming, order[:n_open], tentative, is_stale):
            pass

        for begin in range(0, distances.shape[1], TRANSPOSED_BLOCK):
            count = min(TRANSPOSED_BLOCK, distances.shape[1] - begin)
            block = tentative[begin:]
            for lane in range(len(members)):
                row = distances[first + lane, begin:]
                for i in range(count):
                    row[i] = block[i, lane]


@kernel()
def _breadth_first_order(
    graph: CsrArrays, members: np.ndarray, order: np.ndarray, hops: np.ndarray
) -> bool:
    """Fill ``order`` with the open vertices, breadth first from the middle one of ``members``.

    Return False at once if another member proves to be over ``WIDEST_GROUP`` edges away. ``order``
    has one spare slot after the open vertices, and unreachable vertices come last. ``hops`` is
    workspace for each vertex's depth; it is 0 beyond the open vertices, which keeps the search out.
    """
    indptr, successors, _ = graph
    n_open = len(order) - 1
    center = members[len(members) // 2]
    hops[:n_open] = -1
    hops[center] = 0
    order[0] = center

    n_queued = 1
    n_expanded = 0
    is_compact = False
    while n_expanded < n_queued < n_open:
        vertex = order[n_expanded]
        n_expanded += 1
        if hops[vertex] == WIDEST_GROUP and not is_compact:
            # A member may have no incoming edge, so its first successor is tested in its place.
            for member in members:
                if indptr[member] < indptr[member + 1] and hops[successors[indptr[member]]] < 0:
                    return False
            is_compact = True

        next_depth = hops[vertex] + 1
        for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
            # A branch here would be unpredictable. So every neighbour is written to the queue's
            # end, and the queue grows over it only if it is new.
            neighbor = np.uint32(successors[edge])
            is_new = hops[neighbor] < 0
            order[np.uint64(n_queued)] = neighbor
            hops[neighbor] = next_depth if is_new else hops[neighbor]
            n_queued += is_new

    if n_queued < n_open:
        order[n_queued:-1] = np.flatnonzero(hops < 0)
    return True


@njit(inline="always")
def _load_group(array: np.ndarray, offset: int, n_lanes: int) -> tuple:
    """Load the four consecutive vectors, of ``n_lanes`` values each, that begin at ``offset``."""
    return (
        load_as_stored(array, offset),
        load_as_stored(array, offset + n_lanes),
        load_as_stored(array, offset + 2 * n_lanes),
        load_as_stored(array, offset + 3 * n_lanes),
    )


@kernel()
def _sweep(
    outgoing: CsrArrays,
    incoming: CsrArrays,
    order: np.ndarray,
    tentative: np.ndarray,
    is_stale: np.ndarray,
) -> bool:
    """Relax the incoming edges of each stale vertex in ``order``, and say if any distance fell.

    A vertex is stale if a predecessor's ``tentative`` distances have fallen since its last visit.
    """
    out_indptr, successors, _ = outgoing
    in_indptr, predecessors, lengths = incoming
    n_lanes = VECTOR_BYTES // tentative.itemsize
    has_fallen = False
    for vertex in order:
        if not is_stale[vertex]:
            continue
        is_stale[vertex] = False

        # The four vectors have names of their own, so that they stay in registers.
        offset = vertex * GROUP_VECTORS * n_lanes
        old = _load_group(tentative, offset, n_lanes)
        a, b, c, d = old
        for edge in range(np.uint64(in_indptr[vertex]), np.uint64(in_indptr[vertex + 1])):
            predecessor = np.uint32(predecessors[edge])
            via = _load_group(tentative, predecessor * GROUP_VECTORS * n_lanes, n_lanes)
            length = lengths[edge]
            a = minimum(a, via[0] + length)
            b = minimum(b, via[1] + length)
            c = minimum(c, via[2] + length)
            d = minimum(d, via[3] + length)

        if any_below(a, old[0], b, old[1]) | any_below(c, old[2], d, old[3]):
            has_fallen = True
            for number, vector in enumerate((a, b, c, d)):
                store(tentative, offset + number * n_lanes, vector)
            for edge in range(np.uint64(out_indptr[vertex]), np.uint64(out_indptr[vertex + 1])):
                is_stale[np.uint32(successors[edge])] = True
    return has_fallen


@kernel()
def search_singly(
    graph: CsrArrays,
    sources: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    delta: float,
    start: int,
    stop: int,
) -> None:
    """Fill in ``distances[row]`` from ``sources[row]``, for each row in ``rows[start:stop]``.

    This is a form of delta-stepping (Meyer and Sanders). A round expands the queued vertices whose
    distance is within a threshold, and defers the rest. The threshold then rises by ``delta``.
    """
    indptr, successors, lengths = graph
    n_vertices = len(indptr) - 1
    tentative = np.empty(n_vertices)
    is_queued = np.zeros(n_vertices, np.bool_)
    queue = np.empty(n_vertices + 1, np.uint32)
    next_queue = np.empty(n_vertices + 1, np.uint32)

    for row in rows[start:stop]:
        tentative[:] = np.inf
        tentative[sources[row]] = 0.0
        queue[0] = sources[row]
        n_queued = 1
        threshold = 0.0
        while n_queued > 0:
            n_next = 0
            least = np.inf
            for vertex in queue[:n_queued]:
                distance = tentative[vertex]
                least = min(least, distance)
                if distance > threshold:
                    next_queue[np.uint64(n_next)] = vertex
                    n_next += 1
                    continue

                is_queued[vertex] = False
                for edge in range(np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1])):
                    # Branch-free: the queue grows over the neighbour only if it must be queued.
                    neighbor = np.uint32(successors[edge])
                    candidate = distance + lengths[edge]
                    is_shorter = candidate < tentative[neighbor]
                    tentative[neighbor] = min(candidate, tentative[neighbor])
                    next_queue[np.uint64(n_next)] = neighbor
                    n_next += is_shorter & ~is_queued[neighbor]
                    is_queued[neighbor] |= is_shorter

            queue, next_queue = next_queue, queue
            n_queued = n_next
            threshold = max(least, threshold) + delta
        distances[row] = tentative[: distances.shape[1]]
