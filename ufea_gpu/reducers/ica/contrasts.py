"""The contrasts G, which say how far a source is from Gaussian, and their sums over white rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend, to_host
from ...data import Rows


def _tanh(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """Of ``G = log cosh y``."""
    slopes = backend.xp.tanh(sources, out=sources)
    return slopes, slopes.shape[1] - to_host(backend.dots(slopes, slopes, 1))


def _bell(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """Of ``G = -exp(-y^2 / 2)``."""
    squares = sources * sources
    bell = backend.xp.exp(-0.5 * squares)
    return sources * bell, to_host(((1 - squares) * bell).sum(axis=1))


def _cube(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """Of ``G = y^4 / 4``."""
    squares = sources * sources
    return squares * sources, 3 * to_host(squares.sum(axis=1))


class Contrast(NamedTuple):
    """A contrast G, known by its derivative g, and by g' summed over each source.

    The derivatives may overwrite the sources. Their sums and the directions are on the host.
    """

    derivatives: Callable[[Backend, Array], tuple[Array, np.ndarray]]

    def gradient_sums(self, directions: np.ndarray, white: Rows) -> np.ndarray:
        """Sum ``x g(w.x) - g'(w.x) w`` over white rows x, for each direction w."""

        def sums(backend: Backend, sources: Array, rows: Array) -> np.ndarray:
            slopes, bends = self.derivatives(backend, sources)
            return to_host(slopes @ rows) - bends[:, None] * directions

        return summed_over_tiles(sums, directions, white)


CONTRASTS = {"logcosh": Contrast(_tanh), "exp": Contrast(_bell), "cube": Contrast(_cube)}


def summed_over_tiles(
    sums: Callable[[Backend, Array, Array], np.ndarray], directions: np.ndarray, white: Rows
) -> np.ndarray:
    """Add up in float64 a function of each tile's sources, a row for each, and of its rows."""
    backend = white.backend
    sent = backend.asarray(directions, white.dtype)
    tiles = (white.values[span] for span in backend.row_spans(len(white), 8 * len(directions)))
    parts = np.array([sums(backend, sent @ rows.T, rows) for rows in tiles], np.float64)
    return parts.sum(axis=0)
