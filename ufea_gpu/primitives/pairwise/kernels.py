"""Kernel matrices."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...backends import HOST, Array
from ...data import DenseRows, Index, Record, Rows, magnitude
from ...data.centered import Centering
from ...data.parameters import check_number, check_option
from .base import Pairwise, RowPairs
from .distances import Euclidean

KERNELS = ("linear", "poly", "polynomial", "rbf", "sigmoid", "cosine")
MOST_MULTIPLIED = 5  # the highest power that is taken by multiplying


class Kernel(Record, kind="kernel"):
    """A kernel function with settled parameters."""

    name: str
    gamma: float
    degree: float
    coef0: float
    up_to_constant: bool = False  # without its 1, which centring removes, a wide rbf keeps digits

    @classmethod
    def checked(cls, name: str, gamma: Any, degree: Any, coef0: Any, rows: Rows) -> Self:
        if isinstance(gamma, str):
            check_option("gamma", gamma, ("scale",))
            gamma = None if name in ("linear", "cosine", "precomputed") else scaled_gamma(rows)
        gamma = 1 / rows.shape[1] if gamma is None else check_number("gamma", gamma, 0, above=True)
        degree = check_number("degree", degree, 0, above=True)
        return cls(name, gamma, degree, check_number("coef0", coef0))

    @property
    def is_polynomial(self) -> bool:
        return self.name in ("poly", "polynomial")

    @property
    def is_indefinite(self) -> bool:
        """Whether its matrices can have negative eigenvalues."""
        has_negative_terms = self.coef0 < 0 or self.degree % 1 != 0
        return self.name == "sigmoid" or (self.is_polynomial and has_negative_terms)

    @property
    def for_centering(self) -> Self:
        """The kernel, less any constant that costs digits."""
        return replace(self, up_to_constant=True)


def scaled_gamma(rows: Rows) -> float:
    """Find ``1 / (d * X.var())``, which is ``gamma="scale"`` of scikit-learn's SVMs."""
    columns = Centering.of(rows).on_host
    squares = columns.deviation**2 + (columns.mean - columns.mean.mean()) ** 2
    return 1 / (float(squares.sum()) or rows.shape[1])


class KernelMatrix(RowPairs):
    """A kernel between each query and each row."""

    name = "kernel matrix"

    def __init__(self, queries: Rows, rows: Rows, kernel: Kernel) -> None:
        super().__init__(queries, rows)
        self._kernel = kernel
        self._distances = Euclidean(queries, rows)

    def between(self, queries: Rows, rows: Rows) -> Pairwise:
        return KernelMatrix(queries, rows, self._kernel)

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        kernel = self._kernel
        if dtype == "float32" and (fused := self._fused_tile(rows, columns)) is not None:
            return fused
        if kernel.name == "rbf":
            return self._gaussian(self._distances.squared_tile(rows, columns, dtype))
        left = self.queries.take(rows)
        right = self.rows
        if kernel.name == "cosine":
            left = left.directions()[0]
            right = right.directions()[0]
        product_dtype = self._distances.product_dtype(dtype)
        right = right.prepared(product_dtype, partial(_as_dtype, right, product_dtype)) or right
        tile = self.backend.contiguous(right.products_with(left, product_dtype)(columns))
        return self.backend.asarray(self._of_products(tile), dtype)

    def _fused_tile(self, index: Index, columns: slice) -> Array | None:
        """Apply the kernel's function where the products are made, if the backend can."""
        kernel = self._kernel
        distances = self._distances
        is_rbf = self._kernel.name == "rbf"
        if is_rbf:
            ending = "EXPM1" if kernel.up_to_constant else None
        elif kernel.is_polynomial:
            ending = "POWER" if kernel.degree in range(1, MOST_MULTIPLIED + 1) else None
        else:
            ending = "TANH" if kernel.name == "sigmoid" else None
        if not (ending and distances.scale == 1 and (tiles := distances.half_tiles(ending))):
            return None
        left, right = distances.halves(tiles.for_entries, index, is_centered=is_rbf)
        terms = (
            (-kernel.gamma,) if is_rbf else (-kernel.gamma / 2, kernel.coef0, int(kernel.degree))
        )
        return tiles.entries(ending, left, right.take(columns), *terms)

    def _of_products(self, tile: Array) -> Array:
        kernel = self._kernel
        if kernel.name in ("linear", "cosine"):
            return tile
        tile *= kernel.gamma
        tile += kernel.coef0
        if kernel.name == "sigmoid":
            return self.backend.xp.tanh(tile, out=tile)
        return _power(tile, kernel.degree)

    def diagonal(self) -> Array:
        if self._kernel.name == "rbf":
            return self.backend.full(self.shape[0], 0.0 if self._kernel.up_to_constant else 1.0)
        parts = (self.rows.take(span) for span in self.rows.chunks())
        parts = (part.directions()[0] if self._kernel.name == "cosine" else part for part in parts)
        squares = self.backend.xp.concat([part.squared_lengths() for part in parts])
        return self._of_products(squares[:, None])[:, 0]

    def _gaussian(self, squares: Array) -> Array:
        """Compute ``exp(-gamma |x - y|^2)`` in place."""
        scale = self._distances.scale
        factor = -self._kernel.gamma
        if scale != 1:  # one at a time, since zero times an overflowed factor is NaN
            squares *= scale
            squares *= factor
            factor = scale
        if self._kernel.up_to_constant:
            return self.ops().expm1(squares, factor)

        def exponentiate(span: slice) -> None:
            self.backend.xp.exp(squares[span] * factor, out=squares[span])

        self.backend.map_rows(exponentiate, len(squares), 16 * squares.shape[1])
        return squares

    def typical_size(self) -> float:
        some = self.backend.asarray(np.arange(3) * (self.shape[0] - 1) // 2)
        on_host = self.rows.take(some).to(HOST)
        return magnitude(self.check_finite(self.between(on_host, on_host).dense()))

    def check_finite(self, result: Array) -> Array:
        if not math.isfinite(magnitude(result)):
            raise ValueError(
                f"The {self._kernel.name} kernel is not finite on these rows: it overflows, or "
                "raises a negative number to a fractional degree. Standardise the columns, or "
                "change gamma, degree or coef0."
            )
        return result


def _as_dtype(rows: Rows, dtype: str) -> Rows | None:
    """Convert dense rows for products in a type; None if they need no converting."""
    if rows.dtype == dtype or not isinstance(rows, DenseRows):
        return None
    return DenseRows(rows.backend, rows.copied(dtype=dtype))


def _power(tile: Array, degree: float) -> Array:
    """Raise to a power; small whole ones by multiplying, which is many times faster."""
    if degree not in range(2, MOST_MULTIPLIED + 1):
        return tile**degree
    result = tile * tile
    for _ in range(int(degree) - 2):
        result *= tile
    return result
