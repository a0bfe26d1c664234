"""Shortest paths from groups of sources, one source per vector lane.

A group shares one work queue. That is cheap when its sources lie close together, because their
distances to a vertex then fall in the same few visits. In a deep graph, vertices wait until an
advancing limit passes them, which cuts the visits on a swiss roll from five to about one.
Sources that lie far apart in a deep graph share nothing, and are searched one at a time.
"""

import numpy as np
from numba import njit

from .lanes import LANES, aligned_zeros, any_below, load, minimum, store

GROUP = 2 * LANES
FREE_ROUNDS = 20  # a shallow graph is done by then, and waiting would only slow it
WIDEST_GROUP = 20  # in strides of the limit


@njit(nogil=True, cache=True)
def search_groups(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
    distances: np.ndarray,
    stride: float,
    is_left: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill in the sources' distances, or mark them in ``is_left`` if they lie far apart."""
    n_vertices = len(indptr) - 1
    reached = aligned_zeros(n_vertices * GROUP).reshape(n_vertices, GROUP)
    frontier, upcoming = np.empty(n_vertices + 1, np.uint32), np.empty(n_vertices + 1, np.uint32)
    is_queued = np.zeros(n_vertices, np.bool_)

    for group in range(start, stop):
        members = sources[group * GROUP : (group + 1) * GROUP]
        reached[:] = np.inf
        size = 0
        for lane, source in enumerate(members):
            reached[source, lane] = 0.0
            frontier[size] = source
            size += not is_queued[source]
            is_queued[source] = True

        n_rounds, limit = 0, np.inf
        while size:
            n_upcoming, least = 0, np.inf
            for tail in frontier[:size]:
                distance = min(reached[tail, 0], reached[tail, len(members) - 1])
                least = min(least, distance)
                if limit < distance < np.inf:
                    upcoming[np.uint64(n_upcoming)] = tail
                    n_upcoming += 1
                    continue
                is_queued[tail] = False
                low, high = load(reached, tail * GROUP), load(reached, tail * GROUP + LANES)
                for edge in range(np.uint64(indptr[tail]), np.uint64(indptr[tail + 1])):
                    head, length = np.uint32(indices[edge]), lengths[edge]
                    at = head * GROUP
                    low_offer, high_offer = low + length, high + length
                    low_known, high_known = load(reached, at), load(reached, at + LANES)
                    store(reached, at, minimum(low_offer, low_known))
                    store(reached, at + LANES, minimum(high_offer, high_known))
                    # Whether a distance fell cannot be predicted, so nothing branches on it.
                    fell = any_below(low_offer, low_known) | any_below(high_offer, high_known)
                    upcoming[np.uint64(n_upcoming)] = head
                    n_upcoming += fell & ~is_queued[head]
                    is_queued[head] |= fell
            frontier, upcoming, size = upcoming, frontier, n_upcoming
            n_rounds += 1
            if n_rounds == FREE_ROUNDS and size:
                # A source may have no way in, so its first neighbour stands for it.
                beside = indices[min(indptr[members[0]], len(indices) - 1)]
                if reached[beside, : len(members)].max() > WIDEST_GROUP * stride:
                    is_left[group * GROUP : (group + 1) * GROUP] = True
                    is_queued[:] = False
                    break
            if n_rounds >= FREE_ROUNDS:
                limit = (least if n_rounds == FREE_ROUNDS else max(least, limit)) + stride

        for begin in range(0, 0 if is_left[group * GROUP] else distances.shape[1], 128):
            for lane in range(len(members)):
                row = distances[group * GROUP + lane, begin : begin + 128]
                column = reached[begin : begin + 128, lane]
                for i in range(len(row)):
                    row[i] = column[i]


@njit(nogil=True, cache=True)
def search_singly(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
    distances: np.ndarray,
    stride: float,
    listed: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Search from the listed sources alone, under the same advancing limit."""
    n_vertices = len(indptr) - 1
    reached, is_queued = np.empty(n_vertices), np.zeros(n_vertices, np.bool_)
    frontier, upcoming = np.empty(n_vertices + 1, np.uint32), np.empty(n_vertices + 1, np.uint32)
    for row in listed[start:stop]:
        reached[:] = np.inf
        frontier[0], reached[sources[row]], size, limit = sources[row], 0.0, 1, 0.0
        while size:
            n_upcoming, least = 0, np.inf
            for tail in frontier[:size]:
                distance = reached[tail]
                least = min(least, distance)
                if distance > limit:
                    upcoming[np.uint64(n_upcoming)] = tail
                    n_upcoming += 1
                    continue
                is_queued[tail] = False
                for edge in range(np.uint64(indptr[tail]), np.uint64(indptr[tail + 1])):
                    head, offer = np.uint32(indices[edge]), distance + lengths[edge]
                    fell = offer < reached[head]
                    reached[head] = min(offer, reached[head])
                    upcoming[np.uint64(n_upcoming)] = head
                    n_upcoming += fell & ~is_queued[head]
                    is_queued[head] |= fell
            frontier, upcoming, size = upcoming, frontier, n_upcoming
            limit = max(least, limit) + stride
        distances[row] = reached[: distances.shape[1]]
