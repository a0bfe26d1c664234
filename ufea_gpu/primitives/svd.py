"""Principal axes: PCA itself, and the first step of classical MDS, ICA and the autoencoder.

They come from the Gram matrix on the shorter side. A Gram matrix squares the condition number,
so if the wanted axes are too small for it, the work is redone more carefully.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..backends import Array, backend_of, spans, to_host
from ..data import ALL, Record, Rows, SparseRows
from ..data.centered import CenteredRows, Centering
from ..progress import stage
from .eigen import count_for_share, leading_eigenpairs
from .eigen.orientation import axis_signs
from .operators import DenseSymmetric, Normal, Operator
from .tsqr import TsqrFactor

# The smallest share of the top eigenvalue that a Gram matrix of each type resolves well.
EIGENVALUE_RTOL = {"float32": 1e-3, "float64": 1e-7}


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
        (centered, centering), is_narrow = rows.as_rows(standardize), False
    else:
        is_large = math.prod(rows.shape) * min(rows.shape) >= rows.backend.plan.float32_from_flops
        is_narrow = is_large and rows.backend.product_dtype(rows.dtype) == "float32"
        centering = Centering.of(rows, standardize, "float32" if is_narrow else "float64")
        centered = CenteredRows(rows, centering)
    backend, wanted, scores = centered.backend, wanted or min(rows.shape), None
    total = len(rows) * float(((centering.on_host.deviation / centering.on_host.scale) ** 2).sum())

    for dtype in ("float32", "float64") if is_narrow else ("float64",):
        gram, cancelled = _gram(centered, wanted, dtype)
        gram.dtype = dtype  # which sets how far an iteration goes
        found = leading_eigenpairs(gram, wanted, total)
        rtol = EIGENVALUE_RTOL[dtype if isinstance(gram, DenseSymmetric) else "float64"]
        if found.values[-1] > rtol * (found.values[0] + cancelled):
            singular_values, vectors = backend.asarray(np.sqrt(found.values)), found.vectors
            if _is_wide(centered):
                vectors = centered.T @ (vectors / singular_values)
                if found.solver == "dense" and dtype == "float64":
                    scores = found.vectors * singular_values
            break
    else:
        singular_values, vectors = _by_svd(centered, wanted, total)

    signs = axis_signs(backend, vectors)
    components = backend.contiguous((vectors * signs).T)
    rank = _rank(rows, centering, components, singular_values)
    axes = PrincipalAxes(centering, components, singular_values, total, rank)
    return axes, None if scores is None else scores * signs


def _is_wide(centered: CenteredRows) -> bool:
    return centered.shape[0] < centered.shape[1]


def _tall_blocks(centered: CenteredRows, dtype: str, least: int) -> Iterator[Array]:
    """Cut the table, transposed if it is wide, into blocks of whole rows."""
    step = max(least, centered.backend.plan.tile_entries // min(centered.shape))
    for span in spans(max(centered.shape), step):
        rows, columns = (ALL, span) if _is_wide(centered) else (span, ALL)
        block = centered.block(rows, columns, dtype)
        yield block.T if _is_wide(centered) else block


def _gram(centered: CenteredRows, wanted: int | float, dtype: str) -> tuple[Operator, float]:
    """Return the Gram matrix, and the size of what was cancelled in centring it."""
    backend, rows, short = centered.backend, centered.rows, min(centered.shape)
    stored, is_sparse = len(rows) * rows.row_entries, isinstance(rows, SparseRows)
    if not backend.plan.forms_gram(centered.shape, wanted, stored, is_sparse):
        if isinstance(rows, SparseRows):
            centered = CenteredRows(rows.for_iteration(), centered.centering)
        return Normal(centered.T if _is_wide(centered) else centered), 0.0

    purpose = f"PCA in {short:,} dimensions"
    backend.require_memory(24 * short**2, purpose, "Ask for fewer components.")
    if whole := backend.run_long(math.prod(centered.shape) * short, centered.whole_gram):
        return DenseSymmetric(backend, whole[0]), whole[1]
    gram = backend.full((short, short), 0.0)
    for block in _tall_blocks(centered, dtype, 4096):
        gram += backend.run_long(len(block) * short**2, backend.long_product, block.T, block)
    return DenseSymmetric(backend, gram), 0.0


def _by_svd(centered: CenteredRows, wanted: int | float, total: float) -> tuple[Array, Array]:
    """Decompose the triangle of a QR factorisation that is built block by block."""
    backend, xp, short = centered.backend, centered.backend.xp, min(centered.shape)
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
    return singular_values[:count], vectors


def _rank(rows: Rows | TsqrFactor, centering: Centering, components: Array, sizes: Array) -> int:
    """Count components up to the last that rounding, of the data or in here, cannot explain."""
    columns = centering.on_host
    entries = (columns.mean / columns.scale) ** 2 + (columns.deviation / columns.scale) ** 2
    spreads = np.sqrt(to_host((components * components) @ backend_of(sizes).asarray(entries)))
    sizes = to_host(sizes)
    rounding = np.finfo(rows.dtype).eps * spreads + 4 * np.finfo(float).eps * sizes[0]
    is_real = sizes > np.sum(np.sqrt(rows.shape)) * rounding
    return min(int(np.flatnonzero(is_real).max(initial=0)) + 1, len(rows) - 1)
