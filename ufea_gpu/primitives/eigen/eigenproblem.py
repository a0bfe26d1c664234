"""An eigenproblem, and when it counts as solved. Every solver answers to this one standard."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...backends import HOST, Array, backend_of, ops_for, to_host
from ...plan import tuning
from ..operators import Operator

EPS = float(np.finfo(np.float64).eps)
# By the type of the products: the angle that the eigenvectors may be off by, and the residual, as
# a share of the operator's norm, below which no solver can promise to go.
ANGLE = {"float32": 1e-5, "float64": 1e-7}
ROUNDING_RESIDUAL = {"float32": 1e-7, "float64": 2000 * EPS}
EIGENVALUE_RTOL = 1e-9  # eigenvalues that differ by less are one, repeated


class RitzPairs(NamedTuple):
    """Ritz pairs, the wanted end first: ``vectors`` on the backend, the rest on the host."""

    values: np.ndarray
    vectors: Array
    residuals: np.ndarray


class Eigenproblem:
    """The ``k`` eigenpairs at one end, among vectors orthogonal to ``deflation`` if given."""

    def __init__(
        self, operator: Operator, k: int, top: bool, deflation: Array | None, is_ones: bool
    ) -> None:
        self.operator = operator
        self.k = k
        self.top = top
        self.backend = operator.backend
        self.xp = operator.backend.xp
        self.ops = ops_for(self.backend)
        self.norm = 0.0  # it grows as products reveal more
        self.deflation = None
        if deflation is not None:
            length = float(self.lengths(deflation[:, None])[0])
            self.deflation = deflation[:, None] / length
            image = operator.row_sums if is_ones else operator @ deflation[:, None]
            self.norm = float(self.lengths(image)[0]) / length

    @property
    def resolution(self) -> float:
        """The error that rounding alone leaves in an eigenvalue."""
        return 16 * EPS * self.norm

    def project(self, block: Array) -> Array:
        if self.deflation is None:
            return block
        return block - self.deflation * (self.deflation.T @ block)

    def apply(self, block: Array) -> Array:
        return self.project(self.operator @ block)

    def lengths(self, block: Array) -> np.ndarray:
        return self.ops.column_lengths(block)

    def start(self, width: int) -> Array:
        """Draw the same first block every time, so that no seed changes a result."""
        return self.ops.noise(self.operator.size, width)

    def decompose(self, matrix: Array, count: int | None = None) -> tuple[np.ndarray, Array]:
        """Decompose a dense symmetric matrix, the wanted end first, as far as ``count`` pairs.

        The values come on the host, and the vectors where the matrix is.
        """
        where = (
            HOST if tuning.decomposes_on_host(len(matrix), self.backend.budget) else self.backend
        )
        moved = where.asarray(matrix)
        symmetric = (moved + moved.T) * (-0.5 if self.top else 0.5)
        size = len(symmetric)
        lowest = ops_for(where).lowest_eigenpairs
        values, vectors = where.run_long(10 * size**3, lowest, symmetric, count or size)
        values = to_host(values)
        if len(values) < len(symmetric):  # the other end may be the larger
            self.norm = max(self.norm, float((symmetric * symmetric).sum(axis=0).max()) ** 0.5)
        self.norm = max(self.norm, float(np.abs(values).max()))
        return -values if self.top else values, backend_of(matrix).asarray(vectors)

    def eigenspaces(self, values: np.ndarray) -> list[slice]:
        """Group equal eigenvalues, up to the group that holds the k-th."""
        tolerance = np.maximum(EIGENVALUE_RTOL * np.abs(values[1:]), self.resolution)
        steps = (np.abs(values[1:] - values[:-1]) > tolerance).nonzero()[0] + 1
        ends = [*steps.tolist(), len(values)]
        ends = ends[: bisect_left(ends, self.k) + 1]
        return [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]

    def targets(self, values: np.ndarray) -> np.ndarray:
        """Give the residuals that bound the vectors' error by ``ANGLE`` (Davis and Kahan)."""
        end = self.eigenspaces(values)[-1].stop
        gaps = np.abs(values[:end] - values[min(end, len(values) - 1)])
        return np.maximum(ANGLE[self.operator.dtype] * gaps, EPS * self.norm)

    def is_acceptable(self, found: RitzPairs) -> bool:
        floor = ROUNDING_RESIDUAL[self.operator.dtype] * self.norm
        allowed = np.maximum(self.targets(found.values), floor)
        return bool(np.all(found.residuals[: len(allowed)] <= allowed[: len(found.residuals)]))

    def shortfall(self, found: RitzPairs) -> float:
        """Find how many times its target the worst residual is."""
        targets = self.targets(found.values)[: len(found.residuals)]
        return float(np.max(found.residuals[: len(targets)] / np.maximum(targets, 1e-300)))

    def run(self, iteration: Iterable[RitzPairs]) -> RitzPairs:
        """Follow an iteration until it meets its targets, or is acceptable and gains no more."""
        shortfall = np.inf
        for found in iteration:
            shortfall, before = self.shortfall(found), shortfall
            if shortfall <= 1 or (shortfall > 0.7 * before and self.is_acceptable(found)):
                break
        return found
