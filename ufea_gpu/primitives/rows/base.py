"""The interface of a table of rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from ...backends import Array, Backend, Loops, spans

Index: TypeAlias = slice | np.ndarray  # a slice, or row numbers on the host
ALL = slice(None)
ORIGIN_SAMPLE = 9
CHUNK_ENTRIES = 2**24
MOST_KEPT_ENTRIES = 2**26  # a larger table of interim values is computed again, not stored


def safe_unit(magnitude: float) -> float:
    """Choose a power of two to divide by, so that fourth powers stay in range. Mostly 1."""
    if magnitude == 0 or 2.0**-20 < magnitude < 2.0**30:
        return 1.0
    return 2.0 ** min(max(math.frexp(magnitude)[1], -1020), 1020)


def evenly_spaced(items: np.ndarray, count: int) -> np.ndarray:
    """Take the middle of each of so many equal stretches; or all items, if there are no more."""
    count = min(count, len(items))
    return items[(2 * np.arange(count) + 1) * len(items) // (2 * count)]


class Rows(ABC):
    """Float32 or float64 values, which are never modified."""

    def __init__(self, backend: Backend, values: Any, numbers: np.ndarray | None = None) -> None:
        self.backend = backend
        self.values = values
        self.shape: tuple[int, int] = (values.shape[0], values.shape[1])
        self.dtype = "float32" if values.dtype.itemsize == 4 else "float64"
        self._numbers = numbers

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's number in the user's table, for error messages."""
        return np.arange(len(self)) if self._numbers is None else self._numbers

    @cached_property
    def magnitude(self) -> float:
        """The largest absolute value; not finite if any value is not."""
        return float(np.abs(self.values.data).max(initial=0))

    @cached_property
    def origin(self) -> np.ndarray:
        """A point amid the rows: the median of a few of them.

        Subtracting it removes offsets as the mean would, but it ignores outliers, is exact on
        integers and constant columns, and keeps the zeros of a column that has many, unless the
        column's other values are far off.
        """
        picked = np.linspace(0, len(self) - 1, min(len(self), ORIGIN_SAMPLE)).astype(np.int64)
        sample, middle = self.backend.to_host(self.dense(picked)), len(picked) // 2
        median = np.sort(sample, axis=0)[middle].astype(np.float64)
        has_zeros = 3 * np.count_nonzero(sample == 0, axis=0) >= len(picked)
        if median[has_zeros].any():
            reach = np.sort(np.abs(sample / 2 - median / 2).max(axis=1))[middle]  # cannot overflow
            median[has_zeros & (np.abs(median) / 16 <= reach)] = 0.0
        return median

    def take(self, index: Index) -> Rows:
        return type(self)(self.backend, self._select(index), self.numbers[index])

    def chunks(self, result_width: int = 1) -> Iterator[tuple[slice, Rows]]:
        """Cut the rows into parts that are large, yet surely fit in memory with their results."""
        for span in spans(len(self), max(1, CHUNK_ENTRIES // max(self.row_entries, result_width))):
            chunk = self if span == slice(0, len(self)) else self.take(span)
            chunk.magnitude = self.magnitude
            yield span, chunk

    def copied_tile(self, index: Index, columns: slice) -> Array:
        """Return a block as a new float64 array."""
        return self._widen(self.dense(index, columns)) + 0.0

    def products_with(self, queries: Rows, dtype: str = "float64") -> Callable[[slice], Array]:
        """Prepare ``queries @ rows[span].T`` for a few queries and any span."""
        return partial(self.inner, self.backend.asarray(queries.dense(), dtype))

    def times(self, matrix: Array) -> Array:
        """Compute ``rows @ matrix`` as a new array."""
        return self.backend.contiguous(self.inner(self.backend.contiguous(matrix.T)).T)

    def _widen(self, block: Array) -> Array:
        return self.backend.asarray(block, "float64")

    @abstractmethod
    def _select(self, index: Index) -> Any: ...

    @abstractmethod
    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        """Return a block on the backend, in the stored type. It may be a view."""

    @abstractmethod
    def host(self, index: Index = ALL) -> Any:
        """Return rows as NumPy or SciPy CSR. They may be a view."""

    @abstractmethod
    def inner(self, block: Array, span: slice = ALL) -> Array:
        """Compute ``block @ rows[span].T``."""

    @abstractmethod
    def transposed(self) -> Rows: ...

    @abstractmethod
    def minus(self, shift: np.ndarray) -> Rows:
        """Subtract a row from every row, in float64. Only the columns that move fill in."""

    @abstractmethod
    def column_sums(self) -> tuple[Array, Array]:
        """Sum each column's values, and their squares, in float64."""

    @abstractmethod
    def normalized(self) -> tuple[Rows, np.ndarray]:
        """Scale each row to length 1, in float64, and list the rows of zeros, which stay so."""

    @abstractmethod
    def lifted(self, origin: np.ndarray, dtype: str) -> Rows:
        """Turn each ``x = row - origin`` into ``[x, 1, x @ x]``."""

    @abstractmethod
    def mirrored(self, shrink: float) -> Rows:
        """Turn each lifted row into ``[-2 x, shrink * x @ x, shrink]``."""

    @abstractmethod
    def difference_sums(
        self, loops: Loops, queries: Rows, index: np.ndarray, listed: Array, power: int
    ) -> Array:
        """Sum ``|queries[index[i]] - rows[listed[i, j]]| ** power`` in float64."""

    @abstractmethod
    def patch_grams(self, centers: Rows, index: np.ndarray, neighbors: np.ndarray) -> Array:
        """Form the Gram matrix of ``rows[neighbors[i]] - centers[index[i]]`` for each i."""

    @abstractmethod
    def divided(self, unit: float) -> Rows:
        """Divide by a power of two."""

    @property
    @abstractmethod
    def row_entries(self) -> int:
        """How many values a typical row stores."""
