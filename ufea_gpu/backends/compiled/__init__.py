"""The hot loops as numba kernels on all cores, for NumPy arrays and CPU tensors."""

from __future__ import annotations

import numpy as np

from ..base import Array
from ..loops import Csr, Loops, Recurrence
from . import differences, paths, smallest, sparse_product, stress
from ..threads import in_parallel


class CompiledLoops(Loops):
    """Each kernel takes its arrays and then a range of rows, which are shared among threads."""

    def _view(self, array: Array) -> np.ndarray:
        return np.ascontiguousarray(self.backend.to_host(array))

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, values, indices = map(self.backend.to_host, (tile, values, indices))
        # A transposed tile is scanned in the order in which it is stored.
        kernel, stored = (
            (smallest.scan_rows, tile)
            if tile.flags.c_contiguous
            else (smallest.scan_columns, tile.T)
        )
        args = (self._view(stored), first_column, values, indices)
        in_parallel(kernel, args, len(tile), tile.size)

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        sums = np.empty(tuple(listed.shape))
        args = (self._view(queries), self._view(rows), self._view(listed), power, sums)
        in_parallel(differences.difference_sums, args, len(sums), sums.size * rows.shape[1])
        return self.backend.asarray(sums)

    def shortest_paths(self, graph: Csr, sources: np.ndarray, n_targets: int) -> Array:
        distances = np.empty((len(sources), n_targets))
        args = (*map(self._view, graph.arrays), sources.astype(np.int64), distances)
        n_groups = -(-len(sources) // paths.LANES)
        in_parallel(paths.search_groups, args, n_groups, len(sources) * graph.host.nnz)
        return self.backend.asarray(distances)

    def stress_step(
        self, targets: Array, weights: Array | None, points: Array, anchors: Array
    ) -> tuple[Array, Array]:
        totals, gradient = np.empty(len(points)), np.empty(tuple(points.shape))
        args = (
            self._view(targets),
            None if weights is None else self._view(weights),
            self._view(points),
            self._view(anchors.T),
            totals,
            gradient,
        )
        in_parallel(stress.stress_step, args, len(points), 4 * gradient.size * len(anchors))
        return self.backend.asarray(totals), self.backend.asarray(gradient)

    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        n_rows, width = matrix.host.shape[0], block.shape[1]
        if step is None:
            result = np.empty((n_rows, width))
            terms: tuple = (1.0, 0.0, None)
        else:
            result = self._view(step.previous)
            terms = (float(step.scale), float(step.shift), self._view(step.current))
        args = (*map(self._view, matrix.arrays), self._view(block), *terms, result)
        in_parallel(sparse_product.csr_matmul, args, n_rows, matrix.host.nnz * width)
        return self.backend.asarray(result)
