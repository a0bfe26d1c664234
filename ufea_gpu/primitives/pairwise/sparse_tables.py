"""A sparse table of distances, for the methods that need every pair or allow gaps."""

import math

import numpy as np

from ...backends import Array, to_host
from ...data import DenseRows, Rows, SparseRows
from ...data.distinct import unique_rows

SAME_PLACE_RTOL = 1e-6  # of the first axis's range


def filled_table(table: Rows) -> Rows:
    """Make a square sparse table dense, with NaN for each pair that it does not store.

    A sparse matrix also leaves out zeros. Those lie between equal rows that store all else.
    """
    if not isinstance(table, SparseRows) or table.shape[0] != table.shape[1]:
        return table
    backend = table.backend
    xp = backend.xp
    distances = _with_gaps(table)
    known = table.values.both_ways()
    inverse = to_host(unique_rows(SparseRows(backend, known)).inverse)
    is_complete = to_host(known.degrees) + np.bincount(inverse)[inverse] >= len(table)
    groups = backend.asarray(np.where(is_complete, inverse, -1 - np.arange(len(table))))
    for span in backend.row_spans(*table.shape):
        tile = xp.where(xp.isnan(distances[span]), distances[:, span].T, distances[span])
        distances[span] = xp.where(xp.isnan(tile) & (groups[span, None] == groups), 0.0, tile)
    return _in_place_of(table, distances)


def filled_queries(table: Rows, coordinates: Array) -> Rows:
    """Do the same for new rows' distances to the training rows, which lie at these coordinates.

    A row that lacks only one training row, and its copies, is that row.
    """
    if not isinstance(table, SparseRows):
        return table
    xp = table.backend.xp
    distances = _with_gaps(table)
    is_gap = xp.isnan(distances)
    places = coordinates[:, 0]
    highest = xp.max(xp.where(is_gap, places, -math.inf), axis=1)
    lowest = xp.min(xp.where(is_gap, places, math.inf), axis=1)
    is_copy = highest - lowest <= SAME_PLACE_RTOL * (places.max() - places.min())
    return _in_place_of(table, xp.where(is_gap & is_copy[:, None], 0.0, distances))


def without_gaps(table: Rows) -> Rows:
    """Pass on a filled table, unless it lacks a pair."""
    if cell := table.first_cell(table.backend.xp.isnan):
        raise ValueError(
            f"The sparse table stores no distance at row {cell[0]}, column {cell[1]}, and this "
            "needs every pair. MDS takes a table with gaps, and Isomap a neighbour graph. If the "
            "cells that are not stored are distances of zero, pass X.toarray()."
        )
    return table


def _with_gaps(table: SparseRows) -> Array:
    purpose = f"A table of {table.shape[0]:,} x {table.shape[1]:,} distances"
    n_bytes = table.values.data.dtype.itemsize * math.prod(table.shape)
    table.backend.require_memory(n_bytes, purpose, "Isomap keeps a neighbour graph sparse.")
    return table.values.toarray(math.nan)


def _in_place_of(table: Rows, distances: Array) -> Rows:
    filled = DenseRows(table.backend, distances)
    filled.numbering = table.numbering
    filled.magnitude = table.magnitude  # which the NaNs would hide
    return filled
