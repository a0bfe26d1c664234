"""Symmetric linear operators on float64 blocks: what the eigensolvers work on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..backends import Array, Backend, Csr, spans
from .distances.base import panel_height
from .kernel_matrices import Tiles


class Operator(ABC):
    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size = backend, size
        self.favors_wide_blocks = backend.on_gpu  # where more columns cost little more

    @abstractmethod
    def __matmul__(self, block: Array) -> Array:
        """Apply the operator to the columns of a block, giving a new array."""

    @cached_property
    def row_sums(self) -> Array:
        """The product with a column of ones, which centring needs more than once."""
        return self @ self.backend.full((self.size, 1), 1.0)

    def dense(self) -> Array:
        return self @ self.backend.eye(self.size)


class ImplicitOperator(Operator):
    """Known only by its products."""

    def __init__(self, backend: Backend, size: int, apply: Callable[[Array], Array]) -> None:
        super().__init__(backend, size)
        self._apply = apply

    def __matmul__(self, block: Array) -> Array:
        return self._apply(block)


class DenseOperator(Operator):
    def __init__(self, backend: Backend, matrix: Array) -> None:
        super().__init__(backend, matrix.shape[0])
        self._matrix = matrix

    def __matmul__(self, block: Array) -> Array:
        return self._matrix @ block

    def dense(self) -> Array:
        return self._matrix


@dataclass
class _Panels:
    """The row panels of a lower triangle, made anew each time that they are gone through."""

    backend: Backend
    size: int
    tiles: Tiles
    depth: int

    def __iter__(self) -> Iterator[Array]:
        for span in spans(self.size, panel_height(self.backend, self.size, self.depth)):
            panel = self.tiles(span, slice(0, span.stop))
            # Rounding in a user's table must not leave the operator asymmetric.
            panel[:, span] = (panel[:, span] + panel[:, span].T) * 0.5
            yield panel


class TriangularOperator(Operator):
    """A symmetric matrix stored as the panels of its lower triangle: half the work and memory."""

    def __init__(self, backend: Backend, size: int, tiles: Tiles, depth: int = 1) -> None:
        super().__init__(backend, size)
        self._loops = backend.loops(size, 1.5e-8 * size**2)
        self._panels: Iterable[Array] = list(_Panels(backend, size, tiles, depth))

    @staticmethod
    def bytes_needed(backend: Backend, size: int) -> float:
        return 8 * size * (size / 2 + 4 * panel_height(backend, size))

    @classmethod
    def require_memory(cls, backend: Backend, size: int, method: str, way_out: str) -> None:
        backend.require_memory(
            cls.bytes_needed(backend, size), f"{method} on {size:,} rows", way_out
        )

    def __matmul__(self, block: Array) -> Array:
        return self._loops.triangular_product(self._panels, block)

    def dense(self) -> Array:
        matrix = self.backend.empty((self.size, self.size))
        for panel in self._panels:
            height, stop = panel.shape
            matrix[:stop, stop - height : stop] = panel.T
            matrix[stop - height : stop, :stop] = panel
        return matrix

    def diagonal(self) -> Array:
        blocks = (panel[:, -panel.shape[0] :] for panel in self._panels)
        return self.backend.xp.concat([block.diagonal() + 0.0 for block in blocks])


class RecomputedOperator(TriangularOperator):
    """The same for a matrix too large to store: each product computes its panels again."""

    def __init__(self, backend: Backend, size: int, tiles: Tiles, depth: int = 1) -> None:
        Operator.__init__(self, backend, size)
        self._loops, self._panels = backend.plain_loops(), _Panels(backend, size, tiles, depth)
        self.favors_wide_blocks = True


def stored_if_it_fits(backend: Backend, size: int, tiles: Tiles, depth: int) -> TriangularOperator:
    fits = backend.has_room(TriangularOperator.bytes_needed(backend, size))
    return (TriangularOperator if fits else RecomputedOperator)(backend, size, tiles, depth)


class SparseOperator(Operator):
    """A sparse symmetric matrix; ``semidefinite`` promises that no eigenvalue is negative."""

    def __init__(self, backend: Backend, matrix: sparse.csr_array, semidefinite: bool) -> None:
        super().__init__(backend, matrix.shape[1])
        self.matrix, self.semidefinite = matrix, semidefinite
        self._factors = [Csr(matrix, backend)]
        self._loops = backend.plain_loops()

    @property
    def entries_per_product(self) -> int:
        return len(self._factors) * self.matrix.nnz

    def __matmul__(self, block: Array) -> Array:
        for factor in self._factors:
            block = self._loops.csr_matmul(factor, block)
        return block

    def damp(self, block: Array, low: float, high: float, degree: int, steps_left: float) -> Array:
        """Apply the Chebyshev polynomial that stays within 1 from low to high, and soars below."""
        seconds = 4e-9 * self.entries_per_product * block.shape[1] * steps_left
        self._loops = self.backend.loops(self.size, seconds)
        scale, shift = 2 / (high - low), -(high + low) / (high - low)
        return self._loops.chebyshev(self._factors, block, float(scale), float(shift), degree)

    def dense(self) -> Array:
        return self.backend.asarray(self.matrix.toarray())

    @cached_property
    def lower_bound(self) -> float:
        """No eigenvalue is below this, by Gershgorin's theorem if nothing better is known."""
        if self.semidefinite:
            return 0.0
        diagonal = self.matrix.diagonal()
        return float(np.min(diagonal + np.abs(diagonal) - abs(self.matrix).sum(axis=1)))


class SquaredOperator(SparseOperator):
    """``matrix.T @ matrix`` for a square matrix, unformed: that is sparser and more accurate."""

    def __init__(self, backend: Backend, matrix: sparse.csr_array) -> None:
        super().__init__(backend, matrix, semidefinite=True)
        self._factors.append(self._factors[0].reversed)

    def dense(self) -> Array:
        factor = super().dense()
        return factor.T @ factor
