"""NumPy and SciPy on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .base import Array, Backend, plain_interrupts, spans, to_host
from .cpu.threads import parallel_map, threads_for
from .csr import Csr
from .interrupts import interruptibly

LONG_ROW = 1024  # entries


def _is_thin(matrix: Array) -> bool:
    """NumPy starts its inner loop afresh on each row, which for a short one is most of the time."""
    n_rows, n_columns = matrix.shape
    return n_rows >= 4 * LONG_ROW and 1 < n_columns <= LONG_ROW // 16 and matrix.flags.c_contiguous


def _folded(matrix: Array) -> tuple[Array, Array]:
    """View a thin matrix as long rows, each made of many, and then one of those left over."""
    flat, length = matrix.reshape(-1), LONG_ROW // matrix.shape[1] * matrix.shape[1]
    whole = len(flat) // length * length
    return flat[:whole].reshape(-1, length), flat[None, whole:]


def _over_columns(reduction: Callable[..., Array], *matrices: Array) -> Array:
    """Apply a sum over each column, to long rows if the matrices are thin."""
    if not all(map(_is_thin, matrices)):
        return reduction(*matrices)
    sums = np.concatenate(list(map(reduction, *map(_folded, matrices))))
    return sums.reshape(-1, matrices[0].shape[1]).sum(axis=0)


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
        if axis:
            return np.einsum("ij,ij->i", first, second)
        return _over_columns(partial(np.einsum, "ij,ij->j"), first, second)

    def column_sums(self, matrix: Array) -> Array:
        return _over_columns(super().column_sums, matrix)

    def subtract_row(self, matrix: Array, row: Array, in_place: bool = False) -> Array:
        if not _is_thin(matrix):
            return super().subtract_row(matrix, row, in_place)
        result = matrix if in_place else np.empty(matrix.shape, np.result_type(matrix, row))
        for part, out in zip(_folded(matrix), _folded(result), strict=True):
            np.subtract(part, np.tile(row, part.shape[1] // len(row)), out=out)
        return result

    def lexsort(self, *keys: Array) -> Array:
        if keys[0].ndim == 1 or keys[0].size < 4096:
            return np.lexsort(keys)
        # One key sorts with vector instructions, and mostly leaves no ties.
        order = np.argsort(keys[-1], axis=1)
        ranked = np.take_along_axis(keys[-1], order, axis=1)
        tied = np.flatnonzero(~(ranked[:, 1:] > ranked[:, :-1]).all(axis=1))
        order[tied] = np.lexsort([key[tied] for key in keys])
        return order

    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        least = np.full(size, np.inf)
        np.minimum.at(least, index, values)
        return least

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        n_rows, work = matrix.shape[0], matrix.nnz * block.shape[1] // 4
        if (n_threads := threads_for(work, n_rows)) == 1:
            return matrix.scipy_view @ block
        parts, block = spans(n_rows, -(-n_rows // n_threads)), np.ascontiguousarray(block)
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
