"""Kernel matrices, a tile at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..backends import Array, backend_of, spans
from .distances import Euclidean
from .distances.base import panel_height
from .inputs import allocate_like, like_input, open_rows, read_rows
from .parameters import check_number, check_option
from .rows import Rows

KERNELS = ("linear", "poly", "polynomial", "rbf", "sigmoid", "cosine")
BOUNDED = ("rbf", "sigmoid", "cosine")

Tiles: TypeAlias = Callable[[slice, slice], Array]  # rows, columns -> a new float64 array


@dataclass
class Kernel:
    """A kernel function with settled parameters."""

    name: str
    gamma: float
    degree: float
    coef0: float

    @classmethod
    def checked(cls, name: str, gamma: Any, degree: Any, coef0: Any, n_columns: int) -> Kernel:
        gamma = 1 / n_columns if gamma is None else check_number("gamma", gamma, 0, above=True)
        degree = check_number("degree", degree, 0, above=True)
        return cls(name, gamma, degree, check_number("coef0", coef0))

    def largest(self, rows: Rows) -> float:
        """Gauge the size of the values that ``tiles_to_center`` gives, from a few of them."""
        if self.name == "precomputed":
            return rows.magnitude
        ends = rows.take(np.array([0, len(rows) // 2, len(rows) - 1]))
        return float(abs(self.tiles(ends, ends, True)(slice(0, 3), slice(0, 3))).max())

    def tiles_to_center(self, queries: Rows, rows: Rows, unit: float) -> Tiles:
        """Evaluate the kernel, up to a constant, in squares of the unit."""
        tiles = self.tiles(queries, rows, up_to_constant=True)
        return tiles if unit == 1 else lambda down, across: tiles(down, across) / unit / unit

    def tiles(self, queries: Rows, rows: Rows, up_to_constant: bool = False) -> Tiles:
        if self.name == "precomputed":
            return queries.copied_tile
        if self.name == "rbf":
            gaussian = Euclidean(queries, rows).gaussian_tile
            return lambda down, across: gaussian(down, across, self.gamma, up_to_constant)
        if self.name == "cosine":
            directions = rows.normalized()[0]
            queries, rows = directions if queries is rows else queries.normalized()[0], directions
        return lambda down, across: self._of_products(
            rows.backend.xp, rows.products_with(queries.take(down))(across)
        )

    def _of_products(self, xp: Any, tile: Array) -> Array:
        if self.name not in ("linear", "cosine"):
            tile *= self.gamma
            tile += self.coef0
            tile = xp.tanh(tile, out=tile) if self.name == "sigmoid" else _power(tile, self.degree)
        return self.finite(xp, tile)

    def finite(self, xp: Any, tile: Array) -> Array:
        """Pass on a tile of values, unless one of them is NaN or infinite."""
        if not bool(xp.isfinite(xp.sum(tile, dtype=xp.float64))):
            raise ValueError(
                f"The {self.name} kernel is not finite on these rows: it overflows, or raises a "
                "negative number to a fractional degree. Standardise the columns, or change "
                "gamma, degree or coef0."
            )
        return tile


def _power(tile: Array, degree: float) -> Array:
    """Raise to a power; small whole ones by multiplying, which is many times faster."""
    if degree not in (2, 3, 4, 5):
        return tile**degree
    result = tile * tile
    for _ in range(int(degree) - 2):
        result *= tile
    return result


def kernel_matrix(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "linear",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1,
    backend: str = "auto",
    device: Any = None,
) -> Array:
    """Evaluate a kernel between the rows of ``X`` and those of ``Y``.

    Parameters
    ----------
    X : array of shape (n, d)
    Y : array of shape (m, d), optional
        ``X`` by default.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine"}
    gamma, degree, coef0 : float
        As in scikit-learn; ``gamma`` defaults to ``1 / d``.
    backend, device
        Where to compute, as for the reducers.

    Returns
    -------
    array of shape (n, m), of the same library, device and precision as ``X``

    Examples
    --------
    >>> kernel_matrix([[0.0], [1.0]], kernel="rbf").round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    check_option("kernel", kernel, KERNELS)
    with open_rows(X, backend, device, lambda n, d: n * n * (d + 30)) as queries:
        chosen = queries.backend
        rows = queries if Y is None else read_rows(Y, chosen, "Y")
        if rows.shape[1] != queries.shape[1]:
            raise ValueError(f"Y has {rows.shape[1]} columns, but X has {queries.shape[1]}.")
        function = Kernel.checked(kernel, gamma, degree, coef0, rows.shape[1])
        tiles = function.tiles(queries, rows)
        matrix = allocate_like(X, (len(queries), len(rows)), queries.dtype, "A kernel matrix")
        for span in spans(len(queries), panel_height(chosen, *rows.shape)):
            across = slice(0, span.stop if Y is None else len(rows))
            tile = tiles(span, across)
            if queries.dtype == "float32" and kernel not in BOUNDED:
                tile = function.finite(chosen.xp, chosen.asarray(tile, "float32"))
            with backend_of(X).activate():
                matrix[span, across] = tile = like_input(tile, X, queries.dtype)
                if Y is None:
                    matrix[: span.start, span] = tile[:, : span.start].T
        return matrix
