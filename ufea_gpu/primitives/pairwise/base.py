"""The lazy matrix, and its reductions: ``topk``, ``@`` and ``store``."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from ...backends import Array, Backend, Ops, ops_for, spans
from ...data import ALL, Index, Rows, safe_unit
from ...data.distinct import sort_keys


def _symmetrize(panel: Array) -> None:
    """Make a lower panel's diagonal block exactly symmetric."""
    block = panel[:, panel.shape[1] - len(panel) :]
    block[...] = (block + block.T) * 0.5


class Pairwise(ABC):
    """A matrix with an entry for each pair of points, made a tile at a time."""

    name = "distances"  # of the stage that computes it
    rounding = "float64"  # the type whose rounding its entries already carry
    is_computed = False  # from rows, by a symmetric formula; a user's table may be rough
    keeps_first_ties = True  # whether, of equal entries, ``topk`` must list the first

    def __init__(
        self, backend: Backend, shape: tuple[int, int], symmetric: bool, dtype: str, depth: int
    ) -> None:
        self.backend = backend
        self.shape = shape
        self.symmetric = symmetric  # whether its rows and its columns are the same points
        self.dtype = dtype  # of the input, which is the narrowest that it may be stored in
        self.depth = depth  # the values that are read to make a row of a tile

    @abstractmethod
    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        """Compute a block, as a new row-major array."""

    @abstractmethod
    def take(self, rows: Index, columns: Index) -> Pairwise:
        """Select rows and columns. One index given for both keeps a symmetric matrix so."""

    def panel(self, rows: Index, dtype: str) -> Callable[[slice], Array]:
        """Prepare to compute several tiles of the same rows."""
        return partial(self.tile, rows, dtype=dtype)

    def map(self, function: Callable[[Array], Any]) -> Pairwise:
        """Apply a function that changes the entries of a tile in place."""
        return _Mapped(self, (function,))

    def __truediv__(self, divisor: float) -> Pairwise:
        return self if divisor == 1 else self.map(lambda tile: tile.__itruediv__(divisor))

    def __rmul__(self, factor: float) -> Pairwise:
        return self.map(lambda tile: tile.__imul__(factor))

    def __pow__(self, exponent: float) -> Pairwise:
        if exponent == 2:
            return self.map(_ScaledSquare(self.backend, 1.0))
        return self.map(lambda tile: tile.__ipow__(exponent))

    @property
    def T(self) -> Pairwise:
        return _Transposed(self)

    def diagonal(self) -> Array:
        """Give a symmetric matrix's diagonal, which for distances is zero."""
        return self.backend.full(self.shape[0], 0.0)

    def typical_size(self) -> float:
        """Gauge the size of the entries, from a few of them."""
        xp = self.backend.xp
        first = self.tile(slice(0, 1), slice(0, self.shape[1]))
        return float(xp.max(xp.where(xp.isfinite(first), xp.abs(first), 0.0)))

    def unit(self) -> float:
        """Choose what to divide the entries by, so that their squares stay in range."""
        return safe_unit(self.typical_size())

    def priority(self) -> Array:
        """Rank the rows, to settle what symmetry leaves open. By default the first comes first."""
        return self.backend.asarray(self.backend.arange(0, self.shape[0]), "float64")

    def check_finite(self, result: Array) -> Array:
        """Pass on something computed from the entries, unless it shows that they overflowed."""
        return result

    def ops(self) -> Ops:
        work = math.prod(self.shape)
        return ops_for(self.backend, "entries", max(self.shape), work)

    def panel_spans(self) -> Iterator[slice]:
        return spans(self.shape[0], self.backend.budget.panel_height(self.shape[1], self.depth))

    def panels(self, dtype: str = "float64") -> Iterator[tuple[slice, Array]]:
        """Yield the whole matrix, a few whole rows at a time."""
        return (
            (span, self.tile(span, slice(0, self.shape[1]), dtype)) for span in self.panel_spans()
        )

    def whole_rows(self, span: slice) -> Array:
        """Compute a range of rows, however many values each is made from."""
        height = max(16, 8 * self.backend.budget.tile_entries // self.depth)
        rows = self.backend.arange(span.start, span.stop)
        columns = slice(0, self.shape[1])
        parts = [self.tile(rows[part], columns) for part in spans(len(rows), height)]
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts)

    def chunks(self, result_width: int) -> Iterable[slice]:
        """Cut the rows into parts that surely fit in memory with their results."""
        step = self.backend.budget.chunk_entries // max(self.depth, result_width)
        return spans(self.shape[0], max(1, step))

    def lower_panels(self, dtype: str) -> Iterator[Array]:
        """Yield a symmetric matrix as row panels that end at the diagonal block."""
        for span in self.panel_spans():
            panel = self.tile(span, slice(0, span.stop), dtype)
            if not self.is_computed:  # or else it is symmetric to the rounding of that type
                _symmetrize(panel)
            yield panel

    def store(self, dtype: str) -> list[Array]:
        """Keep those panels: half the work and memory of the whole matrix."""
        return list(self.lower_panels(dtype))

    def dense(self, dtype: str = "float64", computed_in: str = "float64") -> Array:
        """Assemble the matrix."""
        matrix = self.backend.empty(self.shape, dtype)
        self.write(matrix.__setitem__, computed_in)
        return matrix

    def write(
        self, assign: Callable[[tuple[slice, slice], Array], None], dtype: str = "float64"
    ) -> None:
        """Hand over each block with its place. A symmetric matrix is computed only once a pair."""
        if not self.symmetric:
            for span, panel in self.panels(dtype):
                assign((span, ALL), panel)
            return
        for panel in self.lower_panels(dtype):
            span = slice(panel.shape[1] - panel.shape[0], panel.shape[1])
            if self.is_computed:
                _symmetrize(panel)
            assign((span, slice(0, span.stop)), panel)
            assign((slice(0, span.start), span), panel[:, : span.start].T)

    def __matmul__(self, block: Array) -> Array:
        return self.check_finite(self.times(block, "float64"))

    def times(self, block: Array, dtype: str) -> Array:
        """Multiply the entries, made in some type, by a float64 block. The result is unchecked."""
        product = self.backend.long_product
        parts = [product(panel, block) for _, panel in self.panels(dtype)]
        return self.backend.asarray(self.backend.concat(parts), "float64")

    def topk(
        self, count: int, index: Array, dtype: str, groups: Array = None, ceilings: Array = math.inf
    ) -> tuple[Array, Array]:
        """Find the smallest entries of some rows and their columns, in no stated order.

        With ``groups``, a row looks only at columns outside its own group. A list with too few
        entries below its ceiling is filled up with that ceiling, in column -1.
        """
        backend = self.backend
        ops = self.ops()
        n_columns = self.shape[1]
        n_rows = self.shape[0] if index is ALL else len(index)
        values = backend.empty((n_rows, count), dtype)
        columns = backend.full((n_rows, count), -1, "int64")
        values[...] = ceilings
        height = backend.budget.panel_height(n_columns, self.depth)
        width = max(height, backend.budget.tile_entries // height)
        # A symmetric tile serves its columns too, which repays the merges on large matrices.
        halved = self.symmetric and index is ALL and n_columns > width // 2

        for span in spans(n_rows, height):
            rows = span if index is ALL else index[span]
            tile_at = self.panel(rows, dtype)
            parts = [*spans(span.start, width), span] if halved else [*spans(n_columns, width)]
            if halved and not self.keeps_first_ties:  # sorted rows are nearest to those beside them
                parts.reverse()
            for part in parts:
                tile = tile_at(part)
                if groups is not None:
                    tile = backend.xp.where(groups[rows][:, None] == groups[part], math.inf, tile)
                ops.keep_smallest(tile, part.start, values[span], columns[span])
                if halved and part != span:
                    ops.keep_smallest(tile.T, span.start, values[part], columns[part])
        return values, columns

    def own_cells(self, rows: Index, columns: slice) -> tuple[Array, Array] | None:
        """Give the diagonal's cells in a tile of a range of rows, if it has any."""
        if not (self.symmetric and isinstance(rows, slice)):
            return None
        first, stop, _ = rows.indices(self.shape[0])
        own = self.backend.arange(
            max(first, columns.start), max(min(stop, columns.stop), first, columns.start)
        )
        return (own - first, own - columns.start) if len(own) else None

    def zero_diagonal(self, tile: Array, rows: Index, columns: slice) -> Array:
        """Put a symmetric matrix's points at no distance from themselves."""
        if self.symmetric:
            backend = self.backend
            xp = self.backend.xp
            own = backend.arange(0, self.shape[0])[rows] - columns.start
            is_inside = (own >= 0) & (own < tile.shape[1])
            cells = backend.arange(0, len(tile)), own * is_inside
            tile[cells] = xp.where(is_inside, 0.0, tile[cells])
        return tile


class RowPairs(Pairwise):
    """A function of each query and each row."""

    is_computed = True

    def __init__(self, queries: Rows, rows: Rows) -> None:
        shape = len(queries), len(rows)
        super().__init__(queries.backend, shape, queries is rows, queries.dtype, queries.shape[1])
        self.queries = queries
        self.rows = rows

    def between(self, queries: Rows, rows: Rows) -> Pairwise:
        """Make the same function of other queries and rows."""
        return type(self)(queries, rows)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        queries = self.queries.take(rows)
        is_symmetric = self.symmetric and rows is columns
        return self.between(queries, queries if is_symmetric else self.rows.take(columns))

    def chunks(self, result_width: int) -> Iterable[slice]:
        return self.queries.chunks(result_width)

    def priority(self) -> Array:
        return sort_keys(self.queries)


class Derived(Pairwise):
    """A matrix that is computed from another."""

    def __init__(self, inner: Pairwise, shape: tuple[int, int]) -> None:
        super().__init__(inner.backend, shape, inner.symmetric, inner.dtype, inner.depth)
        self._inner = inner
        self.name = inner.name
        self.rounding = inner.rounding
        self.is_computed = inner.is_computed

    def check_finite(self, result: Array) -> Array:
        return self._inner.check_finite(result)


@dataclass(frozen=True)
class _ScaledSquare:
    """``factor * x**2``, in one pass over a tile."""

    backend: Backend
    factor: float

    def __call__(self, tile: Array) -> None:
        ops_for(self.backend).scaled_square(tile, self.factor)


class _Mapped(Derived):
    def __init__(self, inner: Pairwise, functions: tuple[Callable[[Array], Any], ...]) -> None:
        super().__init__(inner, inner.shape)
        self._functions = functions

    def _apply(self, tile: Array) -> Array:
        def apply(span: slice) -> None:  # all of them, while these rows are in the cache
            for function in self._functions:
                function(tile[span])

        self.backend.map_cached_rows(apply, len(tile), tile.shape[1])
        return tile

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        return self._apply(self._inner.tile(rows, columns, dtype))

    def diagonal(self) -> Array:
        return self._apply(self._inner.diagonal()[:, None])[:, 0]

    def store(self, dtype: str) -> list[Array]:
        return [self._apply(panel) for panel in self._inner.store(dtype)]

    def take(self, rows: Index, columns: Index) -> Pairwise:
        taken = self._inner.take(rows, columns)
        return reduce(lambda part, function: part.map(function), self._functions, taken)

    def map(self, function: Callable[[Array], Any]) -> Pairwise:
        return _Mapped(self._inner, (*self._functions, function))

    def __rmul__(self, factor: float) -> Pairwise:
        *earlier, last = self._functions
        if not isinstance(last, _ScaledSquare):
            return super().__rmul__(factor)
        return _Mapped(self._inner, (*earlier, _ScaledSquare(self.backend, factor * last.factor)))

    def chunks(self, result_width: int) -> Iterable[slice]:
        return self._inner.chunks(result_width)

    def priority(self) -> Array:
        return self._inner.priority()


class _Transposed(Derived):
    """A matrix that is cheaper to make a few columns at a time."""

    def __init__(self, inner: Pairwise) -> None:
        super().__init__(inner, (inner.shape[1], inner.shape[0]))

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        return self.backend.copy(self._inner.take(columns, rows).dense().T, dtype)

    def take(self, rows: Index, columns: Index) -> Pairwise:
        return self._inner.take(columns, rows).T

    def map(self, function: Callable[[Array], Any]) -> Pairwise:
        return self._inner.map(function).T

    def times(self, block: Array, dtype: str) -> Array:
        result = self.backend.full((self.shape[0], block.shape[1]), 0.0)
        for span, panel in self._inner.panels(dtype):
            result += self.backend.long_product(panel.T, block[span])
        return result
