"""The rules that make axes unique, so that every backend and row order gives the same ones."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...backends import Array, Backend, ops_for, to_host

# Ranks the rows when symmetry makes several equally large. By default the first wins.
Priority: TypeAlias = Callable[[], Array]

TIE_RTOL = 1e-6
MAX_MULTIPLICITY = 128  # that is settled; the cost grows with the square of this


def axis_signs(backend: Backend, axes: Array, priority: Priority | None = None) -> Array:
    """Find the signs that make the largest entry of each column positive."""
    signs = signs_by_range(*ops_for(backend).column_ranges(axes))
    if signs is None:
        largest = axes[deciding_rows(backend, axes, priority), backend.arange(0, axes.shape[1])]
        signs = np.where(to_host(largest) < 0, -1.0, 1.0)
    return backend.asarray(signs)


def signs_by_range(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray | None:
    """Find those signs from the columns' ranges; None if the two ends of one are as large."""
    excess = highest + lowest
    if np.any(np.abs(excess) < TIE_RTOL * np.maximum(highest, -lowest)):
        return None
    return np.where(excess < 0, -1.0, 1.0)


def deciding_rows(backend: Backend, axes: Array, priority: Priority | None = None) -> Array:
    """List the row with each column's largest size. Of a long table's parts, these suffice."""
    xp = backend.xp
    sizes = backend.xp.abs(backend.by_columns(axes))
    ranks = priority() if priority else backend.asarray(backend.arange(0, len(axes)), "float64")
    is_largest = sizes >= (1 - TIE_RTOL) * xp.max(sizes, axis=0)
    return backend.first_least(xp.where(is_largest, ranks[:, None], math.inf).T)


def settle_eigenspaces(
    backend: Backend, vectors: Array, eigenspaces: list[slice], k: int, priority: Priority | None
) -> Array:
    """Keep k eigenvectors. Within an eigenspace, each in turn points at the farthest row left."""
    xp = backend.xp
    settled = backend.copy(vectors[:, :k])
    for group in eigenspaces:
        count = min(group.stop, k) - group.start
        if group.stop - group.start == 1 or count > MAX_MULTIPLICITY:
            continue
        space = vectors[:, group]
        taken = backend.empty((count, group.stop - group.start))
        remaining = backend.dots(space, space, 1)
        for done in range(count):
            direction = space[deciding_rows(backend, remaining[:, None], priority)]
            for _ in range(2):
                direction = direction - direction @ taken[:done].T @ taken[:done]
            taken[done] = direction[0] / xp.sqrt(xp.sum(direction * direction))
            settled[:, group.start + done] = axis = space @ taken[done]
            remaining -= axis**2
    return settled
