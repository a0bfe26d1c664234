"""Symmetric linear operators on float64 blocks: what the eigensolvers work on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from ..backends import Array, Backend, Csr, Loops, Recurrence, spans
from .distances.base import panel_height
from .kernel_matrices import Tiles


class Operator(ABC):
    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size = backend, size

    @abstractmethod
    def __matmul__(self, block: Array) -> Array:
        """Apply the operator to the columns of a block, giving a new array."""

    def dense(self) -> Array:
        return self @ self.backend.eye(self.size)


class ImplicitOperator(Operator):
    """Known only by its products."""

    def __init__(self, backend: Backend, size: int, apply: Callable[[Array], Array]) -> None:
        super().__init__(backend, size)
        self._apply = apply

    def __matmul__(self, block: Array) -> Array:
        return self._apply(block)


class DenseOperator(Operator):
    def __init__(self, backend: Backend, matrix: Array) -> None:
        super().__init__(backend, matrix.shape[0])
        self._matrix = matrix

    def __matmul__(self, block: Array) -> Array:
        return self._matrix @ block

    def dense(self) -> Array:
        return self._matrix


class TriangularOperator(Operator):
    """A symmetric matrix stored as the panels of its lower triangle: half the work and memory."""

    def __init__(self, backend: Backend, size: int, tiles: Tiles, depth: int = 1) -> None:
        super().__init__(backend, size)
        panels = spans(size, panel_height(backend, size, depth))
        self._panels = []
        for span in panels:
            panel = tiles(span, slice(0, span.stop))
            # Rounding in a user's table must not leave the operator asymmetric.
            panel[:, span] = (panel[:, span] + panel[:, span].T) * 0.5
            self._panels.append((span, panel))

    @staticmethod
    def require_memory(backend: Backend, size: int, method: str) -> None:
        backend.require_memory(
            8 * size * (size / 2 + 4 * panel_height(backend, size)),
            f"{method} on {size:,} rows",
            "Fit on a sample of the rows and transform the rest, or use PCA or "
            "LaplacianEigenmaps, which need no n x n matrix.",
        )

    def __matmul__(self, block: Array) -> Array:
        # With the vectors as rows, BLAS streams each panel in the order in which it is stored.
        vectors = self.backend.contiguous(block.T)
        result = self.backend.empty(tuple(vectors.shape))
        for span, panel in self._panels:
            result[:, span] = vectors[:, : span.stop] @ panel.T
            if span.start:
                result[:, : span.start] += vectors[:, span] @ panel[:, : span.start]
        return result.T

    def dense(self) -> Array:
        matrix = self.backend.empty((self.size, self.size))
        for span, panel in self._panels:
            matrix[: span.stop, span] = panel.T
            matrix[span, : span.stop] = panel
        return matrix

    def diagonal(self) -> Array:
        return self.backend.xp.concat([panel[:, span].diagonal() for span, panel in self._panels])


class SparseOperator(Operator):
    """A sparse symmetric matrix; ``semidefinite`` promises that no eigenvalue is negative."""

    def __init__(self, backend: Backend, matrix: sparse.csr_array, semidefinite: bool) -> None:
        super().__init__(backend, matrix.shape[1])
        self.matrix, self.semidefinite = matrix, semidefinite
        self.entries_per_product = matrix.nnz
        self._csr = Csr(matrix, backend)
        self.loops: Loops = backend.plain_loops()

    def expect_products(self, n_columns: float) -> None:
        """Switch to tuned loops if about so many products with one column will repay them."""
        if type(self.loops) is type(self.backend.plain_loops()):
            self.loops = self.backend.loops(self.size, 1e-9 * self.entries_per_product * n_columns)

    def __matmul__(self, block: Array) -> Array:
        return self.product(block)

    def product(self, block: Array, step: Recurrence | None = None) -> Array:
        return self.loops.csr_matmul(self._csr, block, step)

    def dense(self) -> Array:
        return self.backend.asarray(self.matrix.toarray())

    @cached_property
    def lower_bound(self) -> float:
        """No eigenvalue is below this, by Gershgorin's theorem if nothing better is known."""
        if self.semidefinite:
            return 0.0
        diagonal = self.matrix.diagonal()
        return float(np.min(diagonal + np.abs(diagonal) - abs(self.matrix).sum(axis=1)))


class SquaredOperator(SparseOperator):
    """``matrix.T @ matrix`` for a square matrix, unformed: that is sparser and more accurate."""

    def __init__(self, backend: Backend, matrix: sparse.csr_array) -> None:
        super().__init__(backend, matrix, semidefinite=True)
        self.entries_per_product = 2 * matrix.nnz

    @cached_property
    def _transposed(self) -> Csr:
        return Csr(self.matrix.T.tocsr(), self.backend)

    def product(self, block: Array, step: Recurrence | None = None) -> Array:
        return self.loops.csr_matmul(self._transposed, super().product(block), step)

    def dense(self) -> Array:
        factor = super().dense()
        return factor.T @ factor
