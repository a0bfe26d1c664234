"""Inner products of rows that are stored dense but are mostly zeros, as images and counts are."""

from typing import Any

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, spread, store

STRIP = 4 * LANES  # right rows at a time, whose sums fill the registers


@kernel()
def skipping_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    right: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill a range of strips of ``left @ right.T``. The left rows come as CSR arrays."""
    depth, width = right.shape[1], len(right)
    strip, last = aligned_zeros(depth * STRIP).reshape(depth, STRIP), np.empty(STRIP)
    for first in range(start * STRIP, stop * STRIP, STRIP):
        members = right[first : first + STRIP]
        for column in range(depth):
            for lane in range(len(members)):
                strip[column, lane] = members[lane, column]
        for row in range(len(result)):
            a = b = c = d = spread(0.0)
            for stored in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                at, value = indices[stored] * STRIP, data[stored]
                a += value * load(strip, at)
                b += value * load(strip, at + LANES)
                c += value * load(strip, at + 2 * LANES)
                d += value * load(strip, at + 3 * LANES)
            if len(members) == STRIP:
                _store_strip(result, row * width + first, a, b, c, d)
            else:
                _store_strip(last, 0, a, b, c, d)
                for lane in range(len(members)):
                    result[row, first + lane] = last[lane]


@njit(inline="always")
def _store_strip(array: np.ndarray, at: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(array, at, a)
    store(array, at + LANES, b)
    store(array, at + 2 * LANES, c)
    store(array, at + 3 * LANES, d)
