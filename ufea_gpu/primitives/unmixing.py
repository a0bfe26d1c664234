"""FastICA's fixed-point iteration on white data.

Sums over the rows run on the backend; the small unmixing matrix is updated on the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..backends import Array, Backend
from .rows import Rows

STALL = 8  # iterations without a new smallest change, after which the step is halved
SHORTEST_STEP = 1 / 8
FEW_SOURCES = 16  # up to here, NumPy's wrapper costs as much as the SVD itself


def _logcosh(backend: Backend, directions: Array, rows: Array) -> tuple[Array, Array]:
    loops = backend.loops(len(rows), 2e-7 * len(rows) * len(directions))
    moments, squares = loops.tanh_moments(directions, rows)
    return moments, len(rows) - squares


def _exp(xp: Any, sources: Array) -> tuple[Array, Array]:
    squares = sources * sources
    bell = xp.exp(-0.5 * squares)
    return sources * bell, xp.einsum("ij,ij->i", 1 - squares, bell)


def _cube(xp: Any, sources: Array) -> tuple[Array, Array]:
    squares = sources * sources
    return squares * sources, 3 * xp.sum(squares, axis=1)


def _in_tiles(
    derivatives: Callable[[Any, Array], tuple[Array, Array]],
    backend: Backend,
    directions: Array,
    rows: Array,
) -> tuple[Array, Array]:
    moments = curvature = 0.0
    for span in backend.row_spans(len(rows), 8 * len(directions)):
        slopes, bends = derivatives(backend.xp, directions @ rows[span].T)
        moments, curvature = moments + slopes @ rows[span], curvature + bends
    return moments, curvature


# Each sums, for every direction, the rows times the contrast's slope, and its second derivative.
CONTRASTS: dict[str, Callable[[Backend, Array, Array], tuple[Array, Array]]] = {
    "logcosh": _logcosh,
    "exp": partial(_in_tiles, _exp),
    "cube": partial(_in_tiles, _cube),
}


def summed_update(fun: str, unmixing: np.ndarray, white: Rows) -> np.ndarray:
    """Sum the fixed-point step of each row of the unmixing matrix over some white rows."""
    backend, directions = white.backend, white.backend.asarray(unmixing)
    moments, curvature = CONTRASTS[fun](backend, directions, white.values)
    return backend.to_host(moments - curvature[:, None] * directions)


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) <= FEW_SOURCES:
        left, _, right, failed = lapack.dgesvd(matrix)
        if not failed:
            return left @ right
    left, _, right = np.linalg.svd(matrix)
    return left @ right


class Unmixing(NamedTuple):
    rotation: np.ndarray
    n_iter: int
    converged: bool


class Unmixer:
    """``mean_update`` gives the mean over all rows of what ``summed_update`` sums."""

    def __init__(
        self, mean_update: Callable[[np.ndarray], np.ndarray], max_iter: int, tol: float
    ) -> None:
        self._mean_update, self._max_iter, self._tol = mean_update, max_iter, tol

    def all_at_once(self, start: np.ndarray) -> Unmixing:
        return self._iterate(start, _nearest_rotation)

    def one_by_one(self, start: np.ndarray) -> Unmixing:
        found: list[Unmixing] = []
        taken = start[:0]

        def unit_remainder(row: np.ndarray) -> np.ndarray:
            for _ in range(2):
                row = row - row @ taken.T @ taken
            return row / np.linalg.norm(row)

        for row in start:
            found.append(self._iterate(row[None], unit_remainder))
            taken = np.r_[taken, found[-1].rotation]
        return Unmixing(
            taken, max(one.n_iter for one in found), all(one.converged for one in found)
        )

    def _iterate(
        self, start: np.ndarray, constrain: Callable[[np.ndarray], np.ndarray]
    ) -> Unmixing:
        """Iterate to a fixed point. On few rows full steps often circle it, so they shorten."""
        rows, step = constrain(start), 1.0
        smallest, stalled, previous = np.inf, 0, 0.0
        for iteration in range(1, self._max_iter + 1):
            update = self._mean_update(rows)
            if not math.isfinite(largest := np.abs(update).max()):
                raise ValueError("FastICA overflowed. With whiten=False, X must already be white.")
            proposal = constrain(update) if largest > 1e-14 else rows
            cosines = np.vecdot(proposal, rows)[:, None]
            change = 1 - float(np.abs(cosines).min())
            # A small change that grows is the slow start of leaving a saddle.
            if change < self._tol and change <= max(previous, 1e-15):
                return Unmixing(proposal, iteration, True)
            previous = change
            smallest, stalled = (change, 0) if change < 0.9 * smallest else (smallest, stalled + 1)
            if stalled == STALL:
                step, smallest, stalled = max(step / 2, SHORTEST_STEP), change, 0
            proposal *= np.copysign(1.0, cosines)
            rows = proposal if step == 1 else constrain(rows + step * (proposal - rows))
        return Unmixing(rows, self._max_iter, False)
