"""The ops as launches of the CUDA kernels, on CuPy arrays or torch tensors."""

from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from .base import Array, Backend
from .csr import Csr
from .ops import Ops, Pair, Recurrence

FLOATS, FLAGS = ("double", "float"), ("false", "true")
# Nothing else can be launched, so the tests that compile these compile everything.
INSTANCES = (
    *("isotonic", "orthonormalizer", "polar", "shortest_paths"),
    *(f"csr_matmul<{recurs}>" for recurs in FLAGS),
    *(f"difference_sums<{rows}, {power}>" for rows in FLOATS for power in (1, 2)),
    *(f"keep_smallest<{tile}>" for tile in FLOATS),
    *(f"refine_distances<{tile}, {rows}>" for tile in FLOATS for rows in FLOATS),
    *(f"stress_step<{targets}, {weighted}>" for targets in FLOATS for weighted in FLAGS),
)
COMPILE_OPTIONS = ("--std=c++17",)  # CuPy adds -ftz=true: float32 subnormals count as zero
THREADS = 128
WARP = 32
STRESS_AXES = 4  # AXES in stress_step.cu
REFINED_RUN = 1024  # RUN in refine_distances.cu
POOLED_PARTS = 16  # by each thread at each level of an isotonic regression


def kernel_source(instance: str) -> str:
    """Read the source of a kernel such as ``keep_smallest<float>``."""
    package = Path(__file__).parents[1]
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"
    return (folder / f"{instance.partition('<')[0]}.cu").read_text(encoding="utf-8")


def _arrays(matrix: Csr) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.astype("float64").data


class CudaOps(Ops):
    """Kernels launched by a CuPy backend, given how to find an array's memory and its stream."""

    def __init__(self, backend: Backend, cupy: Any, address: Callable, stream: Callable) -> None:
        super().__init__(backend)
        self._launcher, self._address, self._stream = cupy, address, stream

    def _launch(self, instance: str, n_threads: int, *args: Any, layers: int = 1) -> None:
        """Launch on row-major arrays, Python ints as long long and floats as double."""
        if instance not in INSTANCES:
            raise TypeError(f"There is no kernel {instance}.")
        if n_threads:
            packed = tuple(self._pack(arg) for arg in args)
            grid = (ceil(n_threads / THREADS), layers)
            self._launcher.launch(instance, grid, THREADS, packed, self._stream())

    def _pack(self, arg: Any) -> np.generic:
        if isinstance(arg, int | np.integer):
            return np.int64(arg)
        if isinstance(arg, float):
            return np.float64(arg)
        return np.uint64(0 if arg is None else self._address(arg))

    def _c_type(self, array: Array) -> str:
        if array.dtype == self.backend.xp.float32:
            return "float"
        return "double" if array.dtype == self.backend.xp.float64 else str(array.dtype)

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, *kept = map(self.backend.contiguous, (tile, values, indices))
        args = (tile, *tile.shape, first_column, values.shape[1], *kept)
        self._launch(f"keep_smallest<{self._c_type(tile)}>", WARP * tile.shape[0], *args)
        for target, written in zip((values, indices), kept, strict=True):
            if written is not target:
                target[...] = written

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        listed = self.backend.asarray(listed, "int64")
        queries, rows, listed = map(self.backend.contiguous, (queries, rows, listed))
        n_queries, n_listed = listed.shape
        sums = self.backend.empty((n_queries, n_listed))
        args = (queries, rows, listed, n_queries, n_listed, rows.shape[1], sums)
        instance = f"difference_sums<{self._c_type(rows)}, {power}>"
        self._launch(instance, WARP * n_queries * n_listed, *args)
        return sums

    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        args = (tile, *map(self.backend.contiguous, (limits, queries, rows)), *tile.shape)
        instance = f"refine_distances<{self._c_type(tile)}, {self._c_type(rows)}>"
        n_warps = tile.shape[0] * ceil(tile.shape[1] / REFINED_RUN)
        self._launch(instance, WARP * n_warps, *args, rows.shape[1])

    def shortest_paths(self, graph: Csr, sources: Array, n_targets: int) -> Array:
        backend, n_vertices = self.backend, graph.shape[0]
        starts = backend.contiguous(backend.asarray(sources, "int64"))
        args = (*_arrays(graph), n_vertices, starts, len(sources))
        distances = backend.empty((len(sources), n_vertices))
        affordable = int(backend.plan.gpu_path_share * backend.free_memory()) // (12 * n_vertices)
        n_blocks = min(len(sources), backend.plan.gpu_path_blocks, max(affordable, 1))
        scratch = backend.empty((n_blocks, 3, n_vertices), "int32")
        self._launch("shortest_paths", THREADS * n_blocks, *args, scratch, distances)
        return backend.contiguous(distances[:, :n_targets])

    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        backend, (n_points, n_axes) = self.backend, points.shape
        targets, points, anchor_axes = map(backend.contiguous, (targets, points, anchors.T))
        weights = None if weights is None else backend.contiguous(weights)
        stress, gradient = backend.empty(n_points), backend.empty((n_points, n_axes))
        args = (targets, weights, points, anchor_axes, *targets.shape, n_axes, stress, gradient)
        instance = f"stress_step<{self._c_type(targets)}, {FLAGS[weights is not None]}>"
        self._launch(instance, WARP * n_points, *args, layers=ceil(n_axes / STRESS_AXES))
        return stress, gradient

    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        backend, n_rows, width = self.backend, matrix.shape[0], block.shape[1]
        if step is None:
            instance, result = "csr_matmul<false>", backend.empty((n_rows, width))
            terms: tuple = (1.0, 0.0, None)
        else:
            instance, result = "csr_matmul<true>", backend.contiguous(step.previous)
            terms = (float(step.scale), float(step.shift), backend.contiguous(step.current))
        args = (*_arrays(matrix), backend.contiguous(block), n_rows, width, *terms, result)
        self._launch(instance, n_rows * width, *args)
        return result

    def orthonormalizer(self, gram: Array, least: float) -> Array:
        backend, size = self.backend, len(gram)
        work = backend.contiguous(backend.xp.concat([gram, backend.eye(size)], axis=1))
        result = backend.full((size, size), 0.0)
        self._launch("orthonormalizer", THREADS, work, size, least, backend.empty(2 * size), result)
        return result

    def polar(self, matrix: Array) -> Array:
        backend, xp, size = self.backend, self.backend.xp, len(matrix)
        result = backend.contiguous(matrix / xp.sqrt(xp.sum(matrix * matrix)))
        self._launch("polar", THREADS, result, size, *backend.empty((2, size, size)))
        return result

    def isotonic(self, values: Array, weights: Array | None) -> Array:
        backend, xp, length = self.backend, self.backend.xp, len(values)
        means, places = backend.copy(values), backend.arange(0, length)
        masses = backend.full(length, 1.0) if weights is None else backend.copy(weights)
        ends, counts, part_length = places + 1, None, 1
        while counts is None or len(counts) > 1:
            pooled = backend.empty(ceil(length / (part_length * POOLED_PARTS)), "int64")
            args = (means, masses, ends, length, part_length, POOLED_PARTS, counts, pooled)
            self._launch("isotonic", len(pooled), *args)
            counts, part_length = pooled, part_length * POOLED_PARTS
        return means[xp.searchsorted(xp.where(places < counts, ends, length), places, side="right")]
