"""Euclidean, cosine and Manhattan distances, on every backend."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ...backends import Array, Ops, ops_for
from ...data import ALL, DenseRows, Index, Rows, safe_unit
from ...messages import named
from .base import Derived, Pairwise, RowPairs

CANCELLATION = 2e-4  # a squared distance below this share of a squared length has lost digits
FARTHEST_QUERY = 2.0**480  # in units: the squares of any farther one could overflow


class _PowerSums(RowPairs):
    """Distances that follow from sums of ``|difference| ** power`` between scaled rows."""

    power: int

    @cached_property
    def scale(self) -> float:
        """The power of two that the rows are divided by."""
        scale = safe_unit(self.rows.magnitude)
        if self.queries.magnitude > FARTHEST_QUERY * scale:
            return 2.0 ** math.frexp(self.queries.magnitude / FARTHEST_QUERY)[1]
        return scale

    def scaled(self, rows: Rows) -> Rows:
        """Give the queries or the rows as they are compared."""
        return rows.divided(self.scale)

    def typical_size(self) -> float:
        return self.scale

    def from_sums(self, sums: Array) -> Array:
        """Turn sums into distances, in place."""
        if self.power == 2:
            self.backend.xp.sqrt(sums, out=sums)
        if self.scale != 1:
            sums *= self.scale
        return sums

    def listed(self, index: Index, listed: Array) -> Array:
        """Measure some queries directly against the rows listed for each. -1 is infinitely far."""
        return self._direct(index, listed, listed.shape[1])

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        backend = self.backend
        listed = self.backend.arange(columns.start, columns.stop)
        n_queries = len(range(self.shape[0])[rows]) if isinstance(rows, slice) else len(rows)
        shape = n_queries, len(listed)
        direct = self._direct(rows, backend.xp.broadcast_to(listed, shape), self.shape[1])
        return backend.asarray(direct, dtype)

    def _direct(self, index: Index, listed: Array, pairs_per_query: int) -> Array:
        queries = self.scaled(self.queries).take(index)
        ops = self._ops(pairs_per_query)
        sums = self.scaled(self.rows).difference_sums(ops, queries, listed, self.power)
        return self.from_sums(sums)

    def _ops(self, pairs_per_query: int) -> Ops:
        work = self.shape[0] * (pairs_per_query * self.depth + 3 * self.shape[1])
        return ops_for(self.backend, "differences", max(self.shape), work)


class Manhattan(_PowerSums):
    """``sum |x - y|``."""

    power = 1


class Euclidean(_PowerSums):
    """``|x|^2 - 2 x.y + |y|^2`` by matrix products of centred rows, redone where it cancels."""

    power = 2

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        return self.from_sums(self.squared_tile(rows, columns, dtype))

    def squared_tile(self, index: Index, columns: slice, dtype: str) -> Array:
        """Compute squared distances between the scaled rows."""
        rows = self.scaled(self.rows)
        queries = self.scaled(self.queries).take(index)
        own = None  # on tensor cores, measuring the diagonal again takes fewer calls
        if dtype == "float32" and (tiles := self.half_tiles("IDENTITY")):
            left, right = self.halves(tiles.for_entries, index)
            sums = tiles.entries("IDENTITY", left, right.take(columns))
            squares = left.terms[:, 1]
        else:
            sums_at, squares = rows.squared_distances(queries, self.product_dtype(dtype))
            sums = self.backend.contiguous(sums_at(columns))
            own = self.own_cells(index, columns)
        if own:
            sums[own] = math.inf
        rows.take(columns).refine_distances(self.ops(), sums, CANCELLATION * squares, queries)
        if own:
            sums[own] = 0.0
        return self.backend.asarray(sums, dtype)

    @property
    def _fits_float32(self) -> bool:
        """Not so for sparse rows, or for queries so far that their squares would overflow."""
        is_dense = isinstance(self.rows, DenseRows)
        return is_dense and (self.symmetric or self.scaled(self.queries).magnitude < 2.0**40)

    def product_dtype(self, dtype: str) -> str:
        dtype = self.backend.product_dtype(dtype)
        return dtype if dtype == "float64" or self._fits_float32 else "float64"

    def half_tiles(self, *endings: str) -> Any:
        """Give the backend's products of rows rounded to float16, if it has any that suit."""
        is_suited = self._fits_float32 and isinstance(self.queries, DenseRows)
        if not is_suited:
            return None
        dtypes = {self.scaled(table).dtype for table in (self.queries, self.rows)}
        return ops_for(self.backend).half_tiles(self.rows.shape, dtypes, *endings)

    def halves(self, rounded: Callable, index: Index, is_centered: bool = True) -> tuple[Any, Any]:
        """Round some queries, and all the rows, by a method of ``half_tiles``."""
        rows = self.scaled(self.rows)
        origin = rows.origin if is_centered else None
        key = (rounded.__name__, is_centered)
        right = rows.prepared(key, lambda: rounded(rows.values, origin))
        if self.symmetric:
            return right if index is ALL else right.take(index), right
        return rounded(self.scaled(self.queries).dense(index), origin), right


class Cosine(Euclidean):
    """``1 - cos(x, y)``, which is half the squared distance between rows of length 1."""

    scale = 1.0

    def scaled(self, rows: Rows) -> Rows:
        return rows.prepared("nonzero directions", partial(_nonzero_directions, rows))

    def from_sums(self, sums: Array) -> Array:
        sums *= 0.5
        return sums


class _View(Derived):
    """Another way to compute some Euclidean distances, for a neighbour search."""

    def __init__(self, distances: Euclidean) -> None:
        super().__init__(distances, distances.shape)
        self._distances = distances

    def take(self, rows: Index, columns: Index) -> Pairwise:
        return type(self)(cast(Euclidean, self._distances.take(rows, columns)))


class DirectDistances(_View):
    """By direct differences, which is slow but keeps exact ties."""

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        return _PowerSums.tile(self._distances, rows, columns, dtype)


class LowerBounds(_View):
    """Lower bounds on the squared distances, despite rounding: a filter for near rows."""

    keeps_first_ties = False

    def panel(self, rows: Index, dtype: str) -> Callable[[slice], Array]:
        # The worst case of rounding the operands and of summing their squares and products.
        slack = (1.5 * self.depth + 8) * float(np.finfo(dtype).eps)
        queries, others = map(
            self._distances.scaled, (self._distances.queries, self._distances.rows)
        )
        return others.squared_distances(queries.take(rows), dtype, 1 - slack)[0]

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        return self.panel(rows, dtype)(columns)

    def ceilings(self, reach: Array, dtype: str) -> Array:
        """Give bounds whose least distance is clearly beyond a reach."""
        distances = self._distances
        tiny = float(np.finfo(dtype).tiny) * 2**25
        sums = 2 * reach if isinstance(distances, Cosine) else (reach / distances.scale) ** 2
        return sums * 1.001 + tiny

    def least_distance(self, bounds: Array, dtype: str) -> Array:
        """Give the least distance of a pair whose bound in that type is at least this."""
        sums = self.backend.asarray(bounds, "float64") - float(np.finfo(dtype).tiny) * 2**24
        return self._distances.from_sums(self.backend.xp.where(sums > 0, sums, 0.0))


def _nonzero_directions(rows: Rows) -> Rows:
    directions, is_zero = rows.directions()
    if rows.backend.any(is_zero):
        first = int(rows.numbers[rows.backend.flatnonzero(is_zero)].min())
        raise ValueError(
            f"Row {first} is all zeros, so it has no cosine distance to "
            "any other. Drop such rows, or use " + named("metric", "euclidean") + "."
        )
    return directions
