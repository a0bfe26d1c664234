"""Distances between listed pairs of rows, by direct differences."""

import numpy as np

from .jit import kernel


@kernel(fastmath={"reassoc", "contract"})
def difference_sums(
    queries: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    power: int,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        for j in range(listed.shape[1]):
            query, row, total = queries[i], rows[listed[i, j]], 0.0
            for column in range(len(row)):
                gap = np.float64(query[column]) - np.float64(row[column])
                total += abs(gap) if power == 1 else gap * gap
            sums[i, j] = total
