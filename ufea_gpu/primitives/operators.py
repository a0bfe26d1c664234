"""Symmetric matrices that are known by their products with float64 blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from ..backends import Array, Backend, Csr, ops_for
from ..data import magnitude
from ..plan import Fallback, Problem, Task, estimates
from ..plan.decisions import choose_dtype
from ..progress import note, stage
from .pairwise import Pairwise


class Operator(ABC):
    """A symmetric matrix, known by its products."""

    dtype = "float64"  # of those products
    factors: Sequence[Csr] = ()  # if it is sparse, the matrices that it applies in turn
    semidefinite = False  # a promise that no eigenvalue is negative
    priority: Callable[[], Array] | None = None  # ranks the rows, as `Pairwise.priority` does

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend = backend
        self.size = size
        self.ops = ops_for(backend)
        self.dimension = size  # of the space that it acts on

    @abstractmethod
    def __matmul__(self, block: Array) -> Array:
        """Apply the operator to the columns of a block, giving a new array."""

    @cached_property
    def row_sums(self) -> Array:
        """The product with a column of ones, which centring needs more than once."""
        return self @ self.backend.full((self.size, 1), 1.0)

    def dense(self) -> Array:
        return self @ self.backend.eye(self.size)

    def largest_entry(self) -> float:
        """Find the largest size among a sparse operator's stored values."""
        return magnitude(self.factors[0].data) if self.factors[0].nnz else 0.0

    @cached_property
    def lower_bound(self) -> float:
        """No eigenvalue of a sparse operator is below this, if need be by Gershgorin's theorem."""
        if self.semidefinite:
            return 0.0
        matrix = self.factors[0]
        diagonal = self.factors[0].diagonal()
        sizes = matrix.with_data(abs(matrix.data)).row_sums()
        return float((diagonal + abs(diagonal) - sizes).min())


class Implicit(Operator):
    """A function of blocks."""

    def __init__(self, backend: Backend, size: int, apply: Callable[[Array], Array]) -> None:
        super().__init__(backend, size)
        self._apply = apply

    def __matmul__(self, block: Array) -> Array:
        return self._apply(block)


class DenseSymmetric(Operator):
    def __init__(self, backend: Backend, matrix: Array) -> None:
        super().__init__(backend, matrix.shape[0])
        self._matrix = matrix

    def __matmul__(self, block: Array) -> Array:
        return self._matrix @ block

    def dense(self) -> Array:
        return self._matrix


class SparseSymmetric(Operator):
    def __init__(self, matrix: Csr, semidefinite: bool) -> None:
        super().__init__(matrix.backend, matrix.shape[0])
        self.factors = [matrix]
        self.semidefinite = semidefinite

    def __matmul__(self, block: Array) -> Array:
        return self.ops.csr_matmul(self.factors[0], block)

    def dense(self) -> Array:
        return self.factors[0].toarray()


class Normal(Operator):
    """``A.T @ A``, unformed: that is sparser and more accurate."""

    semidefinite = True

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.backend, matrix.shape[1])
        self._matrix = matrix
        self.factors = [matrix, matrix.T] if isinstance(matrix, Csr) else []

    def __matmul__(self, block: Array) -> Array:
        if not self.factors:
            return self._matrix.T @ (self._matrix @ block)
        return self.ops.factors_times(self.factors, block)

    def dense(self) -> Array:
        matrix = self._matrix
        factor = matrix.toarray() if self.factors else matrix @ self.backend.eye(self.size)
        return factor.T @ factor


class PackedSymmetric(Operator):
    """A lazy matrix, stored as the panels of its lower triangle; or recomputed if too large."""

    def __init__(self, matrix: Pairwise) -> None:
        super().__init__(matrix.backend, matrix.shape[0])
        self.matrix = matrix
        self.ops = matrix.ops()
        self.priority = cache(matrix.priority)
        self.is_stored = False
        self._panels: list[Array] = []

    def store(self, dtype: str) -> None:
        """Make the panels in a type, in place of any that there are."""
        self._store(dtype)
        self.matrix.check_finite(self.row_sums)

    def store_float32(self, k: int) -> bool:
        """Make them in float32 if that is chosen for k eigenpairs, and say if they can be used."""
        problem = Problem(Task.KERNEL, self.size, self.size, k, dtype=self.matrix.dtype)
        choice = choose_dtype(problem, self.backend.budget)
        if self.backend.product_dtype(choice.value) != choice.value:  # as under TF32
            return False
        note(choice)
        if choice.value == "float64":
            return False
        self._store("float32")
        is_finite = math.isfinite(magnitude(self.row_sums))
        if not is_finite:
            note(Fallback("dtype", "float32", "The matrix overflowed."))
        return is_finite

    def _store(self, dtype: str) -> None:
        self.is_stored = True
        self.dtype = dtype
        self._panels = []
        vars(self).pop("row_sums", None)
        if self.backend.has_room(estimates.triangle_bytes(self.size, dtype, self.backend.budget)):
            with stage(self.matrix.name):
                self._panels = self.matrix.store(dtype)

    def _lower_panels(self) -> Iterable[Array]:
        if not self.is_stored:
            self.store("float64")
        return self._panels or self.matrix.lower_panels(self.dtype)

    def __matmul__(self, block: Array) -> Array:
        panels = self._lower_panels()
        ops = self.ops if self._panels else ops_for(self.backend)  # which holds one panel at a time
        return ops.symmetric_product(panels, block, self.dtype)

    def dense(self) -> Array:
        matrix = self.backend.empty((self.size, self.size))
        for panel in self._lower_panels():
            height, stop = panel.shape
            matrix[:stop, stop - height : stop] = panel.T
            matrix[stop - height : stop, :stop] = panel
        return matrix


class DoubleCentered(Operator):
    """``H A H`` with ``H = I - 1/n``: the double-centred matrix, which is never written out."""

    def __init__(self, matrix: Pairwise) -> None:
        super().__init__(matrix.backend, matrix.shape[0])
        self.matrix = matrix
        self.inner = PackedSymmetric(matrix)
        self.dimension = self.size - 1

    def __matmul__(self, block: Array) -> Array:
        image = self.inner @ (block - block.mean(axis=0))
        return image - image.mean(axis=0)

    @cached_property
    def column_means(self) -> Array:
        """Those of the matrix before centring."""
        return self.inner.row_sums[:, 0] / self.size

    def trace(self) -> float:
        return float(self.matrix.diagonal().sum()) - float(self.column_means.sum())
