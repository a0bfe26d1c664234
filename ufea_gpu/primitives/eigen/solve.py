"""Running the eigensolver that the plan chooses, and the checks on what it returns."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...progress import stage, warn
from ..operators import Centered, DenseSymmetric, Operator, PackedSymmetric
from .dense import dense_bytes, require_dense_memory, solve_dense
from .lanczos import lanczos
from .orientation import axis_signs, settle_eigenspaces
from .problem import ANGLE, Approximation, Problem
from .sampled import sampled_residuals
from .subspace import SubspaceIteration

# Float32 is enough if it bounds the subspace's angle by the first, and each axis's by the second.
FLOAT32_ANGLE, FLOAT32_AXIS_ANGLE = 1e-4, 1e-2
FLOAT32_PROBES = 48
STALLED_ANGLE = 0.1  # which is a Procrustes disparity of 0.01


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


def solve(
    operator: Operator, k: int, top: bool, deflation: Array | None, strict: bool = False
) -> Eigenpairs:
    """Find k eigenpairs. Values and residuals come on the host, vectors on the backend.

    If the solver stalls, ``strict`` refuses vectors that may be off by more than ``STALLED_ANGLE``.
    """
    backend, is_centered = operator.backend, isinstance(operator, Centered)
    if isinstance(operator, Centered):  # which is to keep to vectors orthogonal to the constant one
        operator, deflation = operator.inner, backend.full(operator.size, 1.0)

    def problem() -> Problem:
        return Problem(operator, k, top, deflation, is_centered)

    guess = None
    if isinstance(operator, PackedSymmetric) and not operator.is_stored:
        if backend.plan.eigensolver(operator.size, k) == "dense":
            require_dense_memory(backend, operator.size, k)  # before the matrix is made
        elif operator.store_narrow():
            with stage("eigenpairs"):
                narrow = problem()
                rough = lanczos(narrow, _max_steps(narrow))
                if found := _certified(narrow, rough, operator):
                    return _oriented(narrow, found, "krylov")
                guess = rough.vectors
        operator.store("float64")
    with stage("eigenpairs"):
        wide = problem()
        return _oriented(wide, *_in_float64(wide, strict, guess))


def _oriented(problem: Problem, found: Approximation, solver: str) -> Eigenpairs:
    backend, k, priority = problem.backend, problem.k, problem.operator.priority
    eigenspaces, values = problem.eigenspaces(found.values), found.values[:k]
    residuals = found.residuals[:k]
    vectors = settle_eigenspaces(backend, found.vectors, eigenspaces, k, priority)
    vectors *= axis_signs(backend, vectors, priority)
    if len(eigenspaces) < eigenspaces[-1].stop:  # some vectors were mixed, and their residuals too
        residuals = problem.lengths(problem.apply(vectors) - vectors * backend.asarray(values))
    return Eigenpairs(values, vectors, residuals, solver, problem.norm)


def _certified(
    problem: Problem, found: Approximation, operator: PackedSymmetric
) -> Approximation | None:
    """Keep the eigenpairs of a float32 matrix, if its true rows show that they are close enough."""
    k = problem.k
    values = found.values[:k]
    vectors = problem.backend.contiguous(found.vectors[:, :k])
    deflation = None if problem.deflation is None else problem.deflation[:, 0]
    residuals = sampled_residuals(operator.matrix, vectors, values, deflation, FLOAT32_PROBES)
    # The angles are at most the residuals over the gaps (Davis and Kahan, 1970).
    steps = np.abs(np.diff(found.values[: k + 1]))
    lowest, highest = problem.ops.column_ranges(vectors)
    is_enough = (
        np.linalg.norm(residuals / np.abs(values - found.values[k])) <= FLOAT32_ANGLE
        and np.all(residuals <= FLOAT32_AXIS_ANGLE * np.minimum(steps, np.r_[np.inf, steps[:-1]]))
        and np.all(np.abs(highest + lowest) > FLOAT32_ANGLE * highest)  # or a sign is in doubt
    )
    return found._replace(residuals=residuals) if is_enough else None


def _in_float64(problem: Problem, strict: bool, guess: Array | None) -> tuple[Approximation, str]:
    operator, backend, plan = problem.operator, problem.backend, problem.backend.plan
    # Polynomials and inverses keep clear of a deflation vector only if it is a null vector.
    is_null = bool(operator.factors) and problem.norm <= 1e-9 * operator.largest_entry()
    is_formed = isinstance(operator, DenseSymmetric)
    solver = plan.eigensolver(operator.size, problem.k, is_null and not problem.top, is_formed)
    if solver == "dense":
        found = solve_dense(problem)
    else:
        size = operator.size
        can_rescue = size <= plan.dense_rescue_size and backend.has_room(dense_bytes(size))
        if solver == "chebyshev":
            seconds = plan.dense_seconds(operator.size) if can_rescue else np.inf
            iteration = SubspaceIteration(problem, seconds)
            found = problem.run(islice(iteration, plan.eigensolver_rounds))
            solver = iteration.name
        else:
            max_steps = _max_steps(problem) if can_rescue else 4 * plan.eigensolver_rounds
            found = lanczos(problem, max_steps, guess)
        if can_rescue and not problem.is_acceptable(found):
            found, solver = solve_dense(problem), "dense"
    if not problem.is_acceptable(found):
        residuals, k = found.residuals[: problem.k], problem.k
        message = (
            f"The {solver} eigensolver stopped with a residual of "
            f"{residuals.max() / problem.norm:.1e} of the operator's norm. The eigenvalues are "
            "crowded."
        )
        if strict:
            message += " More neighbours or a wider kernel spreads them."
        gaps = problem.targets(found.values)[:k] / ANGLE[operator.dtype]
        if strict and np.any(residuals > STALLED_ANGLE * gaps):
            raise ValueError(message)
        warn(message)
    return found, solver


def _max_steps(problem: Problem) -> int:
    """Count the Lanczos steps that cost as much as a dense solve."""
    steps = max(30, problem.operator.size // (problem.k + 6))
    return min(steps, problem.backend.plan.eigensolver_rounds)
