"""Running the eigensolver that the plan chooses, and the checks on what it returns."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...plan import Choice, Fallback, costs, estimates
from ...plan.decisions import FORCED, choose_eigensolver
from ...progress import note, stage, warn
from ..operators import DenseSymmetric, DoubleCentered, Operator, PackedSymmetric
from .dense import dense_bytes, require_dense_memory, solve_dense
from .eigenproblem import ANGLE, Eigenproblem, RitzPairs
from .lanczos import lanczos
from .orientation import axis_signs, settle_eigenspaces
from .sampled import sampled_residuals
from .subspace import SubspaceIteration

FLOAT32_ANGLE = 1e-4  # the most that float32 may turn the subspace,
FLOAT32_AXIS_ANGLE = 1e-2  # and each axis within it
FLOAT32_PROBES = 48  # rows of the matrix on which that is measured
STALLED_ANGLE = 0.1  # which is a Procrustes disparity of 0.01
SPARSE_SOLVER_REASONS = {
    "chebyshev": "Only a polynomial filter can serve this matrix.",
    "davidson": "A polynomial preconditioner needs fewer products than a filter would.",
    "shift-invert": "A sparse LU costs less than the products that a filter would need.",
}


class Eigenpairs(NamedTuple):
    """Eigenpairs, from the wanted end inwards."""

    values: Array
    vectors: Array
    """Orthonormal columns."""
    residuals: Array
    """The length of ``A @ vector - value * vector`` for each pair."""
    solver: str
    """Which ran: "dense", "krylov", "davidson", "chebyshev" or "shift-invert"."""
    norm: float
    """An estimate of the operator's norm, which sets the size of rounding errors."""


def count_positive(found: Eigenpairs, rounding: str) -> int:
    """Count a centred matrix's eigenvalues above the rounding of a type. There must be one."""
    size = found.vectors.shape[0]
    rtol = max(100 * np.finfo(float).eps, 4 * np.finfo(rounding).eps / np.sqrt(size))
    count = int(np.count_nonzero(found.values > rtol * found.norm))
    if not count:
        raise ValueError(
            "The rows have no variance under this kernel or metric: once centred, the matrix has "
            "no positive eigenvalue. Standardise the columns, or change gamma or the metric."
        )
    return count


def find_eigenpairs(
    operator: Operator,
    k: int,
    which: str = "top",
    *,
    orthogonal_to: Array | None = None,
    strict: bool = True,
) -> Eigenpairs:
    """Find the k "top" or "bottom" eigenpairs. Only the vectors stay on the backend.

    A lazy matrix of float32 rows is tried in float32 first. If a solver stalls, ``strict`` refuses
    vectors whose angle to the true ones may exceed ``STALLED_ANGLE``.
    """
    backend = operator.backend
    is_centered = False
    if isinstance(operator, DoubleCentered):
        # H A H has the eigenpairs of A among the vectors that are orthogonal to the constant one.
        is_centered = True
        orthogonal_to = backend.full(operator.size, 1.0)
        operator = operator.inner
    new_problem = partial(Eigenproblem, operator, k, which == "top", orthogonal_to, is_centered)

    guess = None
    if isinstance(operator, PackedSymmetric) and not operator.is_stored:
        solver = choose_eigensolver(operator.size, k, backend.budget)
        if solver.value == "dense":
            require_dense_memory(backend, operator.size, k)  # before the matrix is made
        if operator.store_float32(k):
            with stage("eigenpairs"):
                problem = new_problem()
                rough = lanczos(problem, _max_steps(problem))
                certified = _certified(problem, rough, operator)
                if certified is not None:
                    note(solver)
                    return _oriented(problem, certified, "krylov")
            note(
                Fallback("dtype", "float32", "Float64 rows of the matrix did not confirm the axes.")
            )
            guess = rough.vectors
        operator.store("float64")

    note(Choice("dtype", "float64", "The eigensolver needs float64 products."))
    with stage("eigenpairs"):
        problem = new_problem()
        found, solver_name = _solve(problem, guess)
        _check_convergence(problem, found, solver_name, strict)
        return _oriented(problem, found, solver_name)


def _solve(problem: Eigenproblem, guess: Array | None) -> tuple[RitzPairs, str]:
    """Run the chosen solver, and a full decomposition if that stalls. Name the last to run."""
    operator = problem.operator
    backend = problem.backend
    size = operator.size
    # A filter or an inverse keeps clear of the deflation vector only if that is a null vector.
    deflates_null = bool(operator.factors) and problem.norm <= 1e-9 * operator.largest_entry()
    choice = choose_eigensolver(
        size,
        problem.k,
        backend.budget,
        is_formed=isinstance(operator, DenseSymmetric),
        is_sparse_bottom=deflates_null and not problem.top,
    )
    note(choice)
    if choice.value == "dense":
        return solve_dense(problem), "dense"

    can_rescue = (
        choice.reason != FORCED
        and size <= costs.DENSE_RESCUE_SIZE
        and backend.has_room(dense_bytes(size))
    )
    if choice.value == "krylov":
        solver = "krylov"
        max_steps = _max_steps(problem) if can_rescue else 4 * costs.EIGENSOLVER_ROUNDS
        found = lanczos(problem, max_steps, guess)
    else:
        max_seconds = estimates.dense_seconds(size) if can_rescue else np.inf
        iteration = SubspaceIteration(problem, max_seconds)
        found = problem.run(islice(iteration, costs.EIGENSOLVER_ROUNDS))
        solver = iteration.name
        if solver != choice.value:
            note(
                Fallback(
                    "eigensolver", choice.value, "Its progress showed that it would be slower."
                )
            )
            note(Choice("eigensolver", solver, SPARSE_SOLVER_REASONS[solver]))

    if can_rescue and not problem.is_acceptable(found):
        note(Fallback("eigensolver", solver, "It stalled, as the eigenvalues are crowded."))
        note(Choice("eigensolver", "dense", "A full decomposition cannot stall."))
        return solve_dense(problem), "dense"
    return found, solver


def _max_steps(problem: Eigenproblem) -> int:
    """Count the Lanczos steps that cost as much as a full decomposition."""
    steps = max(30, problem.operator.size // (problem.k + 6))
    return min(steps, costs.EIGENSOLVER_ROUNDS)


def _certified(
    problem: Eigenproblem, found: RitzPairs, operator: PackedSymmetric
) -> RitzPairs | None:
    """Keep a float32 matrix's eigenpairs if residuals on some float64 rows bound their error.

    Each angle is at most a residual over a gap between eigenvalues (Davis and Kahan, 1970).
    """
    k = problem.k
    values = found.values[:k]
    vectors = problem.backend.contiguous(found.vectors[:, :k])
    deflation = None if problem.deflation is None else problem.deflation[:, 0]
    residuals = sampled_residuals(operator.matrix, vectors, values, deflation, FLOAT32_PROBES)

    subspace_angle = np.linalg.norm(residuals / np.abs(values - found.values[k]))
    gaps_to_next = np.abs(np.diff(found.values[: k + 1]))
    gaps_to_previous = np.r_[np.inf, gaps_to_next[:-1]]
    gaps = np.minimum(gaps_to_next, gaps_to_previous)
    lowest, highest = problem.ops.column_ranges(vectors)
    are_signs_clear = np.all(np.abs(highest + lowest) > FLOAT32_ANGLE * highest)
    are_axes_clear = np.all(residuals <= FLOAT32_AXIS_ANGLE * gaps)
    if subspace_angle <= FLOAT32_ANGLE and are_axes_clear and are_signs_clear:
        return found._replace(residuals=residuals)
    return None


def _check_convergence(problem: Eigenproblem, found: RitzPairs, solver: str, strict: bool) -> None:
    """Warn of residuals that are too large. With ``strict``, refuse those that leave real doubt."""
    if problem.is_acceptable(found):
        return
    residuals = found.residuals[: problem.k]
    message = (
        f"The {solver} eigensolver stopped with a residual of "
        f"{residuals.max() / problem.norm:.1e} of the operator's norm. The eigenvalues are crowded."
    )
    if strict:
        message += " More neighbours or a wider kernel spreads them."
        gaps = problem.targets(found.values)[: problem.k] / ANGLE[problem.operator.dtype]
        if np.any(residuals > STALLED_ANGLE * gaps):
            raise ValueError(message)
    warn(message)


def _oriented(problem: Eigenproblem, found: RitzPairs, solver: str) -> Eigenpairs:
    """Keep k pairs, with a unique basis for each repeated eigenvalue and a sign for each vector."""
    backend = problem.backend
    k = problem.k
    priority = problem.operator.priority
    values = found.values[:k]
    eigenspaces = problem.eigenspaces(found.values)
    vectors = settle_eigenspaces(backend, found.vectors, eigenspaces, k, priority)
    vectors *= axis_signs(backend, vectors, priority)
    residuals = found.residuals[:k]
    has_repeats = len(eigenspaces) < eigenspaces[-1].stop
    if has_repeats:  # whose vectors were mixed
        residuals = problem.lengths(problem.apply(vectors) - vectors * backend.asarray(values))
    return Eigenpairs(
        values=values, vectors=vectors, residuals=residuals, solver=solver, norm=problem.norm
    )
