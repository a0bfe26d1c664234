"""One pass over tiles of scores, which keeps each query's lowest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backends import Array, Loops, spans
from ..distances import Distances, Screen

GUESS_RANK = 8


class Candidates(NamedTuple):
    """On the host: rows found for each query, their distances, and how near others can be."""

    columns: np.ndarray
    lengths: np.ndarray
    bound: np.ndarray


def scan(
    distances: Distances,
    screen: Screen,
    groups: np.ndarray | None,
    index: np.ndarray,
    count: int,
    may_fall_short: bool = False,
) -> tuple[Array, Array]:
    """Keep each query's lowest scores. A symmetric tile serves its columns as well as its rows.

    A list that falls short ends in columns of -1, at a score that no unlisted row is below.
    """
    backend, n_rows = distances.backend, distances.shape[1]
    loops = backend.loops(max(distances.shape), 1e-8 * len(index) * n_rows * distances.n_alike)
    scores = backend.full((len(index), count), np.inf, screen.dtype)
    columns = backend.full((len(index), count), -1, "int64")
    labels = None if groups is None else backend.asarray(groups, "int64")
    is_whole = len(index) == distances.shape[0]
    height = distances.panel_height()
    width = max(height, backend.tile_entries() // height)
    # Halving the products repays the extra merges only if they are the larger cost.
    mirrored = distances.is_symmetric and is_whole and n_rows > width // 2

    for span in spans(len(index), height):
        tile_at = screen.panel(span if is_whole else index[span])
        if may_fall_short:  # a guess at the last score spares most changes to the list
            sample = tile_at(slice(0, n_rows, max(1, 3 * count // (2 * GUESS_RANK))))
            scores[span] = _ranked(loops, sample, screen.dtype)
        for across in [*spans(span.start, width), span] if mirrored else spans(n_rows, width):
            tile = tile_at(across)
            if labels is not None:
                own = labels[backend.asarray(index[span], "int64")]
                tile = backend.xp.where(own[:, None] == labels[across], np.inf, tile)
            loops.keep_smallest(tile, across.start, scores[span], columns[span])
            if mirrored and across != span:
                loops.keep_smallest(tile.T, span.start, scores[across], columns[across])
    return scores, columns


def _ranked(loops: Loops, tile: Array, dtype: str) -> Array:
    """Find the score of rank ``GUESS_RANK`` in each row, as a column."""
    backend, shape = loops.backend, (len(tile), GUESS_RANK)
    lowest = backend.full(shape, np.inf, dtype)
    loops.keep_smallest(tile, 0, lowest, backend.full(shape, -1, "int64"))
    return backend.xp.max(lowest, axis=1, keepdims=True)
