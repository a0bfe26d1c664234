"""Candidates for each query's nearest rows, from one pass over tiles."""

import math
from typing import Any

from ...backends import Array, Candidates
from ...data import DenseRows, Index
from ..pairwise import Euclidean, Pairwise
from ..pairwise.distances import LowerBounds

TIE_RTOL = 1e-10  # distances that differ by less are equal
SCREEN_SPARES = 6


def shortcuts(distances: Pairwise) -> list[str]:
    """List the further searches that the plan allows on these distances."""
    if not (isinstance(distances, Euclidean) and isinstance(distances.rows, DenseRows)):
        return []
    return distances.backend.plan.shortcuts(*distances.shape, distances.depth)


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
    xp, bounds = distances.backend.xp, LowerBounds(distances)
    ceilings = math.inf if reach is None else bounds.ceilings(reach, dtype)[:, None]
    lowest, columns = bounds.topk(count, index, dtype, groups, ceilings)
    lengths = distances.listed(index, columns)
    return Candidates(columns, lengths, bounds.least_distance(xp.max(lowest, axis=1), dtype))


def screened_search(
    distances: Euclidean, tiles: Any, k: int, index: Index, count: int, reach: Array
) -> Candidates:
    """Keep the least bounds from products in float16. As those are loose, measure a few more."""
    left, right = distances.halves(tiles.for_bounds, index)
    columns, bounds = tiles.lowest_bounds(left, right, k, count + SCREEN_SPARES + k // 8)
    return Candidates(columns, distances.listed(index, columns), distances.from_sums(bounds))
