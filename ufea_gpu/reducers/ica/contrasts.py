"""The contrasts G, which say how far a source is from Gaussian, and their sums over white rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...backends import Array, Ops, ops_for, to_host
from ...data import Rows


def _logcosh(ops: Ops, sources: Array) -> Array:
    xp = ops.backend.xp
    return xp.abs(sources) + xp.log1p(xp.exp(-2 * xp.abs(sources))) - math.log(2)


def _tanh(ops: Ops, sources: Array, summed: bool) -> tuple[Array, Array]:
    slopes = ops.tanh(sources)
    if summed:
        return slopes, slopes.shape[1] - to_host(ops.backend.dots(slopes, slopes, 1))
    return slopes, 1 - slopes * slopes


def _bell(ops: Ops, sources: Array) -> Array:
    return -ops.backend.xp.exp(-0.5 * sources * sources)


def _bell_derivatives(ops: Ops, sources: Array, summed: bool) -> tuple[Array, Array]:
    values = _bell(ops, sources)
    bends = (sources * sources - 1) * values
    return -sources * values, to_host(bends.sum(axis=1)) if summed else bends


def _quartic(ops: Ops, sources: Array) -> Array:
    return (sources * sources) ** 2 / 4


def _cube(ops: Ops, sources: Array, summed: bool) -> tuple[Array, Array]:
    squares = sources * sources
    return squares * sources, 3 * (to_host(squares.sum(axis=1)) if summed else squares)


class Contrast(NamedTuple):
    """G, its derivatives g and g', and its mean on a Gaussian.

    The derivatives may overwrite the sources. On request, g' is summed over each source, and
    comes on the host. So do the directions that the sums are given, and the sums themselves.
    """

    value: Callable[[Ops, Array], Array]
    derivatives: Callable[[Ops, Array, bool], tuple[Array, Array]]
    gaussian_mean: float

    def gradient_sums(self, directions: np.ndarray, white: Rows) -> np.ndarray:
        """Sum ``x g(w.x) - g'(w.x) w`` over white rows x, for each direction w."""

        def sums(ops: Ops, sources: Array, rows: Array) -> np.ndarray:
            slopes, bends = self.derivatives(ops, sources, True)
            return to_host(slopes @ rows) - bends[:, None] * directions

        return _summed(sums, directions, white)

    def curvature_sums(self, directions: np.ndarray, white: Rows) -> np.ndarray:
        """Sum ``g'(y_i) (y_j^2 - 1)``, which is zero for independent sources i and j.

        A last column has ``y_i g(y_i) - g'(y_i)``.
        """

        def sums(ops: Ops, sources: Array, rows: Array) -> np.ndarray:
            slopes, bends = self.derivatives(ops, white.backend.copy(sources), False)
            own = (sources * slopes - bends).sum(axis=1)
            return np.c_[to_host(bends @ (sources * sources - 1).T), to_host(own)]

        return _summed(sums, directions, white)

    def value_sums(self, directions: np.ndarray, white: Rows) -> np.ndarray:
        """Sum G over each source, less its mean on a Gaussian."""

        def sums(ops: Ops, sources: Array, rows: Array) -> np.ndarray:
            return to_host((self.value(ops, sources) - self.gaussian_mean).sum(axis=1))

        return _summed(sums, directions, white)


CONTRASTS = {
    "logcosh": Contrast(_logcosh, _tanh, 0.3745672075),
    "exp": Contrast(_bell, _bell_derivatives, -(0.5**0.5)),
    "cube": Contrast(_quartic, _cube, 0.75),
}


def _summed(
    sums: Callable[[Ops, Array, Array], np.ndarray], directions: np.ndarray, white: Rows
) -> np.ndarray:
    """Add up in float64 a function of each tile's sources, a row for each, and of its rows."""
    backend = white.backend
    ops = ops_for(backend, "tanh", len(white), len(white) * len(directions))
    sent = backend.asarray(directions, white.dtype)
    tiles = (white.values[span] for span in backend.row_spans(len(white), 8 * len(directions)))
    parts = np.array([sums(ops, sent @ rows.T, rows) for rows in tiles], np.float64)
    return parts.sum(axis=0)
