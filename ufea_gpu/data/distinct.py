"""Duplicate rows, and a canonical order of rows that does not depend on the input's order."""

from typing import NamedTuple

import numpy as np

from ..backends import Array, ops_for, to_host
from .rows import Rows, safe_unit

EPS = 2.0**-52  # of float64


class Unique(NamedTuple):
    """The distinct rows are ``rows[index]``, and row i equals ``rows[index[inverse[i]]]``."""

    index: Array
    inverse: Array


def sort_keys(rows: Rows, is_pairwise: bool = False) -> Array:
    """Return each row's projection on a fixed random direction, to sort the rows by.

    Shifting or uniformly rescaling the table keeps the order. Permuting the rows of a pairwise
    table permutes its columns too, so with ``is_pairwise`` the direction is all ones.
    """
    backend = rows.backend
    unit = safe_unit(rows.magnitude)
    width = rows.shape[1]
    if is_pairwise:
        direction = backend.full((width, 1), 1.0)
    else:
        direction = backend.asarray(np.random.default_rng(0).uniform(0.5, 1, (width, 1)))

    keys = []
    for span in backend.row_spans(len(rows), rows.row_entries):
        projections = rows.take(span).divided(unit) @ direction
        keys.append(projections[:, 0])
    return backend.concat(keys)


def unique_rows(rows: Rows, is_pairwise: bool = False) -> Unique:
    """Find the first copy of each distinct row, in the order of `sort_keys`. Equality is exact."""
    backend = rows.backend
    xp = backend.xp
    # Even a pairwise table is searched by the random keys: on symmetric data its own keys all tie.
    keys = sort_keys(rows)
    order = xp.argsort(keys, stable=True)
    sorted_keys = keys[order]
    gaps = sorted_keys[1:] - sorted_keys[:-1]

    # Copies have equal keys up to rounding, so only rows with close keys need to be compared.
    tolerance = EPS * rows.magnitude / safe_unit(rows.magnitude) * rows.shape[1] ** 2
    index = order
    first_copy = None
    if len(gaps) > 0 and float(gaps.min()) <= tolerance:
        first_copy = _first_copies(rows, order, gaps <= tolerance)
        index = order[backend.flatnonzero(first_copy[order] == order)]

    if is_pairwise:
        pairwise_keys = sort_keys(rows, is_pairwise=True)[index]
        index = index[xp.argsort(pairwise_keys, stable=True)]

    inverse = backend.empty(len(rows), "int64")
    inverse[index] = backend.arange(0, len(index))
    if first_copy is not None:
        inverse = inverse[first_copy]
    return Unique(index=index, inverse=inverse)


def _first_copies(rows: Rows, order: Array, is_close: Array) -> Array:
    """Return, for each row, the index of the first row that equals it.

    ``is_close[i]`` says that rows ``order[i]`` and ``order[i + 1]`` may be equal. A row that is in
    no such pair is taken to be unique.
    """
    backend = rows.backend
    is_candidate = backend.full(len(rows), False, "bool")
    is_candidate[1:] = is_close
    is_candidate[:-1] |= is_close
    candidates = backend.xp.sort(order[backend.flatnonzero(is_candidate)])

    candidates, starts_group = _grouped_by_equality(rows, candidates)
    group_leaders = candidates[backend.flatnonzero(starts_group)]
    first_copy = backend.arange(0, len(rows))
    first_copy[candidates] = group_leaders[backend.cumulative_count(starts_group) - 1]
    return first_copy


def _grouped_by_equality(rows: Rows, index: Array) -> tuple[Array, Array]:
    """Sort ``index`` by the rows' hashes, so that equal rows are adjacent.

    Also return a mask of the positions whose row differs from the one before.
    """
    backend = rows.backend
    xp = backend.xp
    tiles = list(backend.row_spans(len(index), 4 * rows.row_entries))
    hashes = backend.concat([rows.take(index[span]).hashes() for span in tiles])
    order = xp.argsort(hashes, stable=True)
    index = index[order]
    starts_group = backend.run_starts(hashes[order])

    # Different rows may share a hash, so each is also compared with its predecessor.
    previous_index = xp.concat([index[:1], index[:-1]])
    for span in tiles:
        same_position = backend.arange(0, span.stop - span.start)[:, None]
        previous = rows.take(previous_index[span])
        current = rows.take(index[span])
        distances = previous.difference_sums(ops_for(backend), current, same_position, 1)
        starts_group[span] |= distances[:, 0] > 0
    return index, starts_group


def all_rows_equal(rows: Rows) -> bool:
    """Say if every row equals the first. The last is tried first, which usually settles it."""
    first = rows.dense(slice(0, 1))
    last_span = slice(len(rows) - 1, len(rows))
    if not np.array_equal(to_host(first), to_host(rows.dense(last_span))):
        return False

    backend = rows.backend
    return all(backend.all(rows.dense(span) == first) for span in backend.row_spans(*rows.shape))


def no_variance(n_rows: int) -> ValueError:
    """Return the error to raise for a table whose ``n_rows`` rows are all equal."""
    return ValueError(f"The table has no variance: all its {n_rows} rows are the same.")
