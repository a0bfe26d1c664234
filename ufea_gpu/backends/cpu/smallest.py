"""Row top-k. Each row's kept entries are a max-heap on (value, index)."""

import numpy as np
from numba import njit

from .jit import kernel

RUN = 64  # entries compared with a row's limit in one vectorised test


@njit(inline="always")
def _replace_top(
    values: np.ndarray, indices: np.ndarray, row: int, value: float, index: int
) -> None:
    """Sift an entry down. Its index is the highest so far, so it outranks equal values."""
    one = np.uint64(1)
    slot = np.uint64(0)
    last = np.uint64(values.shape[1] - 1)
    while slot + slot < last:
        left = slot + slot + one
        right = min(left + one, last)
        here = values[row, left]
        there = values[row, right]
        is_right = (there > here) | ((there == here) & (indices[row, right] > indices[row, left]))
        child = left + np.uint64(is_right)  # which cannot be predicted, so nothing branches on it
        if values[row, child] <= value:
            break
        values[row, slot] = values[row, child]
        indices[row, slot] = indices[row, child]
        slot = child
    values[row, slot] = value
    indices[row, slot] = index


@kernel()
def scan_rows(tile: np.ndarray, first: int, heaps: tuple, start: int, stop: int) -> None:
    values, indices = heaps
    for row in range(start, stop):
        for begin in range(0, tile.shape[1], RUN):
            run = tile[row, begin : begin + RUN]
            limit = values[row, 0]
            hits = False
            for i in range(len(run)):
                hits |= run[i] < limit
            if hits:
                for i in range(len(run)):
                    if run[i] < limit:
                        _replace_top(values, indices, row, run[i], first + begin + i)
                        limit = values[row, 0]


@kernel()
def scan_columns(tile: np.ndarray, first: int, heaps: tuple, start: int, stop: int) -> None:
    """Merge the columns of a row-major tile into their heaps."""
    values, indices = heaps
    all_limits = values[start:stop, 0].copy()
    for column in range(tile.shape[0]):
        entries = tile[column, start:stop]
        for begin in range(0, stop - start, RUN):
            run = entries[begin : begin + RUN]
            limits = all_limits[begin : begin + RUN]
            hits = False
            for i in range(len(run)):
                hits |= run[i] < limits[i]
            if hits:
                for i in range(len(run)):
                    if run[i] < limits[i]:
                        _replace_top(values, indices, start + begin + i, run[i], first + column)
                        limits[i] = values[start + begin + i, 0]
