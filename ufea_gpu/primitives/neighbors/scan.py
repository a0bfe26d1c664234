"""One pass over tiles of scores, which keeps each query's lowest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backends import Array, spans
from ..distances import Distances, Screen


class Candidates(NamedTuple):
    """On the host: rows found for each query, their distances, and how near others can be."""

    columns: np.ndarray
    lengths: np.ndarray
    bound: np.ndarray


def scan(
    distances: Distances, screen: Screen, groups: np.ndarray | None, index: np.ndarray, count: int
) -> tuple[Array, Array]:
    """Keep each query's lowest scores. A symmetric tile serves its columns as well as its rows."""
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
        for across in [*spans(span.start, width), span] if mirrored else spans(n_rows, width):
            tile = tile_at(across)
            if labels is not None:
                own = labels[backend.asarray(index[span], "int64")]
                tile = backend.xp.where(own[:, None] == labels[across], np.inf, tile)
            loops.keep_smallest(tile, across.start, scores[span], columns[span])
            if mirrored and across != span:
                loops.keep_smallest(tile.T, span.start, scores[across], columns[across])
    return scores, columns
