"""All that PCA needs to know of some rows, in a form that merges without losing digits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..backends import HOST, Array, Backend, spans
from .centered_rows import CenteredRows, Centering
from .rows import DenseRows, Rows, safe_unit


@dataclass
class Summary:
    """``factor.T @ factor`` is the centred rows' scatter, which formed would lose small axes."""

    n_rows: int
    mean: np.ndarray
    factor: np.ndarray
    magnitude: float
    dtype: str

    @classmethod
    def of(cls, rows: Rows) -> Summary:
        backend, width = rows.backend, rows.shape[1]
        cls.require_memory(backend, *rows.shape)
        centering = replace(Centering.of(rows), scale=np.ones(width))
        centered, factor = CenteredRows(rows, centering), backend.empty((0, width))
        for span in spans(len(rows), max(4 * width, backend.tile_entries() // width)):
            factor = _compressed(backend, backend.xp.concat([factor, centered.block(span)]))
        return cls(len(rows), centering.mean, backend.to_host(factor), rows.magnitude, rows.dtype)

    @staticmethod
    def require_memory(backend: Backend, n_rows: int, width: int) -> None:
        backend.require_memory(
            8 * width * min(12 * width, 3 * n_rows),
            f"A summary of {min(n_rows, width):,} x {width:,}",
            "Call fit on all the rows at once, sparse or memory-mapped.",
        )

    def __len__(self) -> int:
        return self.n_rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.mean)

    def __add__(self, other: Summary) -> Summary:
        n_rows, gap = self.n_rows + other.n_rows, other.mean - self.mean
        self.require_memory(HOST, len(self.factor) + len(other.factor), len(gap))
        between = gap * np.sqrt(self.n_rows * (other.n_rows / n_rows))
        return Summary(
            n_rows,
            self.mean + gap * (other.n_rows / n_rows),
            _compressed(HOST, np.r_[self.factor, other.factor, between[None]]),
            max(self.magnitude, other.magnitude),
            self.dtype if self.dtype == other.dtype else "float64",
        )

    def stand_in(self, standardize: bool) -> tuple[CenteredRows, Centering]:
        """Give a small table with the centred rows' principal axes, and the rows' centring."""
        unit = safe_unit(self.magnitude)
        deviation = unit * np.linalg.norm(self.factor / unit, axis=0) / np.sqrt(self.n_rows)
        centering = Centering.with_scale(self.mean, deviation, unit, self.dtype, standardize)
        about_zero = replace(centering, mean=np.zeros_like(self.mean))
        return CenteredRows(DenseRows(HOST, self.factor), about_zero), centering


def _compressed(backend: Backend, matrix: Array) -> Array:
    """Find a matrix with the same Gram matrix, and no more rows than columns."""
    return backend.triangular_factor(matrix) if len(matrix) > matrix.shape[1] else matrix
