"""Launches of ``triangle_pass.cu``, which reads a symmetric matrix once, up to its diagonal."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import NamedTuple

from ..base import Array
from .kernel_ops import KernelOps
from .launch import C_TYPES, PACK_BYTES, THREADS, round_up

GROUPS = {"Product": 8, "Stress": 4}  # GROUP in triangle_pass.cu
# In packs of 16 bytes, as in triangle_tiles.cuh.
TILE_ROWS = 64
TILE_COLUMNS = 128
BATCH = 8  # rows that a thread reads at a time, and that must lie in one panel


class TrianglePass(NamedTuple):
    """One of the kernel's uses, on panels of one type."""

    ops: KernelOps
    use: str
    dtype: str

    @property
    def instances(self) -> tuple[str, str, str]:
        T = C_TYPES[self.dtype]
        return f"pack_vectors<{T}>", f"triangle_pass<{T}, {self.use}>", f"sum_parts<{T}>"

    def product(self, panels: Iterable[Array], block: Array) -> Array:
        return self._sums(panels, block, False, 1.0, None)

    def stress(self, panel: Array, points: Array) -> tuple[Array, Array]:
        """Give the stress of the pairs with a row of this panel, and its gradient."""
        by_row = self.ops.backend.empty(len(points))
        gradient = self._sums([panel], points, True, 2.0, by_row)
        return by_row.sum(), gradient

    def _sums(
        self, panels: Iterable[Array], block: Array, is_shifted: bool, factor: float, lasts: Array
    ) -> Array:
        backend = self.ops.backend
        launch = self.ops.launch
        pack_vectors, triangle_pass, sum_parts = self.instances
        n_points, n_kept = block.shape
        width = round_up(n_kept, GROUPS[self.use])
        vectors = backend.empty((n_points, width), self.dtype)
        if backend.is_contiguous(block.T):
            layout = block.T, n_points, n_kept, 1, n_points
        else:
            layout = backend.contiguous(block), n_points, n_kept, n_kept, 1
        launch(pack_vectors, n_points * width, *layout, is_shifted, width, vectors)

        sums = backend.empty((n_points, n_kept))
        each = PACK_BYTES // vectors.dtype.itemsize
        for number, band in enumerate(self._bands(panels, width)):
            size = band[-1].shape[1]
            first = band[0].shape[1] - len(band[0])
            if first and not number:  # the earlier rows of the matrix are left out
                sums[:first] = 0.0
                if lasts is not None:
                    lasts[:first] = 0.0
            n_across = ceil(size / (TILE_COLUMNS * each))
            n_down = ceil((size - first) / (TILE_ROWS * each))
            by_row = backend.empty((n_across, size - first, width), self.dtype)
            by_column = backend.empty((n_down, size, width), self.dtype)
            launch(
                triangle_pass,
                THREADS * n_across * width // GROUPS[self.use],
                *(self.ops.address_table(band), len(band[0]), first, size),
                *(vectors, width, by_row, by_column),
                layers=n_down,
            )
            totals = width, n_kept, factor, sums, lasts
            launch(sum_parts, size * width, by_row, by_column, first, size, *totals)
        return sums

    def _bands(self, panels: Iterable[Array], width: int) -> Iterator[list[Array]]:
        """Group the panels of one launch, while the parts of their sums are no larger than a tile.

        Panels that are made for this pass are taken one at a time.
        """
        backend = self.ops.backend
        if not isinstance(panels, list):
            yield from ([backend.contiguous(panel)] for panel in panels)
            return
        each = PACK_BYTES // panels[0].dtype.itemsize
        parts_per_entry = width * (1 / TILE_ROWS + 1 / TILE_COLUMNS) / each
        band: list[Array] = []
        for panel in map(backend.contiguous, panels):
            if band:
                height = len(band[0])
                is_regular = height % BATCH == 0 and len(panel) <= len(band[-1]) == height
                n_entries = (len(band) + 1) * height * panel.shape[1]
                if not is_regular or n_entries * parts_per_entry > backend.budget.tile_entries:
                    yield band
                    band = []
            band.append(panel)
        yield band
