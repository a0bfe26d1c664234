"""FastICA's fixed-point iteration on white data."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

from ...backends import Array, Ops, ops_for
from ...data import Rows
from ...progress import stage, warn
from .whitening import WhiteRows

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


def _summed_update(fun: str, unmixing: Array, white: Rows) -> Array:
    """Sum ``x g(w.x) - g'(w.x) w`` over white rows x, for each row w of the unmixing matrix."""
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
    """The iteration under one of the contrasts."""

    white: WhiteRows
    fun: str
    max_iter: int
    tol: float

    @stage("unmixing")
    def solve(self, algorithm: str, start: Array) -> tuple[Array, int]:
        """Find the directions all at once, by symmetric decorrelation, or by deflation."""
        start, decorrelate = self.white.backend.asarray(start), ops_for(self.white.backend).polar
        is_parallel = algorithm == "parallel"
        found = self._iterate(start, decorrelate) if is_parallel else self._deflation(start)
        if not found.converged:
            warn(
                f"FastICA did not converge in {self.max_iter} iterations. Raise max_iter or tol, "
                "or ask for fewer components: nearly Gaussian sources cannot be told apart."
            )
        return found.rotation, found.n_iter

    def _deflation(self, start: Array) -> Unmixing:
        """Find one direction after another, each orthogonal to those before it."""
        xp, taken, n_iter, converged = self.white.backend.xp, start[:0], 0, True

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
        backend, where = self.white.backend, self.white.backend.xp.where
        rows, step, smallest = constrain(start), backend.full((), 1.0), backend.full((), math.inf)
        previous = n_iter = stalled = backend.full((), 0.0)
        converged = overflowed = backend.full((), False, "bool")
        is_done = backend.copy(converged)
        for _ in islice(backend.steps(until=is_done), self.max_iter):
            parts = self.white.map(partial(_summed_update, self.fun, rows))
            update: Array = sum(parts) / self.white.n_rows
            largest = abs(update).max()
            overflowed = overflowed | ~(largest < math.inf)
            proposal = constrain(where((largest > 1e-14) & ~overflowed, update / largest, rows))
            cosines = (proposal * rows).sum(axis=1)[:, None]
            change = 1 - abs(cosines).min()

            is_new_low = change < 0.9 * smallest
            stalled = where(is_new_low, 0.0, stalled + 1)
            step = where((stalled == STALL) & (step > SHORTEST_STEP), step / 2, step)
            smallest = where(is_new_low | (stalled == STALL), change, smallest)
            stalled = stalled % STALL

            # A small change that grows is the slow start of leaving a saddle.
            is_last = (change < self.tol) & ((change <= previous) | (change <= 1e-15))
            moved = constrain(rows + step * (where(cosines < 0, -proposal, proposal) - rows))
            rows = where(converged, rows, where(is_last, proposal, moved))
            n_iter, previous, converged = n_iter + ~converged, change, converged | is_last
            is_done |= converged | overflowed
        if bool(overflowed):
            raise ValueError("FastICA overflowed. With whiten=False, X must already be white.")
        return Unmixing(rows, int(n_iter), bool(converged))
