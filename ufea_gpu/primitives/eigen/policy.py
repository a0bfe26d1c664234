"""The one choice of eigensolver, and the checks on what it returns."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from copy import copy
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ...backends import Array
from ..operators import Operator, SparseOperator
from ..orientation import Priority, settle_repeats
from .dense import dense_bytes, solve_dense
from .krylov import block_width, krylov_steps, narrow_width
from .problem import ROUNDING_RESIDUAL, Approximation, Problem
from .subspace import SubspaceIteration

MOST_STEPS = 500
NEARLY_EQUAL = 1e-4
DENSE_RESCUE_SIZE = 12_000  # a stalled iteration gives way to a dense solve up to this size


class Eigenpairs(NamedTuple):
    """Eigenpairs, from the wanted end inwards."""

    values: Array
    vectors: Array
    """Orthonormal columns."""
    residuals: Array
    """The length of ``A @ vector - value * vector`` for each pair."""
    solver: str
    """Which ran: "dense", "krylov", "chebyshev" or "shift-invert"."""
    norm: float
    """An estimate of the operator's norm, which sets the size of rounding errors."""


def solve(
    operator: Operator,
    k: int,
    top: bool = True,
    excluded: Array | None = None,
    priority: Priority | None = None,
) -> Eigenpairs:
    """Find k eigenpairs. Values and residuals come on the host, vectors on the backend."""
    problem = Problem(operator, k, top, excluded)
    size, backend = operator.size, operator.backend
    if size <= 200 + 12 * k:
        found, solver = solve_dense(problem), "dense"
    else:
        can_rescue = size <= DENSE_RESCUE_SIZE and dense_bytes(size) < backend.free_memory()
        found, solver = _iterate(problem, can_rescue)
        if can_rescue and not problem.is_acceptable(found):
            found, solver = solve_dense(problem), "dense"
    if not problem.is_acceptable(found):
        warnings.warn(
            f"The {solver} eigensolver stopped with a residual of "
            f"{found.residuals[:k].max() / problem.norm:.1e} of the operator's norm, so the axes "
            "may be inexact. The eigenvalues are crowded; more neighbours or a wider kernel "
            "spreads them.",
            ConvergenceWarning,
            stacklevel=2,
        )
    repeats = problem.repeats(found.values)
    values, residuals = found.values[:k], found.residuals[:k]
    vectors = settle_repeats(backend, found.vectors, repeats, k, priority)
    if len(repeats) < repeats[-1].stop:  # some vectors were mixed, and their residuals with them
        residuals = problem.lengths(problem.apply(vectors) - vectors * backend.asarray(values))
    return Eigenpairs(values, vectors, residuals, solver, problem.norm)


def solve_share(
    operator: Operator,
    share: float,
    total: float,
    excluded: Array | None = None,
    priority: Priority | None = None,
) -> Eigenpairs:
    """Find the fewest top eigenpairs whose values add up to more than a share of the total."""
    most = operator.size - (excluded is not None)
    k = most if most <= 1000 else 24
    while True:
        found = solve(operator, k, True, excluded, priority)
        count = count_for_share(found.values, share, total)
        if count <= k or k == most or found.values[-1] <= 0:
            count = min(count, k)
            return Eigenpairs(
                found.values[:count], found.vectors[:, :count], found.residuals[:count], *found[3:]
            )
        # No later value exceeds the last, which bounds how many more are needed.
        missing = (share * total - found.values.sum()) / found.values[-1]
        k = max(3 * k, k + 2 * int(missing))
        k = most if 200 + 12 * k >= most else k


def count_for_share(values: np.ndarray, share: float, total: float) -> int:
    return int(np.searchsorted(np.cumsum(np.maximum(values, 0)), share * total, side="right")) + 1


def _iterate(problem: Problem, can_rescue: bool) -> tuple[Approximation, str]:
    operator = problem.operator
    if (
        isinstance(operator, SparseOperator)
        and not problem.top
        # Polynomials and inverses keep clear of an excluded vector only if it is a null vector.
        and problem.norm <= 1e-9 * abs(operator.matrix).max()
    ):
        dense_seconds = 1 + 1.3e-10 * operator.size**3 if can_rescue else np.inf
        iteration = SubspaceIteration(problem, operator, dense_seconds)
        return _until_finished(problem, islice(iteration, MOST_STEPS)), iteration.name
    as_costly_as_dense = max(30, operator.size // block_width(problem.k))
    limit = min(as_costly_as_dense, MOST_STEPS) if can_rescue else 4 * MOST_STEPS
    step, width = narrow_width(problem.k), block_width(problem.k)
    if step < width and not operator.favors_wide_blocks:
        narrow = copy(problem)
        found = _until_finished(narrow, krylov_steps(narrow, step, limit * width // step // 2))
        if found and narrow.is_acceptable(found) and not _may_lack_copies(narrow, found, step):
            problem.norm = narrow.norm
            return found, "krylov"
    return _until_finished(problem, krylov_steps(problem, width, limit)), "krylov"


def _may_lack_copies(problem: Problem, found: Approximation, step: int) -> bool:
    """Say if as many values are nearly equal as a search of that step can tell apart."""
    values = found.values[: problem.k + 1]
    firsts, lasts = values[: max(len(values) - step + 1, 0)], values[step - 1 :]
    # Near zero, what counts is the error allowed, which grows with the gap to the unwanted values.
    sizes = np.maximum(np.abs(lasts), np.abs(firsts - values[-1]))
    blur = NEARLY_EQUAL * sizes + 10 * ROUNDING_RESIDUAL * problem.norm
    return bool(np.any(np.abs(lasts - firsts) <= blur))


def _until_finished(problem: Problem, steps: Iterable[Approximation]) -> Any:
    """Return the last approximation. Narrow steps may end before they have one."""
    found = None
    for found in steps:
        if problem.is_finished(found):
            break
    return found
