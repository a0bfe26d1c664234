"""The ops as launches of the CUDA kernels. One whose kernel fails its proof stays portable."""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from math import ceil
from typing import Any

from ..base import Array, Backend, dtype_name
from ..csr import Csr
from ..ops import LONGEST_INSERTION, Ops, Pair, Recurrence, Ties
from . import paths, proofs
from .half_tiles import HalfTiles
from .launch import (
    C_TYPES,
    INSTANCES,
    PACK_BYTES,
    THREADS,
    WARP,
    Launcher,
    UnsoundKernelError,
    c_type,
    round_up,
)

STRESS_AXES = 4  # AXES in stress_step.cu
REFINED_RUN = 1024  # RUN in refine_distances.cu
PRODUCT_GROUP, STRESS_GROUP = 8, 4  # GROUP in triangle_pass.cu
MATMUL_TILE, MATMUL_PART = 64, 256  # TILE in matmul.cu, and the terms that one block adds
MOST_LAYERS = 65_535  # of a grid
POOLED_PARTS = 16  # by each thread at each level of an isotonic regression
SERIAL_COST = 1024  # values that the host pools while the GPU takes one more of each sorted run
RESIDENT_THREADS = 2**18  # about as many as fill a large GPU
CAPTURED_STEPS = 4  # in one graph, which is launched faster than they run


def or_portable(op: Callable[..., Any]) -> Callable[..., Any]:
    """Run the portable op if this one meets an unsound kernel, which is before it changes input."""

    @wraps(op)
    def guarded(self: Ops, *args: Any) -> Any:
        try:
            return op(self, *args)
        except UnsoundKernelError:
            if proofs.is_under_way():
                raise
        return getattr(Ops, op.__name__)(self, *args)

    return guarded


class CudaOps(Ops):
    def __init__(self, backend: Backend, launcher: Launcher) -> None:
        super().__init__(backend)
        self.launcher = launcher

    def launch(self, instance: str, n_threads: int, *args: Any, **shape: int) -> None:
        if instance not in INSTANCES:
            raise TypeError(f"There is no kernel {instance}.")
        if proofs.problem_with(self, instance):
            raise UnsoundKernelError(instance)
        self.launcher(instance, n_threads, *args, **shape)

    def _repays(self, n_rows: int) -> bool:
        return n_rows >= self.backend.plan.gpu_fused_from_rows

    def half_tiles(self, shape: tuple[int, int], *endings: str) -> HalfTiles | None:
        tiles = HalfTiles(self)
        if not (self._repays(shape[0]) and tiles.can_multiply(shape[1])):
            return None
        needed = [f"to_halves<{name}>" for name in C_TYPES.values()]
        needed += [f"pair_tiles<{ending}>" for ending in endings]
        return None if any(proofs.problem_with(self, instance) for instance in needed) else tiles

    @or_portable
    def column_moments(self, table: Array) -> Pair | None:
        if not self._repays(len(table)):
            return None
        backend, xp, (n_rows, width) = self.backend, self.backend.xp, table.shape
        parts = backend.empty((3, min(n_rows, ceil(RESIDENT_THREADS / width)), width))
        args = backend.contiguous(table), n_rows * width, (stride := parts.shape[1] * width), parts
        self.launch(f"column_moments<{c_type(table)}>", stride, *args)
        return backend.full(parts.shape[1], 1.0) @ parts[:2], xp.max(parts[2])

    @or_portable
    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, *kept = map(self.backend.contiguous, (tile, values, indices))
        args = (tile, *tile.shape, first_column, values.shape[1], *kept)
        self.launch(f"keep_smallest<{c_type(tile)}>", WARP * tile.shape[0], *args)
        for target, written in zip((values, indices), kept, strict=True):
            if written is not target:
                target[...] = written

    @or_portable
    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        listed = self.backend.asarray(listed, "int64")
        queries, rows, listed = map(self.backend.contiguous, (queries, rows, listed))
        n_queries, n_listed = listed.shape
        sums = self.backend.empty((n_queries, n_listed))
        args = (queries, rows, listed, n_queries, n_listed, rows.shape[1], sums)
        self.launch(f"difference_sums<{c_type(rows)}, {power}>", WARP * n_queries * n_listed, *args)
        return sums

    @or_portable
    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        args = (tile, *map(self.backend.contiguous, (limits, queries, rows)), *tile.shape)
        instance = f"refine_distances<{c_type(tile)}, {c_type(rows)}>"
        n_warps = tile.shape[0] * ceil(tile.shape[1] / REFINED_RUN)
        self.launch(instance, WARP * n_warps, *args, rows.shape[1])

    @or_portable
    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        return paths.PathSearch(self, graph, dtype).from_sources(sources, n_targets)

    @or_portable
    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        return paths.PathSearch(self, graph, dtype).lower_panels(panels)

    @or_portable
    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        backend, (n_points, n_axes) = self.backend, points.shape
        targets, points, anchor_axes = map(backend.contiguous, (targets, points, anchors.T))
        weights = None if weights is None else backend.contiguous(weights)
        stress, gradient = backend.empty(n_points), backend.empty((n_points, n_axes))
        args = (targets, weights, points, anchor_axes, *targets.shape, n_axes, stress, gradient)
        instance = f"stress_step<{c_type(targets)}, {str(weights is not None).lower()}>"
        self.launch(instance, WARP * n_points, *args, layers=ceil(n_axes / STRESS_AXES))
        return stress, gradient

    @or_portable
    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Read the lower triangle once, and compute each pair in the targets' type."""
        n_axes = points.shape[1]
        if weights is not None or n_axes >= STRESS_GROUP or not self._repays(len(points)):
            return super().pair_stress(targets, weights, points)
        sums = self._triangle_pass("Stress", STRESS_GROUP, [targets], points - points[0])
        return sums[:, -1].sum(), 2 * sums[:, :n_axes]

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        is_thin = block.shape[1] <= self.backend.plan.fused_product_vectors
        instance = f"triangle_pass<{C_TYPES[dtype]}, Product>"
        if not (is_thin and self._repays(len(block))) or proofs.problem_with(self, instance):
            return super().symmetric_product(panels, block, dtype)
        return self._triangle_pass("Product", PRODUCT_GROUP, panels, block)[:, : block.shape[1]]

    def _triangle_pass(self, use: str, group: int, panels: Iterable[Array], block: Array) -> Array:
        backend, xp, width = self.backend, self.backend.xp, round_up(block.shape[1], group)
        sums, vectors = backend.full((len(block), width), 0.0), None
        for panel in panels:
            (height, size), dtype = panel.shape, dtype_name(panel)
            if vectors is None:
                vectors = backend.full((len(block), width), 0.0, dtype)
                vectors[:, : block.shape[1]] = block
            each = PACK_BYTES // panel.dtype.itemsize  # a block takes 64 x 128 times so many
            by_row = backend.empty((ceil(size / (128 * each)), height, width), dtype)
            by_column = backend.empty((ceil(height / (64 * each)), size, width), dtype)
            args = backend.contiguous(panel), height, size, vectors, width, by_row, by_column
            instance, n_blocks = (
                f"triangle_pass<{c_type(panel)}, {use}>",
                len(by_row) * width // group,
            )
            self.launch(instance, THREADS * n_blocks, *args, layers=len(by_column))
            sums[size - height : size] += xp.sum(by_row, axis=0, dtype=xp.float64)
            sums[:size] += xp.sum(by_column, axis=0, dtype=xp.float64)
        return sums

    @or_portable
    def pair_lengths(self, points: Array, listed: Array) -> Array:
        points, listed = map(self.backend.contiguous, (points, listed))
        lengths, n_pairs = self.backend.empty(len(listed)), len(listed)
        self.launch("pair_lengths", n_pairs, points, points.shape[1], listed, n_pairs, lengths)
        return lengths

    @or_portable
    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        if ties.longest > LONGEST_INSERTION:
            return super().sort_ties(ties, distances, pairs, weights)
        n_tied = len(ties.places)
        return self.launch("sort_ties", n_tied, *ties[:2], n_tied, distances, pairs, weights)

    @or_portable
    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        backend, resolution = self.backend, len(points) * 2.0**-62  # so that no sum overflows
        points, *pairs = map(backend.contiguous, (points, listed, strengths))
        largest, steps = backend.full(1, 0.0), backend.full(tuple(points.shape), 0, "int64")
        args = points, points.shape[1], *pairs, len(listed), resolution, largest
        for sums in (None, steps):
            self.launch("pair_gradient", len(listed), *args, sums)
        return backend.asarray(steps, "float64") * (largest * resolution)

    @or_portable
    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        return self.sparse_product(matrix, block, step)

    def sparse_product(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Launch ``csr_matmul``, with nothing to fall back on."""
        backend, n_rows, width = self.backend, matrix.shape[0], block.shape[1]
        block, terms = backend.contiguous(block), (1.0, 0.0)
        current, result = None, backend.empty((n_rows, width)) if step is None else step.previous
        if step is not None:
            terms = float(step.scale), float(step.shift)
            current, result = backend.contiguous(step.current), backend.contiguous(result)
        addresses = (self.launcher.address(a) for a in (block, current, result) if a is not None)
        each = 1 if width % 2 or any(address % PACK_BYTES for address in addresses) else 2
        stored = matrix.indptr, matrix.indices, matrix.astype("float64").data
        args = *stored, block, n_rows, width, *terms, current, result
        self.launch(f"csr_matmul<{each}>", n_rows * width // each, *args)
        return result

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Replay a graph of many steps."""
        n_runs = count // CAPTURED_STEPS if count >= 4 * CAPTURED_STEPS else 0
        if n_runs:
            run = partial(super().repeat_steps, step, CAPTURED_STEPS)
            super().repeat_steps(self.backend.run_and_record(run), n_runs - 1)
        super().repeat_steps(step, count - n_runs * CAPTURED_STEPS)

    def matmul(self, left: Array, right: Array, is_transposed: bool) -> Array:
        """Multiply row-major float64 matrices, the second of which may be given transposed."""
        (n_rows, length), n_columns = left.shape, right.shape[not is_transposed]
        part = MATMUL_PART * ceil(length / MATMUL_PART / MOST_LAYERS)
        parts = self.backend.empty((ceil(length / part), n_rows, n_columns))
        n_blocks = ceil(n_rows / MATMUL_TILE) * ceil(n_columns / MATMUL_TILE)
        args = left, right, n_rows, n_columns, length, is_transposed, part, parts
        self.launch("matmul", 256 * n_blocks, *args, block=256, layers=len(parts))
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)

    @or_portable
    def orthonormalizer(self, gram: Array, least: float) -> Array:
        backend, size = self.backend, len(gram)
        if size > backend.plan.gpu_one_block_size:
            return super().orthonormalizer(gram, least)
        work = backend.contiguous(backend.xp.concat([gram, backend.eye(size)], axis=1))
        result = backend.full((size, size), 0.0)
        args = work, size, least, backend.empty(2 * size), result
        self.launch("orthonormalizer", THREADS, *args)
        return result

    @or_portable
    def polar(self, matrix: Array) -> Array:
        backend, size = self.backend, len(matrix)
        if size > backend.plan.gpu_one_block_size:
            return super().polar(matrix)
        result = backend.copy(matrix)
        n_threads = min(round_up(size * size, WARP), 1024)
        self.launch(
            "polar", n_threads, result, size, *backend.empty((2, size, size)), block=n_threads
        )
        return result

    @or_portable
    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        backend, xp, length = self.backend, self.backend.xp, len(values)
        if longest_run > max(SERIAL_COST, length / SERIAL_COST):  # one thread pools their overlap
            return super().isotonic(values, weights)
        means, other_ends, part_length = backend.copy(values), backend.arange(0, length), 1
        masses = backend.full(length, 1.0) if weights is None else backend.copy(weights)
        while part_length < length:
            args = means, masses, other_ends, length, part_length, POOLED_PARTS
            self.launch(
                "isotonic", ceil(length / (part_length := part_length * POOLED_PARTS)), *args
            )
        blocks = xp.cumulative_sum(masses > 0, dtype=xp.int64)
        return means[xp.searchsorted(blocks, blocks)]
