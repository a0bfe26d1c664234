"""The rules that make axes unique, so that every backend and row order gives the same ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..backends import Array, Backend

# Ranks the rows when symmetry makes several equally large. By default the first wins.
Priority: TypeAlias = Callable[[], np.ndarray]

EQUALLY_LARGE = 1 - 1e-6
MOST_SETTLED = 128  # copies of one eigenvalue; the cost grows with the square of this


def axis_signs(axes: np.ndarray, priority: Priority | None = None) -> np.ndarray:
    """Find the signs that make the largest entry of each column positive."""
    highest, lowest = axes.max(axis=0), axes.min(axis=0)
    signs = np.where(highest >= -lowest, 1.0, -1.0)
    balanced = np.minimum(highest, -lowest) > EQUALLY_LARGE * np.maximum(highest, -lowest)
    for column in np.flatnonzero(balanced):
        signs[column] = np.sign(axes[_largest(np.abs(axes[:, column]), priority), column])
    return signs


def deciding_rows(axes: np.ndarray, priority: Priority | None = None) -> np.ndarray:
    """List the row that decides each column's sign; of a long table's parts, these suffice."""
    return np.array([_largest(np.abs(axis), priority) for axis in axes.T])


def settle_repeats(
    backend: Backend, vectors: Array, repeats: list[slice], k: int, priority: Priority | None
) -> Array:
    """Keep k eigenvectors. Within a repeated eigenvalue, each points at the farthest row left."""
    settled = vectors[:, :k] + 0.0
    for group in repeats:
        count = min(group.stop, k) - group.start
        if group.stop - group.start > 1 and count <= MOST_SETTLED:
            space = backend.to_host(vectors[:, group])
            settled[:, group.start : group.start + count] = backend.asarray(
                _pivoted_axes(space, count, priority)
            )
    return settled


def _pivoted_axes(space: np.ndarray, count: int, priority: Priority | None) -> np.ndarray:
    axes, directions = np.empty((count, len(space))), np.empty((count, space.shape[1]))
    remaining = np.einsum("ij,ij->i", space, space)
    for done in range(count):
        direction = space[_largest(remaining, priority)]
        for _ in range(2):
            direction = direction - (directions[:done] @ direction) @ directions[:done]
        directions[done] = direction / np.linalg.norm(direction)
        axes[done] = space @ directions[done]
        remaining -= axes[done] ** 2
    return axes.T


def _largest(sizes: np.ndarray, priority: Priority | None) -> int:
    tied = np.flatnonzero(sizes >= EQUALLY_LARGE * sizes.max())
    return int(tied[0] if len(tied) == 1 or priority is None else tied[priority()[tied].argmin()])
