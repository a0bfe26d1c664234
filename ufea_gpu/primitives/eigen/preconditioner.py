"""A polynomial that stands in for the inverse of ``B.T @ B``, for a square sparse B such as LLE's.

A polynomial in that product has to span the square of B's condition number. One in B and one in
its transpose each span only the condition itself, if B's eigenvalues lie near the positive real
axis. Their product is positive semidefinite in any case, so it can be useless but not misleading.
"""

import math

from ...backends import Array, Csr, ops_for
from ..operators import Operator

# Chebyshev's iteration converges within an ellipse (Manteuffel, 1977). This one reaches along the
# real axis from zero to B's norm, and its height is this share of its length.
FLATNESS = 1 / 3
MIN_DEGREE = 33
MAX_DEGREE = 1001  # far beyond it, the polynomial's values would overflow
USUAL_ROUNDS = 8  # of an eigensolver, once the polynomial has its full degree


class FactorPolynomial:
    """Applies ``p(B) @ p(B.T)``, where p(x) approximates 1 / x. ``norm`` is that of B."""

    def __init__(self, operator: Operator, norm: float) -> None:
        self._backend = operator.backend
        self._norm = norm
        self._forward, self._backward = map(_with_source, operator.factors)

    def converges(self) -> bool:
        """Say if the iteration shrinks the residual of a random right-hand side."""
        ops = ops_for(self._backend)
        source = ops.noise(self._forward.shape[0] // 2, 1)
        solution = self._solve(self._forward, source, MIN_DEGREE)
        residual = ops.csr_matmul(self._forward, self._backend.concat([solution, source]))
        return bool(ops.column_lengths(residual)[0] < ops.column_lengths(source)[0])

    def degree_for(self, value: float) -> float:
        """Find the degree that inverts the product down to one of its eigenvalues."""
        return FLATNESS / 2 * self._norm / math.sqrt(max(value, 1e-30))

    def __call__(self, block: Array, degree: float) -> Array:
        # One more than a multiple of four leaves no step outside a GPU's graph.
        n_steps = min(max(MIN_DEGREE, 4 * math.ceil(degree / 4) + 1), MAX_DEGREE)
        return self._solve(self._forward, self._solve(self._backward, block, n_steps), n_steps)

    def _solve(self, matrix: Csr, source: Array, degree: int) -> Array:
        """Run Chebyshev's iteration on ``B z = source``, from zero."""
        backend = self._backend
        size, width = source.shape
        center = self._norm / 2
        focus = center * math.sqrt(1 - FLATNESS**2)
        work = 2 * USUAL_ROUNDS * degree * matrix.nnz * width
        ops = ops_for(backend, "chebyshev", size, work)
        start = backend.concat([backend.full((size, width), 0.0), source])
        end = ops.chebyshev([matrix], start, -1 / focus, center / focus, degree)
        return end[:size] / math.cosh(degree * math.acosh(center / focus))


def _with_source(matrix: Csr) -> Csr:
    """Make ``[[B, -I], [0, 0]]``, which maps z stacked on r to the residual ``B z - r``.

    A polynomial q of it takes r, below zeros, to ``(q(0) - q(B)) / B @ r`` above ``q(0) r``.
    """
    backend = matrix.backend
    size = matrix.shape[0]
    rows = backend.arange(0, size)
    entries = matrix.joined((rows, rows + size, backend.full(size, -1.0)))
    return Csr.from_entries(backend, entries, (2 * size, 2 * size))
