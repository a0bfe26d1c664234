"""The decisions that follow from the speed and memory thresholds."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass

import numpy as np

from .thresholds import Thresholds

# A thread pool is shared by all jobs, so these two are not a job's to change.
WORK_PER_THREAD = 500_000  # fewer operations than this do not repay waking a thread
WORK_PER_TASK = 10_000_000  # short enough to keep the threads level, and to see Ctrl-C

# What each op takes on a CPU without numba, in nanoseconds for one unit of its work.
UNCOMPILED_NANOSECONDS = {
    "differences": 4,  # a column of a pair of rows
    "entries": 15,  # an entry of a matrix that is made, scanned or multiplied by
    "paths": 15,  # an edge, from one source
    "sparse product": 1,  # a stored value times a vector
    "chebyshev": 4,  # the same, within a recurrence
    "stress": 400,  # a coordinate of a pair, over a whole descent
    "tanh": 500,  # a source of a row, over a whole iteration
}
# The operations that a method spends on a pair of rows, beyond one for each column.
FLOPS_PER_PAIR = {"primitive": 30, "pairs": 200, "stress": 2500, "ordinal stress": 100_000}
DIFFERENCE_FLOPS = 8  # for a column of a pair, by direct differences and not by BLAS


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Thresholds):
    """How a job trades time and memory. ``print(Plan())`` lists the thresholds and their meanings.

    Pass one as ``plan=`` to a reducer or a primitive to change some. A fitted reducer's ``plan_``
    is that plan, made for the device that ran. The methods below decide without computing.

    Examples
    --------
    >>> Plan().landmarks("geodesics", (1_000_000, 50), 2, "float32")
    [500, 1000, 2000, 4000]
    >>> card = Plan().made_for(on_gpu=True, free_bytes=80e9)
    >>> card.landmarks("geodesics", (70_000, 784), 2, "float32")
    []
    >>> Plan(exact_rows=100_000)
    Plan(exact_rows=100000)
    """

    def made_for(self, on_gpu: bool, free_bytes: float = math.inf) -> Plan:
        """Settle the device that the decisions are for."""
        settled = copy.copy(self)  # `replace` would check every threshold again, for each job
        vars(settled).update(on_gpu=on_gpu, free_bytes=min(free_bytes, self.memory_limit))
        return settled

    def flops(self, work: str, shape: tuple[int, int], n_training: int = 0) -> float:
        """Estimate a CPU's work on rows of that shape: to fit, or with ``n_training`` to place."""
        n_rows, n_columns = shape
        others = n_training or n_rows
        if work == "ordinal stress" and n_training:
            work = "stress"
        if work in FLOPS_PER_PAIR:
            return n_rows * others * (n_columns + FLOPS_PER_PAIR[work])
        per_row = {
            "differences": others * (n_columns * DIFFERENCE_FLOPS + FLOPS_PER_PAIR["pairs"]),
            "linear": n_columns * min(others, n_columns),
            "network": (1e3 if n_training else 5e4) * (n_columns + 100),
            "one pass": 0,
            "many passes": 300 * n_columns,
        }[work]
        return n_rows * per_row

    def streams(self, n_bytes: int) -> bool:
        """Say if a host table of that size leaves a GPU too little room to work in."""
        return self.on_gpu and n_bytes > self.gpu_resident_share * self.free_bytes

    def stages(self, n_bytes: int) -> bool:
        """Say if a copy to or from a GPU goes through the pinned buffers."""
        return n_bytes > self.gpu_copy_bytes

    def patches_at_once(self, n_neighbors: int) -> int:
        """Count LLE's local problems in a batch."""
        affordable = self.chunk_entries // (16 * n_neighbors**2)
        with_workspace = self.free_bytes / 4 / max(self.gpu_solver_bytes, 1)
        return max(1, int(min(self.patch_batch, affordable, with_workspace)))

    @property
    def largest_batch(self) -> int:
        """The batch size that the autoencoder may grow to beyond its usual one."""
        return self.gpu_batch_size if self.on_gpu else 0

    def optimizer_piece(self, n_weights: int) -> int:
        """Size the pieces of the autoencoder's weights. One launch of Adam takes up to 36."""
        if not self.on_gpu:
            return n_weights
        return max(4096, n_weights // 24 // 128 * 128)  # which keeps each aligned for wide loads

    @property
    def most_processes(self) -> float:
        """How many processes may share the device."""
        return max(1.0, self.free_bytes / self.gpu_worker_bytes) if self.on_gpu else math.inf

    def decomposes_on_host(self, size: int) -> bool:
        """torch on a CPU does so too, since NumPy's call can be interrupted."""
        return not (self.on_gpu and self.host_eigh_size < size <= self.gpu_eigh_size)

    @property
    def tile_entries(self) -> int:
        """The size of a temporary array. A power of two keeps a GPU's sums repeatable."""
        if not self.on_gpu:
            return self.cpu_tile_entries
        affordable = int(max(min(self.free_bytes, 2**62) // 128, self.cpu_tile_entries))
        return min(self.gpu_tile_entries, 1 << (affordable.bit_length() - 1))

    @property
    def chunk_values(self) -> int:
        """The size of a chunk of rows. A GPU with room for the largest tiles takes longer ones."""
        return self.chunk_entries * max(1, self.tile_entries >> 26)

    def panel_height(self, width: int, depth: int = 1) -> int:
        """Choose how many rows of a wide matrix to make at once, from rows ``depth`` long.

        Enough for efficient matrix products, and few enough that a panel is a small part of the
        whole and that the rows it is made from can be dense.
        """
        most = (2 if self.on_gpu else 8) * self.tile_entries
        usual = 256 if width <= 256 else max(128, width // 16)
        height = min(math.isqrt(self.tile_entries) // 2, usual, most // max(width, depth))
        step = 128 if self.on_gpu and height > 512 else 16  # a tile, and a warp's sources
        return max(16, height // step * step)

    def compiles(self, op: str, n_rows: int, work: float) -> bool:
        """Say if so much work of one of ``UNCOMPILED_NANOSECONDS`` repays loading numba."""
        seconds = 1e-9 * UNCOMPILED_NANOSECONDS[op] * work
        return n_rows >= self.compile_from_rows and seconds >= self.compile_from_seconds

    def storage_dtype(self, dtype: str, n_rows: int) -> str:
        """Choose the type in which to try an n x n matrix of rows of that type."""
        return dtype if n_rows >= self.float32_from_rows else "float64"

    def exact_bytes(self, problem: str, n_rows: int, dtype: str) -> float:
        """Estimate the memory of an exact method, for a problem that ``landmarks`` names."""
        itemsize = np.dtype(self.storage_dtype(dtype, n_rows)).itemsize
        tables = 1.1 + ("weighted" in problem) + 2 * ("ordinal" in problem)  # of stress, each n x n
        per_row = {
            "sparse": 8000,  # the graph, its local problems, and blocks of eigenvectors
            "packed": 2.2 * n_rows,  # stress, on the lower triangle alone and in float32
            "stress": tables * (8 if "ordinal" in problem else itemsize) * n_rows,
        }.get(problem.split()[-1], itemsize * n_rows / 2 + 32 * self.panel_height(n_rows))
        return n_rows * per_row

    def landmarks(
        self, problem: str, shape: tuple[int, int], k: int, dtype: str, can_be_exact: bool = True
    ) -> list[int]:
        """List the counts that ``n_landmarks="auto"`` tries before the exact method.

        The problem is "kernel", "geodesics", "sparse", or "stress", which may be "ordinal" and
        "weighted", or "packable". A GPU is exact whenever that fits. So are sparse problems
        anywhere: a graph of landmarks is another graph, whose eigenvectors need not be near.
        """
        room = self.gpu_exact_share * self.free_bytes if self.on_gpu else 0
        is_small = shape[0] <= self.exact_rows or self.exact_bytes(problem, shape[0], dtype) <= room
        if problem == "sparse" or is_small:
            return []
        first = self.stress_landmarks if "stress" in problem else self.gram_landmarks
        first = max(first, self.landmarks_per_axis * min(k, 50), 2 * k)
        counts = [first << step for step in range(self.landmark_doublings + 1)]
        spent = np.cumsum([self.landmark_share(problem, count, shape, k) for count in counts])
        affordable = np.count_nonzero(
            spent <= (self.approximation_share if can_be_exact else np.inf)
        )
        return [count for count in counts[:affordable] if 2 * count <= shape[0]]

    def landmark_share(self, problem: str, count: int, shape: tuple[int, int], k: int) -> float:
        """Estimate the time of a checked landmark fit, as a share of the exact method's."""
        (n_rows, depth), ratio = shape, count / shape[0]
        if "stress" in problem:
            return 2 * ratio * (1 + ratio)
        # In nanoseconds. Paths from far-apart sources share no work, as those from all sources do.
        entry, in_bulk = (60, 12) if problem == "geodesics" else (4 + depth / 20,) * 2
        features = min(count, 100 + 2 * k) if problem == "geodesics" else count
        per_row = (count + max(200, count / 4)) * entry + count * (
            0.075 * features + count * ratio / 4
        )
        return per_row / (n_rows / 2 * (in_bulk + 6 + k / 3))

    def dask_samples(self, shape: tuple[int, int]) -> list[int]:
        """List the sizes of the samples of a Dask array to try, while they are quicker than all."""
        first = min(self.dask_sample_rows, max(self.dask_sample_entries // shape[1], 1000))
        sizes = [first * 4**step for step in range(16)]
        return [size for size in sizes if 1.5 * size <= self.approximation_share * shape[0]]

    def shortcuts(self, n_queries: int, n_rows: int, n_columns: int) -> list[str]:
        """List the exact Euclidean searches, besides tiles of products, that suit dense rows."""
        if self.on_gpu:
            return []
        pairs, is_wide = n_queries * n_rows, n_columns >= self.sketch_from_columns
        is_large = min(n_queries, n_rows) >= self.sketch_from_rows
        return [
            *["tree"] * (n_columns <= self.tree_columns or n_rows >= self.tree_from_rows),
            *["sketch"] * (is_wide and is_large and pairs >= self.sketch_from_pairs),
        ]

    def tree_repays(self, n_met: float, width: int, shape: tuple[int, int]) -> bool:
        """Say if a tree in which a query's box holds so many rows beats tiles of products."""
        nanoseconds = 1000 + n_met * (8 + width)
        return self.tree_cost * nanoseconds < shape[0] * (0.6 + 0.005 * shape[1])

    def scans_products(self, shape: tuple[int, int], depth: int, count: int) -> bool:
        """Say if float64 distances to all rows cost less than bounds and so many candidates."""
        (n_queries, n_rows), work = shape, shape[0] * (count * depth + 3 * shape[1])
        each = 0.25 if self.compiles("differences", max(shape), work) else 2
        more = n_rows * (depth * (0.009 + 0.15 / n_queries) + 3)  # in nanoseconds for a query
        measuring = self.remeasuring_cost * (each * count * depth + 5e4 / n_queries)
        return not self.on_gpu and more < measuring

    @property
    def degree_bands(self) -> int:
        """The bands by which hubs come last. More save a GPU traffic, but cost a CPU locality."""
        return 8 if self.on_gpu else 2

    @property
    def searches_pivots_at_once(self) -> bool:
        """Whether one search from arbitrary pivots beats a search each from far-apart ones."""
        return self.on_gpu

    def unmixes_in_float32(self, dtype: str, n_rows: int) -> bool:
        """Say if ICA's passes narrow the white rows. On a GPU, short sums would add calls."""
        return not self.on_gpu and self.storage_dtype(dtype, n_rows // 8) == "float32"

    def trains_in_span(self, shape: tuple[int, int]) -> bool:
        """Say if the autoencoder gains more from narrower layers than all principal axes cost."""
        return 4 * shape[0] <= shape[1] and shape[0] * shape[1] <= self.kept_entries

    def keeps_paths(self, n_vertices: int) -> bool:
        """Say if a graph is so small that its table of paths is kept for ``transform``."""
        return not self.on_gpu and n_vertices <= self.kept_paths_vertices

    def patches_from_table(self, n_rows: int, n_columns: int) -> bool:
        """Say if LLE's patches cost less from all distances than from their own rows."""
        is_small = n_rows * (0.02 * n_columns + 5) < 20 * n_columns
        return not self.on_gpu and n_rows**2 <= self.cpu_tile_entries and is_small

    def approximates(self, shape: tuple[int, int], n_searched: int, by_products: bool) -> bool:
        """Say if an exact search in so many columns would outlast two runs of pynndescent."""
        per_row = shape[0] * (n_searched + 50) * (1 if by_products else 20)
        is_slower = per_row >= self.approximate_from_rows * (shape[1] + 100)
        return not self.on_gpu and shape[0] > self.exact_rows and is_slower

    def keeps_queries_sparse(self, steps: int, n_queries: int, nnz: int, n_columns: int) -> bool:
        """Say if a sparse-by-sparse product of so many steps beats making the queries dense."""
        return self.sparse_step_cost * steps < n_queries * (nnz + 30 * n_columns)

    def eigensolver(
        self, size: int, k: int, sparse_bottom: bool = False, is_formed: bool = False
    ) -> str:
        """Choose the solver to begin with, for k eigenpairs of a matrix of that size.

        A GPU decomposes a matrix that ``is_formed`` in less time than an iteration's calls take.
        """
        least = self.dense_size * (self.gpu_dense_factor if self.on_gpu and is_formed else 1)
        if size <= max(least + self.dense_size_per_pair * k, 6 * k + 90):
            return "dense"
        return "chebyshev" if sparse_bottom else "krylov"

    def tries_davidson(self, size: int, width: int, n_blocks: int, n_steps: float) -> bool:
        """Say if the dense work on a basis of so many blocks costs less than a filter's steps."""
        if size < max(self.davidson_from_size, 2 * n_blocks * width):
            return False
        if self.on_gpu:
            return width <= self.gpu_davidson_width
        return width <= self.davidson_width and n_steps >= self.davidson_from_steps

    def lanczos_widths(self, n_tracked: int, size: int) -> list[int]:
        """List the block widths to try. Narrow ones need less work, wide ones fewer launches."""
        return (
            [n_tracked]
            if self.on_gpu and size < self.gpu_narrow_from_size
            else sorted({-(-n_tracked // 32) * 8, n_tracked})
        )

    def forms_gram(self, shape: tuple[int, int], k: float, stored: int, is_sparse: bool) -> bool:
        """Say if forming a table's Gram matrix beats iterating on its stored values."""
        (short, long), k = sorted(shape), max(k, 16) if isinstance(k, int) else 200  # or a share
        iterating = 200 * k * (2 if is_sparse else 1) * stored
        return self.eigensolver(short, k) == "dense" or long * short**2 <= iterating

    def dense_seconds(self, size: int) -> float:
        """Estimate a full decomposition."""
        return 1 + 1.3e-10 * size**3

    def chebyshev_seconds(self, n_steps: float, entries: int) -> float:
        """Estimate steps of a polynomial filter, each of so many multiplications."""
        return self.chebyshev_cost * n_steps * (3e-5 + entries * (5e-12 if self.on_gpu else 2e-10))

    def factorization_seconds(self, nnz: int, separator: float, n_vectors: int) -> float:
        """Estimate a sparse LU and its solves. The block of a separator of that size fills in."""
        fill = (1e-10 * separator + 3e-8 * n_vectors) * separator**2
        return self.factorization_cost * (6e-7 * nnz + fill)
