"""A full decomposition: the fastest for small operators and for many eigenpairs."""

import numpy as np

from ...backends import Array, Backend
from .eigenproblem import Eigenproblem, RitzPairs


def dense_bytes(size: int) -> int:
    return 6 * 8 * size * size  # the matrix, its vectors, and LAPACK's or cuSOLVER's workspace


def require_dense_memory(backend: Backend, size: int, k: int) -> None:
    purpose = f"Finding {k:,} eigenpairs of a {size:,} x {size:,} matrix"
    backend.require_memory(dense_bytes(size), purpose, "Ask for fewer components.")


def solve_dense(problem: Eigenproblem) -> RitzPairs:
    xp = problem.xp
    backend = problem.backend
    size = problem.operator.size
    require_dense_memory(backend, size, problem.k)
    matrix = problem.operator.dense()
    if problem.deflation is None:
        values, vectors = _decompose(problem, matrix)
    else:
        # A Householder reflection turns the deflation vector into the first axis, which is cut.
        reflector = problem.deflation * xp.where(problem.deflation[0] < 0, -1.0, 1.0)
        reflector[0] += 1.0
        scaled = reflector / reflector[0]
        reflected = matrix - reflector * (scaled.T @ matrix)
        reflected -= (reflected @ reflector) * scaled.T
        values, inner = _decompose(problem, reflected[1:, 1:])
        inner = inner[:, : problem.eigenspaces(values)[-1].stop]
        vectors = -reflector * (scaled[1:].T @ inner)
        vectors[1:] += inner
    vectors = vectors[:, : problem.eigenspaces(values)[-1].stop]
    found = backend.asarray(values[: vectors.shape[1]])
    images = backend.concat([matrix[span] @ vectors for span in backend.row_spans(size, size)])
    residual = problem.project(images) - vectors * found
    return RitzPairs(values, vectors, problem.lengths(residual))


def _decompose(problem: Eigenproblem, matrix: Array) -> tuple[np.ndarray, Array]:
    """Find the wanted pairs and one more; or all, if the last wanted value is repeated."""
    values, vectors = problem.decompose(matrix, problem.k + 1)
    is_cut_short = problem.eigenspaces(values)[-1].stop == len(values) < len(matrix)
    return problem.decompose(matrix) if is_cut_short else (values, vectors)
