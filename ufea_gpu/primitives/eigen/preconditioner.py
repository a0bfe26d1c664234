"""A polynomial preconditioner for B^T B, where B is square and sparse, like LLE's I - W.

The inverse B^-1 B^-T is approximated by p(B) p(B^T), with p(x) close to 1 / x. A polynomial in
B^T B would have to cover the square of B's condition number. This p covers only the condition
number itself, provided that B's eigenvalues lie near the positive real axis. Even if they do not,
p(B) p(B^T) is positive semidefinite, so it may fail to help but cannot mislead the eigensolver.
"""

import math

from ...backends import Array, Csr, ops_for
from ..operators import Operator

# Chebyshev iteration converges for eigenvalues inside an ellipse (Manteuffel, 1977). The major axis
# of ours runs from 0 to |B|, and this is the ratio of its minor axis to that.
ASPECT_RATIO = 1 / 3
MIN_DEGREE = 33
MAX_DEGREE = 1001  # at much higher degrees the polynomial's values would overflow
USUAL_ROUNDS = 8  # that Davidson's method takes, once the polynomial has its full degree


class FactorPolynomial:
    """Applies p(B) p(B^T) to blocks, for an ``operator`` B^T B. ``norm`` is the norm of B."""

    def __init__(self, operator: Operator, norm: float) -> None:
        factor, transposed_factor = operator.factors
        self._backend = operator.backend
        self._norm = norm
        self._system = _augmented(factor)
        self._transposed_system = _augmented(transposed_factor)

    def converges(self) -> bool:
        """Say if Chebyshev iteration on B z = r reduces the residual, for a random vector r."""
        ops = ops_for(self._backend)
        size = self._system.shape[0] // 2
        right_side = ops.noise(size, 1)
        solution = self._solve(self._system, right_side, MIN_DEGREE)
        residual = ops.csr_matmul(self._system, self._backend.concat([solution, right_side]))
        return bool(ops.column_norms(residual)[0] < ops.column_norms(right_side)[0])

    def degree_for(self, eigenvalue: float) -> float:
        """Estimate the degree at which p(B) p(B^T) inverts B^T B down to ``eigenvalue``."""
        singular_value = math.sqrt(max(eigenvalue, 1e-30))
        return ASPECT_RATIO / 2 * self._norm / singular_value

    def __call__(self, block: Array, degree: float) -> Array:
        """Return p(B) p(B^T) @ block, with ``degree`` rounded up and kept within its limits."""
        # After its first step, a GPU replays the recurrence from a CUDA graph of four steps.
        n_steps = 4 * math.ceil(degree / 4) + 1
        n_steps = min(max(MIN_DEGREE, n_steps), MAX_DEGREE)
        halfway = self._solve(self._transposed_system, block, n_steps)
        return self._solve(self._system, halfway, n_steps)

    def _solve(self, system: Csr, right_side: Array, degree: int) -> Array:
        """Take ``degree`` steps of Chebyshev iteration on B z = r, from z = 0.

        ``system`` is B, augmented. The result is (I - q(B) / q(0)) B^-1 r, for the Chebyshev
        polynomial q(x) = T_degree((c - x) / f) of the ellipse with centre c and foci at c +- f.
        """
        backend = self._backend
        size, width = right_side.shape
        center = self._norm / 2
        focal_distance = center * math.sqrt(1 - ASPECT_RATIO**2)
        scale = -1 / focal_distance
        shift = center / focal_distance

        expected_work = 2 * USUAL_ROUNDS * degree * system.nnz * width
        ops = ops_for(backend, "chebyshev", size, expected_work)
        start = backend.concat([backend.full((size, width), 0.0), right_side])
        end = ops.chebyshev([system], start, scale, shift, degree)
        q_at_zero = math.cosh(degree * math.acosh(shift))
        return end[:size] / q_at_zero


def _augmented(matrix: Csr) -> Csr:
    """Build M = [[B, -I], [0, 0]] from B, so that M [z; r] = [B z - r; 0].

    For any polynomial q, q(M) [0; r] = [(q(0) I - q(B)) B^-1 r; q(0) r]. So the op that applies a
    Chebyshev filter can also solve a linear system.
    """
    backend = matrix.backend
    size = matrix.shape[0]
    rows = backend.arange(0, size)
    entries = matrix.joined((rows, rows + size, backend.full(size, -1.0)))
    return Csr.from_entries(backend, entries, (2 * size, 2 * size))
