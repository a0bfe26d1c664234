"""A float16 tensor-core GEMM, for distances, kernel matrices and a nearest-neighbour filter.

The filter scores each pair by a lower bound on its squared distance. Let D be the distance of the
two rounded rows, and e and f the norms of their rounding errors. By the triangle inequality, the
true distance is at least ``D - e - f``. So for any t in (0, 1), its square is at least
``(1 - t) D^2 - 2 (e^2 + f^2) / t``, in which each row's error is a term of its own.

The filter has four steps, each a kernel:

1. ``minima``: each query's least score in each of several groups of sampled rows.
2. ``limits``: an order statistic of those minima, below which about k rows or more lie.
3. ``under_limits``: a pass over all rows, which lists the scores below the limit.
4. ``shortlist``: the lowest scores of each list, and a bound on all other rows.
"""

import math
from typing import NamedTuple

from ..base import Array, spans
from .launch import WARP_SIZE, LaunchingOps, c_type, kernel_constant, round_up

THREADS = kernel_constant("pair_tiles.cu", "THREADS")
TILE = kernel_constant("pair_tiles.cu", "TILE")
TILE_DEPTH = kernel_constant("pair_tiles.cu", "TILE_DEPTH")
STAGES = kernel_constant("pair_tiles.cu", "STAGES")
HALF_BYTES = kernel_constant("pair_tiles.cu", "HALF_BYTES")
WARP_COLUMNS = kernel_constant("pair_tiles.cu", "WARP_COLUMNS")
SHARED_BYTES = STAGES * 2 * TILE * TILE_DEPTH * HALF_BYTES  # each stage holds both operands

BAND = 32 * TILE  # left rows in one launch, which stay in the cache while all right rows pass
MAX_COLUMNS = 2**16  # with more, the rounding of the sums makes the bounds too loose
RELATIVE_SLACK = 2.0**-8  # t, above
UNDERFLOW = 2.0**-102  # the most that a float32 score can lose to underflow
FLOAT32_EPS = 2.0**-23
MAX_SAMPLE_STRIDE = 8  # the sample has at least one row in eight
SPARE_ROWS = 6  # beyond the k-th, so that a limit clears the k-th distance despite the slack


class Halves(NamedTuple):
    """Rows in float16, as ``to_halves.cu`` writes them."""

    values: Array  # (n_rows, n_parts, depth), as int16 bits
    terms: Array  # (n_rows, 2): each row's scale, and its own term of a score
    samples: dict[int, "Halves"]  # a cache of samples of the rows, by their stride

    def take(self, index: slice | Array) -> "Halves":
        return Halves(values=self.values[index], terms=self.terms[index], samples={})


class CandidateLists(NamedTuple):
    """Each left row's scores below its limit, in no particular order."""

    scores: Array  # (n_rows, capacity)
    columns: Array  # the right row of each score
    counts: Array  # the length of each list; above the capacity if it has overflowed
    limits: Array


class Sampling(NamedTuple):
    """How the filter sets its limits.

    One right row in ``stride`` is sampled, and the sample is dealt into ``n_groups``. A left row's
    limit is the ``rank``-th smallest of its minimum scores in those groups.
    """

    stride: int
    rank: int
    n_groups: int

    @classmethod
    def of(cls, n_rows: int, k: int) -> "Sampling | None":
        """Choose the sparsest sample whose limits almost surely have ``k`` rows below them.

        Return None if ``n_rows`` is too few to fill the groups.
        """
        for stride in range(MAX_SAMPLE_STRIDE, 0, -1):
            # The number of the k nearest rows in the sample is about Poisson, with this mean.
            mean = k / stride
            probable_rank = math.ceil(mean + 4 * math.sqrt(mean) + 6)
            certain_rank = k + 1 + SPARE_ROWS // stride
            rank = min(certain_rank, probable_rank)

            # With several groups for each rank, few of the nearest rows share a group.
            n_groups = min(4 * rank, n_rows // stride // WARP_COLUMNS)
            min_groups = 2 * rank if stride == 1 else 4 * rank
            if n_groups >= min_groups:
                return cls(stride=stride, rank=rank, n_groups=n_groups)
        return None

    @property
    def capacity(self) -> int:
        """The length of a candidate list, such that a million lists seldom include an overflow."""
        # By the coupon collector's formula, the sampled rows that it takes to hit `rank` groups.
        mean = -self.n_groups * math.log(1 - self.rank / self.n_groups)
        with_margin = mean + 6 * math.sqrt(mean) + 6
        return round_up(int(self.stride * with_margin), WARP_SIZE)


class Float16Gemm:
    """Launches of ``pair_tiles.cu``, whose scores have a row for each left row."""

    def __init__(self, ops: LaunchingOps) -> None:
        self._ops = ops
        self._backend = ops.backend

    def can_multiply(self, n_columns: int) -> bool:
        """Return whether this GPU can run the GEMM on rows of ``n_columns`` values."""
        return self._ops.launcher.cupy.has_tensor_cores and n_columns <= MAX_COLUMNS

    def has_float16_filter(self, n_rows: int, k: int) -> bool:
        """Return whether ``n_rows`` right rows are enough to filter for ``k`` neighbours."""
        return Sampling.of(n_rows, k) is not None

    def for_entries(self, rows: Array, origin: Array | None) -> Halves:
        """Split rows into two float16 parts, for ``entries``.

        Their scores are squared distances, or ``-2 x.y`` if ``origin`` is None.
        """
        if origin is None:
            zeros = self._backend.full(rows.shape[1], 0.0)
            return self._to_halves(rows, zeros, n_parts=2, norm_weight=0.0, error_weight=0.0)
        return self._to_halves(rows, origin, n_parts=2, norm_weight=1.0, error_weight=0.0)

    def for_bounds(self, rows: Array, origin: Array) -> Halves:
        """Round rows to float16, so that ``(1 - t) score`` is the filter's lower bound."""
        # Tensor cores truncate every term of a sum, and the norms are reduced to cover that.
        depth = round_up(rows.shape[1], TILE_DEPTH)
        truncation = (2 * depth + 16) * FLOAT32_EPS
        error_weight = 2 / (RELATIVE_SLACK * (1 - RELATIVE_SLACK))
        return self._to_halves(
            rows, origin, n_parts=1, norm_weight=1 - truncation, error_weight=error_weight
        )

    def _to_halves(
        self, rows: Array, origin: Array, n_parts: int, norm_weight: float, error_weight: float
    ) -> Halves:
        """Round ``x = rows - origin`` to r, a sum of ``n_parts`` float16 values.

        A row's term is ``norm_weight |r|^2 - error_weight |x - r|^2``.
        """
        backend = self._backend
        n_rows, n_columns = rows.shape
        depth = round_up(n_columns, TILE_DEPTH)
        values = backend.empty((n_rows, n_parts, depth), "int16")
        terms = backend.empty((n_rows, 2), "float32")

        inputs = (backend.contiguous(rows), backend.contiguous(origin))
        options = (n_rows, n_columns, depth, n_parts, norm_weight, error_weight)
        instance = f"to_halves<{c_type(rows)}>"
        self._ops.launch(instance, WARP_SIZE * n_rows, *inputs, *options, values, terms)
        return Halves(values=values, terms=terms, samples={})

    def entries(
        self,
        epilogue: str,
        left: Halves,
        right: Halves,
        factor: float = 1.0,
        shift: float = 0.0,
        degree: int = 1,
    ) -> Array:
        """Return the float32 matrix of ``f(factor * score + shift)``.

        ``epilogue`` names f: "IDENTITY", "EXPM1", "TANH", or "POWER" for that of ``degree``.
        """
        tile = self._backend.empty((len(left.terms), len(right.terms)), "float32")
        self._gemm(epilogue, left, right, tile, float(factor), float(shift), degree)
        return tile

    def lowest_bounds(self, left: Halves, right: Halves, k: int, count: int) -> tuple[Array, Array]:
        """Run the filter for ``k`` neighbours, and return each left row's candidates and bound.

        The candidates, of shape (n_left, count), are the right rows with the lowest scores, padded
        with -1. The bound is a lower bound on the squared distance to every other right row.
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
            # Passing `left` itself lets the GEMM see when it is `right`, and use the symmetry.
            queries = left if n_rows <= height else left.take(span)
            minima = self.minima(queries, sample, sampling.n_groups)
            limits, counts = self.limits(minima, sampling.rank)
            lists = self.under_limits(queries, right, limits, counts, sampling.capacity)
            self.shortlist(lists, columns[span], bounds[span])
        return columns, bounds

    def _sample(self, rows: Halves, stride: int) -> Halves:
        """Return one random row from each run of ``stride``, so that no period can bias it."""
        if stride not in rows.samples:
            backend = self._backend
            count = len(rows.terms) // stride
            middles = backend.asarray(backend.arange(0, count), "float64") + 0.5
            positions = (middles + 0.5 * self._ops.noise(count, 1)[:, 0]) * stride
            rows.samples[stride] = rows.take(backend.asarray(positions, "int64"))
        return rows.samples[stride]

    def minima(self, left: Halves, right: Halves, n_groups: int) -> Array:
        """Return each left row's least score, clamped at zero, in each group of right rows."""
        minima = self._backend.full((len(left.terms), n_groups), math.inf, "float32")
        self._gemm("MINIMA", left, right, minima)
        return minima

    def limits(self, minima: Array, rank: int) -> tuple[Array, Array]:
        """Return each row's ``rank``-th smallest minimum, and zeroed counts for its list."""
        n_rows, n_groups = minima.shape
        limits = self._backend.empty(n_rows, "float32")
        counts = self._backend.empty(n_rows, "int32")
        args = (minima, n_rows, n_groups, rank, limits, counts)
        self._ops.launch("row_limits", WARP_SIZE * n_rows, *args)
        return limits, counts

    def under_limits(
        self, left: Halves, right: Halves, limits: Array, counts: Array, capacity: int
    ) -> CandidateLists:
        """List each left row's scores below its limit. ``counts`` must start as zeros."""
        lists = CandidateLists(
            scores=self._backend.empty((len(limits), capacity), "float32"),
            columns=self._backend.empty((len(limits), capacity), "int32"),
            counts=counts,
            limits=limits,
        )
        self._gemm("FILTER", left, right, lists.scores, lists=lists)
        return lists

    def shortlist(self, lists: CandidateLists, columns: Array, bounds: Array) -> None:
        """Fill ``columns`` with each list's best candidates, and ``bounds`` for all other rows."""
        n_rows, capacity = lists.scores.shape
        inputs = (lists.scores, lists.columns, lists.counts, lists.limits)
        options = (n_rows, capacity, columns.shape[1], 1 - RELATIVE_SLACK, UNDERFLOW)
        self._ops.launch("shortlist", WARP_SIZE * n_rows, *inputs, *options, columns, bounds)

    def _gemm(
        self,
        epilogue: str,
        left: Halves,
        right: Halves,
        out: Array,
        factor: float = 1.0,
        shift: float = 0.0,
        degree: int = 1,
        lists: CandidateLists | None = None,
    ) -> None:
        """Launch ``pair_tiles`` on each band of left rows. Only "FILTER" takes ``lists``."""
        is_symmetric = epilogue == "FILTER" and left is right
        n_right = len(right.terms)
        depth = left.values.shape[2]
        right_args = (right.values, right.terms, n_right, depth)
        epilogue_args = (factor, shift, degree, is_symmetric)
        list_args = (lists.limits, lists.counts, lists.columns) if lists else (None, None, None)

        for band in spans(len(left.terms), BAND):
            n_tile_rows = math.ceil((band.stop - band.start) / TILE)
            n_tile_columns = math.ceil((band.stop if is_symmetric else n_right) / TILE)
            left_args = (left.values, left.terms, band.start, band.stop)
            self._ops.launch(
                f"pair_tiles<{epilogue}>",
                THREADS * n_tile_rows * n_tile_columns,
                *left_args,
                *right_args,
                *epilogue_args,
                *list_args,
                out.shape[1],
                out,
                block=THREADS,
                shared_bytes=SHARED_BYTES,
            )
