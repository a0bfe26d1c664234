"""Subspace iteration, for the crowded bottom of a sparse operator's spectrum.

Each round amplifies the bottom with a Chebyshev polynomial, which needs only sparse products.
Thin manifolds have gaps too small for that but factorise cheaply, so the iteration changes to
the inverse as soon as the products still needed would cost more than the factors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ...backends import Array
from ..operators import SparseOperator
from .factorization import factorization_seconds, shifted_inverse
from .problem import ANGLE, Approximation, Problem

GROWTH = math.log(1e8)  # the most that one round may amplify a direction
MOST_DEGREE = 2000
BOUND_STEPS = 32
STALLED = 0.3  # a polynomial that grows by less than this gains under 5% a round
MOST_BLIND_INVERSES = 250  # rounds; a shift that was guessed may lie far below the spectrum


class SubspaceIteration:
    """Yields ever better eigenpairs; ``name`` says how the latest were reached.

    It stops early if the rest would take more than ``most_seconds`` either way.
    """

    def __init__(
        self, problem: Problem, operator: SparseOperator, most_seconds: float = np.inf
    ) -> None:
        self._most_seconds = most_seconds
        self.problem, self.operator, self.name = problem, operator, "chebyshev"
        self._width = -(-(problem.k + max(5, problem.k // 2)) // 8) * 8  # whole vector registers

    def __iter__(self) -> Iterator[Approximation]:
        problem, operator, backend = self.problem, self.operator, self.problem.backend
        upper = problem.norm = max(problem.norm, _upper_bound(operator))
        affordable = factorization_seconds(operator, self._width)
        inverse: Callable[[np.ndarray], np.ndarray] | None = None
        found, most_needed = self._extract(problem.start(self._width)), 0.0
        for round_number in count():
            yield found
            if found.values[-1] > upper:  # the estimate was low, so the top was amplified
                upper = _with_margin(found.values[-1], found.residuals[-1], operator.lower_bound)
            cut = self._cut(found.values, upper)
            needed = self._degree_needed(found, cut, upper)
            seconds = needed * self._step_seconds()
            if inverse is None and min(seconds, affordable) > self._most_seconds:
                return
            if inverse is None and seconds > affordable:
                null = None if problem.excluded is None else backend.to_host(problem.excluded)
                inverse, affordable = shifted_inverse(operator, problem.norm, null), np.inf
            if round_number == MOST_BLIND_INVERSES and not operator.semidefinite:
                inverse, self.name = None, "chebyshev"
            if inverse is not None:
                self.name = "shift-invert"
                block = backend.asarray(inverse(backend.to_host(found.vectors)))
            else:
                most_needed = max(needed, most_needed)
                if MOST_DEGREE * _rate(found.values[0], cut, upper) < STALLED:
                    # One repeated eigenvalue fills the block, so damp what lies well above it.
                    cut += (upper - cut) * (GROWTH / (2 * MOST_DEGREE)) ** 2
                safe = GROWTH / _rate(operator.lower_bound, cut, upper)
                degree = math.ceil(min(max(needed, 4), safe, MOST_DEGREE))
                block = operator.damp(found.vectors, cut, upper, degree, most_needed)
            found = self._extract(block)

    def _extract(self, block: Array) -> Approximation:
        problem, matmul = self.problem, self.problem.backend.matmul
        # Projected twice, since the excluded vector may have grown to dwarf the rest.
        basis = problem.project(problem.backend.orthonormal(problem.project(block)))
        images = problem.apply(basis)
        values, rotation = problem.rayleigh_ritz(matmul(basis.T, images))
        vectors = matmul(basis, rotation)
        misfit = matmul(images, rotation) - vectors * problem.backend.asarray(values)
        return Approximation(values, vectors, problem.lengths(misfit))

    def _cut(self, values: np.ndarray, upper: float) -> float:
        """Choose where damping begins: at the block's end, but clear of the wanted values."""
        last_wanted, lower = values[self.problem.k - 1], self.operator.lower_bound
        clearance = 0.02 * min(last_wanted - lower, upper - last_wanted)
        return max(values[-1], last_wanted + clearance, lower + 1e-15 * (upper - lower))

    def _degree_needed(self, found: Approximation, cut: float, upper: float) -> float:
        k = self.problem.k
        shortfalls = found.residuals[:k] / self.problem.targets(found.values)[:k]
        gains = np.log(4 * np.clip(shortfalls, 1, 1 / ANGLE))
        return max(
            gain / _rate(value, cut, upper)
            for gain, value in zip(gains, found.values, strict=False)
        )

    def _step_seconds(self) -> float:
        entries = self.operator.entries_per_product * self._width
        return 3e-5 + entries * (5e-12 if self.problem.backend.on_gpu else 2e-10)


def _rate(value: float, cut: float, upper: float) -> float:
    """The log of how much each degree amplifies a value below the damped range."""
    return 2 * math.asinh(math.sqrt(max((cut - value) / (upper - cut), 1e-30)))


def _upper_bound(operator: SparseOperator) -> float:
    """Estimate the top of the spectrum, with a margin. Gershgorin's bound is far too loose."""
    backend, xp = operator.backend, operator.backend.xp
    vector = Problem(operator, 1, True, None).start(1)
    vector, previous = vector / xp.sqrt(xp.sum(vector * vector)), 0.0
    along, across = [], []
    for _ in range(BOUND_STEPS):  # plain Lanczos, whose loss of orthogonality only repeats values
        image = operator @ vector - previous
        along.append(xp.sum(image * vector))
        image -= along[-1] * vector
        across.append(length := xp.sqrt(xp.sum(image * image)))
        vector, previous = image / xp.where(length > 0, length, np.inf), length * vector
    diagonal, beside = backend.to_host(xp.stack([xp.stack(along), xp.stack(across)]))
    last = (BOUND_STEPS - 1,) * 2
    top, weights = eigh_tridiagonal(diagonal, beside[:-1], select="i", select_range=last)
    return _with_margin(top[0], abs(beside[-1] * weights[-1, 0]), operator.lower_bound)


def _with_margin(value: float, residual: float, lower: float) -> float:
    return float(value + residual + 0.03 * (value - lower)) or 1.0
