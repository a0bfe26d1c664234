"""Inverses of sparse operators, by SciPy's sparse LU on the host, and what they will cost."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import SuperLU, splu

from ...backends import HOST
from ..operators import SparseOperator, SquaredOperator
from .problem import EPS


def factorization_seconds(operator: SparseOperator, n_vectors: int) -> float:
    """Estimate the cost of factorising and then iterating; infinite if it would not fit.

    The widest level of a breadth-first search is a separator, and its block fills in.
    """
    matrix = operator.matrix
    pattern = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    start = csgraph.breadth_first_order(pattern, 0, directed=False, return_predecessors=False)[-1]
    levels = csgraph.dijkstra(pattern, directed=False, indices=start, unweighted=True)
    width = float(np.bincount(levels[np.isfinite(levels)].astype(np.int64)).max())
    if 12 * (10 * matrix.nnz + width**2) > HOST.free_memory():
        return np.inf
    return 6e-7 * matrix.nnz + (1e-10 * width + 3e-8 * n_vectors) * width**2


def shifted_inverse(
    operator: SparseOperator, norm: float, null_vector: np.ndarray | None
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Invert the operator just below its spectrum: at zero or its lower bound, the higher first."""
    identity = sparse.eye_array(operator.size, format="csr")
    if not isinstance(operator, SquaredOperator):
        bound = operator.lower_bound
        for shift in [bound] if bound >= 0 else [0.0, bound]:
            try:
                factors = _factorize(operator.matrix + (64 * EPS * norm - shift) * identity, 0.0)
            except RuntimeError:  # an exactly zero pivot
                continue
            if operator.semidefinite or _is_definite(factors):
                return factors.solve
        return None

    # The factor fills in far less than its square would, and has the root of its condition.
    factors = _factorize(operator.matrix + 64 * EPS * np.sqrt(norm) * identity, 0.01)
    left_null = np.zeros((operator.size, 1))
    if null_vector is not None:
        left_null = factors.solve(null_vector, "T")
        left_null /= np.linalg.norm(left_null)

    def solve(block: np.ndarray) -> np.ndarray:
        halfway = factors.solve(block, "T")
        return factors.solve(halfway - left_null * (left_null.T @ halfway))

    return solve


def _is_definite(factors: SuperLU) -> bool:
    return np.array_equal(factors.perm_r, factors.perm_c) and factors.U.diagonal().min() > 0


def _factorize(matrix: sparse.csr_array, pivot_threshold: float) -> SuperLU:
    return splu(
        matrix.tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=pivot_threshold,
        options={"SymmetricMode": True},
    )
