"""FastICA's contrasts G, whose mean measures how far a source is from Gaussian (Hyvärinen, 1999).

Only the derivatives ``g = G'`` and ``g'`` are needed. Each contrast takes a tile y of shape
(sources, rows), which it may overwrite. It returns g(y), and on the host the sum of g'(y) for each
source.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...backends import Array, Backend, to_host
from ...data import Rows

Contrast: TypeAlias = Callable[[Backend, Array], tuple[Array, np.ndarray]]

ENTRIES_PER_VALUE = 8  # the room in a tile that is allowed for each source value's temporaries


def _logcosh(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """For ``G = log cosh y``, overwrite y with ``g = tanh y``. Sum ``g' = 1 - g^2`` by source."""
    g = backend.xp.tanh(sources, out=sources)
    n_rows = g.shape[1]
    return g, n_rows - to_host(backend.dots(g, g, 1))


def _exp(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """For ``G = -exp(-y^2/2)``, return ``g = -y G`` and ``g' = (y^2 - 1) G`` summed by source."""
    squares = sources * sources
    gaussian = backend.xp.exp(-0.5 * squares)
    return sources * gaussian, to_host(((1 - squares) * gaussian).sum(axis=1))


def _cube(backend: Backend, sources: Array) -> tuple[Array, np.ndarray]:
    """For ``G = y^4 / 4``, return ``g = y^3`` and ``g' = 3 y^2`` summed by source."""
    squares = sources * sources
    return squares * sources, 3 * to_host(squares.sum(axis=1))


CONTRASTS: dict[str, Contrast] = {"logcosh": _logcosh, "exp": _exp, "cube": _cube}


def fixed_point_sums(contrast: Contrast, directions: np.ndarray, white: Rows) -> np.ndarray:
    """Sum ``x g(w.x) - g'(w.x) w`` over the ``white`` rows x, for each row w of ``directions``."""

    def tile_sums(backend: Backend, sources: Array, rows: Array) -> np.ndarray:
        g, g_prime_sums = contrast(backend, sources)
        return to_host(g @ rows) - g_prime_sums[:, None] * directions

    return sum_over_tiles(tile_sums, directions, white)


def sum_over_tiles(
    tile_sums: Callable[[Backend, Array, Array], np.ndarray], directions: np.ndarray, white: Rows
) -> np.ndarray:
    """Add up ``tile_sums(backend, directions @ X.T, X)`` in float64, over tiles X of ``white``."""
    backend = white.backend
    W = backend.asarray(directions, white.dtype)
    sums = []
    for span in backend.row_spans(len(white), ENTRIES_PER_VALUE * len(directions)):
        X = white.values[span]
        sums.append(tile_sums(backend, W @ X.T, X))
    return np.array(sums, np.float64).sum(axis=0)
