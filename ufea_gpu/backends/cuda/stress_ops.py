"""MDS's stress, isotonic regression, and the sums of L-BFGS, as CUDA kernels."""

from math import ceil
from typing import NamedTuple

import numpy as np

from ..base import Array, dtype_name, to_host
from ..ops import LONGEST_INSERTION, Pair, Ties
from .kernel_ops import KernelOps, or_portable
from .launch import WARP, c_type, threads_to_loop
from .triangle import GROUPS, TrianglePass

STRESS_AXES = 4  # AXES in point_stress.cuh
POOLED_TILE = 2048  # TILE in pool_tiles.cu
POOLING_THREADS = 256
POOLED_PARTS = 16  # by each thread at each level of isotonic.cu
SERIAL_COST = 1024  # values that the host pools while the GPU takes one more of each sorted run


class Blocks(NamedTuple):
    """Runs of a sequence that are pooled. If masses and ends are None, each value is a run."""

    means: Array
    masses: Array
    ends: Array


class CudaStressOps(KernelOps):
    @or_portable
    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        backend = self.backend
        n_points, n_axes = points.shape
        targets, points, anchor_axes = map(backend.contiguous, (targets, points, anchors.T))
        weights = None if weights is None else backend.contiguous(weights)
        stress = backend.empty(n_points)
        gradient = backend.empty((n_points, n_axes))
        args = (targets, weights, points, anchor_axes, *targets.shape, n_axes, stress, gradient)
        instance = f"stress_step<{c_type(targets)}>"
        self.launch(instance, WARP * n_points, *args, layers=ceil(n_axes / STRESS_AXES))
        return stress, gradient

    @or_portable
    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Read the lower triangle once, and compute each pair in the targets' type."""
        has_few_axes = points.shape[1] < GROUPS["Stress"]
        if weights is None and has_few_axes and self._repays(len(points)):
            return TrianglePass(self, "Stress", dtype_name(targets)).stress(targets, points)
        return super().pair_stress(targets, weights, points)

    @or_portable
    def pair_lengths(self, points: Array, listed: Array) -> Array:
        points, listed = map(self.backend.contiguous, (points, listed))
        lengths = self.backend.empty(len(listed))
        n_pairs = len(listed)
        self.launch("pair_lengths", n_pairs, points, points.shape[1], listed, n_pairs, lengths)
        return lengths

    @or_portable
    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        if ties.longest > LONGEST_INSERTION:
            return super().sort_ties(ties, distances, pairs, weights)
        n_tied = len(ties.places)
        return self.launch("sort_ties", n_tied, *ties[:2], n_tied, distances, pairs, weights)

    @or_portable
    def ordinal_strengths(
        self, errors: Array, distances: Array, weights: Array | None, share: float
    ) -> None:
        self.launch(
            "ordinal_strengths", len(errors), distances, weights, share, len(errors), errors
        )

    @or_portable
    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        backend = self.backend
        resolution = len(points) * 2.0**-62  # so that no sum overflows
        points, *pairs = map(backend.contiguous, (points, listed, strengths))
        largest = backend.full(1, 0.0)
        steps = backend.full(tuple(points.shape), 0, "int64")
        args = points, points.shape[1], *pairs, len(listed), resolution, largest
        for sums in (None, steps):
            self.launch("pair_gradient", len(listed), *args, sums)
        return backend.asarray(steps, "float64") * (largest * resolution)

    @or_portable
    def lbfgs_move(
        self,
        secants: Array,
        coefficients: np.ndarray,
        gradient: Array,
        preconditioner: Array,
        point: Array,
    ) -> Pair:
        backend = self.backend
        size = secants.shape[1]
        move = backend.empty(tuple(point.shape))
        moved = backend.empty(tuple(point.shape))
        vectors = map(backend.contiguous, (gradient, preconditioner, point))
        args = secants, backend.asarray(coefficients), *vectors, len(secants) // 2, size
        self.launch("lbfgs_move", size, *args, move, moved)
        return move, moved

    @or_portable
    def lbfgs_products(
        self, secants: Array, slot: int, move: Array, gradients: Pair, preconditioner: Array
    ) -> np.ndarray:
        products = self.backend.empty((len(secants) + 1, 2))
        n_threads = threads_to_loop(secants.shape[1], 1024)
        vectors = map(self.backend.contiguous, (move, *gradients, preconditioner))
        args = *vectors, slot, len(secants) // 2, secants.shape[1], secants, products
        self.launch("lbfgs_products", n_threads * len(products), *args, block=n_threads)
        return to_host(products)

    @or_portable
    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Pool within tiles for as long as that shrinks the sequence, and then across them."""
        length = len(values)
        if longest_run > max(SERIAL_COST, length / SERIAL_COST):  # one thread pools their overlap
            return super().isotonic(values, weights)
        weights = None if weights is None else self.backend.contiguous(weights)
        blocks = Blocks(self.backend.contiguous(values), weights, None)
        while True:
            n_before = len(blocks.means)
            blocks = self._pooled_in_tiles(blocks)
            if not 2 * POOLED_TILE < len(blocks.means) < n_before / 2:
                break
        levels = blocks.means if n_before <= POOLED_TILE else self._levels(blocks)
        fitted = self.backend.empty(length)
        self.launch("repeat_levels", length, levels, blocks.ends, len(levels), length, fitted)
        return fitted

    def _pooled_in_tiles(self, blocks: Blocks) -> Blocks:
        backend = self.backend
        length = len(blocks.means)
        n_tiles = ceil(length / POOLED_TILE)
        launch = "pool_tiles", POOLING_THREADS * n_tiles, *blocks, length
        counts = backend.empty(n_tiles + 1, "int64")
        self.launch(*launch, counts, None, None, None, None, block=POOLING_THREADS)
        offsets = backend.running_count(counts)
        n_blocks = int(offsets[-1])
        pooled = Blocks(
            means=backend.empty(n_blocks),
            masses=backend.empty(n_blocks),
            ends=backend.empty(n_blocks, "int64"),
        )
        self.launch(*launch, None, offsets, *pooled, block=POOLING_THREADS)
        return pooled

    def _levels(self, blocks: Blocks) -> Array:
        """Pool the blocks in place, and give each its fitted value."""
        backend = self.backend
        length = len(blocks.means)
        other_ends = backend.arange(0, length)
        part_length = 1
        while part_length < length:
            args = blocks.means, blocks.masses, other_ends, length, part_length, POOLED_PARTS
            part_length *= POOLED_PARTS
            self.launch("isotonic", ceil(length / part_length), *args)
        numbers = backend.running_count(blocks.masses > 0)
        return blocks.means[backend.xp.searchsorted(numbers, numbers)]
