"""Centre, solve, extend: the one routine behind kernel PCA, classical MDS and Isomap."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..backends import Array, Backend, spans
from .centering import center_rows
from .distances.base import Distances, panel_height
from .distinct import sort_keys
from .eigen import solve, solve_share
from .kernel_matrices import Tiles
from .operators import TriangularOperator
from .orientation import Priority, axis_signs
from .principal_axes import PrincipalAxes, principal_axes
from .rows import Rows


def inner_products(distances: Tiles, unit: float) -> Tiles:
    """Turn distances into what double-centres to inner products, in the given unit."""

    def tiles(down: slice, across: slice) -> Array:
        tile = distances(down, across)
        if unit != 1:
            tile /= unit
        tile *= tile
        tile *= -0.5
        return tile

    return tiles


def gram_of_distances(distances: Distances) -> tuple[TriangularOperator, float]:
    """Store the matrix that classical scaling decomposes, and name its unit."""
    unit = distances.unit()
    tiles = inner_products(distances.tile, unit)
    return TriangularOperator(
        distances.backend, distances.shape[0], tiles, distances.rows.shape[1]
    ), unit


@dataclass
class GramEmbedding:
    """Coordinates from the top eigenpairs of a double-centred matrix, kept on the host."""

    values: np.ndarray  # in squares of the unit; zero where an axis is empty
    vectors: np.ndarray
    column_means: np.ndarray
    unit: float

    @classmethod
    def fit(
        cls,
        gram: TriangularOperator,
        wanted: int | float | None,
        unit: float = 1.0,
        priority: Priority | None = None,
        precision: str = "float64",
    ) -> GramEmbedding:
        """Keep a number of axes, or enough for a share of the trace, or with None all there are.

        ``precision`` is that of the user's table, if the matrix was precomputed.
        """
        backend, size = gram.backend, gram.size
        ones = backend.full(size, 1.0)
        column_means = backend.to_host(gram @ ones[:, None])[:, 0] / size
        # Double-centring is the same as keeping to vectors orthogonal to the constant one.
        if isinstance(wanted, float):
            trace = float(backend.xp.sum(gram.diagonal())) - column_means.sum()
            found = solve_share(gram, wanted, trace, ones, priority)
        else:
            found = solve(gram, min(wanted or size, size - 1), True, ones, priority)
        rounding = max(100 * np.finfo(float).eps, 4 * np.finfo(precision).eps / np.sqrt(size))
        n_positive = int(np.count_nonzero(found.values > rounding * found.norm))
        count = _count_with_empty_axes(wanted, n_positive)
        vectors = backend.to_host(found.vectors[:, :n_positive])
        vectors = vectors * axis_signs(vectors, priority)
        return cls(
            _padded(found.values[:n_positive], count), _padded(vectors, count), column_means, unit
        )

    @property
    def eigenvalues(self) -> np.ndarray:
        return self.values * self.unit * self.unit

    def coordinates(self) -> np.ndarray:
        return self.vectors * (np.sqrt(self.values) * self.unit)

    def extend(self, backend: Backend, tiles: Tiles, n_new: int, depth: int = 1) -> Array:
        """Place new rows from their entries against the training rows (Gower's formula)."""
        size = len(self.vectors)
        roots = np.sqrt(np.where(self.values > 0, self.values, np.inf))
        projection, means = map(backend.asarray, (self.vectors / roots, self.column_means))
        placed = backend.empty((n_new, len(self.values)))
        for span in spans(n_new, panel_height(backend, size, depth)):
            placed[span] = center_rows(backend.xp, tiles(span, slice(0, size)), means) @ projection
        return placed * self.unit


@dataclass
class LinearEmbedding:
    """The same for Euclidean distances or a linear kernel, where it is PCA: no n x n matrix."""

    axes: PrincipalAxes
    factors: np.ndarray  # each axis's sign times the unit; zero where an axis is empty

    @classmethod
    def fit(cls, rows: Rows, wanted: int | float | None) -> tuple[LinearEmbedding, np.ndarray]:
        """Return the embedding and the training rows' coordinates."""
        axes = principal_axes(rows, min(wanted, *rows.shape) if isinstance(wanted, int) else wanted)
        count = _count_with_empty_axes(wanted, axes.rank)
        scores = rows.backend.to_host(axes.project(rows, axes.rank))
        factors = axis_signs(scores, row_priority(rows)) * axes.centering.scale[0]
        return cls(axes, _padded(factors, count)), _padded(scores * factors, count)

    @property
    def eigenvalues(self) -> np.ndarray:
        sizes = _padded(self.axes.singular_values[: self.axes.rank], len(self.factors))
        return (sizes * self.factors) ** 2

    def project(self, rows: Rows) -> Array:
        placed, rank = rows.backend.full((len(rows), len(self.factors)), 0.0), self.axes.rank
        placed[:, :rank] = self.axes.project(rows, rank) * rows.backend.asarray(self.factors[:rank])
        return placed


def row_priority(rows: Rows) -> Priority:
    """Break the ties of symmetric data by the rows' values, not by their order."""
    return cache(partial(sort_keys, rows))


class EmptyAxesWarning(UserWarning):
    """More axes were asked for than have a positive eigenvalue."""


def _count_with_empty_axes(wanted: int | float | None, n_positive: int) -> int:
    if not n_positive:
        raise ValueError(
            "The rows have no variance under this kernel or metric: once centred, the matrix has "
            "no positive eigenvalue. Standardise the columns, or change gamma or the metric."
        )
    if not isinstance(wanted, int):
        return n_positive
    if wanted > n_positive:
        warnings.warn(
            f"Only {n_positive} of the {wanted} axes have a positive eigenvalue, so the rest are "
            f"zero. n_components={n_positive} loses nothing.",
            EmptyAxesWarning,
            stacklevel=2,
        )
    return wanted


def _padded(array: np.ndarray, count: int) -> np.ndarray:
    padded = np.zeros((*array.shape[:-1], count))
    padded[..., : array.shape[-1]] = array
    return padded
