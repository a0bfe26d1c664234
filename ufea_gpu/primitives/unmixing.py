"""FastICA's fixed-point iteration on white data.

Sums over the rows run on the backend; the small unmixing matrix is updated on the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backends import Array, Loops
from .rows import Rows

STALL = 8  # iterations without a new smallest change, after which the step is halved
SHORTEST_STEP = 1 / 8
MOST_THIN_SOURCES = 88  # with more, BLAS shares out the products itself


def _logcosh(loops: Loops, sources: Array) -> tuple[Array, Array]:
    xp, slope = loops.backend.xp, loops.tanh(sources)
    return slope, sources.shape[1] - xp.einsum("ij,ij->i", slope, slope)


def _exp(loops: Loops, sources: Array) -> tuple[Array, Array]:
    xp, squares = loops.backend.xp, sources * sources
    bell = xp.exp(-0.5 * squares)
    return sources * bell, xp.einsum("ij,ij->i", 1 - squares, bell)


def _cube(loops: Loops, sources: Array) -> tuple[Array, Array]:
    squares = sources * sources
    return squares * sources, 3 * loops.backend.xp.sum(squares, axis=1)


# Each gives the contrast's derivative, and its second derivative summed along each source.
CONTRASTS = {"logcosh": _logcosh, "exp": _exp, "cube": _cube}


def summed_update(fun: str, unmixing: np.ndarray, white: Rows) -> np.ndarray:
    """Sum the fixed-point step of each row of the unmixing matrix over some white rows."""
    backend, directions = white.backend, white.backend.asarray(unmixing)
    loops = backend.loops(len(white), 2e-7 * len(white) * len(unmixing))

    def sums(span: slice) -> Array:
        block = white.dense(span)
        slope, curvature = CONTRASTS[fun](loops, backend.matmul(directions, block.T))
        return backend.matmul(slope, block) - curvature[:, None] * directions

    tiles = len(white), 5 * white.shape[1]  # a power of two would crowd a few sets of the cache
    if white.shape[1] <= MOST_THIN_SOURCES:
        return backend.to_host(sum(backend.map_rows(sums, *tiles)))
    return backend.to_host(sum(map(sums, backend.row_spans(*tiles))))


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
        def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
            left, _, right = np.linalg.svd(matrix)
            return left @ right

        return self._iterate(start, nearest_rotation)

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
