"""Launches of ``triangle_pass.cu``, which reads the lower triangle of a symmetric matrix once.

The matrix comes as panels: blocks of consecutive rows, each cut off after its diagonal block. A
band is a list of consecutive panels that one launch reads.
"""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import NamedTuple

from ..base import Array
from .kernel_ops import KernelOps
from .launch import C_TYPES, WARP_SIZE, kernel_constant, pack_size, round_up

TILE_ROW_PACKS = kernel_constant("triangle_tiles.cuh", "TILE_ROW_PACKS")
TILE_THREADS = kernel_constant("triangle_tiles.cuh", "TILE_THREADS")
# For each operation, the sums that one block computes for a point.
GROUP_SIZES = {
    "Product": kernel_constant("triangle_pass.cu", "PRODUCT_GROUP"),
    "Stress": kernel_constant("triangle_pass.cu", "STRESS_GROUP"),
}
MAX_STRESS_AXES = GROUP_SIZES["Stress"] - 1  # the last sum is the stress
# The most rows that a thread reads at a time. They must lie in one panel.
MAX_BATCH = WARP_SIZE // min(GROUP_SIZES.values())


class Instances(NamedTuple):
    """The three kernels of a pass, in the order of their launches."""

    pack_vectors: str
    triangle_pass: str
    sum_parts: str


class TrianglePass(NamedTuple):
    """One operation of the kernel, on panels of one type."""

    ops: KernelOps
    operation: str  # "Product" or "Stress"
    dtype: str

    @property
    def instances(self) -> Instances:
        T = C_TYPES[self.dtype]
        return Instances(
            pack_vectors=f"pack_vectors<{T}>",
            triangle_pass=f"triangle_pass<{T}, {self.operation}>",
            sum_parts=f"sum_parts<{T}>",
        )

    def product(self, panels: Iterable[Array], block: Array) -> Array:
        """Return the matrix times ``block``, in float64."""
        vectors = self._pack(block, is_shifted=False)
        return self._sums(panels, vectors, n_kept=block.shape[1], factor=1.0, last_sums=None)

    def stress(self, panel: Array, points: Array) -> tuple[Array, Array]:
        """Return the stress, and its gradient, over the pairs that have a target in ``panel``.

        ``panel`` holds the last rows of the matrix of target distances, or all of them.
        """
        n_points, n_axes = points.shape
        row_stress = self.ops.backend.empty(n_points)
        vectors = self._pack(points, is_shifted=True)
        gradient = self._sums([panel], vectors, n_kept=n_axes, factor=2.0, last_sums=row_stress)
        return row_stress.sum(), gradient

    def _pack(self, block: Array, is_shifted: bool) -> Array:
        """Copy ``block`` in the panels' type, padded with zero columns to whole groups.

        If ``is_shifted``, its first row is subtracted from every row.
        """
        backend = self.ops.backend
        n_points, n_columns = block.shape
        width = round_up(n_columns, GROUP_SIZES[self.operation])
        vectors = backend.empty((n_points, width), self.dtype)
        if backend.is_contiguous(block.T):
            source = block.T
            strides = (1, n_points)
        else:
            source = backend.contiguous(block)
            strides = (n_columns, 1)

        args = (source, n_points, n_columns, *strides, is_shifted, width, vectors)
        self.ops.launch(self.instances.pack_vectors, n_points * width, *args)
        return vectors

    def _sums(
        self,
        panels: Iterable[Array],
        vectors: Array,
        n_kept: int,
        factor: float,
        last_sums: Array | None,
    ) -> Array:
        """Return ``factor`` times the first ``n_kept`` sums of each point, in float64.

        Each point's last sum is written to ``last_sums``, if that is given.
        """
        backend = self.ops.backend
        instances = self.instances
        n_points, width = vectors.shape
        n_groups = width // GROUP_SIZES[self.operation]
        tile_rows, tile_columns = self._tile_shape()
        sums = backend.empty((n_points, n_kept))

        for number, band in enumerate(self._bands(panels, width)):
            panel_height = len(band[0])
            start = band[0].shape[1] - panel_height
            stop = band[-1].shape[1]
            if number == 0 and start > 0:  # no earlier band has set the totals that are added to
                sums[:start] = 0.0
                if last_sums is not None:
                    last_sums[:start] = 0.0

            n_tile_rows = ceil((stop - start) / tile_rows)
            n_tile_columns = ceil(stop / tile_columns)
            row_parts = backend.empty((n_tile_columns, stop - start, width), self.dtype)
            column_parts = backend.empty((n_tile_rows, stop, width), self.dtype)
            self.ops.launch(
                instances.triangle_pass,
                TILE_THREADS * n_tile_columns * n_groups,
                self.ops.address_table(band),
                panel_height,
                start,
                stop,
                vectors,
                width,
                row_parts,
                column_parts,
                block=TILE_THREADS,
                layers=n_tile_rows,
            )
            args = (row_parts, column_parts, start, stop, width, n_kept, factor, sums, last_sums)
            self.ops.launch(instances.sum_parts, stop * width, *args)
        return sums

    def _tile_shape(self) -> tuple[int, int]:
        """Return the rows and columns that one block of threads reads."""
        values_per_pack = pack_size(self.dtype)
        return TILE_ROW_PACKS * values_per_pack, TILE_THREADS * values_per_pack

    def _bands(self, panels: Iterable[Array], width: int) -> Iterator[list[Array]]:
        """Group the panels into bands whose partial sums fit in the budget for one tile.

        All panels of a band but its last have the same height. Panels that are not in a list are
        computed on demand, so each is a band of its own.
        """
        backend = self.ops.backend
        if not isinstance(panels, list):
            for panel in panels:
                yield [backend.contiguous(panel)]
            return

        tile_rows, tile_columns = self._tile_shape()
        parts_per_entry = width * (1 / tile_rows + 1 / tile_columns)
        band: list[Array] = []
        for panel in map(backend.contiguous, panels):
            if band:
                height = len(band[0])
                is_regular = height % MAX_BATCH == 0 and len(panel) <= len(band[-1]) == height
                n_entries = (len(band) + 1) * height * panel.shape[1]
                fits = n_entries * parts_per_entry <= backend.budget.tile_entries
                if not (is_regular and fits):
                    yield band
                    band = []
            band.append(panel)
        yield band
