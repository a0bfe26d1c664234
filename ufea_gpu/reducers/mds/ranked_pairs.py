"""The pairs of rows in the order of their dissimilarities, and the groups of pairs that tie.

The lists hold up to n (n - 1) / 2 entries, so they are processed a tile at a time.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend, Ties, to_host
from ...primitives.neighbors import TIE_RTOL
from .stress import Stress

ENTRIES_PER_PAIR = 16  # the room in a tile that is allowed for one pair's temporary values
# The rounding of a distance between float32 rows, whose values may be far larger than it.
ROUNDED_TIE_RTOL = 1e-5
# Gaps within that rounding are taken for ties only if they add up to less than this share of the
# range from the least dissimilarity to the median.
MAX_ROUNDING_SHARE = 0.01


class RankedPairs(NamedTuple):
    """Parallel lists with an entry for each pair of positive weight, the least target first."""

    targets: Array
    weights: Array | None  # None if all are 1
    pairs: Array  # int64, each ``row << 32 | column``


def rank_pairs(stress: Stress) -> RankedPairs:
    """Sort the pairs of a metric stress. This frees its matrices, which leaves it unusable."""
    backend = stress.backend
    xp = backend.xp
    targets = _lower_triangle(backend, stress.targets)
    stress.targets = None
    weights = None
    if stress.weights is not None:
        weights = _lower_triangle(backend, stress.weights)
        stress.weights = None
        targets[weights <= 0] = np.inf  # which sorts last, and is cut off

    order = xp.argsort(targets, stable=False)
    n_pairs = int(backend.count(xp.isfinite(targets)))
    order = order[:n_pairs]
    targets = targets[order]
    if weights is not None:
        weights = weights[order]

    pairs = order  # overwritten in place, to save a list of that length
    for span in _tiles(backend, n_pairs):
        row, column = _triangle_cells(backend, order[span])
        pairs[span] = (row << 32) | column
    return RankedPairs(targets=targets, weights=weights, pairs=pairs)


def tie_tolerance(backend: Backend, targets: Array) -> float:
    """Return the relative difference within which two of the sorted ``targets`` are tied.

    It is wide enough for float32's rounding if the targets take a few distinct levels, as the
    distances between rows of scores do. Otherwise it is the usual `TIE_RTOL`.
    """
    totals = backend.full(2, 0.0)
    for span in _tiles(backend, len(targets) - 1):
        gaps = targets[span.start + 1 : span.stop + 1] - targets[span]
        # The flags are floats, since CuPy would compile another program to sum booleans.
        is_wide = backend.asarray(gaps > ROUNDED_TIE_RTOL * targets[span], "float64")
        totals += backend.xp.stack([is_wide.sum(), (gaps * (1 - is_wide)).sum()])
    n_wide_gaps, sum_of_narrow_gaps = to_host(totals)
    has_few_levels = 2 * n_wide_gaps < len(targets)

    # A dense continuum also has few wide gaps, but its narrow gaps add up to much of its range.
    lower_range = float(targets[len(targets) // 2] - targets[0])
    has_sharp_levels = sum_of_narrow_gaps < MAX_ROUNDING_SHARE * lower_range
    return ROUNDED_TIE_RTOL if has_few_levels and has_sharp_levels else TIE_RTOL


def find_ties(backend: Backend, targets: Array, rtol: float) -> list[Ties]:
    """Find the groups of sorted ``targets`` in which each is within ``rtol`` of the one before.

    They are returned in batches of whole groups, each batch about the size of a tile.
    """
    xp = backend.xp
    starts_group = backend.full(len(targets) + 1, True, "bool")  # the last flag ends the list
    for span in _tiles(backend, len(targets) - 1):
        following = slice(span.start + 1, span.stop + 1)
        starts_group[following] = targets[following] > targets[span] * (1 + rtol)

    # A target is untied if both it and the next one start a group.
    positions = xp.nonzero(~(starts_group[:-1] & starts_group[1:]))[0]
    if not len(positions):
        return []
    groups = backend.cumulative_count(starts_group[positions])

    # Each batch begins with the group that holds the first position of a tile.
    tile_starts = np.array([span.start for span in _tiles(backend, len(positions))])
    first_groups = groups[backend.asarray(tile_starts)]
    batch_starts = np.unique(to_host(xp.searchsorted(groups, first_groups))).tolist()
    batches = [slice(start, stop) for start, stop in pairwise([*batch_starts, len(positions)])]

    highest_ranks = [xp.max(_ranks_within_groups(backend, groups[batch])) for batch in batches]
    largest_sizes = (1 + to_host(xp.stack(highest_ranks))).tolist()
    return [
        Ties(places=positions[batch], groups=groups[batch], longest=size)
        for batch, size in zip(batches, largest_sizes, strict=True)
    ]


def _ranks_within_groups(backend: Backend, groups: Array) -> Array:
    """Number the members of each group from 0, given the sorted group numbers."""
    return backend.arange(0, len(groups)) - backend.xp.searchsorted(groups, groups)


def _tiles(backend: Backend, n_pairs: int) -> Iterator[slice]:
    return backend.row_spans(n_pairs, ENTRIES_PER_PAIR)


def _lower_triangle(backend: Backend, matrix: Array) -> Array:
    """List the entries below the diagonal, row by row, in float64."""
    entries = backend.empty(math.comb(len(matrix), 2))
    for span in _tiles(backend, len(entries)):
        entries[span] = matrix[_triangle_cells(backend, backend.arange(span.start, span.stop))]
    return entries


def _triangle_cells(backend: Backend, positions: Array) -> tuple[Array, Array]:
    """Solve ``position = row (row - 1) / 2 + column``, with column < row, for row and column."""
    roots = backend.xp.sqrt(2 * backend.asarray(positions, "float64") + 0.25)
    row = backend.asarray(roots + 0.5, "int64")
    column = positions - row * (row - 1) // 2
    return row, column
