"""An eigenproblem, and when it counts as solved. Every solver answers to this one standard."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ..operators import Operator

EPS = float(np.finfo(np.float64).eps)
ANGLE = 1e-7  # the error allowed in the eigenvectors, where rounding permits it
ROUNDING_RESIDUAL = 2000 * EPS  # times the operator's norm: no solver can promise less
REPEATED = 1e-9  # eigenvalues that differ by less than this share are one, repeated


class Approximation(NamedTuple):
    """Ritz pairs, the wanted end first: ``vectors`` on the backend, the rest on the host."""

    values: np.ndarray
    vectors: Array
    residuals: np.ndarray


class Problem:
    """The ``k`` eigenpairs at one end, among vectors orthogonal to ``excluded`` if given."""

    def __init__(self, operator: Operator, k: int, top: bool, excluded: Array | None) -> None:
        self.operator, self.k, self.top = operator, k, top
        self.backend, self.xp = operator.backend, operator.backend.xp
        self.dimension = operator.size - (excluded is not None)
        self.norm = 0.0  # it grows as products reveal more
        self.excluded = None
        if excluded is not None:
            self.excluded = excluded[:, None] / self.xp.sqrt(self.xp.sum(excluded * excluded))
            is_constant = bool(self.xp.all(excluded == excluded[0]))
            image = (
                operator.row_sums * self.excluded[0] if is_constant else operator @ self.excluded
            )
            self.norm = float(self.lengths(image)[0])
        self._shortfall = np.inf

    @property
    def resolution(self) -> float:
        """The error that rounding alone leaves in an eigenvalue."""
        return 16 * EPS * self.norm

    def project(self, block: Array) -> Array:
        if self.excluded is None:
            return block
        return block - self.excluded * self.backend.matmul(self.excluded.T, block)

    def apply(self, block: Array) -> Array:
        return self.project(self.operator @ block)

    def lengths(self, block: Array) -> np.ndarray:
        return np.sqrt(self.backend.to_host(self.xp.einsum("ij,ij->j", block, block)))

    def start(self, width: int) -> Array:
        """Draw the same first block every time, so that no seed changes a result."""
        block = np.random.default_rng(0).uniform(-1, 1, (self.operator.size, width))
        return self.project(self.backend.asarray(block))

    def rayleigh_ritz(self, projected: Array, count: int | None = None) -> tuple[np.ndarray, Array]:
        """Decompose a small symmetric matrix, the wanted end first, as far as ``count`` pairs."""
        symmetric = (projected + projected.T) * (-0.5 if self.top else 0.5)
        values, vectors = self.backend.lowest_eigenpairs(symmetric, count or len(symmetric))
        values = self.backend.to_host(values)
        if len(values) < len(symmetric):  # the other end may be the larger
            self.norm = max(self.norm, float(self.lengths(symmetric).max()))
        self.norm = max(self.norm, float(np.abs(values).max()))
        return -values if self.top else values, vectors

    def repeats(self, values: np.ndarray) -> list[slice]:
        """Group equal eigenvalues, up to the group that holds the k-th."""
        tolerance = np.maximum(REPEATED * np.abs(values[1:]), self.resolution)
        steps = (np.abs(values[1:] - values[:-1]) > tolerance).nonzero()[0] + 1
        ends = [*steps.tolist(), len(values)]
        ends = ends[: bisect_left(ends, self.k) + 1]
        return [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]

    def targets(self, values: np.ndarray) -> np.ndarray:
        """Give the residuals that bound the wanted vectors' error by ``ANGLE``."""
        end = self.repeats(values)[-1].stop
        gaps = np.abs(values[:end] - values[min(end, len(values) - 1)])
        return np.maximum(ANGLE * gaps, EPS * self.norm)

    def is_acceptable(self, found: Approximation) -> bool:
        allowed = np.maximum(self.targets(found.values), ROUNDING_RESIDUAL * self.norm)
        return bool(np.all(found.residuals[: len(allowed)] <= allowed[: len(found.residuals)]))

    def is_finished(self, found: Approximation) -> bool:
        """Say whether an iteration has met its targets, or is acceptable and gains no more."""
        targets = self.targets(found.values)[: len(found.residuals)]
        before = self._shortfall
        self._shortfall = np.max(found.residuals[: len(targets)] / np.maximum(targets, 1e-300))
        return self._shortfall <= 1 or (
            self._shortfall > 0.7 * before and self.is_acceptable(found)
        )
