"""NumPy and SciPy on the CPU."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from . import thin
from .base import Array, Backend, plain_interrupts, spans, to_host
from .cpu.threads import parallel_map, threads_for
from .csr import Csr
from .interrupts import interruptibly

# How much of each kind counts as one operation, when the number of threads is chosen.
MULTIPLICATIONS_PER_OPERATION = 4  # in a sparse product
ENTRIES_PER_OPERATION = 8  # of a tile

T = TypeVar("T")


class NumpyBackend(Backend):
    name = "numpy"
    xp = np  # NumPy 2 follows the array API standard without a wrapper
    device = "cpu"
    label = "cpu"
    has_float32_sparse_product = True

    @contextmanager
    def activate(self) -> Iterator[None]:
        # The other backends give no floating-point warnings. Results are checked where it matters.
        with np.errstate(all="ignore"), plain_interrupts():
            yield

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        return np.asarray(to_host(array), dtype=dtype)

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def copy(self, array: Array, dtype: str | None = None) -> Array:
        return np.array(array, dtype, order="C")

    def dots(self, first: Array, second: Array, axis: int) -> Array:
        if axis == 1:
            return np.einsum("ij,ij->i", first, second)
        return thin.sum_by_column(partial(np.einsum, "ij,ij->j"), first, second)

    def column_sums(self, matrix: Array) -> Array:
        return thin.sum_by_column(super().column_sums, matrix)

    def subtract_row(self, matrix: Array, row: Array, in_place: bool = False) -> Array:
        if not thin.is_thin(matrix):
            return super().subtract_row(matrix, row, in_place)
        result = matrix if in_place else np.empty(matrix.shape, np.result_type(matrix, row))
        thin.subtract_row(matrix, row, result)
        return result

    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        minima = np.full(size, np.inf)
        np.minimum.at(minima, index, values)
        return minima

    def triangular_factor(self, matrix: Array) -> Array:
        return np.linalg.qr(matrix, mode="r")

    def argsmallest(self, matrix: Array, count: int) -> Array:
        # `partition` is several times faster than `argpartition`, which is needed only to cut ties.
        thresholds = np.partition(matrix, count - 1, axis=1)[:, count - 1, None]
        flat_indices = np.flatnonzero(matrix <= thresholds)
        if len(flat_indices) == count * len(matrix):
            return flat_indices.reshape(-1, count) % matrix.shape[1]
        return np.argpartition(matrix, count - 1, axis=1)[:, :count]

    def lexsort(self, *keys: Array) -> Array:
        return np.lexsort(keys)

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        n_rows = matrix.shape[0]
        work = matrix.nnz * block.shape[1] // MULTIPLICATIONS_PER_OPERATION
        n_threads = threads_for(work, n_rows)
        if n_threads == 1:
            return matrix.scipy_view @ block

        block = np.ascontiguousarray(block)

        def multiply_rows(span: slice) -> np.ndarray:
            return matrix.take(span).to_scipy() @ block

        parts = spans(n_rows, math.ceil(n_rows / n_threads))
        return np.concatenate(parallel_map(multiply_rows, parts, work))

    def map_rows(self, function: Callable[[slice], T], n_rows: int, row_entries: int) -> list[T]:
        # Outside BLAS, NumPy uses one core, but it releases the GIL.
        work = n_rows * row_entries // ENTRIES_PER_OPERATION
        return parallel_map(function, self.row_spans(n_rows, row_entries), work)

    def run_long(self, flops: float, function: Callable[..., Array], *args: Any) -> Array:
        """Make a long call on another thread, so that the main thread can answer Ctrl-C.

        Only NumPy allows this: torch aborts if Python exits during a call on another thread.
        """
        return interruptibly(flops, function, *args)
