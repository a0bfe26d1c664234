"""The Gaussian that probabilistic PCA fits (Tipping and Bishop, 1999)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..backends import HOST, Array
from .centered_rows import CenteredRows
from .principal_axes import PrincipalAxes
from .rows import Rows
from .summary import Summary


@dataclass
class PrincipalGaussian:
    """A variance along each leading axis, and one more for all other directions.

    The variances are those of the centred and scaled rows; results are in the rows' own units.
    """

    axes: PrincipalAxes
    variances: np.ndarray
    noise: float
    is_singular: bool

    @classmethod
    def fit(cls, axes: PrincipalAxes, count: int, rows: Rows | Summary) -> PrincipalGaussian:
        """Keep ``count`` axes. As in scikit-learn, the noise is the other axes' mean variance."""
        squares, degrees = axes.singular_values[:count] ** 2, len(rows) - 1
        left_out, n_left_out = max(axes.total_squares - squares.sum(), 0), min(rows.shape) - count
        noise = float(left_out / n_left_out / degrees) if n_left_out else 0.0
        rounding = max(1e-13, float(np.finfo(rows.dtype).eps)) * axes.total_squares
        lacks_noise = count < rows.shape[1] and not (noise and left_out > rounding)
        return cls(axes, squares / degrees, noise, lacks_noise or axes.rank < count)

    def covariance(self) -> np.ndarray:
        scale = self.axes.centering.scale
        return self._matrix(self.variances, self.noise) * scale * scale[:, None]

    def precision(self) -> np.ndarray:
        scale = self.axes.centering.scale
        return self._matrix(*self._precisions()) / scale / scale[:, None]

    def log_density(self, rows: Rows) -> Array:
        backend, xp = rows.backend, rows.backend.xp
        along, across = self._precisions()
        n_others = rows.shape[1] - len(along)
        log_determinant = np.log(np.r_[along, np.full(n_others, across)]).sum()
        log_determinant -= 2 * np.log(self.axes.centering.scale).sum()

        centered, squares = CenteredRows(rows, self.axes.centering), backend.empty(len(rows))
        components, weights = backend.asarray(self._components), backend.asarray(along)
        for span in backend.row_spans(*rows.shape):
            block = centered.block(span)
            scores = block @ components.T
            block -= scores @ components
            squares[span] = scores**2 @ weights + across * xp.sum(block * block, axis=1)
        return (float(log_determinant - rows.shape[1] * np.log(2 * np.pi)) - squares) / 2

    @property
    def _components(self) -> np.ndarray:
        return self.axes.components[: len(self.variances)]

    def _precisions(self) -> tuple[np.ndarray, float]:
        if self.is_singular:
            raise ValueError(
                "This model's covariance is singular, so it has no precision or likelihood: some "
                "directions are left without variance. Fit fewer components than the rank of X."
            )
        return 1 / self.variances, 1 / self.noise if self.noise else 0.0

    def _matrix(self, along: np.ndarray, across: float) -> np.ndarray:
        size = self._components.shape[1]
        HOST.require_memory(
            24 * size**2, f"A matrix of {size:,} x {size:,}", "Work with components_ instead."
        )
        matrix = self._components.T * (along - across) @ self._components
        matrix[np.diag_indices(size)] += across
        return matrix
