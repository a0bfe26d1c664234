"""Ops on whole arrays: summaries of their columns, and functions of their entries."""

from typing import NamedTuple

import numpy as np

from ..base import Array, Backend, to_host


class ColumnMoments(NamedTuple):
    """Each column's sum and sum of squares, on the host; and the table's largest absolute value."""

    sums: np.ndarray
    squares: np.ndarray
    magnitude: float  # not finite if any value is not


class ArrayOps:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def column_moments(self, table: Array) -> ColumnMoments | None:
        """Summarise a float32 or float64 table, if one pass can do it all."""
        return None

    def column_ranges(self, matrix: Array) -> tuple[np.ndarray, np.ndarray]:
        """Bring each column's lowest and highest value to the host. NaN counts as both."""
        xp = self.backend.xp
        by_columns = self.backend.by_columns(matrix)
        return to_host(xp.min(by_columns, axis=0)), to_host(xp.max(by_columns, axis=0))

    def column_lengths(self, matrix: Array) -> np.ndarray:
        """Bring each column's Euclidean length to the host."""
        return np.sqrt(to_host(self.backend.dots(matrix, matrix, 0)))

    def noise(self, n_rows: int, n_columns: int, seed: int = 0) -> Array:
        """Hash the positions of a block into (-1, 1): the same on every backend, with no upload."""
        state = self.backend.arange(seed + 1, seed + 1 + n_rows * n_columns)
        for factor in (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B):
            state = state * factor & 0xFFFFFFFF
            state ^= state >> 15
        values = self.backend.asarray(state, "float64") / 2**31 - 1
        return self.backend.xp.reshape(values, (n_rows, n_columns))

    def scaled_square(self, tile: Array, factor: float) -> None:
        """Replace each entry x of a row-major float32 or float64 tile by ``factor * x**2``."""
        tile *= tile
        tile *= factor

    def expm1(self, tile: Array, factor: float) -> Array:
        """Compute ``exp(factor * tile) - 1`` where that is at most 0, in the tile."""
        tile *= factor
        return self.backend.xp.expm1(tile, out=tile)
