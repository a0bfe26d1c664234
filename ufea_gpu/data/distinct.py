"""Duplicate rows, and an order of rows that does not depend on the order they came in."""

from typing import NamedTuple

import numpy as np

from ..backends import Array, ops_for, to_host
from .rows import Rows, safe_unit


class Unique(NamedTuple):
    """One copy of each row is ``rows[index]``, and row i equals ``rows[index[inverse[i]]]``."""

    index: Array
    inverse: Array


def sort_keys(rows: Rows, is_pairwise: bool = False) -> Array:
    """Project the rows on a fixed direction. A shift or a rescaling keeps the keys' order.

    The columns of a pairwise table are shuffled with its rows, so they must all count alike.
    """
    backend = rows.backend
    unit = safe_unit(rows.magnitude)
    width = rows.shape[1]
    if is_pairwise:
        direction = backend.full((width, 1), 1.0)
    else:
        direction = backend.asarray(np.random.default_rng(0).uniform(0.5, 1, (width, 1)))
    tiles = backend.row_spans(len(rows), rows.row_entries)
    return backend.concat([(rows.take(span).divided(unit) @ direction)[:, 0] for span in tiles])


def unique_rows(rows: Rows, is_pairwise: bool = False) -> Unique:
    """Find the exactly distinct rows, in the order of their keys."""
    backend = rows.backend
    xp = rows.backend.xp
    keys = sort_keys(rows)
    order = xp.argsort(keys, stable=True)
    # Copies have equal keys up to rounding, so only rows with such keys need comparing.
    tolerance = 2.0**-52 * rows.magnitude / safe_unit(rows.magnitude) * rows.shape[1] ** 2
    ranked = keys[order]
    gaps = ranked[1:] - ranked[:-1]
    index = order
    first_copy = None
    if len(gaps) and float(gaps.min()) <= tolerance:
        first_copy = _first_copies(rows, order, gaps <= tolerance)
        index = order[backend.flatnonzero(first_copy[order] == order)]
    if is_pairwise:  # not from the start: on symmetric data, these keys make every row a suspect
        index = index[xp.argsort(sort_keys(rows, is_pairwise)[index], stable=True)]
    inverse = backend.empty(len(rows), "int64")
    inverse[index] = backend.arange(0, len(index))
    return Unique(index, inverse if first_copy is None else inverse[first_copy])


def _first_copies(rows: Rows, order: Array, is_close: Array) -> Array:
    """Number each row's first copy, given which neighbours in an order may be equal."""
    backend = rows.backend
    is_suspect = backend.full(len(rows), False, "bool")
    is_suspect[1:] = is_close
    is_suspect[:-1] |= is_close
    suspects = backend.xp.sort(order[backend.flatnonzero(is_suspect)])
    suspects, is_first = _sorted_into_copies(rows, suspects)
    firsts = suspects[backend.flatnonzero(is_first)]
    first_copy = backend.arange(0, len(rows))
    first_copy[suspects] = firsts[backend.running_count(is_first) - 1]
    return first_copy


def _sorted_into_copies(rows: Rows, listed: Array) -> tuple[Array, Array]:
    """Put copies side by side by their hashes, and mark each row that differs from the last."""
    backend = rows.backend
    xp = rows.backend.xp
    tiles = list(backend.row_spans(len(listed), 4 * rows.row_entries))
    hashes = backend.concat([rows.take(listed[span]).hashes() for span in tiles])
    order = xp.argsort(hashes, stable=True)
    listed = listed[order]
    is_first = backend.run_starts(hashes[order])
    previous = xp.concat([listed[:1], listed[:-1]])
    for span in tiles:
        own = backend.arange(0, span.stop - span.start)[:, None]
        earlier = rows.take(previous[span])
        later = rows.take(listed[span])
        is_first[span] |= earlier.difference_sums(ops_for(backend), later, own, 1)[:, 0] > 0
    return listed, is_first


def all_rows_equal(rows: Rows) -> bool:
    """Compare the first row with the last, which mostly settles it, and then with all."""
    first = rows.dense(slice(0, 1))
    if not np.array_equal(to_host(first), to_host(rows.dense(slice(len(rows) - 1, len(rows))))):
        return False
    backend = rows.backend
    return all(backend.all(rows.dense(span) == first) for span in backend.row_spans(*rows.shape))


def no_variance(n_rows: int) -> ValueError:
    return ValueError(f"The table has no variance: all its {n_rows} rows are the same.")
