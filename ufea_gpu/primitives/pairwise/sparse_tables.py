"""Making a sparse table of distances dense, for MDS and other methods that use every pair.

A cell that is not stored is ambiguous: the distance may be unknown, or a zero that the sparse
format has dropped. It is read as zero between copies of a point, and otherwise as NaN, a gap.
"""

import math

import numpy as np

from ...backends import Array, to_host
from ...data import DenseRows, Rows, SparseRows
from ...data.distinct import unique_rows

SAME_PLACE_RTOL = 1e-6  # points coincide within this share of the first axis's range


def filled_table(table: Rows) -> Rows:
    """Make a square sparse table dense; return any other table as it is.

    A cell that is not stored takes the transposed cell's value, if that one is.
    """
    if not isinstance(table, SparseRows) or table.shape[0] != table.shape[1]:
        return table
    xp = table.backend.xp
    distances = _dense_with_gaps(table)
    labels = _label_copies(table)

    for span in table.backend.row_spans(*table.shape):
        tile = xp.where(xp.isnan(distances[span]), distances[:, span].T, distances[span])
        distances[span] = xp.where(xp.isnan(tile) & (labels[span, None] == labels), 0.0, tile)
    return _in_place_of(table, distances)


def _label_copies(table: SparseRows) -> Array:
    """Label the rows of a square table, so that only copies of one point share a label.

    Copies have equal rows, which store a distance to every point but those copies.
    """
    backend = table.backend
    size = len(table)
    known = table.values.symmetrized_by_minimum()
    labels = to_host(unique_rows(SparseRows(backend, known)).inverse)
    n_equal_rows = np.bincount(labels)[labels]
    stores_all_others = to_host(known.degrees) + n_equal_rows >= size
    unshared_labels = -1 - np.arange(size)
    return backend.asarray(np.where(stores_all_others, labels, unshared_labels))


def filled_queries(table: Rows, coordinates: Array) -> Rows:
    """Make dense a sparse table of distances from new rows to the training rows.

    ``coordinates`` is the training rows' embedding. If all the training rows that a new row leaves
    out coincide on its first axis, the new row is a copy of them.
    """
    if not isinstance(table, SparseRows):
        return table
    xp = table.backend.xp
    distances = _dense_with_gaps(table)
    is_gap = xp.isnan(distances)

    first_axis = coordinates[:, 0]
    highest = xp.max(xp.where(is_gap, first_axis, -math.inf), axis=1)
    lowest = xp.min(xp.where(is_gap, first_axis, math.inf), axis=1)
    is_copy = highest - lowest <= SAME_PLACE_RTOL * (first_axis.max() - first_axis.min())
    return _in_place_of(table, xp.where(is_gap & is_copy[:, None], 0.0, distances))


def without_gaps(table: Rows) -> Rows:
    """Return a filled table, or raise an error if it has a gap."""
    cell = table.first_cell(table.backend.xp.isnan)
    if cell is not None:
        row, column, _ = cell
        raise ValueError(
            f"The sparse table stores no distance at row {row}, column {column}, and this "
            "needs every pair. MDS takes a table with gaps, and Isomap a neighbour graph. If the "
            "cells that are not stored are distances of zero, pass X.toarray()."
        )
    return table


def _dense_with_gaps(table: SparseRows) -> Array:
    """Return a dense array with NaN in each cell that is not stored, if memory allows."""
    purpose = f"A table of {table.shape[0]:,} x {table.shape[1]:,} distances"
    n_bytes = table.values.data.dtype.itemsize * math.prod(table.shape)
    table.backend.require_memory(n_bytes, purpose, "Isomap keeps a neighbour graph sparse.")
    return table.values.toarray(math.nan)


def _in_place_of(table: Rows, distances: Array) -> Rows:
    """Wrap the dense ``distances`` as rows with the numbering and the magnitude of ``table``."""
    filled = DenseRows(table.backend, distances)
    filled.numbering = table.numbering
    filled.magnitude = table.magnitude  # measured again, it would be NaN
    return filled
