"""The ops of the eigensolvers: products, recurrences and small decompositions."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..base import Array, to_host
from ..csr import Csr
from .arrays import TINY, ArrayOps


class Recurrence(NamedTuple):
    """The three-term step ``previous <- scale * product + shift * current - previous``."""

    scale: float
    shift: float
    current: Array
    previous: Array


class EigenOps(ArrayOps):
    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Return ``matrix @ block``, or the result of the recurrence ``step`` on that product."""
        product = matrix @ block
        if step is None:
            return product
        product *= step.scale
        product += step.shift * step.current
        return self.backend.xp.subtract(product, step.previous, out=step.previous)

    def factors_times(self, factors: Sequence[Csr], block: Array) -> Array:
        """Return ``factors[-1] @ ... @ factors[0] @ block``."""
        for factor in factors:
            block = self.csr_matmul(factor, block)
        return block

    def chebyshev(
        self, factors: Sequence[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Return ``T_degree(B) @ block``, with T the Chebyshev polynomials of the first kind.

        Here ``B = scale * A + shift * I``, and A applies the square ``factors`` in turn. The
        recurrence ``T_(k+1) = 2 B T_k - T_(k-1)`` alternates between two arrays, which hold the
        terms of even and of odd degree.
        """
        even = self.backend.copy(block)
        odd = self.backend.full(tuple(block.shape), 0.0)
        if degree == 0:
            return even

        def advance(current: Array, previous: Array, multiplier: int = 2) -> None:
            step = Recurrence(
                scale=multiplier * scale,
                shift=multiplier * shift,
                current=current,
                previous=previous,
            )
            self.csr_matmul(factors[-1], self.factors_times(factors[:-1], current), step)

        def advance_twice() -> None:
            advance(odd, even)
            advance(even, odd)

        advance(even, odd, multiplier=1)  # T_1 = B T_0
        self.repeat_steps(advance_twice, (degree - 1) // 2)
        if degree % 2 == 1:
            return odd
        advance(odd, even)
        return even

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Call ``step`` ``count`` times.

        A GPU may replay it as a CUDA graph, so it must work in place on the same arrays and never
        make the host wait.
        """
        for _ in range(count):
            step()

    def tridiagonalize(self, factors: Sequence[Csr], start: Array, n_steps: int) -> np.ndarray:
        """Run Lanczos, without reorthogonalisation, on the product of ``factors``.

        ``start`` is a unit vector of shape (n, 1). The result is on the host, of shape
        (2, n_steps): the tridiagonal matrix's diagonal alpha, and then its off-diagonal beta.
        """
        dots = self.backend.dots
        alphas = []
        betas = []
        vector = start
        previous_term = 0.0  # the last beta times the last vector
        for _ in range(n_steps):
            residual = self.factors_times(factors, vector) - previous_term
            alpha = dots(residual, vector, 0)
            residual -= alpha * vector
            beta = dots(residual, residual, 0) ** 0.5

            previous_term = beta * vector
            vector = residual / (beta + TINY)
            alphas.append(alpha)
            betas.append(beta)
        return to_host(self.backend.xp.concat([*alphas, *betas])).reshape(2, -1)

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        """Return ``A @ block`` for a symmetric A that is stored as its block lower triangle.

        The ``panels`` are ``A[start:stop, :stop]`` for successive ranges of rows. Their products
        may be computed in their own type, ``dtype``, and are accumulated in float64.
        """
        # With the vectors as rows, BLAS streams each panel in the order in which it is stored.
        long_product = self.backend.long_product
        vectors = self.backend.copy(block.T, dtype)
        result = self.backend.empty(tuple(vectors.shape))
        for panel in panels:
            height, stop = panel.shape
            start = stop - height
            result[:, start:stop] = long_product(vectors[:, :stop], panel.T)
            if start > 0:  # the panel's transpose stands for the part above the diagonal
                result[:, :start] += long_product(vectors[:, start:stop], panel[:, :start])
        return result.T

    def lowest_eigenpairs(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """Return at least the ``count`` lowest eigenpairs of a symmetric matrix, as ``eigh``."""
        return self.backend.xp.linalg.eigh(matrix)

    def orthonormalizer(self, gram: Array, least: float, equilibrate: bool = False) -> Array:
        """Return a square T that makes ``T @ rows`` orthonormal, given ``gram = rows @ rows.T``.

        T has a row of zeros for each direction whose squared length is at most ``least``. With
        ``equilibrate``, that test is made after scaling every row to unit length.
        """
        if not equilibrate:
            return self._whitening(gram, least)
        squared_lengths = self.backend.xp.where(gram.diagonal() > 0, gram.diagonal(), np.inf)
        scale = squared_lengths**-0.5
        return self._whitening(gram * scale * scale[:, None], least) * scale

    def _whitening(self, gram: Array, least: float) -> Array:
        """Return ``L^(-1/2) V^T`` for ``gram = V L V^T``, with zero rows where ``L <= least``."""
        xp = self.backend.xp
        eigenvalues, eigenvectors = xp.linalg.eigh(gram)
        roots = xp.sqrt(xp.where(eigenvalues > least, eigenvalues, np.inf))
        return (eigenvectors / roots).T
