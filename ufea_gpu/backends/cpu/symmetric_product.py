"""The product of a symmetric matrix with a few vectors, in one pass over its lower triangle.

A panel ``A[start:stop, :stop]`` contributes twice: as itself to rows ``start:stop`` of the product,
and transposed to the rows before them. BLAS would read and repack the panel for each, which for few
vectors is most of its work. Here each entry is read once, and used for both.
"""

import numpy as np
from numba import float64, njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, broadcast, load, store

COLUMNS_AT_ONCE = 2048  # so that their vectors and sums stay in the cache
ROWS_AT_ONCE = 4  # so that each column's vector and sum are loaded once for four entries


@kernel()
def panel_product(groups: np.ndarray, panel: np.ndarray) -> np.ndarray:
    """Return a panel's contribution to the product, of shape (n_groups, stop, LANES).

    ``groups`` holds the vectors, as `lanes.in_groups` lays them out.
    """
    height, width = panel.shape
    n_groups = len(groups)
    sums = aligned_zeros(n_groups * width * LANES).reshape(n_groups, width, LANES)
    n_tiled_rows = height - height % ROWS_AT_ONCE

    for begin in range(0, width, COLUMNS_AT_ONCE):
        end = min(begin + COLUMNS_AT_ONCE, width)
        for row in range(0, n_tiled_rows, ROWS_AT_ONCE):
            for group in range(n_groups):
                _add_four_rows(panel, groups[group], sums[group], row, begin, end)

    for row in range(n_tiled_rows, height):
        for group in range(n_groups):
            _add_one_row(panel, groups[group], sums[group], row)
    return sums


@njit(inline="always")
def _add_four_rows(
    panel: np.ndarray, vectors: np.ndarray, sums: np.ndarray, row: int, begin: int, end: int
) -> None:
    """Add the products of ``panel[row : row + 4, begin:end]`` and of its transpose to ``sums``."""
    diagonal_start = panel.shape[1] - len(panel)
    offset = (diagonal_start + row) * LANES
    x0 = load(vectors, offset)
    x1 = load(vectors, offset + LANES)
    x2 = load(vectors, offset + 2 * LANES)
    x3 = load(vectors, offset + 3 * LANES)
    y0 = y1 = y2 = y3 = broadcast(0.0)

    for column in range(begin, end):
        index = np.uint64(column)  # unsigned, so that numba does not test for a negative index
        a0 = float64(panel[row, index])
        a1 = float64(panel[row + 1, index])
        a2 = float64(panel[row + 2, index])
        a3 = float64(panel[row + 3, index])
        x = load(vectors, column * LANES)
        y0 += a0 * x
        y1 += a1 * x
        y2 += a2 * x
        y3 += a3 * x
        if column < diagonal_start:  # the diagonal block holds its own transpose
            y = load(sums, column * LANES)
            store(sums, column * LANES, y + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3)

    for y in (y0, y1, y2, y3):
        store(sums, offset, y + load(sums, offset))
        offset += LANES


@njit(inline="always")
def _add_one_row(panel: np.ndarray, vectors: np.ndarray, sums: np.ndarray, row: int) -> None:
    """Add the products of ``panel[row]`` and of its transpose to ``sums``."""
    diagonal_start = panel.shape[1] - len(panel)
    offset = (diagonal_start + row) * LANES
    x_row = load(vectors, offset)
    y_row = load(sums, offset)
    for column in range(panel.shape[1]):
        entry = float64(panel[row, column])
        y_row += entry * load(vectors, column * LANES)
        if column < diagonal_start:
            store(sums, column * LANES, load(sums, column * LANES) + entry * x_row)
    store(sums, offset, y_row)
