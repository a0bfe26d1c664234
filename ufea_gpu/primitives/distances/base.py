"""The interface of a source of distances."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend, spans
from ..rows import Index, Rows, safe_unit


class Screen(NamedTuple):
    """A cheap stand-in for the distances, for finding candidates for the nearest rows."""

    dtype: str
    panel: Callable[[Index], Callable[[slice], Array]]  # queries -> columns -> tile of scores
    least_distance: Callable[[Array], Array]  # of a pair with at least this score


class Distances(ABC):
    """Float64 distances from each query to each row."""

    n_alike = 1  # how many such tables the job measures, which decides if compiling pays

    def __init__(self, queries: Rows, rows: Rows) -> None:
        self.queries, self.rows = queries, rows
        self.backend: Backend = rows.backend
        self.shape = (len(queries), len(rows))
        self.is_symmetric = queries is rows

    @abstractmethod
    def tile(self, index: Index, columns: slice) -> Array:
        """Return a new array of the distances from some queries to a range of rows."""

    @abstractmethod
    def subset(self, kept: np.ndarray) -> Distances:
        """Restrict symmetric distances to some of the rows."""

    def panels(self) -> Iterator[tuple[slice, Array]]:
        """Yield all the distances, a few whole rows at a time."""
        for span in spans(self.shape[0], self.panel_height()):
            yield span, self.tile(span, slice(0, self.shape[1]))

    def whole_rows(self, span: slice) -> Array:
        """Return all the distances from a range of queries, however long these are."""
        height = max(16, 8 * self.backend.tile_entries() // self.queries.shape[1])
        parts = [
            self.tile(slice(start, min(start + height, span.stop)), slice(0, self.shape[1]))
            for start in range(span.start, span.stop, height)
        ]
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts)

    def panel_height(self) -> int:
        return panel_height(self.backend, self.shape[1], self.rows.shape[1])

    def unit(self) -> float:
        """Choose what to divide symmetric distances by before squaring them."""
        first = self.backend.to_host(self.tile(slice(0, 1), slice(0, self.shape[1])))
        return safe_unit(float(first[np.isfinite(first)].max()))

    def matrix(self) -> Array:
        """Assemble all the distances. Symmetric ones come from the lower triangle."""
        xp, matrix = self.backend.xp, self.backend.empty(self.shape)
        for span in spans(self.shape[0], self.panel_height() // 2):  # beside it, tiles stay small
            if not self.is_symmetric:
                matrix[span] = self.tile(span, slice(0, self.shape[1]))
                continue
            tile = self.tile(span, slice(0, span.stop))
            matrix[span, : span.start] = tile[:, : span.start]
            matrix[: span.start, span] = tile[:, : span.start].T
            lower = xp.tril(tile[:, span.start :], k=-1)
            matrix[span, span] = lower + lower.T
        return matrix

    def _numbers(self, index: Index) -> np.ndarray:
        return np.arange(*index.indices(self.shape[0])) if isinstance(index, slice) else index


def panel_height(backend: Backend, width: int, depth: int = 1) -> int:
    """Choose how many rows of a wide matrix to make at once, from rows ``depth`` long.

    Enough for efficient matrix products, and few enough that a panel is a small part of the
    whole and that the rows it is made from can be dense.
    """
    entries = backend.tile_entries()
    most = (2 if backend.on_gpu else 8) * entries  # a GPU's tile is already a large share of it
    usual = 256 if width <= 256 else max(128, width // 16)  # a small matrix is made in one go
    height = min(math.isqrt(entries) // 2, usual, most // max(width, depth))
    return max(16, height // 16 * 16)
