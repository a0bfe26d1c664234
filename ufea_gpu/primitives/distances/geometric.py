"""Euclidean, cosine and Manhattan distances, on every backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Self

import numpy as np

from ...backends import Array
from ..rows import ALL, DenseRows, Index, Rows, safe_unit
from .base import Distances, Screen

# A squared distance this small beside the squared lengths has lost too many digits.
CANCELLATION = 1e-4
NEIGHBOR_CANCELLATION = 0.05  # stricter, since ties between neighbours must show
FARTHEST_QUERY = 2.0**480  # in units: the squares of any farther one could overflow


class _PowerSums(Distances):
    """Distances that follow from sums of ``|difference| ** power``."""

    power: int

    def __init__(self, queries: Rows, rows: Rows) -> None:
        self._unit = safe_unit(rows.magnitude)
        if queries.magnitude > FARTHEST_QUERY * self._unit:
            self._unit = 2.0 ** math.frexp(queries.magnitude / FARTHEST_QUERY)[1]
        scaled = rows.divided(self._unit)
        super().__init__(scaled if queries is rows else queries.divided(self._unit), scaled)

    def subset(self, kept: np.ndarray) -> Self:
        part, rows = object.__new__(type(self)), self.rows.take(kept)
        Distances.__init__(part, rows, rows)
        part._unit = self._unit
        return part

    def from_sums(self, sums: Array) -> Array:
        """Turn sums into distances, in place."""
        if self.power == 2:
            self.backend.xp.sqrt(sums, out=sums)
        if self._unit != 1:
            sums *= self._unit
        return sums

    def listed(self, index: np.ndarray, listed: Array) -> Array:
        """Measure each query's listed rows by direct differences."""
        return self.from_sums(self._sums(index, listed, listed.shape[1]))

    def direct_tile(self, index: Index, columns: slice) -> Array:
        """Measure a tile by direct differences, which is slow but keeps exact ties."""
        return self.from_sums(self._direct_sums(index, columns))

    def _direct_sums(self, index: Index, columns: slice) -> Array:
        numbers, across = self._numbers(index), self.backend.arange(columns.start, columns.stop)
        listed = self.backend.xp.broadcast_to(across, (len(numbers), len(across)))
        return self._sums(numbers, listed, self.shape[1])

    def _sums(self, index: np.ndarray, listed: Array, pairs_per_query: int) -> Array:
        seconds = self.shape[0] * (
            4e-9 * pairs_per_query * self.rows.shape[1] + 1e-8 * self.shape[1]
        )
        loops = self.backend.loops(max(self.shape), seconds * self.n_alike)
        return self.rows.difference_sums(loops, self.queries, index, listed, self.power)


class Manhattan(_PowerSums):
    power = 1

    def tile(self, index: Index, columns: slice) -> Array:
        return self.direct_tile(index, columns)


class Euclidean(_PowerSums):
    """Distances from matrix products of centred rows, redone where those lose precision."""

    power = 2

    def tile(self, index: Index, columns: slice) -> Array:
        return self.from_sums(self._product_sums(index, columns))

    def gaussian_tile(self, index: Index, columns: slice, gamma: float, minus_one: bool) -> Array:
        """Compute ``exp(-gamma * distances**2)``. Without its 1, a wide one keeps its digits."""
        sums, factor = self._product_sums(index, columns), -gamma
        if self._unit != 1:  # one at a time, since zero times an overflowed factor is NaN
            sums *= self._unit
            sums *= factor
            factor = self._unit
        if minus_one:
            loops = self.backend.loops(max(self.shape), 1.5e-8 * math.prod(self.shape))
            return loops.expm1(sums, factor)

        def exponentiate(span: slice) -> None:
            self.backend.xp.exp(sums[span] * factor, out=sums[span])

        self.backend.map_rows(exponentiate, len(sums), 16 * sums.shape[1])
        return sums

    def screen(self, dtype: str) -> Screen:
        """Score pairs by a lower bound on their squared distance, despite rounding."""
        is_narrow = dtype == "float32" and isinstance(self.rows, DenseRows)
        if is_narrow and not self.is_symmetric:  # far queries would overflow
            is_narrow = self.queries.magnitude < 2.0**40
        dtype = dtype if is_narrow else "float64"
        lifted = self.rows.lifted(self.rows.origin, dtype) if is_narrow else self._lifted
        shrink = 1 - self._slack(dtype)

        def panel(index: Index) -> Callable[[slice], Array]:
            return lifted.products_with(self._left_operand(index, lifted, shrink), dtype)

        return Screen(dtype, panel, partial(self._least_distance, dtype=dtype))

    def _slack(self, dtype: str) -> float:
        """The worst case of rounding the operands and of summing their products in any order."""
        return (self.rows.shape[1] + 8) * float(np.finfo(dtype).eps)

    def _least_distance(self, scores: Array, dtype: str) -> Array:
        underflow = float(np.finfo(dtype).tiny) * 2**24
        sums = self.backend.asarray(scores, "float64") - underflow
        return self.from_sums(self.backend.xp.where(sums > 0, sums, 0.0))

    @cached_property
    def _lifted(self) -> Rows:
        return self.rows.lifted(self.rows.origin, "float64")

    def _left_operand(self, index: Index, lifted: Rows, shrink: float = 1.0) -> Rows:
        """Make ``[-2 q, q @ q, 1]``, whose product with a lifted row is a squared distance."""
        if self.is_symmetric:
            return lifted.take(index).mirrored(shrink)
        return self.queries.take(index).lifted(self.rows.origin, lifted.dtype).mirrored(shrink)

    def nearest_in_one_tile(self, index: np.ndarray, count: int) -> tuple[Array, Array, Array]:
        """List rows near each query, their distances, and how near any other row can be.

        The products give the distances too, except to rows so near that digits were lost.
        """
        xp, is_whole = self.backend.xp, self.is_symmetric and len(index) == self.shape[0]
        sums, squares = self._all_rough_sums() if is_whole else self._rough_sums(index, ALL)
        listed = self.backend.argsmallest(sums, count)
        sums, slack = xp.take_along_axis(sums, listed, axis=1), self._slack("float64")
        least = (xp.max(sums, axis=1) - 3 * slack * squares[:, 0]) * (1 - 2 * slack)
        is_doubtful = sums <= NEIGHBOR_CANCELLATION * squares
        if is_whole:
            is_other = listed != self.backend.arange(0, len(index))[:, None]
            sums, is_doubtful = xp.where(is_other, sums, 0.0), is_doubtful & is_other
        down, across = xp.nonzero(is_doubtful)
        self._redo(sums, index, down, across, listed[down, across])
        return listed, self.from_sums(sums), self._least_distance(least, "float64")

    def _rough_sums(self, index: Index, columns: slice) -> tuple[Array, Array]:
        """Give squared distances by products alone, and the queries' squared lengths."""
        left = self._left_operand(index, self._lifted)
        return self._lifted.products_with(left)(columns), left.dense(ALL, slice(-2, -1))

    def _all_rough_sums(self) -> tuple[Array, Array]:
        """Do the same among all rows, which needs no second operand and half the products."""
        offsets, squares = (self._lifted.dense(ALL, part) for part in (slice(-2), slice(-1, None)))
        return squares + squares.T - 2 * self.backend.matmul(offsets, offsets.T), squares

    def _product_sums(self, index: Index, columns: slice) -> Array:
        xp, (sums, squares) = self.backend.xp, self._rough_sums(index, columns)

        def doubtful_in(span: slice) -> Array:
            flat = xp.reshape(sums[span] <= 2 * CANCELLATION * squares[span], (-1,))
            return xp.nonzero(flat)[0] + span.start * sums.shape[1]

        doubtful = xp.concat(self.backend.map_rows(doubtful_in, len(sums), 4 * sums.shape[1]))
        if len(doubtful) > math.prod(sums.shape) // 4:
            return self._direct_sums(index, columns)
        down, across = doubtful // sums.shape[1], doubtful % sums.shape[1]
        self._redo(sums, index, down, across, across + columns.start)
        return sums

    def _redo(self, sums: Array, index: Index, down: Array, across: Array, rows: Array) -> None:
        """Measure some cells of a tile again, by direct differences from the given rows."""
        if len(down):
            queries = self._numbers(index)[self.backend.to_host(down)]
            sums[down, across] = self._sums(queries, rows[:, None], len(down) // len(sums))[:, 0]


class Cosine(Euclidean):
    """One minus the cosine is half the squared distance between rows of length 1."""

    def __init__(self, queries: Rows, rows: Rows) -> None:
        directions = _directions(rows)
        super().__init__(directions if queries is rows else _directions(queries), directions)

    def from_sums(self, sums: Array) -> Array:
        sums *= 0.5
        return sums


def _directions(rows: Rows) -> Rows:
    directions, empty = rows.normalized()
    if len(empty):
        raise ValueError(
            f"Row {rows.numbers[empty].min()} is all zeros, so it has no cosine distance to any "
            "other. Drop such rows, or use metric='euclidean'."
        )
    return directions
