"""Inner products of rows that are stored dense but are mostly zeros, as images and counts are."""

import numpy as np

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, store

STRIP = 4 * LANES  # right rows at a time, whose sums fill the registers
RUN = 96  # of their columns at a time, which stay in the first cache


@kernel()
def nonzeros(left: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List each run of columns as a CSR matrix, one below the other."""
    (height, depth), count = left.shape, 0
    ends = np.zeros(-(-depth // RUN) * height + 1, np.uint64)
    offsets, values = np.empty(left.size + 1, np.uint16), np.empty(left.size + 1)
    for run, begin in enumerate(range(0, depth, RUN)):
        for row in range(height):
            for column, value in enumerate(left[row, begin : begin + RUN]):
                offsets[np.uint64(count)], values[np.uint64(count)] = column * STRIP, value
                count += value != 0
            ends[run * height + row + 1] = count
    return ends, offsets, values


@kernel()
def fill_strips(left: tuple, right: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    """Fill a range of strips of ``left @ right.T``, given the ``nonzeros`` of the left rows."""
    (ends, offsets, values), height = left, len(result)
    strip = aligned_zeros(RUN * STRIP).reshape(RUN, STRIP)
    sums = aligned_zeros(height * STRIP).reshape(height, STRIP)
    for first in range(start * STRIP, stop * STRIP, STRIP):
        members, sums[:] = right[first : first + STRIP], 0.0
        for run, begin in enumerate(range(0, right.shape[1], RUN)):
            for lane in range(len(members)):
                for column, value in enumerate(members[lane, begin : begin + RUN]):
                    strip[np.uint64(column), lane] = value
            for row in range(height):
                at = row * STRIP
                a, b = load(sums, at), load(sums, at + LANES)
                c, d = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
                for stored in range(ends[run * height + row], ends[run * height + row + 1]):
                    offset, value = np.int64(offsets[stored]), values[stored]
                    a += value * load(strip, offset)
                    b += value * load(strip, offset + LANES)
                    c += value * load(strip, offset + 2 * LANES)
                    d += value * load(strip, offset + 3 * LANES)
                for total in (a, b, c, d):
                    store(sums, at, total)
                    at += LANES
        for row in range(height):
            filled = result[row, first : first + STRIP]
            for lane in range(len(filled)):
                filled[lane] = sums[row, lane]
