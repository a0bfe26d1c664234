"""The Gaussian that probabilistic PCA fits (Tipping and Bishop, 1999)."""

import math
from typing import Self

import numpy as np

from ...backends import HOST, Array, backend_of, to_host
from ...data import Record, Rows
from ...data.centered import CenteredRows
from ...primitives.svd import PrincipalAxes
from ...primitives.tsqr import TsqrFactor


class PrincipalGaussian(Record, kind="principal-gaussian"):
    """A variance along each leading axis, and one more for all other directions.

    The variances are those of the centred and scaled rows; results are in the rows' own units.
    """

    variances: Array
    noise: float
    is_singular: bool

    @classmethod
    def fit(cls, axes: PrincipalAxes, count: int, rows: Rows | TsqrFactor) -> Self:
        """Keep ``count`` axes. As in scikit-learn, the noise is the other axes' mean variance."""
        squares = to_host(axes.singular_values[:count]) ** 2
        degrees = len(rows) - 1
        left_out = max(axes.total_squares - float(squares.sum()), 0)
        n_left_out = min(rows.shape) - count
        noise = float(left_out / n_left_out / degrees) if n_left_out else 0.0
        rounding = max(1e-13, float(np.finfo(rows.dtype).eps)) * axes.total_squares
        lacks_noise = count < rows.shape[1] and not (noise and left_out > rounding)
        variances = backend_of(axes.components).asarray(squares / degrees)
        return cls(variances, noise, lacks_noise or axes.rank < count)

    def covariance(self, axes: PrincipalAxes) -> np.ndarray:
        scale = axes.centering.scale
        return _matrix(axes, self.variances, self.noise) * scale * scale[:, None]

    def precision(self, axes: PrincipalAxes) -> np.ndarray:
        scale = axes.centering.scale
        return _matrix(axes, *self._precisions()) / scale / scale[:, None]

    def log_density(self, axes: PrincipalAxes, rows: Rows) -> Array:
        backend = rows.backend
        xp = rows.backend.xp
        along, elsewhere = self._precisions()
        n_others = rows.shape[1] - len(along)
        log_determinant = xp.sum(xp.log(along)) - 2 * xp.sum(xp.log(axes.centering.scale))
        log_determinant += n_others * math.log(elsewhere) if n_others else 0.0

        centered = CenteredRows(rows, axes.centering)
        squares = backend.empty(len(rows))
        components = axes.components[: len(along)]
        for span in backend.row_spans(*rows.shape):
            block = centered.block(span)
            scores = block @ components.T
            block -= scores @ components
            squares[span] = scores**2 @ along + elsewhere * xp.sum(block * block, axis=1)
        return (log_determinant - rows.shape[1] * math.log(2 * math.pi) - squares) / 2

    def _precisions(self) -> tuple[Array, float]:
        if self.is_singular:
            raise ValueError(
                "This model's covariance is singular, so it has no precision or likelihood: some "
                "directions are left without variance. Fit fewer components than the rank of X."
            )
        return 1 / self.variances, 1 / self.noise if self.noise else 0.0


def _matrix(axes: PrincipalAxes, along: np.ndarray, elsewhere: float) -> np.ndarray:
    """Form the matrix with those eigenvalues along the axes, and one more elsewhere."""
    components = axes.components[: len(along)]
    size = axes.components.shape[1]
    purpose = f"A matrix of {size:,} x {size:,}"
    HOST.require_memory(24 * size**2, purpose, "Work with components_ instead.")
    matrix = components.T * (along - elsewhere) @ components
    matrix[np.diag_indices(size)] += elsewhere
    return matrix
