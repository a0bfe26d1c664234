"""Rows minus their mean, never held whole: sparse rows stay sparse, dense ones are not copied."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends import Array
from .centering import center_rows
from .rows import ALL, DenseRows, Index, Rows, SparseRows, StreamedRows, safe_unit

FAR = 4  # a mean this many deviations from zero is subtracted before any product


@dataclass
class Centering:
    """Each column's mean and standard deviation, and what the centred column is divided by."""

    mean: np.ndarray
    deviation: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, rows: Rows, standardize: bool = False) -> Centering:
        backend, unit = rows.backend, safe_unit(rows.magnitude)

        def moments_about(origin: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            def sums(span: slice) -> Array:
                tile = rows.take(span).divided(unit)
                return backend.xp.stack(
                    (tile if origin is None else tile.minus(origin)).column_sums()
                )

            # A tile's sums must be small beside the tile, or wide rows would pile them up.
            parts = backend.map_rows(sums, len(rows), min(4 * rows.row_entries, 2**14))
            mean, mean_square = backend.to_host(sum(parts)) / len(rows)
            return unit * mean, unit * np.sqrt(np.maximum(mean_square - mean**2, 0))

        mean, deviation = moments_about(None)
        if (np.abs(mean) > FAR * deviation).any():
            offset, deviation = moments_about(rows.origin / unit)
            mean = rows.origin + offset
        return cls.with_scale(mean, deviation, unit, rows.dtype, standardize)

    @classmethod
    def with_scale(
        cls, mean: np.ndarray, deviation: np.ndarray, unit: float, dtype: str, standardize: bool
    ) -> Centering:
        scale = np.full(len(mean), unit)
        if standardize:  # a column that varies only by rounding is left as small as it is
            varies = deviation > np.finfo(dtype).eps * np.abs(mean)
            scale = np.where(varies, deviation, np.maximum(np.abs(mean), unit))
        return cls(mean, deviation, scale)

    def restore(self, coordinates: Rows, basis: np.ndarray) -> Array:
        """Undo the centring and scaling of ``coordinates @ basis``."""
        send = coordinates.backend.asarray
        restored = send(coordinates.dense(), "float64") @ send(basis * self.scale)
        restored += send(self.mean)
        return restored


class CenteredRows:
    """``(rows - mean) / scale``."""

    def __init__(self, rows: Rows, centering: Centering) -> None:
        self.rows, self.backend, self.shape = rows, rows.backend, rows.shape
        self._centering = centering
        self._is_scaled = bool((centering.scale != 1).any())
        self._mean, self._scale = map(self.backend.asarray, (centering.mean, centering.scale))

    def block(self, index: Index = ALL, columns: slice = ALL, dtype: str = "float64") -> Array:
        """Return a dense block as a new array."""
        if self._is_scaled or dtype != self.rows.dtype:
            block = self.rows.dense(index, columns) - self._mean[columns]
            if self._is_scaled:
                block /= self._scale[columns]
            return self.backend.asarray(block, dtype)
        return self.rows.dense(index, columns) - self.backend.asarray(self._mean[columns], dtype)

    def times(self, matrix: Array) -> Array:
        """Compute ``centered @ matrix``."""
        weights = matrix / self._scale[:, None] if self._is_scaled else matrix
        if self._is_ready_for_products:
            result = self.rows.times(weights)
        else:
            result = self.backend.empty((self.shape[0], matrix.shape[1]))
            for span, piece in self._pieces():
                result[span] = piece.times(weights)
        result -= self._near_mean @ weights
        return result

    def transposed_times(self, matrix: Array) -> Array:
        """Compute ``centered.T @ matrix``."""
        weights = self.backend.contiguous(matrix.T)
        result = -self.backend.xp.sum(weights, axis=1, keepdims=True) * self._near_mean
        for span, piece in self._pieces():
            result += piece.transposed().inner(weights[:, span])
        if self._is_scaled:
            result /= self._scale
        return result.T

    def whole_gram(self) -> tuple[Array, float] | None:
        """Form the shorter side's Gram matrix in one product, if no column lies far from zero.

        Centring it afterwards then cancels about one digit. The mean's share is returned too.
        """
        rows, xp = self.rows, self.backend.xp
        if self._is_scaled or not self._is_ready_for_products:
            return None
        if len(rows) < rows.shape[1]:
            gram = self.backend.matmul(rows.values, rows.values.T)
            if self._centering.mean.any():
                gram = center_rows(xp, gram, xp.mean(gram, axis=0))
        else:
            gram = self.backend.matmul(rows.values.T, rows.values)
            gram -= len(rows) * self._mean[:, None] * self._mean
        return gram, len(rows) * float(np.sum(self._centering.mean**2))

    @property
    def _is_ready_for_products(self) -> bool:
        is_held = isinstance(self.rows, DenseRows) and not isinstance(self.rows, StreamedRows)
        return is_held and self.rows.dtype == "float64" and not self._far_mean.any()

    @cached_property
    def _far_mean(self) -> np.ndarray:
        """The part of the mean that would cancel digits. Its columns are never mostly zeros."""
        mean = self._centering.mean
        return np.where(np.abs(mean) > FAR * self._centering.deviation, mean, 0.0)

    @cached_property
    def _near_mean(self) -> Array:
        return self.backend.asarray(self._centering.mean - self._far_mean)

    @cached_property
    def _sparse_piece(self) -> Rows:
        return self.rows.minus(self._far_mean)

    def _pieces(self) -> Iterable[tuple[slice, Rows]]:
        """Cut the rows into pieces from which the far part of the mean is subtracted."""
        if isinstance(self.rows, SparseRows):
            return [(ALL, self._sparse_piece)]
        if self._is_ready_for_products:
            return [(ALL, self.rows)]
        spans = self.backend.row_spans(*self.shape)
        return ((span, self.rows.take(span).minus(self._far_mean)) for span in spans)
