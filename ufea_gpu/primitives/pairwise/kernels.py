"""Kernel matrices."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from ...backends import HOST, Array
from ...data import DenseRows, Index, Record, Rows, magnitude
from ...data.centered import Centering
from ...data.parameters import check_number, check_option
from .base import Pairwise, RowPairs
from .distances import Euclidean

KERNELS = ("linear", "poly", "polynomial", "rbf", "sigmoid", "cosine")
KERNELS_WITHOUT_GAMMA = ("linear", "cosine", "precomputed")
MAX_MULTIPLIED_DEGREE = 5  # whole powers up to this are taken by repeated multiplication
EXP_COST = 16  # of an exponential, in tile entries, when the work is cut up for threads


class Kernel(Record, kind="kernel"):
    """A kernel function, with its parameters checked and ``gamma`` resolved to a number."""

    name: str
    gamma: float
    degree: float
    coef0: float
    up_to_constant: bool = False  # if so, the rbf kernel is exp(-gamma |x - y|^2) - 1

    @classmethod
    def checked(
        cls, name: str, gamma: float | str | None, degree: float, coef0: float, rows: Rows
    ) -> Self:
        """Check a user's parameters. A ``gamma`` of None or "scale" is computed from ``rows``."""
        if isinstance(gamma, str):
            check_option("gamma", gamma, ("scale",))
            gamma = None if name in KERNELS_WITHOUT_GAMMA else scaled_gamma(rows)
        if gamma is None:
            gamma = 1 / rows.shape[1]
        return cls(
            name=name,
            gamma=check_number("gamma", gamma, 0, above=True),
            degree=check_number("degree", degree, 0, above=True),
            coef0=check_number("coef0", coef0),
        )

    @property
    def is_polynomial(self) -> bool:
        return self.name in ("poly", "polynomial")

    @property
    def is_indefinite(self) -> bool:
        """Whether its matrices can have negative eigenvalues."""
        if self.is_polynomial:
            return self.coef0 < 0 or self.degree % 1 != 0
        return self.name == "sigmoid"

    @property
    def for_centering(self) -> Self:
        """The kernel up to a constant, which centring removes anyway.

        With a small gamma all rbf values are near 1, and only ``expm1`` keeps their digits.
        """
        return replace(self, up_to_constant=True)


def scaled_gamma(rows: Rows) -> float:
    """Compute ``1 / (d * X.var())``, which is ``gamma="scale"`` of scikit-learn's SVMs."""
    columns = Centering.of(rows).on_host
    mean_squares = columns.deviation**2 + (columns.mean - columns.mean.mean()) ** 2
    total = float(mean_squares.sum())
    return 1 / total if total else 1 / rows.shape[1]


class KernelMatrix(RowPairs):
    """The matrix of ``kernel(queries[i], rows[j])``."""

    name = "kernel matrix"

    def __init__(self, queries: Rows, rows: Rows, kernel: Kernel) -> None:
        super().__init__(queries, rows)
        self._kernel = kernel
        self._distances = Euclidean(queries, rows)

    def between(self, queries: Rows, rows: Rows) -> Pairwise:
        return KernelMatrix(queries, rows, self._kernel)

    def tile(self, rows: Index, columns: slice, dtype: str = "float64") -> Array:
        if dtype == "float32":
            tile = self._tensor_core_tile(rows, columns)
            if tile is not None:
                return tile
        if self._kernel.name == "rbf":
            return self._from_squared_distances(self._distances.squared_tile(rows, columns, dtype))

        left = self._operand(self.queries.take(rows))
        product_dtype = self._distances.product_dtype(dtype)
        right = _in_dtype(self._operand(self.rows), product_dtype)
        products = self.backend.contiguous(right.products_with(left, product_dtype)(columns))
        return self.backend.asarray(self._from_products(products), dtype)

    def _operand(self, rows: Rows) -> Rows:
        """Return ``rows`` as they enter the inner products: of length 1 for the cosine kernel."""
        if self._kernel.name != "cosine":
            return rows
        unit_rows, _ = rows.directions()
        return unit_rows

    def _tensor_core_tile(self, index: Index, columns: slice) -> Array | None:
        """Compute a float32 tile by a float16 GEMM whose epilogue is the kernel's function.

        Return None if the backend has no such GEMM, or if the rows need scaling.
        """
        kernel = self._kernel
        distances = self._distances
        epilogue = _epilogue_of(kernel)
        if epilogue is None or distances.scale != 1:
            return None
        gemm = distances.float16_gemm(epilogue)
        if gemm is None:
            return None

        # The epilogue is applied to |x - y|^2 of centred operands, and to -2 x.y of others.
        is_rbf = kernel.name == "rbf"
        left, right = distances.half_operands(gemm.for_entries, index, is_centered=is_rbf)
        right = right.take(columns)
        if is_rbf:
            return gemm.entries(epilogue, left, right, -kernel.gamma)
        degree = int(kernel.degree)
        return gemm.entries(epilogue, left, right, -kernel.gamma / 2, kernel.coef0, degree)

    def _from_products(self, products: Array) -> Array:
        """Turn inner products ``x.y`` into kernel values. ``products`` is overwritten."""
        kernel = self._kernel
        if kernel.name in ("linear", "cosine"):
            return products
        products *= kernel.gamma
        products += kernel.coef0
        if kernel.name == "sigmoid":
            return self.backend.xp.tanh(products, out=products)
        return _power(products, kernel.degree)

    def _from_squared_distances(self, squares: Array) -> Array:
        """Turn the scaled rows' squared distances into ``exp(-gamma |x - y|^2)``, in place."""
        scale = self._distances.scale
        factor = -self._kernel.gamma
        if scale != 1:  # gamma * scale**2 could overflow, and infinity times zero is NaN
            squares *= scale
            squares *= factor
            factor = scale
        if self._kernel.up_to_constant:
            return self.ops().expm1(squares, factor)

        def exponentiate(span: slice) -> None:
            self.backend.xp.exp(squares[span] * factor, out=squares[span])

        self.backend.map_rows(exponentiate, len(squares), EXP_COST * squares.shape[1])
        return squares

    def diagonal(self) -> Array:
        if self._kernel.name == "rbf":
            return self.backend.full(self.shape[0], 0.0 if self._kernel.up_to_constant else 1.0)
        parts = []
        for span in self.rows.chunks():
            parts.append(self._operand(self.rows.take(span)).squared_lengths())
        squares = self.backend.xp.concat(parts)
        return self._from_products(squares[:, None])[:, 0]

    def typical_size(self) -> float:
        """Find the largest absolute kernel value among the first, middle and last rows."""
        index = self.backend.asarray(np.arange(3) * (self.shape[0] - 1) // 2)
        sample = self.rows.take(index).to(HOST)
        values = self.between(sample, sample).dense()
        return magnitude(self.check_finite(values))

    def check_finite(self, result: Array) -> Array:
        if not math.isfinite(magnitude(result)):
            raise ValueError(
                f"The {self._kernel.name} kernel is not finite on these rows: it overflows, or "
                "raises a negative number to a fractional degree. Standardise the columns, or "
                "change gamma, degree or coef0."
            )
        return result


def _epilogue_of(kernel: Kernel) -> str | None:
    """Name the tensor-core GEMM's epilogue that computes ``kernel``; None if there is none."""
    if kernel.name == "rbf" and kernel.up_to_constant:
        return "EXPM1"
    if kernel.is_polynomial and kernel.degree in range(1, MAX_MULTIPLIED_DEGREE + 1):
        return "POWER"
    if kernel.name == "sigmoid":
        return "TANH"
    return None


def _in_dtype(rows: Rows, dtype: str) -> Rows:
    """Convert dense rows to ``dtype``, once for all tiles. Sparse rows stay as they are."""
    if rows.dtype == dtype or not isinstance(rows, DenseRows):
        return rows
    return rows.prepared(dtype, lambda: DenseRows(rows.backend, rows.copied(dtype=dtype)))


def _power(tile: Array, degree: float) -> Array:
    """Compute ``tile ** degree``; for a small whole degree by multiplying, which is far faster."""
    if degree not in range(2, MAX_MULTIPLIED_DEGREE + 1):
        return tile**degree
    result = tile * tile
    for _ in range(int(degree) - 2):
        result *= tile
    return result
