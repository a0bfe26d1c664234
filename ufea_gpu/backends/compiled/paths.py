"""Shortest paths from groups of sources, one source per vector lane.

A group shares one work queue. That is cheap when its sources lie close together, because their
distances to a vertex then fall in the same few visits.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

LANES = 16


@intrinsic
def _relax(typing_context: Any, reached: Any, tail: Any, head: Any, length: Any) -> Any:
    """Lower ``reached[head]`` to ``reached[tail] + length``, and say if any lane fell.

    LLVM does not vectorise the plain loop well, so this spells out the vector type.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        rows = builder.bitcast(data, vector.as_pointer())
        tail_row, head_row = builder.gep(rows, [args[1]]), builder.gep(rows, [args[2]])
        first_lane = builder.insert_element(vector(None), args[3], index(0))
        lengths = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(index, LANES)(None))
        offer = builder.fadd(builder.load(tail_row, align=8), lengths)
        known = builder.load(head_row, align=8)
        fell = builder.fcmp_ordered("<", offer, known)
        builder.store(builder.select(fell, offer, known), head_row, align=8)
        mask = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(fell, mask), mask(0))

    return types.boolean(reached, types.int64, types.int64, types.float64), generate


@njit(nogil=True, cache=True)
def search_groups(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
    distances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    n_vertices = len(indptr) - 1
    storage = np.empty((n_vertices + 1) * LANES)
    padding = -np.int64(storage.ctypes.data) % 64 // 8  # rows start on cache lines
    reached = storage[padding : padding + n_vertices * LANES].reshape(n_vertices, LANES)
    frontier, next_frontier = (
        np.empty(n_vertices + 1, np.uint32),
        np.empty(n_vertices + 1, np.uint32),
    )
    is_queued = np.zeros(n_vertices, np.bool_)

    for group in range(start, stop):
        members = sources[group * LANES : (group + 1) * LANES]
        reached[:] = np.inf
        size = 0
        for lane, source in enumerate(members):
            reached[source, lane] = 0.0
            frontier[size] = source
            size += not is_queued[source]
            is_queued[source] = True

        while size:
            next_size = np.uint64(0)
            for tail in frontier[:size]:
                is_queued[tail] = False
                for edge in range(np.uint64(indptr[tail]), np.uint64(indptr[tail + 1])):
                    head = np.uint32(indices[edge])
                    fell = _relax(reached, tail, head, lengths[edge])
                    # Whether a distance fell cannot be predicted, so nothing branches on it.
                    next_frontier[next_size] = head
                    next_size += np.uint64(fell & ~is_queued[head])
                    is_queued[head] |= fell
            frontier, next_frontier, size = next_frontier, frontier, np.int64(next_size)

        for begin in range(0, distances.shape[1], 64):
            for lane in range(len(members)):
                row = distances[group * LANES + lane, begin : begin + 64]
                column = reached[begin : begin + 64, lane]
                for i in range(len(row)):
                    row[i] = column[i]
