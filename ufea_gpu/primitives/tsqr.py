"""The R factor of centred rows, which merges across blocks without losing digits (TSQR)."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np

from ..backends import HOST, Array, Backend, spans, to_host
from ..data import DenseRows, Record, Rows, safe_unit
from ..data.centered import CenteredRows, Centering


class TsqrFactor(Record, kind="tsqr-factor"):
    """All that PCA needs to know of some rows, on the host: ``factor.T @ factor`` is their scatter.

    Forming that scatter would lose the small axes.
    """

    n_rows: int
    mean: Array = field(metadata={"host": True})
    factor: Array = field(metadata={"host": True})
    magnitude: float
    dtype: str

    @classmethod
    def of(cls, rows: Rows) -> TsqrFactor:
        backend = rows.backend
        width = rows.shape[1]
        cls.require_memory(backend, *rows.shape)
        centering = replace(Centering.of(rows), scale=backend.full(width, 1.0))
        centered = CenteredRows(rows, centering)
        factor = backend.empty((0, width))
        for span in spans(len(rows), max(4 * width, backend.budget.tile_entries // width)):
            factor = compressed(backend, backend.xp.concat([factor, centered.block(span)]))
        return cls(len(rows), to_host(centering.mean), to_host(factor), rows.magnitude, rows.dtype)

    @staticmethod
    def require_memory(backend: Backend, n_rows: int, width: int) -> None:
        n_bytes = 8 * width * min(12 * width, 3 * n_rows)
        remedy = "Call fit on all the rows at once, sparse or memory-mapped."
        backend.require_memory(n_bytes, f"A summary of {min(n_rows, width):,} x {width:,}", remedy)

    def __len__(self) -> int:
        return self.n_rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.mean)

    def __add__(self, other: TsqrFactor) -> TsqrFactor:
        n_rows = self.n_rows + other.n_rows
        gap = other.mean - self.mean
        self.require_memory(HOST, len(self.factor) + len(other.factor), len(gap))
        between = gap * np.sqrt(self.n_rows * (other.n_rows / n_rows))
        mean = self.mean + gap * (other.n_rows / n_rows)
        factor = compressed(HOST, np.r_[self.factor, other.factor, between[None]])
        dtype = self.dtype if self.dtype == other.dtype else "float64"
        return TsqrFactor(n_rows, mean, factor, max(self.magnitude, other.magnitude), dtype)

    def as_rows(self, standardize: bool) -> tuple[CenteredRows, Centering]:
        """Give a small table with the centred rows' principal axes, and the rows' centring."""
        unit = safe_unit(self.magnitude)
        deviation = unit * np.linalg.norm(self.factor / unit, axis=0) / np.sqrt(self.n_rows)
        centering = Centering(self.mean, deviation, np.full(len(deviation), unit))
        centering = centering.standardized(self.dtype) if standardize else centering
        about_zero = replace(centering, mean=np.zeros_like(self.mean))
        return CenteredRows(DenseRows(HOST, self.factor), about_zero), centering


def compressed(backend: Backend, matrix: Array) -> Array:
    """Find a matrix with the same Gram matrix, and no more rows than columns."""
    height, width = matrix.shape
    if height <= width:
        return matrix
    return backend.run_long(4 * height * width**2, backend.triangular_factor, matrix)
