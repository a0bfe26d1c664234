"""Products of float16 rows on tensor cores: kernels, distances, and a screen for neighbours.

The screen rests on the triangle inequality. Let D be the distance of two rounded rows, and e and f
the lengths of their rounding errors. Then for any t in (0, 1), the true distance squared is at
least ``(D - e - f)^2 >= (1 - t) D^2 - 2 (e^2 + f^2) / t``, which has a term for each row.
"""

import math
from typing import Any, NamedTuple

from ..base import Array, spans
from .launch import WARP, c_type, round_up

TILE = 128
STEP = 64
BLOCK = 256  # as in pair_tiles.cu
SHARED_BYTES = 96 * 1024
BAND = 32 * TILE  # rows that stay in the cache while all columns pass
MOST_COLUMNS = 2**16  # beyond, the rounding of the sums leaves the screen little to go by
LOST_SHARE = 2.0**-8  # t
UNDERFLOW = 2.0**-102  # what a float32 score can lose to it
SAMPLE_STRIDE = 8  # one row in so many sets the limits
SPARES = 6  # rows beyond the k-th, by which a limit clears it despite the slack


class Halves(NamedTuple):
    """Rows as ``to_halves.cu`` writes them."""

    values: Array  # of shape (rows, parts, depth)
    terms: Array
    samples: dict[int, "Halves"]  # by their stride, kept for the next queries

    def take(self, index: slice | Array) -> "Halves":
        return Halves(self.values[index], self.terms[index], {})


class Lists(NamedTuple):
    """Each row's scores under its limit and their columns, in no stated order."""

    scores: Array
    columns: Array
    counts: Array  # which go on beyond the end of a list that overflows
    limits: Array


class Sampling(NamedTuple):
    """A row's limit is the ``rank``-th least of the minima of some groups of sampled rows."""

    stride: int
    rank: int
    n_groups: int

    @classmethod
    def of(cls, n_rows: int, k: int) -> "Sampling | None":
        """Choose limits under which k rows almost surely lie; None if the rows are too few."""
        for stride in range(SAMPLE_STRIDE, 0, -1):
            rank = min(
                k + 1 + SPARES // stride, math.ceil(k / stride + 4 * math.sqrt(k / stride) + 6)
            )
            n_groups = min(4 * rank, n_rows // stride // WARP)
            if n_groups >= (2 if stride == 1 else 4) * rank:
                return cls(stride, rank, n_groups)
        return None

    @property
    def capacity(self) -> int:
        """The length of a list that a million rows seldom overflow."""
        in_sample = -self.n_groups * math.log(1 - self.rank / self.n_groups)
        return round_up(int(self.stride * (in_sample + 6 * math.sqrt(in_sample) + 6)), WARP)


class HalfTiles:
    """Launches of ``pair_tiles.cu``."""

    def __init__(self, ops: Any) -> None:
        self._ops = ops
        self._backend = ops.backend

    def can_multiply(self, n_columns: int) -> bool:
        return self._ops.launcher.cupy.has_tensor_cores and n_columns <= MOST_COLUMNS

    def has_float16_filter(self, n_rows: int, k: int) -> bool:
        return Sampling.of(n_rows, k) is not None

    def for_entries(self, rows: Array, origin: Array | None) -> Halves:
        """Prepare rows to score their squared distances, or with no origin ``-2 x.y``."""
        if origin is None:
            return self._rounded(rows, self._backend.full(rows.shape[1], 0.0), 2, 0.0, 0.0)
        return self._rounded(rows, origin, 2, 1.0, 0.0)

    def for_bounds(self, rows: Array, origin: Array) -> Halves:
        """Prepare rows for the screen. The slack covers sums whose every term is truncated."""
        slack = (2 * round_up(rows.shape[1], STEP) + 16) * 2.0**-23
        return self._rounded(rows, origin, 1, 1 - slack, 2 / (LOST_SHARE * (1 - LOST_SHARE)))

    def _rounded(self, rows: Array, origin: Array, n_parts: int, *weights: float) -> Halves:
        backend = self._backend
        depth = round_up(rows.shape[1], STEP)
        values = backend.empty((len(rows), n_parts, depth), "int16")
        halves = Halves(values, backend.empty((len(rows), 2), "float32"), {})
        args = *map(backend.contiguous, (rows, origin)), *rows.shape, depth, n_parts, *weights
        self._ops.launch(f"to_halves<{c_type(rows)}>", WARP * len(rows), *args, *halves[:2])
        return halves

    def entries(
        self,
        ending: str,
        left: Halves,
        right: Halves,
        factor: float = 1.0,
        shift: float = 0.0,
        degree: int = 1,
    ) -> Array:
        """Make a float32 tile of a function of ``factor * score + shift``."""
        tile = self._backend.empty((len(left.terms), len(right.terms)), "float32")
        function = float(factor), float(shift), degree
        self._launch(ending, left, right, tile, function=function)
        return tile

    def lowest_bounds(self, left: Halves, right: Halves, k: int, count: int) -> tuple[Array, Array]:
        """List the ``count`` right rows with the lowest bounds for each left row.

        About k at least are listed, and the rest is filled with -1. With them comes a lower bound
        on the squared distance of all the others.
        """
        backend = self._backend
        sampling = Sampling.of(len(right.terms), k)
        assert sampling is not None
        sample = self._sample(right, sampling.stride)
        n_rows = len(left.terms)
        columns = backend.empty((n_rows, count), "int64")
        bounds = backend.empty(n_rows)
        height = max(TILE, 2 * backend.budget.tile_entries // sampling.capacity)
        for span in spans(n_rows, height):
            part = left if n_rows <= height else left.take(span)
            minima = self.minima(part, sample, sampling.n_groups)
            lists = self.under_limits(
                part, right, *self.limits(minima, sampling.rank), sampling.capacity
            )
            self.shortlist(lists, columns[span], bounds[span])
        return columns, bounds

    def _sample(self, rows: Halves, stride: int) -> Halves:
        """Take a row at random from each stretch, so that no period in their order matters."""
        if stride not in rows.samples:
            backend = self._backend
            count = len(rows.terms) // stride
            middles = backend.asarray(backend.arange(0, count), "float64") + 0.5
            places = (middles + 0.5 * self._ops.noise(count, 1)[:, 0]) * stride
            rows.samples[stride] = rows.take(backend.asarray(places, "int64"))
        return rows.samples[stride]

    def minima(self, left: Halves, right: Halves, n_groups: int) -> Array:
        """Find the least score, or zero, among each group of runs of 32 right rows."""
        minima = self._backend.full((len(left.terms), n_groups), math.inf, "float32")
        self._launch("MINIMA", left, right, minima)
        return minima

    def limits(self, minima: Array, rank: int) -> tuple[Array, Array]:
        """Give each row's ``rank``-th least minimum as its limit, and a count of zero."""
        n_rows, n_groups = minima.shape
        limits = self._backend.empty(n_rows, "float32")
        counts = self._backend.empty(n_rows, "int32")
        self._ops.launch(
            "row_limits", WARP * n_rows, minima, n_rows, n_groups, rank, limits, counts
        )
        return limits, counts

    def under_limits(
        self, left: Halves, right: Halves, limits: Array, counts: Array, capacity: int
    ) -> Lists:
        """List each row's scores under its limit. Their counts start as zeros."""
        scores = self._backend.empty((len(limits), capacity), "float32")
        columns = self._backend.empty((len(limits), capacity), "int32")
        self._launch("FILTER", left, right, scores, lists=(limits, counts, columns))
        return Lists(scores, columns, counts, limits)

    def shortlist(self, lists: Lists, columns: Array, bounds: Array) -> None:
        """Write the columns of each list's lowest scores, and a bound on all other columns."""
        n_rows, capacity = lists.scores.shape
        args = *lists, n_rows, capacity, columns.shape[1], 1 - LOST_SHARE, UNDERFLOW
        self._ops.launch("shortlist", WARP * n_rows, *args, columns, bounds)

    def _launch(
        self,
        ending: str,
        left: Halves,
        right: Halves,
        out: Array,
        function: tuple = (1.0, 0.0, 1),
        lists: tuple = (None, None, None),
    ) -> None:
        is_symmetric = ending == "FILTER" and left is right
        depth = left.values.shape[2]
        others = (
            *right[:2],
            len(right.terms),
            depth,
            *function,
            is_symmetric,
            *lists,
            out.shape[1],
            out,
        )
        for band in spans(len(left.terms), BAND):
            n_across = math.ceil((band.stop if is_symmetric else len(right.terms)) / TILE)
            n_threads = BLOCK * math.ceil((band.stop - band.start) / TILE) * n_across
            args = *left[:2], band.start, band.stop, *others
            self._ops.launch(
                f"pair_tiles<{ending}>", n_threads, *args, block=BLOCK, shared_bytes=SHARED_BYTES
            )
