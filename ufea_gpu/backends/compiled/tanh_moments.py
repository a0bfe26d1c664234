"""FastICA's usual step in one pass: project a few rows, take tanh, and add up the moments."""

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, store, tanh

RUN = 48  # rows at a time, which stay in the first cache


@kernel()
def tanh_moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give ``rows.T @ slopes`` and the slopes' squared column lengths, where the slopes are
    ``tanh(rows @ weights)``. The weights are square, and padded with zeros to whole lanes.
    """
    size = len(weights)
    block = np.zeros((RUN, size))
    slopes = aligned_zeros(RUN * size).reshape(RUN, size)
    moments, squares = aligned_zeros(size * size).reshape(size, size), aligned_zeros(size)
    for first in range(0, len(rows), RUN):
        run = rows[first : first + RUN]
        block[len(run) :], slopes[:] = 0.0, 0.0
        for row in range(len(run)):
            for column in range(run.shape[1]):
                block[row, column] = run[row, column]
        _add_product(block, weights, slopes)
        for row in range(RUN):
            for at in range(0, size, LANES):
                slope = tanh(load(slopes, row * size + at))
                store(slopes, row * size + at, slope)
                store(squares, at, load(squares, at) + slope * slope)
        _add_product(block.T, slopes, moments)
    return moments, squares


@njit(inline="always")
def _add_product(left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    """Add ``left @ right``, four rows by eight columns at a time."""
    width = right.shape[1]
    for row in range(0, len(left), 4):
        for first in range(0, width, LANES):
            at = row * width + first
            a, b = load(sums, at), load(sums, at + width)
            c, d = load(sums, at + 2 * width), load(sums, at + 3 * width)
            for inner in range(len(right)):
                other = load(right, inner * width + first)
                a, b = a + left[row, inner] * other, b + left[row + 1, inner] * other
                c, d = c + left[row + 2, inner] * other, d + left[row + 3, inner] * other
            for total in (a, b, c, d):
                store(sums, at, total)
                at += width
