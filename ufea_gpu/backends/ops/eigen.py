"""The ops of the eigensolvers: products, recurrences and small decompositions."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..base import Array, to_host
from ..csr import Csr
from .arrays import ArrayOps


class Recurrence(NamedTuple):
    """Turns a product into ``scale * product + shift * current - previous``.

    ``previous`` is overwritten with the result.
    """

    scale: float
    shift: float
    current: Array
    previous: Array


class EigenOps(ArrayOps):
    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Multiply a sparse matrix by a dense block, optionally as one step of a recurrence."""
        product = matrix @ block
        if step is None:
            return product
        product *= step.scale
        product += step.shift * step.current
        return self.backend.xp.subtract(product, step.previous, out=step.previous)

    def factors_times(self, factors: Sequence[Csr], block: Array) -> Array:
        """Apply sparse matrices in turn."""
        for factor in factors:
            block = self.csr_matmul(factor, block)
        return block

    def chebyshev(
        self, factors: Sequence[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Apply a Chebyshev polynomial of ``scale * A + shift``; A applies the square factors."""
        even = self.backend.copy(block)
        odd = self.backend.full(tuple(block.shape), 0.0)

        def advance(current: Array, previous: Array, times: int = 2) -> None:
            recurrence = Recurrence(times * scale, times * shift, current, previous)
            self.csr_matmul(factors[-1], self.factors_times(factors[:-1], current), recurrence)

        def advance_twice() -> None:
            advance(odd, even)
            advance(even, odd)

        if degree:
            advance(even, odd, times=1)
            self.repeat_steps(advance_twice, (degree - 1) // 2)
        if degree and degree % 2 == 0:
            advance(odd, even)
        return odd if degree % 2 else even

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Repeat a step that works in place on the same arrays, and never waits for the host."""
        for _ in range(count):
            step()

    def tridiagonalize(self, factors: Sequence[Csr], start: Array, n_steps: int) -> np.ndarray:
        """Run plain Lanczos from a unit column, and stack its alphas and betas on the host."""
        dots = self.backend.dots
        alphas = []
        betas = []
        vector = start
        previous = 0.0
        for _ in range(n_steps):
            image = self.factors_times(factors, vector) - previous
            alphas.append(dots(image, vector, 0))
            image -= alphas[-1] * vector
            betas.append(dots(image, image, 0) ** 0.5)
            previous = betas[-1] * vector
            vector = image / (betas[-1] + 1e-300)
        return to_host(self.backend.xp.concat([*alphas, *betas])).reshape(2, -1)

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        """Multiply by a symmetric matrix, given as row panels that end at the diagonal block.

        The products may be in the panels' type, ``dtype``; their totals are float64.
        """
        # With the vectors as rows, BLAS streams each panel in the order in which it is stored.
        product = self.backend.long_product
        vectors = self.backend.copy(block.T, dtype)
        result = self.backend.empty(tuple(vectors.shape))
        for panel in panels:
            start = panel.shape[1] - panel.shape[0]
            stop = panel.shape[1]
            result[:, start:stop] = product(vectors[:, :stop], panel.T)
            if start:
                result[:, :start] += product(vectors[:, start:stop], panel[:, :start])
        return result.T

    def lowest_eigenpairs(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """Find at least so many eigenpairs of a symmetric matrix, from the lowest up."""
        return self.backend.xp.linalg.eigh(matrix)

    def orthonormalizer(self, gram: Array, least: float, equilibrate: bool = False) -> Array:
        """Find a square T that makes ``T @ rows`` orthonormal, given ``gram = rows @ rows.T``.

        T has a row of zeros for each direction whose squared length is at most ``least``. To
        ``equilibrate`` is to judge that as if every row had length 1.
        """
        xp = self.backend.xp
        if equilibrate:
            scale = xp.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** -0.5
            return EigenOps.orthonormalizer(self, gram * scale * scale[:, None], least) * scale
        values, vectors = xp.linalg.eigh(gram)
        return (vectors / xp.sqrt(xp.where(values > least, values, np.inf))).T
