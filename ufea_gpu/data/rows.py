"""The interface of a table of rows. Dense, sparse and streamed tables differ behind it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backends import HOST, Array, Backend, ColumnMoments, Ops, spans

Index: TypeAlias = slice | Array  # a range, or int64 numbers on the backend
ALL = slice(None)
ORIGIN_SAMPLE = 9


def magnitude(values: Array) -> float:
    """Find the largest absolute value, with no temporary array. It is NaN if any value is."""
    return max(float(values.max()), -float(values.min()))


def safe_unit(size: float) -> float:
    """Choose a power of two to divide by, so that fourth powers stay in range. Mostly 1."""
    if size == 0 or 2.0**-20 < size < 2.0**30:
        return 1.0
    return 2.0 ** min(max(math.frexp(size)[1], -1020), 1020)


def evenly_spaced(backend: Backend, length: int, count: int) -> Array:
    """Number the middle of each of so many equal stretches; or all places, if there are no more."""
    count = min(count, length)
    return backend.asarray((2 * np.arange(count) + 1) * length // (2 * count))


def covers(index: Index, length: int) -> bool:
    return isinstance(index, slice) and index.indices(length) == (0, length, 1)


class Numbering(NamedTuple):
    """Which of the user's rows some rows are: a range of them, and the selections made since."""

    whole: range
    selections: tuple[Index, ...] = ()


class Rows(ABC):
    """Float32 or float64 values, which are never modified."""

    source: Any = None  # the host table that the values were sent from, if there is one

    def __init__(self, backend: Backend, values: Any) -> None:
        self.backend = backend
        self.values = values
        self.shape: tuple[int, int] = (values.shape[0], values.shape[1])
        self.numbering = Numbering(range(len(self)))
        self._prepared: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def numbers(self) -> Array:
        """Each row's number in the user's table, for error messages."""
        whole, selections = self.numbering
        numbers = self.backend.arange(whole.start, whole.stop)
        for index in selections:
            numbers = numbers[index]
        return numbers

    @cached_property
    def moments(self) -> ColumnMoments | None:
        """The columns' sums and the magnitude, if the backend finds them in one pass."""
        return None

    @cached_property
    def magnitude(self) -> float:
        """The largest absolute value, or a bound on it; not finite if any value is not."""
        return self._largest()

    @cached_property
    def origin(self) -> Array:
        """A point amid the rows: the median of a few of them.

        Subtracting it removes offsets as the mean would, but it ignores outliers, is exact on
        integers and constant columns, and keeps the zeros of a column that has many, unless the
        column's other values are far off.
        """
        count = min(len(self), ORIGIN_SAMPLE)
        index = np.arange(count) * (len(self) - 1) // max(count - 1, 1)
        sample = self._select(self.backend.asarray(index)).to(HOST)
        return self.backend.asarray(sample._amid())

    def _amid(self) -> np.ndarray:
        """Find the origin of a few rows on the host."""
        sample = self.copied()
        count = len(self)
        median = np.sort(sample, axis=0)[count // 2]
        has_zeros = 3 * np.count_nonzero(sample == 0, axis=0) >= count
        reach = np.sort(np.max(np.abs(sample / 2 - median / 2), axis=1))[count // 2]
        return np.where(has_zeros & (np.abs(median) / 16 <= reach), 0.0, median)

    def prepared(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Make something of these rows once. A fitted model's rows keep it for each transform."""
        if key not in self._prepared:
            self._prepared[key] = make()
        return self._prepared[key]

    def take(self, index: Index) -> Rows:
        """Select rows. Numbers give a copy, and a range may give a view."""
        if covers(index, len(self)):
            return self
        part = self._select(index)
        part.numbering = self.numbering._replace(selections=(*self.numbering.selections, index))
        if isinstance(index, slice) and "magnitude" in vars(self):
            part.magnitude = self.magnitude
        return part

    def chunks(self, result_width: int = 1) -> Iterator[slice]:
        """Cut the rows into parts that are large, yet surely fit in memory with their results."""
        width = max(self.row_entries, result_width)
        return spans(len(self), max(1, self.backend.budget.chunk_entries // width))

    def copied(self, index: Index = ALL, columns: slice = ALL, dtype: str = "float64") -> Array:
        """Return a dense block as a new array."""
        return self.backend.copy(self.dense(index, columns), dtype)

    def first_cell(self, is_sought: Callable[[Array], Array]) -> tuple[int, int, float] | None:
        """Give the row's number, the column and the value of the first cell that passes a test."""
        for span in self.backend.row_spans(*self.shape):
            tile = self.dense(span)
            if self.backend.any(is_found := is_sought(tile)):
                row, column = (int(axis[0]) for axis in self.backend.xp.nonzero(is_found))
                return int(self.numbers[span][row]), column, float(tile[row, column])
        return None

    def divided(self, unit: float) -> Rows:
        """Divide by a power of two."""
        return self if unit == 1 else self.prepared(unit, partial(self._divided, unit))

    def directions(self) -> tuple[Rows, Array]:
        """Scale each row to length 1, in float64, and mark the rows of zeros, which stay so."""
        return self.prepared("directions", self._directions)

    def squared_lengths(self) -> Array:
        return self.T.column_sums()[1]

    def products_with(self, queries: Rows, dtype: str = "float64") -> Callable[[slice], Array]:
        """Prepare ``queries @ rows[span].T`` for a few queries and any span."""
        return partial(self.inner, self.backend.asarray(queries.dense(), dtype))

    def squared_distances(
        self, queries: Rows, dtype: str, factor: float = 1.0
    ) -> tuple[Callable[[slice], Array], Array]:
        """Prepare ``factor * (|x|^2 + |y|^2) - 2 x.y`` about the origin, for any span of rows y.

        Each query's ``factor * |x|^2`` comes too.
        """
        rows = self.prepared("about origin", partial(self.minus, self.origin))
        squares = rows.prepared("squared lengths", rows.squared_lengths)
        moved = rows if queries is self else queries.minus(self.origin)
        own = factor * (squares if moved is rows else moved.squared_lengths())
        products = rows.products_with(moved)

        def tile(span: slice) -> Array:
            sums = products(span)
            sums *= -2.0
            sums += own[:, None]
            sums += factor * squares[span]
            return sums

        return tile, own

    def _hashed(self, values: Array, columns: Array) -> Array:
        """Mix each value's bits with its column. Zeros of either sign give 0."""
        xp = self.backend.xp
        bits = xp.where(values == 0, 0, self.backend.copy(values, "float64").view(xp.int64))
        by_column = (2 * columns + 1) * 0x369DEA0F31A53F85
        for factor in (0x2545F4914F6CDD1D, by_column, 0x1B03738712FAD5C9):
            bits = (bits ^ (bits >> 31 & 0x1FFFFFFFF)) * factor
        return bits

    @property
    @abstractmethod
    def dtype(self) -> str: ...

    @property
    @abstractmethod
    def row_entries(self) -> int:
        """How many values a typical row stores."""

    @abstractmethod
    def _largest(self) -> float: ...

    @abstractmethod
    def _select(self, index: Index) -> Rows: ...

    @abstractmethod
    def _divided(self, unit: float) -> Rows: ...

    @abstractmethod
    def _directions(self) -> tuple[Rows, Array]: ...

    @abstractmethod
    def to(self, backend: Backend) -> Rows:
        """Give the same rows on a backend, with nothing prepared."""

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
    def __matmul__(self, matrix: Array) -> Array:
        """Multiply by a float64 matrix, or float32 rows by a float32 one."""

    @property
    @abstractmethod
    def T(self) -> Rows: ...

    @abstractmethod
    def minus(self, shift: Array) -> Rows:
        """Subtract a row from every row, in float64. Only the columns that move fill in."""

    @abstractmethod
    def column_sums(self, dtype: str = "float64") -> tuple[Array, Array]:
        """Sum each column's values, and their squares, in that type or better, as float64."""

    @abstractmethod
    def hashes(self) -> Array:
        """Give each row an int64 that equal rows share."""

    @abstractmethod
    def difference_sums(self, ops: Ops, queries: Rows, listed: Array, power: int) -> Array:
        """Sum ``|queries[i] - rows[listed[i, j]]| ** power`` in float64."""

    @abstractmethod
    def refine_distances(self, ops: Ops, tile: Array, limits: Array, queries: Rows) -> None:
        """Redo, by direct differences, each squared distance that is at most its row's limit."""

    @abstractmethod
    def offsets(self, centers: Rows, listed: Array) -> Array:
        """Stack ``rows[listed[i]] - centers[i]`` in float64. Columns of zeros may be left out."""
