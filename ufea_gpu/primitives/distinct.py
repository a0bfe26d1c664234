"""Duplicate rows, and an order of rows that does not depend on the order they came in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .distances import Distances
from .rows import Rows, safe_unit

COINCIDENT = 1e-13  # of a usual distance


class Distinct(NamedTuple):
    """One copy of each row is ``rows[kept]``, and row i equals ``rows[kept[position[i]]]``."""

    kept: np.ndarray
    position: np.ndarray


def sort_keys(rows: Rows, is_pairwise: bool = False) -> np.ndarray:
    """Project the rows on a fixed direction. A shift or a rescaling keeps the keys' order.

    The columns of a pairwise table are shuffled with its rows, so they must all count alike.
    """
    backend, unit = rows.backend, safe_unit(rows.magnitude)
    weights = np.random.default_rng(0).uniform(1 if is_pairwise else 0.5, 1, (1, rows.shape[1]))
    direction = backend.asarray(weights)
    spans = backend.row_spans(len(rows), rows.row_entries)
    keys = [rows.take(span).divided(unit).inner(direction)[0] for span in spans]
    return backend.to_host(backend.xp.concat(keys))


def distinct_rows(rows: Rows, is_pairwise: bool = False) -> Distinct:
    """Find the exactly distinct rows, in the order of their keys."""
    keys = sort_keys(rows)
    order = np.argsort(keys, kind="stable")
    # Copies have equal keys up to rounding, so only rows with such keys need comparing.
    scale = rows.magnitude / safe_unit(rows.magnitude)
    close = np.diff(keys[order]) <= np.finfo(float).eps * scale * rows.shape[1] ** 2
    suspects = order[np.r_[close, False] | np.r_[False, close]]

    first_copy = np.arange(len(rows))
    seen: dict[bytes, int] = {}
    for span in rows.backend.row_spans(len(suspects), rows.row_entries):
        for row, content in zip(suspects[span], _contents(rows.host(suspects[span])), strict=True):
            first_copy[row] = seen.setdefault(content, row)
    kept = order[first_copy[order] == order]
    if is_pairwise:  # not from the start: on symmetric data, these keys make every row a suspect
        kept = kept[np.argsort(sort_keys(rows, is_pairwise)[kept], kind="stable")]
    position = np.empty(len(rows), np.int64)
    position[kept] = np.arange(len(kept))
    return Distinct(kept, position[first_copy])


def coincident_rows(graph: sparse.csr_array, distances: Distances) -> Distinct:
    """Group the rows that a neighbour graph links at a distance of zero, to rounding."""
    size = graph.shape[0]
    sample = distances.backend.to_host(distances.tile(np.array([size // 2]), slice(0, size)))
    is_zero = graph.data <= COINCIDENT * np.median(sample[np.isfinite(sample)])
    links = sparse.csr_array((is_zero, graph.indices, graph.indptr), graph.shape, copy=True)
    links.eliminate_zeros()
    position = csgraph.connected_components(links, directed=False)[1]
    return Distinct(np.unique(position, return_index=True)[1], position)


def all_rows_equal(rows: Rows) -> bool:
    xp, first = rows.backend.xp, rows.dense(slice(0, 1))
    spans = [slice(len(rows) - 1, len(rows)), *rows.backend.row_spans(*rows.shape)]
    return all(bool(xp.all(rows.dense(span) == first)) for span in spans)


def _contents(block: np.ndarray | sparse.csr_array) -> list[bytes]:
    if isinstance(block, np.ndarray):
        return [row.tobytes() for row in block + 0.0]  # which turns -0.0 into 0.0
    block.eliminate_zeros()
    ends = block.indptr[1:-1]
    pairs = zip(
        np.split(block.indices.astype(np.int64), ends), np.split(block.data, ends), strict=True
    )
    return [columns.tobytes() + values.tobytes() for columns, values in pairs]
