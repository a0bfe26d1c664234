"""Candidates for each query's nearest rows, from one pass over tiles."""

import math
from typing import Any

from ...backends import Array, Candidates
from ...data import Index, SparseRows
from ...plan import Problem, Task
from ..pairwise import Euclidean, Manhattan, Pairwise
from ..pairwise.distances import LowerBounds

TIE_RTOL = 1e-10  # distances that differ by less are equal
FILTER_SPARES = 6


def search_problem(distances: Pairwise, k: int) -> Problem:
    """Describe the search for each query's k nearest rows, for the plan."""
    metric = "other"
    stored_per_row = None
    if isinstance(distances, Euclidean | Manhattan):
        metric = "euclidean" if isinstance(distances, Euclidean) else "manhattan"
        if isinstance(distances.rows, SparseRows):
            stored_per_row = distances.rows.row_entries
    return Problem(
        Task.PAIRS,
        n_rows=distances.shape[0],
        n_training_rows=distances.shape[1],
        n_columns=distances.depth,
        n_neighbors=k,
        metric=metric,
        stored_per_row=stored_per_row,
    )


def scanned_search(
    distances: Pairwise, groups: Array, index: Index, count: int, reach: Array
) -> Candidates:
    """Keep the least of the distances themselves."""
    lengths, columns = distances.topk(count, index, "float64", groups)
    return Candidates(columns, lengths, distances.backend.xp.max(lengths, axis=1))


def filtered_search(
    distances: Euclidean, dtype: str, groups: Array, index: Index, count: int, reach: Array
) -> Candidates:
    """Keep the least lower bounds from products in a type, and measure those rows directly."""
    xp = distances.backend.xp
    bounds = LowerBounds(distances)
    ceilings = math.inf if reach is None else bounds.ceilings(reach, dtype)[:, None]
    lowest, columns = bounds.topk(count, index, dtype, groups, ceilings)
    lengths = distances.listed(index, columns)
    return Candidates(columns, lengths, bounds.least_distance(xp.max(lowest, axis=1), dtype))


def tensor_core_search(
    distances: Euclidean, tiles: Any, k: int, index: Index, count: int, reach: Array
) -> Candidates:
    """Keep the least bounds from products in float16. As those are loose, measure a few more."""
    left, right = distances.halves(tiles.for_bounds, index)
    columns, bounds = tiles.lowest_bounds(left, right, k, count + FILTER_SPARES + k // 8)
    return Candidates(columns, distances.listed(index, columns), distances.from_sums(bounds))
