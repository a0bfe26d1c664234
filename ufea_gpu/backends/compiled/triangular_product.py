"""A panel of a symmetric matrix times a few vectors, and its transpose too, in one pass.

BLAS reads the panel twice and repacks it each time, which for few vectors is most of its work.
"""

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, spread, store

RUN = 2048  # columns at a time, so that their vectors and sums stay in the cache


@kernel()
def panel_product(panel: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a panel's share of the product. The panel's last columns are the diagonal block."""
    height, width = panel.shape
    top = width - height
    shares = aligned_zeros(len(groups) * width * LANES).reshape(len(groups), width, LANES)
    whole = height - height % 4
    for begin in range(0, width, RUN):
        end = min(begin + RUN, width)
        for row in range(0, whole, 4):
            for group in range(len(groups)):
                _four_rows(panel, groups[group], shares[group], row, top, begin, end)
    for row in range(whole, height):
        for group in range(len(groups)):
            _one_row(panel, groups[group], shares[group], row, top)
    return shares


@njit(inline="always")
def _four_rows(
    panel: np.ndarray,
    vectors: np.ndarray,
    sums: np.ndarray,
    row: int,
    top: int,
    begin: int,
    end: int,
) -> None:
    at = (top + row) * LANES
    own_a, own_b = load(vectors, at), load(vectors, at + LANES)
    own_c, own_d = load(vectors, at + 2 * LANES), load(vectors, at + 3 * LANES)
    sum_a = sum_b = sum_c = sum_d = spread(0.0)
    for signed in range(begin, end):
        column = np.uint64(signed)
        a, b = panel[row, column], panel[row + 1, column]
        c, d = panel[row + 2, column], panel[row + 3, column]
        other = load(vectors, signed * LANES)
        sum_a, sum_b, sum_c, sum_d = (
            sum_a + a * other,
            sum_b + b * other,
            sum_c + c * other,
            sum_d + d * other,
        )
        if signed < top:
            mirrored = load(sums, signed * LANES) + a * own_a + b * own_b + c * own_c + d * own_d
            store(sums, signed * LANES, mirrored)
    for total in (sum_a, sum_b, sum_c, sum_d):
        store(sums, at, total + load(sums, at))
        at += LANES


@njit(inline="always")
def _one_row(panel: np.ndarray, vectors: np.ndarray, sums: np.ndarray, row: int, top: int) -> None:
    at = (top + row) * LANES
    own, total = load(vectors, at), load(sums, at)
    for column in range(panel.shape[1]):
        total += panel[row, column] * load(vectors, column * LANES)
        if column < top:
            store(sums, column * LANES, load(sums, column * LANES) + panel[row, column] * own)
    store(sums, at, total)
