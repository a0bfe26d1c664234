"""A panel of a symmetric matrix times a few vectors, and its transpose too, in one pass.

BLAS reads the panel twice and repacks it each time, which for few vectors is most of its work.
"""

import numpy as np
from numba import float64, njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, spread, store

RUN = 2048  # columns at a time, so that their vectors and sums stay in the cache


@kernel()
def panel_product(groups: np.ndarray, panel: np.ndarray) -> np.ndarray:
    """Return a panel's share of the product. The panel's last columns are the diagonal block."""
    height, width = panel.shape
    top = width - height
    shares = aligned_zeros(len(groups) * width * LANES).reshape(len(groups), width, LANES)
    whole = height - height % 4
    for begin in range(0, width, RUN):
        end = min(begin + RUN, width)
        for row in range(0, whole, 4):
            for group in range(len(groups)):
                _four_rows(panel, groups[group], shares[group], row, begin, end)
    for row in range(whole, height):
        for group in range(len(groups)):
            _one_row(panel, groups[group], shares[group], row, top)
    return shares


@njit(inline="always")
def _four_rows(
    panel: np.ndarray, vectors: np.ndarray, sums: np.ndarray, row: int, begin: int, end: int
) -> None:
    top = panel.shape[1] - len(panel)
    at = (top + row) * LANES
    p, q = load(vectors, at), load(vectors, at + LANES)
    r, s = load(vectors, at + 2 * LANES), load(vectors, at + 3 * LANES)
    a = b = c = d = spread(0.0)
    for signed in range(begin, min(end, top)):
        column, other = np.uint64(signed), load(vectors, signed * LANES)
        w, x = float64(panel[row, column]), float64(panel[row + 1, column])
        y, z = float64(panel[row + 2, column]), float64(panel[row + 3, column])
        store(sums, signed * LANES, load(sums, signed * LANES) + w * p + x * q + y * r + z * s)
        a, b, c, d = a + w * other, b + x * other, c + y * other, d + z * other
    for signed in range(max(begin, top), end):  # the diagonal block is its own transpose
        column, other = np.uint64(signed), load(vectors, signed * LANES)
        a, b = a + float64(panel[row, column]) * other, b + float64(panel[row + 1, column]) * other
        c = c + float64(panel[row + 2, column]) * other
        d = d + float64(panel[row + 3, column]) * other
    for total in (a, b, c, d):
        store(sums, at, total + load(sums, at))
        at += LANES


@njit(inline="always")
def _one_row(panel: np.ndarray, vectors: np.ndarray, sums: np.ndarray, row: int, top: int) -> None:
    at = (top + row) * LANES
    own, total = load(vectors, at), load(sums, at)
    for column in range(panel.shape[1]):
        total += float64(panel[row, column]) * load(vectors, column * LANES)
        if column < top:
            earlier = load(sums, column * LANES)
            store(sums, column * LANES, earlier + float64(panel[row, column]) * own)
    store(sums, at, total)
