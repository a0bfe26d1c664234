"""Principal axes: PCA itself, and the first step of classical MDS, ICA and the autoencoder.

They come from the Gram matrix on the shorter side. A Gram matrix squares the condition number,
so if the wanted axes are too small for it, the work is redone more carefully.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..backends import Array, spans
from .centered_rows import CenteredRows, Centering
from .eigen import count_for_share, solve, solve_share
from .operators import DenseOperator, ImplicitOperator, Operator
from .orientation import axis_signs
from .parameters import check_count
from .rows import ALL, Rows, SparseRows
from .summary import Summary

# The smallest share of the top eigenvalue that a Gram matrix resolves well.
RESOLVED = {"float32": 1e-3, "float64": 1e-7}
NARROW_FROM_FLOPS = 2e9


class RankError(ValueError):
    """More whitened axes were asked for than the rows vary in."""


@dataclass
class PrincipalAxes:
    """A thin SVD of the centred and scaled rows, on the host."""

    centering: Centering
    components: np.ndarray  # orthonormal rows
    singular_values: np.ndarray
    total_squares: float
    rank: int  # how many of these components stand above rounding

    def project(self, rows: Rows, count: int | None = None) -> Array:
        axes = rows.backend.asarray(self.components[:count])
        return CenteredRows(rows, self.centering).times(axes.T)


def principal_axes(
    rows: Rows | Summary, wanted: int | float | None, standardize: bool = False
) -> PrincipalAxes:
    """Find a number of axes, or enough for a share of the variance, or with None all."""
    return axes_and_scores(rows, wanted, standardize)[0]


def axes_and_scores(
    rows: Rows | Summary, wanted: int | float | None, standardize: bool = False
) -> tuple[PrincipalAxes, Array | None]:
    """Also give the rows' projections where they come for free, as they do for wide rows."""
    if isinstance(rows, Summary):
        centered, centering = rows.stand_in(standardize)
    else:
        centering = Centering.of(rows, standardize)
        centered = CenteredRows(rows, centering)
    backend = centered.backend
    total = len(rows) * float(np.sum((centering.deviation / centering.scale) ** 2))
    wanted = wanted or min(rows.shape)

    is_large = len(rows) * rows.shape[1] * min(rows.shape) > NARROW_FROM_FLOPS
    scores, narrow = None, is_large and centered.rows.dtype == backend.narrowest_float == "float32"
    for dtype in ("float32", "float64") if narrow else ("float64",):
        gram, cancelled = _gram(centered, wanted, dtype)
        found = solve(gram, wanted) if isinstance(wanted, int) else solve_share(gram, wanted, total)
        if found.values[-1] > RESOLVED[dtype] * (found.values[0] + cancelled):
            singular_values, vectors = np.sqrt(found.values), found.vectors
            if _is_wide(centered):
                vectors = centered.transposed_times(vectors / backend.asarray(singular_values))
                if found.solver == "dense" and dtype == "float64":
                    scores = found.vectors * backend.asarray(singular_values)
            break
    else:
        singular_values, vectors = _by_svd(centered, wanted, total)

    axes = backend.to_host(vectors)
    signs = axis_signs(axes)
    components = np.ascontiguousarray((axes * signs).T)
    rank = _rank(rows, centering, components, singular_values)
    scores = None if scores is None else scores * backend.asarray(signs)
    return PrincipalAxes(centering, components, singular_values, total, rank), scores


def full_rank_axes(
    rows: Rows | Summary, n_components: Any, standardize: bool = False
) -> tuple[PrincipalAxes, int]:
    """Find axes that can be whitened, and count them. None asks for as many as there are."""
    if n_components is None:
        axes = principal_axes(rows, None, standardize)
        return axes, axes.rank
    is_count = isinstance(n_components, Integral) and int(n_components) >= 1
    axes = principal_axes(
        rows, min(int(n_components), *rows.shape) if is_count else None, standardize
    )
    why = "the rank of X once centred; other directions have no variance"
    return axes, check_count("n_components", n_components, 1, axes.rank, why, RankError)


def _is_wide(centered: CenteredRows) -> bool:
    return centered.shape[0] < centered.shape[1]


def _tall_blocks(centered: CenteredRows, dtype: str, least: int) -> Iterator[Array]:
    """Cut the table, transposed if it is wide, into blocks of whole rows."""
    step = max(least, centered.backend.tile_entries() // min(centered.shape))
    for span in spans(max(centered.shape), step):
        yield (
            centered.block(ALL, span, dtype).T
            if _is_wide(centered)
            else centered.block(span, ALL, dtype)
        )


def _gram(centered: CenteredRows, wanted: int | float, dtype: str) -> tuple[Operator, float]:
    """Return the Gram matrix, and the size of what was cancelled in centring it."""
    backend, rows, (short, long) = centered.backend, centered.rows, sorted(centered.shape)
    width = max(wanted, 16) if isinstance(wanted, int) else 200
    slowdown = 8 if isinstance(rows, SparseRows) else 1
    iterating = 200 * width * slowdown * len(rows) * rows.row_entries
    if short > 200 + 12 * width and long * short**2 > iterating:
        first, then = centered.times, centered.transposed_times
        first, then = (then, first) if _is_wide(centered) else (first, then)
        return ImplicitOperator(backend, short, lambda block: then(first(block))), 0.0

    backend.require_memory(
        24 * short**2, f"PCA in {short:,} dimensions", "Ask for fewer components."
    )
    if whole := centered.whole_gram():
        return DenseOperator(backend, whole[0]), whole[1]
    gram = backend.full((short, short), 0.0)
    for block in _tall_blocks(centered, dtype, 4096):
        gram += block.T @ block
    return DenseOperator(backend, gram), 0.0


def _by_svd(centered: CenteredRows, wanted: int | float, total: float) -> tuple[np.ndarray, Array]:
    """Decompose the triangle of a QR factorisation that is built block by block."""
    backend, xp, short = centered.backend, centered.backend.xp, min(centered.shape)
    backend.require_memory(
        100 * short**2,
        "Resolving components that are this small beside the first",
        "Ask for fewer components, or standardise the columns.",
    )
    triangle = backend.empty((0, short))
    for block in _tall_blocks(centered, "float64", 4 * short):
        triangle = backend.triangular_factor(xp.concat([triangle, block], axis=0))
    _, singular_values, right = xp.linalg.svd(triangle, full_matrices=False)
    singular_values = backend.to_host(singular_values)
    count = (
        wanted if isinstance(wanted, int) else count_for_share(singular_values**2, wanted, total)
    )
    vectors = right[:count].T
    if _is_wide(centered):  # QR, not division: that also serves singular values of zero
        vectors = xp.linalg.qr(centered.transposed_times(vectors))[0]
    return singular_values[:count], vectors


def _rank(
    rows: Rows | Summary, centering: Centering, components: np.ndarray, sizes: np.ndarray
) -> int:
    """Count components up to the last that rounding, of the data or in here, cannot explain."""
    entries = (centering.mean / centering.scale) ** 2 + (centering.deviation / centering.scale) ** 2
    stored = np.finfo(rows.dtype).eps * np.sqrt(
        np.einsum("ij,ij,j->i", components, components, entries)
    )
    computed = 4 * np.finfo(float).eps * sizes[0]
    noise = np.sum(np.sqrt(rows.shape)) * (stored + computed)
    return min(int(np.flatnonzero(sizes > noise).max(initial=0)) + 1, len(rows) - 1)
