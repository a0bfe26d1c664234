"""Subspace iteration, for the crowded bottom of a sparse operator's spectrum.

Each round amplifies the bottom with a Chebyshev polynomial, which needs only sparse products.
Thin manifolds have gaps too small for that but factorise cheaply, so the iteration changes to
the inverse as soon as the products still needed would cost more than the factors. Where it would be
long on a large ``B.T @ B``, it first tries Davidson's method, which mostly leaves nothing to do.
"""

import math
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from itertools import count

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ...backends import Array, ops_for, to_host
from ...plan import estimates, tuning
from ...plan.decisions import SPARSE_SOLVERS
from ...progress import tracked
from ..operators import Operator
from .davidson import MAX_BLOCKS, davidson, davidson_bytes
from .eigenproblem import ANGLE, Eigenproblem, RitzPairs
from .factorization import factorization_seconds, shifted_inverse
from .orthonormal import orthonormalized
from .preconditioner import USUAL_ROUNDS, FactorPolynomial

GROWTH = math.log(1e8)  # the most that one round may amplify a direction
MAX_DEGREE = 2000
BOUND_STEPS = 20
STALLED = 0.3  # a polynomial that grows by less than this gains under 5% a round
MAX_GUESSED_ROUNDS = 250  # a shift that was guessed may lie far below the spectrum


class SubspaceIteration:
    """Yields ever better eigenpairs; ``name`` says how the latest were reached.

    It stops early if the rest would take more than ``max_seconds`` either way. A solver that the
    plan's route forces is taken whatever it costs.
    """

    def __init__(self, problem: Eigenproblem, max_seconds: float) -> None:
        self.problem = problem
        self.operator = problem.operator
        self.name = "chebyshev"
        self._max_seconds = max_seconds
        self._forced = problem.backend.plan.route.eigensolver
        self._nnz = sum(factor.nnz for factor in self.operator.factors)
        self._width = -(-(problem.k + max(5, problem.k // 2)) // 8) * 8  # whole vector registers

    def __iter__(self) -> Iterator[RitzPairs]:
        problem = self.problem
        operator = self.operator
        backend = self.problem.backend
        upper = problem.norm = max(problem.norm, _upper_bound(operator))
        inverse: Callable[[np.ndarray], np.ndarray] | None = None
        can_factorize = True
        can_precondition = len(operator.factors) == 2
        max_needed = 0.0
        found = self._extract(problem.start(self._width))
        for round_number in tracked(count()):
            yield found
            if found.values[-1] > upper:  # the estimate was low, so the top was amplified
                upper = _with_margin(found.values[-1], found.residuals[-1], operator.lower_bound)
            cut = self._cut(found.values, upper)
            needed = self._degree_needed(found, cut, upper)
            way = self._quickest(needed, can_factorize)
            if inverse is None and way == "neither":
                return
            if way == "factors":
                null = None if problem.deflation is None else to_host(problem.deflation)
                inverse = shifted_inverse(operator, problem.norm, null)
                can_factorize = False
            if round_number == MAX_GUESSED_ROUNDS and not operator.semidefinite:
                inverse = None

            if inverse is not None:
                self.name = "shift-invert"
                block = backend.asarray(inverse(to_host(found.vectors)))
            elif can_precondition and self._repays_davidson(needed):
                can_precondition = False
                block = yield from self._by_davidson(found.vectors, upper)
            else:
                self.name = "chebyshev"
                max_needed = max(needed, max_needed)
                if MAX_DEGREE * _rate(found.values[0], cut, upper) < STALLED:
                    # One repeated eigenvalue fills the block, so filter out what lies above it.
                    cut += (upper - cut) * (GROWTH / (2 * MAX_DEGREE)) ** 2
                safe = GROWTH / _rate(operator.lower_bound, cut, upper)
                degree = math.ceil(min(max(needed, 4), safe, MAX_DEGREE))
                block = self._filter(found.vectors, cut, upper, degree, max_needed)
            found = self._extract(block)

    def _repays_davidson(self, n_steps: float) -> bool:
        backend = self.problem.backend
        size = self.operator.size
        if self._forced in SPARSE_SOLVERS:
            is_wanted = self._forced == "davidson"
        else:
            is_wanted = tuning.davidson_repays(size, self._width, n_steps, backend.budget)
        basis_fits = size >= 2 * MAX_BLOCKS * self._width
        return is_wanted and basis_fits and backend.has_room(davidson_bytes(size, self._width))

    def _by_davidson(self, start: Array, upper: float) -> Generator[RitzPairs, None, Array]:
        """Iterate while Davidson's method is the quickest way, and return its last vectors."""
        polynomial = FactorPolynomial(self.operator, math.sqrt(upper))
        if not polynomial.converges():
            return start

        def precondition(residuals: Array, values: np.ndarray) -> Array:
            return polynomial(residuals, polynomial.degree_for(values[-1]))

        self.name = "davidson"
        vectors = start
        for found in davidson(self.problem, start, precondition):
            yield found
            vectors = found.vectors
            n_steps = USUAL_ROUNDS * polynomial.degree_for(found.values[-1])
            if self._quickest(n_steps) != "products":
                break
        return vectors

    def _quickest(self, n_steps: float, can_factorize: bool = True) -> str:
        """Choose between so many steps of "products" and "factors"; "neither" if both are slow."""
        if self._forced in SPARSE_SOLVERS:
            return "factors" if self._forced == "shift-invert" and can_factorize else "products"
        budget = self.problem.backend.budget
        seconds = estimates.filter_seconds(n_steps, self._nnz * self._width, budget)
        # Measuring the graph for a closer estimate can wait until this one is passed.
        at_least = estimates.lu_seconds(self.operator.factors[0].nnz, separator=0, n_vectors=0)
        if seconds <= min(at_least, self._max_seconds):
            return "products"
        by_factors = self._factorization_seconds if can_factorize else math.inf
        if min(seconds, by_factors) > self._max_seconds:
            return "neither"
        return "factors" if seconds > by_factors else "products"

    @cached_property
    def _factorization_seconds(self) -> float:
        return factorization_seconds(self.operator, self._width)

    def _filter(self, block: Array, low: float, high: float, degree: int, n_steps: float) -> Array:
        """Apply the Chebyshev polynomial that stays within 1 from low to high, and soars below."""
        operator = self.operator
        work = self._nnz * self._width * n_steps
        operator.ops = ops_for(operator.backend, "chebyshev", operator.size, work)
        scale = 2 / (high - low)
        shift = -(high + low) / (high - low)
        return operator.ops.chebyshev(operator.factors, block, float(scale), float(shift), degree)

    def _extract(self, block: Array) -> RitzPairs:
        """Find the best eigenpairs within a block's span, by the Rayleigh-Ritz method."""
        problem = self.problem
        # Projected twice, since the deflation vector may have grown to dwarf the rest.
        basis = problem.project(orthonormalized(problem.backend, problem.project(block)))
        images = problem.apply(basis)
        values, rotation = problem.decompose(basis.T @ images)
        vectors = basis @ rotation
        residual = images @ rotation - vectors * problem.backend.asarray(values)
        return RitzPairs(values, vectors, problem.lengths(residual))

    def _cut(self, values: np.ndarray, upper: float) -> float:
        """Choose where the filter begins: at the block's end, but clear of the wanted values."""
        last_wanted = values[self.problem.k - 1]
        lower = self.operator.lower_bound
        clearance = 0.02 * min(last_wanted - lower, upper - last_wanted)
        return max(values[-1], last_wanted + clearance, lower + 1e-15 * (upper - lower))

    def _degree_needed(self, found: RitzPairs, cut: float, upper: float) -> float:
        k = self.problem.k
        shortfalls = found.residuals[:k] / self.problem.targets(found.values)[:k]
        gains = np.log(4 * np.clip(shortfalls, 1, 1 / ANGLE["float64"]))
        rates = [_rate(value, cut, upper) for value in found.values[:k]]
        return float(np.max(gains / rates))


def _rate(value: float, cut: float, upper: float) -> float:
    """The log of how much each degree amplifies a value below the filtered range."""
    return 2 * math.asinh(math.sqrt(max((cut - value) / (upper - cut), 1e-30)))


def _upper_bound(operator: Operator) -> float:
    """Estimate the top of the spectrum, with a margin. Gershgorin's bound is far too loose."""
    start = operator.ops.noise(operator.size, 1)
    start /= float(operator.ops.column_lengths(start)[0])
    # Plain Lanczos, whose loss of orthogonality only repeats values.
    diagonal, off_diagonal = operator.ops.tridiagonalize(operator.factors, start, BOUND_STEPS)
    last = (BOUND_STEPS - 1,) * 2
    top, weights = eigh_tridiagonal(diagonal, off_diagonal[:-1], select="i", select_range=last)
    return _with_margin(top[0], abs(off_diagonal[-1] * weights[-1, 0]), operator.lower_bound)


def _with_margin(value: float, residual: float, lower: float) -> float:
    return float(value + residual + 0.03 * (value - lower)) or 1.0
