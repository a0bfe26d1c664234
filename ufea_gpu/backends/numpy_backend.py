"""NumPy and SciPy on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .base import Array, Backend, plain_interrupts, spans, to_host
from .cpu.threads import parallel_map, threads_for
from .csr import Csr
from .interrupts import interruptibly


class NumpyBackend(Backend):
    name = "numpy"
    xp = np  # NumPy 2 is the array API standard as it stands
    device = label = "cpu"
    has_float32_sparse_product = True

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        return np.asarray(to_host(array), dtype=dtype)

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def copy(self, array: Array, dtype: str | None = None) -> Array:
        return np.array(array, dtype, order="C")

    def argsmallest(self, matrix: Array, count: int) -> Array:
        # Selecting values is several times faster than selecting their places, but cannot cut ties.
        limits = np.partition(matrix, count - 1, axis=1)[:, count - 1, None]
        places = np.flatnonzero(matrix <= limits)
        if len(places) == count * len(matrix):
            return places.reshape(-1, count) % matrix.shape[1]
        return np.argpartition(matrix, count - 1, axis=1)[:, :count]

    def dots(self, first: Array, second: Array, axis: int) -> Array:
        return np.einsum("ij,ij->i" if axis else "ij,ij->j", first, second)

    def lexsort(self, *keys: Array) -> Array:
        return np.lexsort(keys)

    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        least = np.full(size, np.inf)
        np.minimum.at(least, index, values)
        return least

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        n_rows = matrix.shape[0]
        work = matrix.nnz * block.shape[1] // 4
        if (n_threads := threads_for(work, n_rows)) == 1:
            return matrix.scipy_view @ block
        parts = spans(n_rows, -(-n_rows // n_threads))
        block = np.ascontiguousarray(block)
        return np.concatenate(
            parallel_map(lambda s: matrix.take(s).to_scipy() @ block, parts, work)
        )

    def run_long(self, flops: float, function: Callable[..., Array], *args: Any) -> Array:
        """Only NumPy does so: torch aborts if Python exits during a call on another thread."""
        return interruptibly(flops, function, *args)

    def triangular_factor(self, matrix: Array) -> Array:
        return np.linalg.qr(matrix, mode="r")

    def map_rows(self, function: Callable[[slice], Any], n_rows: int, row_entries: int) -> list:
        # Outside BLAS, NumPy uses one core, but it releases the GIL.
        tiles = self.row_spans(n_rows, row_entries)
        return parallel_map(function, tiles, n_rows * row_entries // 8)

    @contextmanager
    def activate(self) -> Iterator[None]:
        # As on the other backends: results are checked for finite values where that matters.
        with np.errstate(all="ignore"), plain_interrupts():
            yield
