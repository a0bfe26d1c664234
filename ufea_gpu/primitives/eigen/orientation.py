"""Conventions that make eigenvectors unique, so that every backend and row order gives the same.

An eigenvector is defined only up to its sign, and up to a rotation if its eigenvalue is repeated.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...backends import Array, Backend, ops_for, to_host

# Computes a key for each row. Among entries of equal magnitude, which symmetric data produce, the
# row with the lowest key decides. Without a priority, the first row does.
Priority: TypeAlias = Callable[[], Array]

TIE_RTOL = 1e-6  # magnitudes that are closer count as equal
MAX_MULTIPLICITY = 128  # larger eigenspaces keep the solver's basis, as the cost is quadratic


def axis_signs(backend: Backend, axes: Array, priority: Priority | None = None) -> Array:
    """Return the sign, 1 or -1, of the entry of largest magnitude in each column of ``axes``."""
    lowest, highest = ops_for(backend).column_ranges(axes)
    signs = signs_by_range(lowest, highest)
    if signs is None:
        rows = largest_entry_rows(backend, axes, priority)
        largest = axes[rows, backend.arange(0, axes.shape[1])]
        signs = np.where(to_host(largest) < 0, -1.0, 1.0)
    return backend.asarray(signs)


def signs_by_range(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray | None:
    """Find `axis_signs` from each column's minimum and maximum; None if they tie in magnitude."""
    excess = highest + lowest
    if np.any(np.abs(excess) < TIE_RTOL * np.maximum(highest, -lowest)):
        return None
    return np.where(excess < 0, -1.0, 1.0)


def largest_entry_rows(backend: Backend, axes: Array, priority: Priority | None = None) -> Array:
    """Return, for each column of ``axes``, the index of the row with its largest magnitude.

    Only these rows matter to `axis_signs`, so a table in blocks needs no others from each block.
    """
    xp = backend.xp
    magnitudes = xp.abs(backend.by_columns(axes))
    keys = priority() if priority else backend.asarray(backend.arange(0, len(axes)), "float64")
    is_largest = magnitudes >= (1 - TIE_RTOL) * xp.max(magnitudes, axis=0)
    return backend.row_argmin(xp.where(is_largest, keys[:, None], math.inf).T)


def canonical_basis(
    backend: Backend, vectors: Array, eigenspaces: list[slice], k: int, priority: Priority | None
) -> Array:
    """Copy the first ``k`` eigenvectors, with a unique basis for each repeated eigenvalue.

    ``eigenspaces`` holds the columns of each distinct eigenvalue. Their rows are points, to which
    pivoted Gram-Schmidt is applied: each new axis passes through the point that is farthest from
    the span of the earlier axes. The result does not depend on the basis that the solver found.
    """
    xp = backend.xp
    result = backend.copy(vectors[:, :k])
    for columns in eigenspaces:
        multiplicity = columns.stop - columns.start
        n_axes = min(columns.stop, k) - columns.start
        if multiplicity == 1 or n_axes > MAX_MULTIPLICITY:
            continue

        points = vectors[:, columns]
        axes = backend.empty((n_axes, multiplicity))
        squared_distances = backend.dots(points, points, 1)
        for index in range(n_axes):
            direction = points[largest_entry_rows(backend, squared_distances[:, None], priority)]
            for _ in range(2):  # the second pass removes the rounding of the first
                direction = direction - direction @ axes[:index].T @ axes[:index]
            axes[index] = direction[0] / xp.sqrt(xp.sum(direction * direction))

            coordinates = points @ axes[index]
            result[:, columns.start + index] = coordinates
            squared_distances -= coordinates**2
    return result
