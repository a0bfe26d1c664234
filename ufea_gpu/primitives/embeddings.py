"""Centre, solve, extend: the one routine behind kernel PCA, classical MDS and Isomap."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..backends import Array, Backend, backend_of, spans
from .centering import center_rows
from .distances.base import Distances, panel_height
from .distinct import sort_keys
from .eigen import Eigenpairs, solve, solve_share
from .kernel_matrices import Tiles
from .operators import TriangularOperator, stored_if_it_fits
from .orientation import Priority, axis_signs
from .principal_axes import PrincipalAxes, axes_and_scores
from .rows import Rows


def inner_products(distances: Tiles, unit: float) -> Tiles:
    """Turn distances into what double-centres to inner products, in the given unit."""

    def tiles(down: slice, across: slice) -> Array:
        tile = distances(down, across)

        def convert(span: slice) -> None:
            part = tile[span]
            if unit != 1:
                part /= unit
            part *= part
            part *= -0.5

        backend_of(tile).map_rows(convert, len(tile), 8 * tile.shape[1])  # while in the cache
        return tile

    return tiles


def gram_of_distances(distances: Distances) -> tuple[TriangularOperator, float]:
    """Store the matrix that classical scaling decomposes, and name its unit."""
    unit = distances.unit()
    tiles = inner_products(distances.tile, unit)
    return stored_if_it_fits(
        distances.backend, distances.shape[0], tiles, distances.rows.shape[1]
    ), unit


@dataclass
class GramEmbedding:
    """Coordinates from the top eigenpairs of a double-centred matrix, kept on the host.

    A row lies at ``unit * (its centred entries against the training rows @ projection - offset)``,
    which is Gower's formula.
    """

    values: np.ndarray  # in squares of the unit; zero where an axis is empty
    projection: np.ndarray
    offset: np.ndarray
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
    ) -> tuple[GramEmbedding, np.ndarray]:
        """Return the embedding and the training rows' coordinates.

        It keeps a number of axes, or enough for a share of the trace, or with None all there are.
        ``precision`` is that of the user's table, if the matrix was precomputed.
        """
        backend, size, column_means = gram.backend, gram.size, means_of(gram)
        ones = backend.full(size, 1.0)
        # Double-centring is the same as keeping to vectors orthogonal to the constant one.
        if isinstance(wanted, float):
            trace = float(backend.xp.sum(gram.diagonal())) - column_means.sum()
            found = solve_share(gram, wanted, trace, ones, priority)
        else:
            found = solve(gram, min(wanted or size, size - 1), True, ones, priority)
        n_positive = count_positive(found, precision)
        count = count_with_empty_axes(wanted, n_positive)
        vectors, values = backend.to_host(found.vectors[:, :n_positive]), found.values[:n_positive]
        vectors, roots = vectors * axis_signs(vectors, priority), np.sqrt(values)
        embedding = cls(
            padded(values, count),
            padded(vectors / roots, count),
            np.zeros(count),
            column_means,
            unit,
        )
        return embedding, padded(vectors * (roots * unit), count)

    @property
    def eigenvalues(self) -> np.ndarray:
        return self.values * self.unit * self.unit

    def extend(self, backend: Backend, tiles: Tiles, n_new: int, depth: int = 1) -> Array:
        """Place new rows from their entries against the training rows."""
        size, xp = len(self.projection), backend.xp
        projection, means = map(backend.asarray, (self.projection, self.column_means))
        placed = backend.empty((n_new, len(self.values)))
        for span in spans(n_new, panel_height(backend, size, depth)):
            placed[span] = center_rows(xp, tiles(span, slice(0, size)), means) @ projection
        return self._finished(backend, placed)

    def extend_by_columns(self, backend: Backend, tiles: Tiles, n_new: int, depth: int) -> Array:
        """Do the same with tiles that run from the training rows to the new ones."""
        projection, means = map(backend.asarray, (self.projection, self.column_means))
        placed = backend.full((n_new, len(self.values)), 0.0)
        # The projection's columns sum to zero, so a row's own mean need not come off.
        for span in spans(len(means), panel_height(backend, n_new, depth)):
            tile = tiles(span, slice(0, n_new))
            tile -= means[span, None]
            placed += tile.T @ projection[span]
        return self._finished(backend, placed)

    def _finished(self, backend: Backend, placed: Array) -> Array:
        placed -= backend.asarray(self.offset)
        placed *= self.unit
        return placed


@dataclass
class LinearEmbedding:
    """The same for Euclidean distances or a linear kernel, where it is PCA: no n x n matrix."""

    axes: PrincipalAxes
    factors: np.ndarray  # each axis's sign times the unit; zero where an axis is empty

    @classmethod
    def fit(cls, rows: Rows, wanted: int | float | None) -> tuple[LinearEmbedding, np.ndarray]:
        """Return the embedding and the training rows' coordinates."""
        possible = min(wanted, *rows.shape) if isinstance(wanted, int) else wanted
        axes, scores = axes_and_scores(rows, possible)
        count = count_with_empty_axes(wanted, axes.rank)
        scores = axes.project(rows, axes.rank) if scores is None else scores[:, : axes.rank]
        scores = rows.backend.to_host(scores)
        factors = axis_signs(scores, row_priority(rows)) * axes.centering.scale[0]
        return cls(axes, padded(factors, count)), padded(scores * factors, count)

    @property
    def eigenvalues(self) -> np.ndarray:
        sizes = padded(self.axes.singular_values[: self.axes.rank], len(self.factors))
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


def means_of(gram: TriangularOperator) -> np.ndarray:
    return gram.backend.to_host(gram.row_sums)[:, 0] / gram.size


def count_positive(found: Eigenpairs, precision: str) -> int:
    size = found.vectors.shape[0]
    rounding = max(100 * np.finfo(float).eps, 4 * np.finfo(precision).eps / np.sqrt(size))
    return int(np.count_nonzero(found.values > rounding * found.norm))


def count_with_empty_axes(wanted: int | float | None, n_positive: int) -> int:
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


def padded(array: np.ndarray, count: int) -> np.ndarray:
    padded = np.zeros((*array.shape[:-1], count))
    padded[..., : array.shape[-1]] = array
    return padded
