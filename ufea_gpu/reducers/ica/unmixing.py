"""FastICA's fixed-point iteration on white data."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from ...backends import Array, Backend, Ops, ops_for
from ...data import Rows

STALL = 8  # iterations without a new smallest change, after which the step is halved
SHORTEST_STEP = 1 / 8


def _logcosh(ops: Ops, sources: Array) -> tuple[Array, Array]:
    slopes = ops.tanh(sources)
    return slopes, slopes.shape[1] - ops.backend.xp.einsum("ij,ij->i", slopes, slopes)


def _exp(ops: Ops, sources: Array) -> tuple[Array, Array]:
    xp, squares = ops.backend.xp, sources * sources
    bell = xp.exp(-0.5 * squares)
    return sources * bell, xp.einsum("ij,ij->i", 1 - squares, bell)


def _cube(ops: Ops, sources: Array) -> tuple[Array, Array]:
    squares = sources * sources
    return squares * sources, 3 * ops.backend.xp.sum(squares, axis=1)


# Each gives the contrast's slope g at every value of the sources, and each source's sum of g'.
CONTRASTS = {"logcosh": _logcosh, "exp": _exp, "cube": _cube}


def summed_update(fun: str, unmixing: Array, white: Rows) -> Array:
    """Sum ``x g(w.x) - g'(w.x) w`` over some white rows x, for each row w of the unmixing matrix."""
    backend, directions = white.backend, white.backend.asarray(unmixing)
    ops, update = ops_for(backend, "tanh", len(white), len(white) * len(directions)), 0.0
    for span in backend.row_spans(len(white), 8 * len(directions)):
        slopes, curvatures = CONTRASTS[fun](ops, directions @ white.values[span].T)
        update = update + slopes @ white.values[span] - curvatures[:, None] * directions
    return update


class Unmixing(NamedTuple):
    rotation: Array
    n_iter: int
    converged: bool


class FixedPoint(NamedTuple):
    """``mean_update`` gives the mean over all rows of what ``summed_update`` sums."""

    backend: Backend
    mean_update: Callable[[Array], Array]
    max_iter: int
    tol: float

    def parallel(self, start: Array) -> Unmixing:
        """Find all directions at once, with a symmetric decorrelation after each step."""
        return self._iterate(start, ops_for(self.backend).polar)

    def deflation(self, start: Array) -> Unmixing:
        """Find one direction after another, each orthogonal to those before it."""
        xp, taken, n_iter, converged = self.backend.xp, start[:0], 0, True

        def unit_remainder(row: Array) -> Array:
            for _ in range(2):
                row = row - row @ taken.T @ taken
            return row / xp.sqrt(xp.sum(row * row))

        for number in range(len(start)):
            found = self._iterate(start[number : number + 1], unit_remainder)
            taken = xp.concat([taken, found.rotation])
            n_iter, converged = max(n_iter, found.n_iter), converged and found.converged
        return Unmixing(taken, n_iter, converged)

    def _iterate(self, start: Array, constrain: Callable[[Array], Array]) -> Unmixing:
        """Iterate to a fixed point. On few rows full steps often circle it, so they shorten.

        Every decision is a selection on the backend, so that no step waits for the host.
        """
        backend, where = self.backend, self.backend.xp.where
        rows, step, smallest = constrain(start), backend.full((), 1.0), backend.full((), math.inf)
        previous, n_iter, stalled = (
            backend.full((), 0.0),
            backend.full((), 0.0),
            backend.full((), 0.0),
        )
        converged = overflowed = backend.full((), False, "bool")
        for _ in islice(backend.steps(lambda: converged | overflowed), self.max_iter):
            update = self.mean_update(rows)
            largest = abs(update).max()
            overflowed = overflowed | ~(largest < math.inf)
            proposal = constrain(where((largest > 1e-14) & ~overflowed, update / largest, rows))
            cosines = (proposal * rows).sum(axis=1)[:, None]
            change = 1 - abs(cosines).min()

            is_new_low = change < 0.9 * smallest
            stalled = where(is_new_low, 0.0, stalled + 1)
            step = where((stalled == STALL) & (step > SHORTEST_STEP), step / 2, step)
            smallest, stalled = (
                where(is_new_low | (stalled == STALL), change, smallest),
                stalled % STALL,
            )

            # A small change that grows is the slow start of leaving a saddle.
            is_last = (change < self.tol) & ((change <= previous) | (change <= 1e-15))
            moved = constrain(rows + step * (where(cosines < 0, -proposal, proposal) - rows))
            rows = where(converged, rows, where(is_last, proposal, moved))
            n_iter, previous, converged = n_iter + ~converged, change, converged | is_last
        if bool(overflowed):
            raise ValueError("FastICA overflowed. With whiten=False, X must already be white.")
        return Unmixing(rows, int(n_iter), bool(converged))
