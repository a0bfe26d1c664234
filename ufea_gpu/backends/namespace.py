"""Array functions that behave alike on NumPy, CuPy and torch.

They are the functions that the array API standard lacks, or for which one library needs a faster
way than the standard's. Types are named by strings, such as "float32".
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

Array: TypeAlias = Any  # of NumPy, CuPy or torch, which share no static type
SparseArray: TypeAlias = Any  # of SciPy, CuPy or torch, likewise


def to_host(array: Array) -> np.ndarray:
    """Return any library's array as NumPy: a view if it is on the host, and otherwise a copy."""
    if type(array) is np.ndarray:
        return array
    if is_torch_array(array):
        return array.numpy(force=True)
    if is_cupy_array(array):
        return array.get()
    return np.asarray(array)


def dtype_name(array: Array) -> str:
    """Return the name of an array's type, such as "float32", whatever its library."""
    return _unqualified_name(array.dtype)


@cache  # NumPy takes microseconds to print a type
def _unqualified_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


class Namespace(ABC):
    """An array API namespace ``xp`` and the ``device`` on which it creates arrays."""

    xp: Any
    device: Any

    # Conversion and layout.

    @abstractmethod
    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        """Convert any library's array to this library and device, copying only if needed."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """Return the array in row-major order, copying only if needed."""

    def is_contiguous(self, array: Array) -> bool:
        return array.flags.c_contiguous

    def by_columns(self, matrix: Array) -> Array:
        """Return a thin matrix in the layout that is fastest for reducing its columns."""
        return self.contiguous(matrix.T).T

    def copy(self, array: Array, dtype: str | None = None) -> Array:
        """Return a new row-major array, converted to ``dtype`` if that is given."""
        result = self.empty(tuple(array.shape), dtype or dtype_name(array))
        result[...] = array
        return result

    def concat(self, parts: Sequence[Array]) -> Array:
        """Join arrays along their first axis. A single array is returned without a copy."""
        return parts[0] if len(parts) == 1 else self.xp.concat(parts)

    # Creation.

    def empty(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: str = "float64") -> Array:
        if value == 0:  # a GPU clears memory without launching a kernel
            return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.xp.float64, device=self.device)

    def arange(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    # Arithmetic and reductions.

    def at_least(self, values: Array, floor: float) -> Array:
        """Return ``max(value, floor)`` for each entry."""
        return self.xp.maximum(values, floor)

    def dots(self, first: Array, second: Array, axis: int) -> Array:
        """Return ``sum(first * second, axis)`` for two matrices of the same shape."""
        if axis == 1:
            if first.shape[0] == 1:
                return first @ second[0]
            return (first * second).sum(axis=1)
        if first.shape[1] == 1:
            return first.T @ second[:, 0]
        return self.xp.ones_like(first[:, 0]) @ (first * second)

    def column_sums(self, matrix: Array) -> Array:
        """Sum over the first axis, in float64."""
        return self.xp.sum(matrix, axis=0, dtype=self.xp.float64)

    def subtract_row(self, matrix: Array, row: Array, in_place: bool = False) -> Array:
        """Subtract the vector ``row`` from every row of ``matrix``."""
        if not in_place:
            return matrix - row
        matrix -= row
        return matrix

    def column_means(self, matrix: Array) -> Array:
        """Average each column of a thin float64 matrix. A BLAS product is the fastest way."""
        return self.full(len(matrix), 1.0) @ matrix / len(matrix)

    def any(self, mask: Array) -> bool:
        return bool(mask.any())

    def all(self, mask: Array) -> bool:
        return bool(mask.all())

    def count(self, mask: Array, axis: int | None = None) -> Array:
        """Count the true entries, in total or along ``axis``."""
        return self.xp.count_nonzero(mask, axis=axis)

    def cumulative_count(self, counts: Array) -> Array:
        """Return the cumulative sum of a vector of integers or booleans, as int64."""
        return self.xp.cumulative_sum(counts, dtype=self.xp.int64)

    @abstractmethod
    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        """Return ``min(values[index == i])`` for each i below ``size``, or infinity if empty.

        The values are float64.
        """

    def median(self, values: Array) -> float:
        ranked = self.xp.sort(values, stable=False)
        lower = (len(ranked) - 1) // 2
        upper = len(ranked) // 2
        middle = to_host(ranked[lower : upper + 1])
        return float(middle[0] / 2 + middle[-1] / 2)  # halved first, so that it cannot overflow

    def triangular_factor(self, matrix: Array) -> Array:
        """Return R of the factorisation ``matrix = QR``."""
        return self.xp.linalg.qr(matrix)[1]

    # Searching and sorting.

    @abstractmethod
    def argsmallest(self, matrix: Array, count: int) -> Array:
        """Return the columns of each row's ``count`` smallest entries, in any order."""

    def row_argmin(self, matrix: Array) -> Array:
        """Return the argmin of each row. Of equal minima, the first is taken."""
        return self.xp.argmin(matrix, axis=1)

    def flatnonzero(self, mask: Array) -> Array:
        """Return the indices at which a vector is true. The host waits for a GPU to count them."""
        return self.xp.nonzero(mask)[0]

    def lexsort(self, *keys: Array) -> Array:
        """Argsort along the last axis, as ``numpy.lexsort``: the last key is the primary one."""
        xp = self.xp
        order = xp.argsort(keys[0], axis=-1, stable=True)
        for key in keys[1:]:
            by_key = xp.argsort(xp.take_along_axis(key, order, axis=-1), axis=-1, stable=True)
            order = xp.take_along_axis(order, by_key, axis=-1)
        return order

    def inverse_permutation(self, order: Array) -> Array:
        inverse = self.empty(len(order), "int64")
        inverse[order] = self.arange(0, len(order))
        return inverse

    def run_starts(self, ranked: Array) -> Array:
        """Return a mask of the first entry in each run of equal values of a sorted vector."""
        is_first = self.full(len(ranked), True, "bool")
        is_first[1:] = ranked[1:] != ranked[:-1]
        return is_first
