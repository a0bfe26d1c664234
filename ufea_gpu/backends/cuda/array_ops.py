"""Summaries of columns, and functions of entries, as CUDA kernels."""

from math import ceil

import numpy as np

from ..base import Array, to_host
from ..ops import ColumnMoments
from .kernel_ops import KernelOps, or_portable
from .launch import WARP, c_type

SUMMARY_THREADS = 256  # BLOCK in column_summary.cu
SUMMARY_BLOCKS = 512  # enough to fill a large GPU, and few enough for the host to combine
SUMMARY_ROWS = 16  # of a thread, at least
SQUARED_EACH = 8  # EACH in scaled_square.cu


class CudaArrayOps(KernelOps):
    def _column_summary(self, table: Array) -> np.ndarray:
        """Stack the columns' sums, sums of squares, lowest and highest values, on the host."""
        n_rows, width = table.shape
        lanes = min(max(width, 1), WARP)
        n_groups = ceil(width / lanes)
        rows_per_block = SUMMARY_THREADS // lanes * SUMMARY_ROWS
        n_parts = max(1, min(n_rows // rows_per_block, SUMMARY_BLOCKS // max(n_groups, 1)))
        on_device = self.backend.empty((n_parts, 4, width))
        self.launch(
            f"column_summary<{c_type(table)}>",
            n_groups * SUMMARY_THREADS,
            *(self.backend.contiguous(table), n_rows, width, lanes, on_device),
            block=SUMMARY_THREADS,
            layers=n_parts,
        )
        parts = to_host(on_device)
        summary = parts.sum(axis=0)
        summary[2] = parts[:, 2].min(axis=0)
        summary[3] = parts[:, 3].max(axis=0)
        summary[2:, np.isnan(summary[1])] = np.nan
        return summary

    @or_portable
    def column_moments(self, table: Array) -> ColumnMoments | None:
        summary = self._column_summary(table)
        return ColumnMoments(summary[0], summary[1], float(np.abs(summary[2:]).max()))

    @or_portable
    def column_ranges(self, matrix: Array) -> tuple[np.ndarray, np.ndarray]:
        summary = self._column_summary(matrix)
        return summary[2], summary[3]

    @or_portable
    def column_lengths(self, matrix: Array) -> np.ndarray:
        return np.sqrt(self._column_summary(matrix)[1])

    @or_portable
    def noise(self, n_rows: int, n_columns: int, seed: int = 0) -> Array:
        block = self.backend.empty((n_rows, n_columns))
        self.launch("noise", n_rows * n_columns, seed + 1, n_rows * n_columns, block)
        return block

    @or_portable
    def scaled_square(self, tile: Array, factor: float) -> None:
        length = tile.shape[0] * tile.shape[1]
        instance = f"scaled_square<{c_type(tile)}>"
        self.launch(instance, ceil(length / SQUARED_EACH), tile, length, float(factor))
