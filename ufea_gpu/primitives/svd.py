"""Principal axes: PCA itself, and the first step of classical MDS, ICA and the autoencoder.

They come from the Gram matrix on the shorter side. A Gram matrix squares the condition number,
so if the wanted axes are too small for it, the work is redone more carefully.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Array, backend_of, spans, to_host
from ..data import ALL, Record, Rows, SparseRows
from ..data.centered import CenteredRows, Centering
from ..plan import Choice, Fallback, Problem, Task
from ..plan.decisions import FORCED, choose_dtype, forms_gram
from ..progress import note, stage
from .eigen import count_for_share, leading_eigenpairs
from .eigen.orientation import axis_signs
from .operators import DenseSymmetric, Normal, Operator
from .tsqr import TsqrFactor

# The smallest share of the top eigenvalue that a Gram matrix of each type resolves well.
EIGENVALUE_RTOL = {"float32": 1e-3, "float64": 1e-7}
AXES_FOR_A_SHARE = 200  # a guess, for the plan, at how many a share of the variance takes


class PrincipalAxes(Record, kind="principal-axes"):
    """A thin SVD of the centred and scaled rows, without its left vectors."""

    centering: Centering
    components: Array  # orthonormal rows
    singular_values: Array
    total_squares: float
    rank: int  # how many of these components stand above rounding

    def project(self, rows: Rows, count: int | None = None) -> Array:
        return CenteredRows(rows, self.centering) @ self.components[:count].T


@stage("principal axes")
def centered_svd(
    rows: Rows | TsqrFactor, wanted: int | float | None, standardize: bool = False
) -> tuple[PrincipalAxes, Array | None]:
    """Find a number of axes, or enough for a share of the variance, or with None all.

    The rows' projections come too where they are free, as they are for wide rows.
    """
    if isinstance(rows, TsqrFactor):
        note(Choice("dtype", "float64", "The rows were reduced to a float64 summary."))
        dtype = "float64"
        centered, centering = rows.as_rows(standardize)
    else:
        dtype = _first_dtype(rows)
        centering = Centering.of(rows, standardize, dtype)
        centered = CenteredRows(rows, centering)
    backend = centered.backend
    wanted = wanted or min(rows.shape)
    deviations = centering.on_host.deviation / centering.on_host.scale
    total = len(rows) * float((deviations**2).sum())

    found = _decompose(centered, wanted, total, dtype)
    signs = axis_signs(backend, found.vectors)
    components = backend.contiguous((found.vectors * signs).T)
    axes = PrincipalAxes(
        centering=centering,
        components=components,
        singular_values=found.singular_values,
        total_squares=total,
        rank=_rank(rows, centering, components, found.singular_values),
    )
    return axes, None if found.scores is None else found.scores * signs


class _Decomposition(NamedTuple):
    singular_values: Array
    vectors: Array  # the right singular vectors, as columns
    scores: Array | None = None  # the rows' projections on them


def _first_dtype(rows: Rows) -> str:
    backend = rows.backend
    if backend.plan.route.eigensolver == "svd":
        note(Choice("dtype", "float64", "The QR factorisation is in float64."))
        return "float64"
    choice = choose_dtype(Problem(Task.LINEAR, *rows.shape, dtype=rows.dtype), backend.budget)
    if backend.product_dtype(choice.value) != choice.value:
        choice = Choice("dtype", "float64", "A global setting coarsens float32 products.")
    note(choice)
    return choice.value


def _decompose(
    centered: CenteredRows, wanted: int | float, total: float, dtype: str
) -> _Decomposition:
    """Try a Gram matrix of that type, then one of float64, and then a QR factorisation."""
    if centered.backend.plan.route.eigensolver == "svd":
        note(Choice("eigensolver", "svd", FORCED))
        return _by_qr(centered, wanted, total)
    found = _by_gram(centered, wanted, total, dtype)
    if found is None and dtype == "float32":
        note(Fallback("dtype", "float32", "The last axis is too small beside the first."))
        note(Choice("dtype", "float64", "Float32 could not serve."))
        found = _by_gram(centered, wanted, total, "float64")
    if found is None:
        note(Choice("eigensolver", "svd", "A QR factorisation keeps the small axes' digits."))
        found = _by_qr(centered, wanted, total)
    return found


def _by_gram(
    centered: CenteredRows, wanted: int | float, total: float, dtype: str
) -> _Decomposition | None:
    """Take the top eigenpairs of the Gram matrix; None if the last is lost in its rounding."""
    gram = _gram(centered, wanted, dtype)
    gram.dtype = dtype  # which sets how far an iteration goes
    found = leading_eigenpairs(gram, wanted, total)
    rounding = dtype if isinstance(gram, DenseSymmetric) else "float64"
    if not found.values[-1] > EIGENVALUE_RTOL[rounding] * found.values[0]:
        if dtype == "float64":
            reason = "The last axis is too small for a Gram matrix to resolve."
            note(Fallback("eigensolver", found.solver, reason))
        return None
    singular_values = centered.backend.asarray(np.sqrt(found.values))
    if not _is_wide(centered):
        return _Decomposition(singular_values, found.vectors)
    # The eigenvectors are the left singular vectors.
    vectors = centered.T @ (found.vectors / singular_values)
    is_precise = found.solver == "dense" and dtype == "float64"
    scores = found.vectors * singular_values if is_precise else None
    return _Decomposition(singular_values, vectors, scores)


def _is_wide(centered: CenteredRows) -> bool:
    return centered.shape[0] < centered.shape[1]


def _tall_blocks(centered: CenteredRows, dtype: str, least: int) -> Iterator[Array]:
    """Cut the table, transposed if it is wide, into blocks of whole rows."""
    step = max(least, centered.backend.budget.tile_entries // min(centered.shape))
    for span in spans(max(centered.shape), step):
        rows, columns = (ALL, span) if _is_wide(centered) else (span, ALL)
        block = centered.block(rows, columns, dtype)
        yield block.T if _is_wide(centered) else block


def _gram(centered: CenteredRows, wanted: int | float, dtype: str) -> Operator:
    """Give the Gram matrix on the shorter side: formed, or as two products with the table."""
    backend = centered.backend
    rows = centered.rows
    problem = Problem(
        Task.LINEAR,
        *centered.shape,
        n_components=wanted if isinstance(wanted, int) else AXES_FOR_A_SHARE,
        stored_per_row=rows.row_entries if isinstance(rows, SparseRows) else None,
    )
    if not forms_gram(problem, backend.budget):
        if isinstance(rows, SparseRows):
            centered = CenteredRows(rows.for_iteration(), centered.centering)
        return Normal(centered.T if _is_wide(centered) else centered)

    short = min(centered.shape)
    purpose = f"PCA in {short:,} dimensions"
    backend.require_memory(24 * short**2, purpose, "Ask for fewer components.")
    gram = backend.full((short, short), 0.0)
    for block in _tall_blocks(centered, dtype, 4096):
        gram += backend.run_long(len(block) * short**2, backend.long_product, block.T, block)
    return DenseSymmetric(backend, gram)


def _by_qr(centered: CenteredRows, wanted: int | float, total: float) -> _Decomposition:
    """Decompose the triangle of a QR factorisation that is built block by block."""
    backend = centered.backend
    xp = centered.backend.xp
    short = min(centered.shape)
    purpose = "Resolving components that are this small beside the first"
    backend.require_memory(100 * short**2, purpose, "Ask for fewer, or standardise the columns.")
    triangle = backend.empty((0, short))
    for block in _tall_blocks(centered, "float64", 4 * short):
        stacked = xp.concat([triangle, block], axis=0)
        triangle = backend.run_long(4 * len(stacked) * short**2, backend.triangular_factor, stacked)
    svd = partial(xp.linalg.svd, full_matrices=False)
    _, singular_values, right = backend.run_long(20 * short**3, svd, triangle)
    squares = to_host(singular_values) ** 2
    count = wanted if isinstance(wanted, int) else count_for_share(squares, wanted, total)
    vectors = right[:count].T
    if _is_wide(centered):  # QR, not division: that also serves singular values of zero
        vectors = xp.linalg.qr(centered.T @ vectors)[0]
    return _Decomposition(singular_values[:count], vectors)


def _rank(rows: Rows | TsqrFactor, centering: Centering, components: Array, sizes: Array) -> int:
    """Count components up to the last that rounding, of the data or in here, cannot explain."""
    columns = centering.on_host
    entries = (columns.mean / columns.scale) ** 2 + (columns.deviation / columns.scale) ** 2
    spreads = np.sqrt(to_host((components * components) @ backend_of(sizes).asarray(entries)))
    sizes = to_host(sizes)
    rounding = np.finfo(rows.dtype).eps * spreads + 4 * np.finfo(float).eps * sizes[0]
    is_real = sizes > np.sum(np.sqrt(rows.shape)) * rounding
    return min(int(np.flatnonzero(is_real).max(initial=0)) + 1, len(rows) - 1)
