"""MDS's stress, isotonic regression, and the vector algebra of L-BFGS, as CUDA kernels."""

from math import ceil
from typing import NamedTuple

import numpy as np

from ..base import Array, dtype_name, to_host
from ..ops import LONGEST_INSERTION, Pair, Ties
from .kernel_ops import KernelOps, or_portable
from .launch import WARP_SIZE, block_size_for, c_type, kernel_constant
from .triangle import MAX_STRESS_AXES, TrianglePass

GRADIENT_AXES = kernel_constant("point_stress.cuh", "GRADIENT_AXES")
LBFGS_THREADS = kernel_constant("lbfgs_products.cu", "MAX_THREADS")
POOLING_TILE = kernel_constant("pool_tiles.cu", "TILE")
POOLING_THREADS = 256
MERGE_FAN_IN = 16  # parts that one thread of isotonic.cu merges
# Where two sorted runs overlap, one GPU thread pools their values in turn. Each value then costs as
# much as this many do in the portable op.
SERIAL_COST = 1024


class Pools(NamedTuple):
    """Runs of a sequence that share a fitted level. At the start, each value is its own pool."""

    means: Array
    weights: Array | None  # None if all are 1
    ends: Array | None  # the index after each pool's last value; None at the start


class CudaStressOps(KernelOps):
    @or_portable
    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        backend = self.backend
        targets = backend.contiguous(targets)
        points = backend.contiguous(points)
        anchor_axes = backend.contiguous(anchors.T)
        weights = self._contiguous_or_none(weights)
        n_points, n_axes = points.shape

        stress = backend.empty(n_points)
        gradient = backend.empty((n_points, n_axes))
        args = (targets, weights, points, anchor_axes, *targets.shape, n_axes, stress, gradient)
        instance = f"stress_step<{c_type(targets)}>"
        self.launch(instance, WARP_SIZE * n_points, *args, layers=ceil(n_axes / GRADIENT_AXES))
        return stress, gradient

    @or_portable
    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Where possible, read only the lower triangle, and compute in the targets' type."""
        n_points, n_axes = points.shape
        if weights is None and n_axes <= MAX_STRESS_AXES and self._is_worth_fusing(n_points):
            return TrianglePass(self, "Stress", dtype_name(targets)).stress(targets, points)
        return super().pair_stress(targets, weights, points)

    @or_portable
    def pair_lengths(self, points: Array, listed: Array) -> Array:
        points = self.backend.contiguous(points)
        listed = self.backend.contiguous(listed)
        n_pairs = len(listed)
        lengths = self.backend.empty(n_pairs)
        self.launch("pair_lengths", n_pairs, points, points.shape[1], listed, n_pairs, lengths)
        return lengths

    @or_portable
    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        if ties.longest > LONGEST_INSERTION:
            super().sort_ties(ties, distances, pairs, weights)
            return
        n_tied = len(ties.places)
        args = (ties.places, ties.groups, n_tied, distances, pairs, weights)
        self.launch("sort_ties", n_tied, *args)

    @or_portable
    def ordinal_strengths(
        self, errors: Array, distances: Array, weights: Array | None, share: float
    ) -> None:
        n_pairs = len(errors)
        self.launch("ordinal_strengths", n_pairs, distances, weights, share, n_pairs, errors)

    @or_portable
    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        """Sum in fixed point, so that the order of the atomic additions does not matter."""
        backend = self.backend
        points = backend.contiguous(points)
        listed = backend.contiguous(listed)
        strengths = backend.contiguous(strengths)
        n_points, n_axes = points.shape
        n_pairs = len(listed)
        resolution = n_points * 2.0**-62  # so that a sum of n_points forces fits an int64

        # The first launch finds the largest force, and the second adds the forces.
        largest = backend.full(1, 0.0)
        sums = backend.full((n_points, n_axes), 0, "int64")
        args = (points, n_axes, listed, strengths, n_pairs, resolution, largest)
        self.launch("pair_gradient", n_pairs, *args, None)
        self.launch("pair_gradient", n_pairs, *args, sums)
        return backend.asarray(sums, "float64") * (largest * resolution)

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
        n_slots = len(secants) // 2
        size = secants.shape[1]
        move = backend.empty(tuple(point.shape))
        moved = backend.empty(tuple(point.shape))
        inputs = (
            secants,
            backend.asarray(coefficients),
            backend.contiguous(gradient),
            backend.contiguous(preconditioner),
            backend.contiguous(point),
        )
        self.launch("lbfgs_move", size, *inputs, n_slots, size, move, moved)
        return move, moved

    @or_portable
    def lbfgs_products(
        self, secants: Array, slot: int, move: Array, gradients: Pair, preconditioner: Array
    ) -> np.ndarray:
        backend = self.backend
        n_slots = len(secants) // 2
        size = secants.shape[1]
        products = backend.empty((2 * n_slots + 1, 2))
        vectors = [backend.contiguous(vector) for vector in (move, *gradients, preconditioner)]

        block = block_size_for(size, LBFGS_THREADS)
        args = (*vectors, slot, n_slots, size, secants, products)
        self.launch("lbfgs_products", block * len(products), *args, block=block)
        return to_host(products)

    @or_portable
    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Pool adjacent violators within tiles, repeatedly, and then merge across the tiles."""
        length = len(values)
        if longest_run > max(SERIAL_COST, length / SERIAL_COST):
            return super().isotonic(values, weights)

        weights = self._contiguous_or_none(weights)
        pools = Pools(means=self.backend.contiguous(values), weights=weights, ends=None)
        while True:
            n_before = len(pools.means)
            pools = self._pool_within_tiles(pools)
            n_after = len(pools.means)
            if n_after <= 2 * POOLING_TILE or n_after >= n_before / 2:  # few, or shrinking slowly
                break

        was_one_tile = n_before <= POOLING_TILE
        levels = pools.means if was_one_tile else self._merge_across_tiles(pools)
        fitted = self.backend.empty(length)
        self.launch("repeat_levels", length, levels, pools.ends, len(levels), length, fitted)
        return fitted

    def _pool_within_tiles(self, pools: Pools) -> Pools:
        """Return the pools of the isotonic regression of each tile of ``pools``, joined."""
        backend = self.backend
        length = len(pools.means)
        n_tiles = ceil(length / POOLING_TILE)

        def launch(*args: Array | None) -> None:
            n_threads = POOLING_THREADS * n_tiles
            self.launch("pool_tiles", n_threads, *pools, length, *args, block=POOLING_THREADS)

        # The first launch counts each tile's pools, and the second lists them.
        counts = backend.empty(n_tiles + 1, "int64")
        launch(counts, None, None, None, None)
        offsets = backend.cumulative_count(counts)
        n_pools = int(offsets[-1])

        merged = Pools(
            means=backend.empty(n_pools),
            weights=backend.empty(n_pools),
            ends=backend.empty(n_pools, "int64"),
        )
        launch(None, offsets, *merged)
        return merged

    def _merge_across_tiles(self, pools: Pools) -> Array:
        """Return the fitted level of each of ``pools``, whose means and weights are overwritten."""
        assert pools.weights is not None
        backend = self.backend
        length = len(pools.means)
        other_ends = backend.arange(0, length)
        part_length = 1
        while part_length < length:
            merged_length = part_length * MERGE_FAN_IN
            args = (pools.means, pools.weights, other_ends, length, part_length, MERGE_FAN_IN)
            self.launch("isotonic", ceil(length / merged_length), *args)
            part_length = merged_length

        # Only the first member of a merged pool still has a weight, and holds its mean.
        labels = backend.cumulative_count(pools.weights > 0)
        first_members = backend.xp.searchsorted(labels, labels)
        return pools.means[first_members]
