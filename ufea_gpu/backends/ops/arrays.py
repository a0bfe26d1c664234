"""Ops on whole arrays: summaries of their columns, and functions of their entries."""

from typing import NamedTuple

import numpy as np

from ..base import Array, Backend, to_host

# Odd multipliers of a 32-bit hash. They are below 2**31, so that the products fit in int64.
HASH_MULTIPLIERS = (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B)
HASH_SHIFT = 15
LOW_32_BITS = 0xFFFFFFFF
TINY = 1e-300  # added to a divisor that may be zero


class ColumnMoments(NamedTuple):
    """A summary of a table, on the host."""

    sums: np.ndarray  # of each column
    squares: np.ndarray  # the sum of squares of each column
    magnitude: float  # the largest absolute value; not finite if any value is not


class ArrayOps:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def column_moments(self, table: Array) -> ColumnMoments | None:
        """Summarise a float32 or float64 table in one pass, or return None if no kernel can."""
        return None

    def column_ranges(self, matrix: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's minimum and maximum, on the host. NaN propagates to both."""
        xp = self.backend.xp
        by_columns = self.backend.by_columns(matrix)
        return to_host(xp.min(by_columns, axis=0)), to_host(xp.max(by_columns, axis=0))

    def column_norms(self, matrix: Array) -> np.ndarray:
        """Return each column's Euclidean norm, on the host."""
        return np.sqrt(to_host(self.backend.dots(matrix, matrix, 0)))

    def noise(self, n_rows: int, n_columns: int, seed: int = 0) -> Array:
        """Return a matrix of pseudo-random values, uniform between -1 and 1.

        Each is a multiply-xorshift hash of its flat index plus ``seed``. So the values are the same
        on every backend, and none is copied from the host.
        """
        state = self.backend.arange(seed + 1, seed + 1 + n_rows * n_columns)
        for multiplier in HASH_MULTIPLIERS:
            state = (state * multiplier) & LOW_32_BITS
            state ^= state >> HASH_SHIFT
        values = self.backend.asarray(state, "float64") / 2**31 - 1
        return self.backend.xp.reshape(values, (n_rows, n_columns))

    def scaled_square(self, tile: Array, factor: float) -> None:
        """Replace each entry x of a row-major float32 or float64 tile by ``factor * x**2``."""
        tile *= tile
        tile *= factor

    def expm1(self, tile: Array, factor: float) -> Array:
        """Return ``exp(factor * tile) - 1`` for ``factor * tile <= 0``, overwriting ``tile``."""
        tile *= factor
        return self.backend.xp.expm1(tile, out=tile)
