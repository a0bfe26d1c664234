"""Distances between listed pairs of rows, by direct differences."""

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
            sums[i, j] = _power_sum(queries[i], rows[listed[i, j]], power)


@kernel(fastmath={"reassoc", "contract"})
def refine_distances(
    tile: np.ndarray,
    limits: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        for begin in range(0, tile.shape[1], RUN):
            run, limit, hits = tile[i, begin : begin + RUN], limits[i], False
            for j in range(len(run)):
                hits |= run[j] <= limit
            for j in range(len(run) if hits else 0):
                if run[j] <= limit:
                    run[j] = _power_sum(queries[i], rows[begin + j], 2)
