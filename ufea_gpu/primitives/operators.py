"""Symmetric linear operators on float64 blocks, which compose; and double-centring."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from array_api_compat import is_array_api_obj

from ..backends import Array, Backend, Csr, ops_for
from ..data import magnitude
from ..data.inputs import Request, read_rows
from ..data.results import allocate_like, write_like
from ..plan import Plan
from ..progress import stage
from .pairwise import Pairwise, check_square


class Operator(ABC):
    """A symmetric matrix, known by its products."""

    dtype = "float64"  # of those products
    factors: Sequence[Csr] = ()  # if it is sparse, the matrices that it applies in turn
    semidefinite = False  # a promise that no eigenvalue is negative
    priority: Callable[[], Array] | None = None  # ranks the rows, as `Pairwise.priority` does

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size, self.ops = backend, size, ops_for(backend)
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
        matrix, diagonal = self.factors[0], self.factors[0].diagonal()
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
        self.factors, self.semidefinite = [matrix], semidefinite

    def __matmul__(self, block: Array) -> Array:
        return self.ops.csr_matmul(self.factors[0], block)

    def dense(self) -> Array:
        return self.factors[0].toarray()


class Normal(Operator):
    """``A.T @ A``, unformed: that is sparser and more accurate."""

    semidefinite = True

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.backend, matrix.shape[1])
        self._matrix, self.factors = matrix, [matrix, matrix.T] if isinstance(matrix, Csr) else []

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
        self.matrix, self.ops, self.priority = matrix, matrix.ops(), cache(matrix.priority)
        self.is_stored = False
        self._panels: list[Array] = []

    def store(self, dtype: str) -> None:
        """Make the panels in a type, in place of any that there are."""
        self._store(dtype)
        self.matrix.check_finite(self.row_sums)

    def store_narrow(self) -> bool:
        """Make them in float32, if the input and the plan allow it and they do not overflow."""
        backend = self.backend
        wanted = self.backend.plan.storage_dtype(self.matrix.dtype, self.size)
        if backend.product_dtype(wanted) != "float32":
            return False
        self._store(wanted)
        return math.isfinite(magnitude(self.row_sums))

    def _store(self, dtype: str) -> None:
        self.is_stored, self.dtype, self._panels = True, dtype, []
        vars(self).pop("row_sums", None)
        if self.backend.has_room(self.backend.plan.exact_bytes("kernel", self.size, dtype)):
            with stage(self.matrix.name):
                self._panels = self.matrix.store(dtype)

    def _lower_panels(self) -> Any:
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


class Centered(Operator):
    """``H A H`` with ``H = I - 1/n``: the double-centred matrix, which is never written out."""

    def __init__(self, inner: PackedSymmetric) -> None:
        super().__init__(inner.backend, inner.size)
        self.inner, self.matrix, self.dimension = inner, inner.matrix, inner.size - 1

    def __matmul__(self, block: Array) -> Array:
        image = self.inner @ (block - block.mean(axis=0))
        return image - image.mean(axis=0)

    @cached_property
    def column_means(self) -> Array:
        """Those of the matrix before centring."""
        return self.inner.row_sums[:, 0] / self.size

    def trace(self) -> float:
        return float(self.matrix.diagonal().sum()) - float(self.column_means.sum())


def double_center(
    matrix: Any,
    new_rows: Any = None,
    *,
    out: Array | None = None,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Any:
    """Subtract a square matrix's row and column means, and add back its overall mean.

    That is ``H A H`` with ``H = I - 1/n``. It works a tile at a time, so a row-major ``out=matrix``
    needs no second n x n matrix. For eigenpairs alone,
    ``eigenpairs(matrix, k, orthogonal_to=ones)`` centres without writing.

    Parameters
    ----------
    matrix : array of shape (n, n)
        A kernel among the training rows, or minus half their squared distances.
    new_rows : array of shape (m, n), optional
        The same quantity between new rows and the training rows. If given, these are centred
        as the training rows were, and returned instead.
    out : array, optional
        Where to write the result; of its shape, type and library. It may be the input.
    backend, device, plan
        Where and how to compute, as for the reducers.

    Examples
    --------
    >>> double_center([[0.0, -2.0], [-2.0, 0.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    if isinstance(matrix, Pairwise):
        return Centered(PackedSymmetric(matrix))
    with Request(backend, device, plan).open(matrix, "one pass", "matrix") as training:
        check_square(training, "inner products")
        chosen, xp, size = training.backend, training.backend.xp, len(training)
        data = matrix if new_rows is None else new_rows
        rows = training if new_rows is None else read_rows(new_rows, chosen, "new_rows")
        if rows.shape[1] != size:
            raise ValueError(f"new_rows has {rows.shape[1]} columns, but matrix has {size} rows.")
        if out is None:
            out = allocate_like(data, rows.shape, rows.dtype, "A centred matrix of {}", plan)
        if not (is_array_api_obj(out) and out.shape == rows.shape and rows.dtype in str(out.dtype)):
            raise ValueError(f"out must be a {rows.dtype} array of shape {rows.shape}.")

        def column_sums(span: slice) -> Array:
            return xp.sum(training.dense(span), axis=0, dtype=xp.float64)

        means = sum(chosen.map_rows(column_sums, size, min(size, 2**14))) / size
        for span in chosen.row_spans(len(rows), 16 * size):
            tile = rows.dense(span) - means
            tile -= xp.mean(tile, axis=1, keepdims=True)
            write_like(out, span, tile, rows.dtype)
        return out
