"""Inverses of sparse operators, by SciPy's sparse LU on the host, and what they will cost."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from ...backends import HOST, Array
from ...backends.interrupts import Held
from ...plan import estimates
from ..graph import Graph
from ..operators import Operator
from .eigenproblem import EPS


def factorization_seconds(operator: Operator, n_vectors: int) -> float:
    """Estimate the cost of factorising and then iterating; infinite if it would not fit.

    The widest level of a breadth-first search is a separator, and its block fills in.
    """
    backend = operator.backend
    matrix = operator.factors[0]
    separator = Graph.of(backend, matrix).widest_level()
    if 12 * (10 * matrix.nnz + separator**2) > HOST.free_memory():
        return np.inf
    return estimates.lu_seconds(matrix.nnz, separator, n_vectors)


def shifted_inverse(operator: Operator, norm: float, null_vector: Array) -> Callable | None:
    """Invert the operator just below its spectrum: at zero or its lower bound, the higher first."""
    matrix = operator.factors[0].to_scipy()
    identity = sparse.eye_array(operator.size, format="csr")
    if len(operator.factors) == 1:
        bound = operator.lower_bound
        for shift in [bound] if bound >= 0 else [0.0, bound]:
            try:
                factors = _factorize(matrix + (64 * EPS * norm - shift) * identity, 0.0)
            except RuntimeError:  # an exactly zero pivot
                continue
            if operator.semidefinite or _is_definite(factors.value):
                return partial(_solve, factors)
        return None

    # The factor fills in far less than its square would, and has the root of its condition.
    factors = _factorize(matrix + 64 * EPS * np.sqrt(norm) * identity, 0.01)
    left_null = np.zeros((operator.size, 1))
    if null_vector is not None:
        left_null = _solve(factors, null_vector, "T")
        left_null /= np.linalg.norm(left_null)

    def solve(block: np.ndarray) -> np.ndarray:
        halfway = _solve(factors, block, "T")
        halfway -= left_null * (left_null.T @ halfway)
        # Nearly closed groups of rows give singular values near rounding. Two solves in a row
        # would raise those directions so far that the others lost their digits. A QR
        # factorisation gathers them in its first columns.
        longest_first = np.argsort(-np.einsum("ij,ij->j", halfway, halfway), kind="stable")
        return _solve(factors, np.linalg.qr(halfway[:, longest_first])[0])

    return solve


def _solve(factors: Held[SuperLU], block: np.ndarray, transposition: str = "N") -> np.ndarray:
    return factors.value.solve(block, transposition)


def _is_definite(factors: SuperLU) -> bool:
    return np.array_equal(factors.perm_r, factors.perm_c) and factors.U.diagonal().min() > 0


def _factorize(matrix: sparse.csr_array, pivot_threshold: float) -> Held[SuperLU]:
    # In symmetric mode, relaxed supernodes would merge unrelated columns and multiply the fill.
    options = {"relax": 1, "options": {"SymmetricMode": True}}
    return Held(partial(splu, matrix.tocsc(), "MMD_AT_PLUS_A", pivot_threshold, **options))
