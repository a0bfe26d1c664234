"""Column statistics and elementwise functions, as CUDA kernels."""

from math import ceil
from typing import NamedTuple

import numpy as np

from ..base import Array, to_host
from ..ops import ColumnMoments
from .kernel_ops import KernelOps, or_portable
from .launch import WARP_SIZE, c_type, kernel_constant

SUMMARY_THREADS = kernel_constant("column_summary.cu", "THREADS")
SUMMARY_BLOCKS = 512  # enough to fill a large GPU, and few enough for the host to combine
MIN_ROWS_PER_THREAD = 16
SQUARES_PER_THREAD = kernel_constant("scaled_square.cu", "PER_THREAD")


class ColumnSummary(NamedTuple):
    """Statistics of each column, on the host. All are NaN for a column that holds a NaN."""

    sums: np.ndarray
    squares: np.ndarray  # summed
    minima: np.ndarray
    maxima: np.ndarray


class CudaArrayOps(KernelOps):
    @or_portable
    def column_moments(self, table: Array) -> ColumnMoments | None:
        summary = self._column_summary(table)
        magnitude = float(np.abs([summary.minima, summary.maxima]).max())
        return ColumnMoments(sums=summary.sums, squares=summary.squares, magnitude=magnitude)

    @or_portable
    def column_ranges(self, matrix: Array) -> tuple[np.ndarray, np.ndarray]:
        summary = self._column_summary(matrix)
        return summary.minima, summary.maxima

    @or_portable
    def column_norms(self, matrix: Array) -> np.ndarray:
        return np.sqrt(self._column_summary(matrix).squares)

    def _column_summary(self, table: Array) -> ColumnSummary:
        """Summarise shares of the rows on the GPU, and combine those parts on the host."""
        n_rows, width = table.shape
        block_columns = min(max(width, 1), WARP_SIZE)
        n_column_blocks = ceil(width / block_columns)
        min_rows_per_part = SUMMARY_THREADS // block_columns * MIN_ROWS_PER_THREAD
        max_parts = SUMMARY_BLOCKS // max(n_column_blocks, 1)
        n_parts = max(1, min(n_rows // min_rows_per_part, max_parts))

        device_parts = self.backend.empty((n_parts, 4, width))
        self.launch(
            f"column_summary<{c_type(table)}>",
            n_column_blocks * SUMMARY_THREADS,
            self.backend.contiguous(table),
            n_rows,
            width,
            block_columns,
            device_parts,
            block=SUMMARY_THREADS,
            layers=n_parts,
        )
        parts = to_host(device_parts)

        sums, squares = parts.sum(axis=0)[:2]
        minima = parts[:, 2].min(axis=0)
        maxima = parts[:, 3].max(axis=0)
        has_nan = np.isnan(squares)  # which the kernel's fmin and fmax skip
        minima[has_nan] = np.nan
        maxima[has_nan] = np.nan
        return ColumnSummary(sums=sums, squares=squares, minima=minima, maxima=maxima)

    @or_portable
    def noise(self, n_rows: int, n_columns: int, seed: int = 0) -> Array:
        block = self.backend.empty((n_rows, n_columns))
        length = n_rows * n_columns
        self.launch("noise", length, seed + 1, length, block)
        return block

    @or_portable
    def scaled_square(self, tile: Array, factor: float) -> None:
        length = tile.shape[0] * tile.shape[1]
        n_threads = ceil(length / SQUARES_PER_THREAD)
        self.launch(f"scaled_square<{c_type(tile)}>", n_threads, tile, length, float(factor))
