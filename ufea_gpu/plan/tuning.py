"""The lesser choices within a stage. They change its time, and its result only by rounding."""

import math

from . import costs
from .budget import Budget
from .limits import Plan
from .problem import Problem


def compiles(op: str, n_rows: int, work: float) -> bool:
    """Say if ``work`` units of ``op`` repay loading numba. ``costs`` defines each op's unit."""
    seconds = 1e-9 * costs.UNCOMPILED_NANOSECONDS[op] * work
    return n_rows >= costs.COMPILE_FROM_ROWS and seconds >= costs.COMPILE_FROM_SECONDS


def fits_any_gpu(problem: Problem, plan: Plan) -> bool:
    """Say if a transform is small enough to skip the slow query of a GPU's free memory."""
    n_entries = problem.n_rows * (problem.n_columns + problem.n_training_rows)
    return problem.n_training_rows > 0 and n_entries <= plan.cpu_tile_entries


def is_large_copy(n_bytes: int) -> bool:
    """Say if a copy to or from a GPU goes through the pinned buffers."""
    return n_bytes > costs.GPU_COPY_BYTES


def streams(n_bytes: int, budget: Budget) -> bool:
    """Say if a table of ``n_bytes`` stays on the host and is sent to the GPU tile by tile."""
    return budget.on_gpu and n_bytes > budget.plan.gpu_resident_share * budget.free_bytes


def keeps_queries_sparse(n_steps: int, n_queries: int, nnz: int, n_columns: int) -> bool:
    """Say if a sparse-by-sparse product beats making the queries dense.

    The first takes ``n_steps`` multiplications. The second multiplies each query by the table's
    ``nnz`` stored values, after writing its ``n_columns``, at about 30 multiplications each.
    """
    n_dense_steps = n_queries * (nnz + 30 * n_columns)
    return costs.SPARSE_STEP_COST * n_steps < n_dense_steps


def tree_repays(n_met: float, n_axes: int, shape: tuple[int, int], budget: Budget) -> bool:
    """Say if a k-d tree on ``n_axes``, where a query visits ``n_met`` rows, beats products."""
    n_rows, n_columns = shape
    by_tree = costs.TREE_QUERY_NANOSECONDS + n_met * (costs.TREE_ROW_NANOSECONDS + n_axes)
    per_pair = costs.PRODUCT_PAIR_NANOSECONDS + n_columns * costs.PRODUCT_COLUMN_NANOSECONDS
    return budget.plan.route.search == "tree" or by_tree < n_rows * per_pair


def patches_from_table(n_rows: int, n_columns: int, budget: Budget) -> bool:
    """Say if LLE's Gram matrices cost less from all distances, as they do for few, wide rows."""
    if budget.on_gpu or n_rows**2 > budget.tile_entries:
        return False
    by_table = n_rows * (costs.TABLE_PAIR_NANOSECONDS + n_columns * costs.TABLE_COLUMN_NANOSECONDS)
    return by_table < n_columns * costs.PATCH_COLUMN_NANOSECONDS


def keeps_paths(n_vertices: int, budget: Budget) -> bool:
    """Say if a graph is so small that all its path lengths are kept for ``transform``."""
    return not budget.on_gpu and n_vertices <= costs.KEPT_PATHS_VERTICES


def searches_pivots_at_once(budget: Budget) -> bool:
    """Say if the pivots that order a graph's vertices are searched from together.

    A GPU takes evenly spaced pivots in one search. A CPU takes each as far as possible from those
    before it, which needs a search for each.
    """
    return budget.on_gpu


def degree_bands(budget: Budget) -> int:
    """Count the bands of rising degree that the vertices are sorted into for all-pairs paths.

    Searching from the hubs first saves a GPU memory traffic. A CPU gains more from locality.
    """
    return costs.GPU_DEGREE_BANDS if budget.on_gpu else 1


def decomposes_on_host(size: int, budget: Budget) -> bool:
    """Say if NumPy decomposes a dense matrix. It does for torch's CPU too, to answer Ctrl-C."""
    return not (budget.on_gpu and costs.HOST_EIGH_SIZE < size <= costs.GPU_EIGH_SIZE)


def lanczos_widths(n_tracked: int, size: int, budget: Budget) -> list[int]:
    """List the block widths to try. A narrow block needs less work, a wide one fewer launches."""
    narrow = 8 * math.ceil(n_tracked / 32)  # a quarter, in whole vector registers
    if narrow == n_tracked or (budget.on_gpu and size < costs.GPU_NARROW_FROM_SIZE):
        return [n_tracked]
    return [narrow, n_tracked]


def davidson_repays(size: int, width: int, n_filter_steps: float, budget: Budget) -> bool:
    """Say if Davidson's method, on ``width`` vectors, beats the remaining Chebyshev steps."""
    if size < costs.DAVIDSON_FROM_SIZE:
        return False
    if budget.on_gpu:
        return width <= costs.GPU_DAVIDSON_WIDTH
    return width <= costs.DAVIDSON_WIDTH and n_filter_steps >= costs.DAVIDSON_FROM_STEPS


def unmixes_in_float32(dtype: str, n_rows: int, budget: Budget) -> bool:
    """Say if ICA reads the whitened rows as float32. A GPU would need more calls to sum those."""
    is_allowed = dtype == "float32" and budget.plan.route.dtype != "float64"
    return is_allowed and not budget.on_gpu and n_rows >= costs.FLOAT32_UNMIXING_ROWS


def trains_in_span(n_rows: int, n_columns: int) -> bool:
    """Say if the autoencoder trains on the rows' principal coordinates, in place of the columns.

    On a wide table that narrows its outer layers to n units, at the cost of a full PCA.
    """
    return 4 * n_rows <= n_columns and n_rows * n_columns <= costs.KEPT_ENTRIES
