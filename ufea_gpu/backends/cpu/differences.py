"""Listed pairs of rows: their distances by direct differences, their order, and their forces."""

from typing import Any

import numpy as np
from numba import njit

from .jit import kernel

RUN = 64  # entries compared with a row's limit in one vectorised test


@njit(inline="always")
def _power_sum(query: np.ndarray, row: np.ndarray, power: int) -> float:
    total = 0.0
    for column in range(len(row)):
        gap = np.float64(query[column]) - np.float64(row[column])
        total += abs(gap) if power == 1 else gap * gap
    return total


@kernel(fastmath={"reassoc", "contract"})
def difference_sums(operands: tuple, power: int, sums: np.ndarray, start: int, stop: int) -> None:
    queries, rows, listed = operands
    for i in range(start, stop):
        for j in range(listed.shape[1]):
            row = listed[i, j]
            sums[i, j] = np.inf if row < 0 else _power_sum(queries[i], rows[row], power)


@kernel(fastmath={"reassoc", "contract"})
def refine_distances(tile: np.ndarray, operands: tuple, start: int, stop: int) -> None:
    limits, queries, rows = operands
    for i in range(start, stop):
        for begin in range(0, tile.shape[1], RUN):
            run = tile[i, begin : begin + RUN]
            limit = limits[i]
            hits = False
            for j in range(len(run)):
                hits |= run[j] <= limit
            for j in range(len(run) if hits else 0):
                if run[j] <= limit:
                    run[j] = _power_sum(queries[i], rows[begin + j], 2)


@kernel()
def pair_lengths(operands: tuple, lengths: np.ndarray, start: int, stop: int) -> None:
    points, pairs = operands  # each packed as first << 32 | second
    for place in range(np.uint64(start), np.uint64(stop)):
        first = np.uint32(pairs[place] >> 32)
        second = np.uint32(pairs[place])
        squared = 0.0
        for axis in range(points.shape[1]):
            squared += (points[first, axis] - points[second, axis]) ** 2
        lengths[place] = np.sqrt(squared)


@kernel()
def pair_gradient(operands: tuple, gradients: np.ndarray, start: int, stop: int) -> None:
    """Cut the list into as many bands as ``gradients`` has layers, and sum each into its own."""
    points, pairs, strengths = operands
    for band in range(start, stop):
        begin = len(pairs) * band // len(gradients)
        end = len(pairs) * (band + 1) // len(gradients)
        for place in range(np.uint64(begin), np.uint64(end)):
            first = np.uint32(pairs[place] >> 32)
            second = np.uint32(pairs[place])
            for axis in range(points.shape[1]):
                force = strengths[place] * (points[first, axis] - points[second, axis])
                gradients[band, first, axis] += force
                gradients[band, second, axis] -= force


@kernel()
def sort_ties(ties: tuple, columns: tuple, weights: Any, start: int, stop: int) -> None:
    """Sort by insertion the groups that begin in a range. The last step has nearly sorted them."""
    places, groups = ties
    distances, pairs = columns
    while 0 < start < stop and groups[start] == groups[start - 1]:
        start += 1
    first = start
    for member in range(start, len(places) if start < stop else start):
        if groups[member] != groups[first]:
            first = member
            if first >= stop:
                break
        at = places[member]
        while at > places[first] and distances[at - 1] > distances[at]:
            distances[at - 1], distances[at] = distances[at], distances[at - 1]
            pairs[at - 1], pairs[at] = pairs[at], pairs[at - 1]
            if weights is not None:
                weights[at - 1], weights[at] = weights[at], weights[at - 1]
            at -= 1
