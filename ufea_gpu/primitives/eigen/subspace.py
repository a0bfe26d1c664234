"""Subspace iteration, for the crowded bottom of a sparse operator's spectrum.

Each round amplifies the bottom with a Chebyshev polynomial, which needs only sparse products.
Thin manifolds have gaps too small for that but factorise cheaply, so the iteration changes to
the inverse as soon as the products still needed would cost more than the factors.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ...backends import Array, Backend, ops_for, to_host
from ...progress import tracked
from ..operators import Operator
from .factorization import factorization_seconds, shifted_inverse
from .problem import ANGLE, EPS, Approximation, Problem

GROWTH = math.log(1e8)  # the most that one round may amplify a direction
MAX_DEGREE = 2000
BOUND_STEPS = 20
GRAM_PASSES = 4
STALLED = 0.3  # a polynomial that grows by less than this gains under 5% a round
MAX_GUESSED_ROUNDS = 250  # a shift that was guessed may lie far below the spectrum


class SubspaceIteration:
    """Yields ever better eigenpairs; ``name`` says how the latest were reached.

    It stops early if the rest would take more than ``max_seconds`` either way.
    """

    def __init__(self, problem: Problem, max_seconds: float) -> None:
        self.problem, self.operator, self._max_seconds = problem, problem.operator, max_seconds
        self.name, self._nnz = "chebyshev", sum(factor.nnz for factor in self.operator.factors)
        self._width = -(-(problem.k + max(5, problem.k // 2)) // 8) * 8  # whole vector registers

    def __iter__(self) -> Iterator[Approximation]:
        problem, operator, backend = self.problem, self.operator, self.problem.backend
        upper = problem.norm = max(problem.norm, _upper_bound(operator))
        # Measuring the graph for a closer estimate can wait until this one is passed.
        affordable = backend.plan.factorization_seconds(operator.factors[0].nnz, 0, 0)
        is_measured = False
        inverse: Callable[[np.ndarray], np.ndarray] | None = None
        found, max_needed = self._extract(problem.start(self._width)), 0.0
        for round_number in tracked(count()):
            yield found
            if found.values[-1] > upper:  # the estimate was low, so the top was amplified
                upper = _with_margin(found.values[-1], found.residuals[-1], operator.lower_bound)
            cut = self._cut(found.values, upper)
            needed = self._degree_needed(found, cut, upper)
            seconds = backend.plan.chebyshev_seconds(needed, self._nnz * self._width)
            if not is_measured and seconds > min(affordable, self._max_seconds):
                affordable, is_measured = factorization_seconds(operator, self._width), True
            if inverse is None and min(seconds, affordable) > self._max_seconds:
                return
            if inverse is None and seconds > affordable:
                null = None if problem.deflation is None else to_host(problem.deflation)
                inverse, affordable = shifted_inverse(operator, problem.norm, null), np.inf
            if round_number == MAX_GUESSED_ROUNDS and not operator.semidefinite:
                inverse, self.name = None, "chebyshev"
            if inverse is not None:
                self.name = "shift-invert"
                block = backend.asarray(inverse(to_host(found.vectors)))
            else:
                max_needed = max(needed, max_needed)
                if MAX_DEGREE * _rate(found.values[0], cut, upper) < STALLED:
                    # One repeated eigenvalue fills the block, so filter out what lies above it.
                    cut += (upper - cut) * (GROWTH / (2 * MAX_DEGREE)) ** 2
                safe = GROWTH / _rate(operator.lower_bound, cut, upper)
                degree = math.ceil(min(max(needed, 4), safe, MAX_DEGREE))
                block = self._filter(found.vectors, cut, upper, degree, max_needed)
            found = self._extract(block)

    def _filter(self, block: Array, low: float, high: float, degree: int, n_steps: float) -> Array:
        """Apply the Chebyshev polynomial that stays within 1 from low to high, and soars below."""
        operator, work = self.operator, self._nnz * self._width * n_steps
        operator.ops = ops_for(operator.backend, "chebyshev", operator.size, work)
        scale, shift = 2 / (high - low), -(high + low) / (high - low)
        return operator.ops.chebyshev(operator.factors, block, float(scale), float(shift), degree)

    def _extract(self, block: Array) -> Approximation:
        """Find the best eigenpairs within a block's span, by the Rayleigh-Ritz method."""
        problem = self.problem
        # Projected twice, since the deflation vector may have grown to dwarf the rest.
        basis = problem.project(_orthonormal(problem.backend, problem.project(block)))
        images = problem.apply(basis)
        values, rotation = problem.decompose(basis.T @ images)
        vectors = basis @ rotation
        residual = images @ rotation - vectors * problem.backend.asarray(values)
        return Approximation(values, vectors, problem.lengths(residual))

    def _cut(self, values: np.ndarray, upper: float) -> float:
        """Choose where the filter begins: at the block's end, but clear of the wanted values."""
        last_wanted, lower = values[self.problem.k - 1], self.operator.lower_bound
        clearance = 0.02 * min(last_wanted - lower, upper - last_wanted)
        return max(values[-1], last_wanted + clearance, lower + 1e-15 * (upper - lower))

    def _degree_needed(self, found: Approximation, cut: float, upper: float) -> float:
        k = self.problem.k
        shortfalls = found.residuals[:k] / self.problem.targets(found.values)[:k]
        gains = np.log(4 * np.clip(shortfalls, 1, 1 / ANGLE["float64"]))
        rates = [_rate(value, cut, upper) for value in found.values[:k]]
        return float(np.max(gains / rates))


def _orthonormal(backend: Backend, block: Array) -> Array:
    """Orthonormalise columns through their Gram matrix (Stathopoulos and Wu, 2002).

    A pass leaves an error of rounding times that matrix's condition, so it is mostly done twice.
    """
    for _ in range(GRAM_PASSES):
        gram = to_host(block.T @ block)
        if not np.isfinite(scale := gram.diagonal() ** -0.5).all() or not np.isfinite(gram).all():
            break
        values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
        floored = np.maximum(values, EPS * values[-1])
        block = block @ backend.asarray(scale[:, None] * vectors / np.sqrt(floored))
        if values[0] > 0.1 * values[-1]:
            return block
    return backend.xp.linalg.qr(block)[0]  # which also completes columns that are dependent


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
