"""A few eigenpairs of a symmetric matrix that is dense, sparse or implicit."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ...backends import Array, Backend, select_backend
from ..distances import check_symmetric
from ..inputs import like_input, open_rows, read_rows
from ..operators import ImplicitOperator, Operator, SparseOperator, TriangularOperator
from ..orientation import axis_signs
from ..parameters import check_count, check_option
from ..rows import Rows, SparseRows, safe_unit
from .policy import Eigenpairs, count_for_share, solve, solve_share
from .problem import Problem

__all__ = ["Eigenpairs", "count_for_share", "eigenpairs", "solve", "solve_share"]


def eigenpairs(
    matrix: Any,
    k: int,
    which: str = "top",
    *,
    size: int | None = None,
    orthogonal_to: Any = None,
    backend: str = "auto",
    device: Any = None,
) -> Eigenpairs:
    """Find the algebraically largest or smallest eigenpairs of a symmetric matrix.

    The solver is chosen from the size and the kind of the matrix. Every pair is checked by its
    residual, and a ``ConvergenceWarning`` says if one falls short.

    Parameters
    ----------
    matrix : array, SciPy sparse matrix, SciPy ``LinearOperator``, or function
        A function takes a float64 block of shape (size, b) on the backend, and returns the
        matrix times it. A ``LinearOperator`` is applied on the host.
    k : int
    which : {"top", "bottom"}
    size : int, optional
        The number of rows, if ``matrix`` is a function.
    orthogonal_to : array of shape (n,), optional
        Look only among vectors orthogonal to this one. A vector of ones double-centres.
    backend, device
        Where to compute, as for the reducers.

    Returns
    -------
    Eigenpairs
        ``values``, ``vectors``, ``residuals``, ``solver`` and ``norm``. The largest entry of
        each vector is positive. Arrays are of the input's library, or for a function of the
        backend's.

    Examples
    --------
    >>> found = eigenpairs([[2.0, 1.0], [1.0, 2.0]], 1)
    >>> found.values.round(6), found.vectors.round(3).ravel(), found.solver
    (array([3.]), array([0.707, 0.707]), 'dense')
    """
    check_option("which", which, ("top", "bottom"))
    if callable(matrix):
        chosen = select_backend(backend, device, None)
        with chosen.activate():
            operator, unit = _rescaled(_implicit(matrix, size, chosen))
            found = _solve_checked(operator, k, which, orthogonal_to)
            data = None if isinstance(matrix, LinearOperator) else found.vectors
            return _handed_back(found, unit, data, "float64")
    with open_rows(matrix, backend, device, lambda n, d: 300.0 * n * d, "matrix") as rows:
        check_symmetric(rows, "coefficients")
        unit = safe_unit(rows.magnitude)
        found = _solve_checked(_stored(rows.divided(unit)), k, which, orthogonal_to)
        return _handed_back(found, unit, matrix, rows.dtype)


def _stored(rows: Rows) -> Operator:
    backend = rows.backend
    if isinstance(rows, SparseRows):
        matrix = rows.values.astype(np.float64)
        return SparseOperator(backend, ((matrix + matrix.T) / 2).tocsr(), semidefinite=False)
    way_out = "Pass a function that multiplies by the matrix."
    TriangularOperator.require_memory(backend, len(rows), "A dense eigenproblem", way_out)
    return TriangularOperator(backend, len(rows), rows.copied_tile)


def _implicit(matrix: Any, size: int | None, backend: Backend) -> Operator:
    on_host = isinstance(matrix, LinearOperator)
    if on_host and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"The matrix must be square, but its shape is {matrix.shape}.")
    size = check_count("size", matrix.shape[0] if on_host else size, why="the matrix's row count")

    def apply(block: Array) -> Array:
        image = matrix @ backend.to_host(block) if on_host else matrix(block)
        image = read_rows(image, backend, "The matrix's product")
        if image.shape != tuple(block.shape):
            raise ValueError(
                f"The matrix turned a block of {tuple(block.shape)} into {image.shape}."
            )
        return backend.asarray(image.dense(), "float64") + 0.0

    return ImplicitOperator(backend, size, apply)


def _rescaled(operator: Operator) -> tuple[Operator, float]:
    """Divide an operator by a unit, gauged from one product, so that squares stay in range."""
    probe = Problem(operator, 1, True, None).start(1)
    unit = safe_unit(float(abs(operator @ probe).max()))
    if unit == 1:
        return operator, unit
    return ImplicitOperator(operator.backend, operator.size, lambda x: operator @ x / unit), unit


def _solve_checked(operator: Operator, k: int, which: str, orthogonal_to: Any) -> Eigenpairs:
    backend, excluded = operator.backend, None
    if orthogonal_to is not None:
        excluded = backend.asarray(orthogonal_to, "float64")
        largest = float(abs(excluded).max()) if excluded.shape == (operator.size,) else 0.0
        if not 0 < largest < np.inf:
            raise ValueError(f"orthogonal_to must be {operator.size} finite numbers, not all zero.")
        excluded = excluded / largest
    most = operator.size - (excluded is not None)
    k = check_count("k", k, 1, most, f"the matrix has {operator.size} rows")
    found = solve(operator, k, which == "top", excluded)
    signs = backend.asarray(axis_signs(backend.to_host(found.vectors)))
    return found._replace(vectors=found.vectors * signs)


def _handed_back(found: Eigenpairs, unit: float, data: Any, dtype: str) -> Eigenpairs:
    arrays = (found.values * unit, found.vectors, found.residuals * unit)
    values, vectors, residuals = (like_input(array, data, dtype) for array in arrays)
    return Eigenpairs(values, vectors, residuals, found.solver, found.norm * unit)
