"""A Dask array as blocks of whole rows, each checked and computed on its worker's own backend."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import Array, backend_of, spans, to_host
from ..plan import Problem
from .inputs import Request, as_table, check_shape, send_rows
from .results import like_input
from .rows import Rows

MERGED_AT_ONCE = 4
USUAL_TRAINING_ROWS = 1000


@dataclass
class Blocks:
    array: Any
    request: Request
    problem: Problem  # of the whole array; each worker asks for the backend of its block
    is_fitted: bool = False  # if so, a worker that lacks the backend uses its CPU
    features: Callable[[Rows], Rows] | None = None  # what each block is turned into first

    @classmethod
    def of(cls, array: Any, request: Request, problem: Problem) -> Blocks:
        if np.isnan(array.shape).any():  # as after a filter, or from a DataFrame
            array = array.copy().compute_chunk_sizes()
        check_shape(array.shape, "X")
        if array.numblocks[1] > 1:
            # Dask cannot size blocks of objects.
            array = array.rechunk({1: -1} if array.dtype.hasobject else {0: "auto", 1: -1})
        array = array.blocks[np.flatnonzero(array.chunks[0]).tolist()]
        return cls(array, request, problem)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @property
    def dtype(self) -> str:
        return "float32" if self.array.dtype == np.float32 else "float64"

    def through(self, features: Callable[[Rows], Rows]) -> Blocks:
        """Let ``map`` and ``sum`` see each block after a function that keeps its shape."""
        return replace(self, features=features)

    def _applied(self, function: Callable[[Rows], Any]) -> list[Any]:
        features = self.features or (lambda rows: rows)
        return self._tasks(partial(_on_rows, lambda rows: function(features(rows))))

    def where(self) -> tuple[str, str]:
        """Name the backend and the device that a worker chooses for the first block."""
        first = replace(self, array=self.array.blocks[0])
        return first.map(lambda rows: (rows.backend.name, rows.backend.label))[0]

    def map(self, function: Callable[[Rows], Any]) -> list[Any]:
        """Apply a function with a small result to each block."""
        import dask

        return list(dask.compute(*self._applied(function)))

    def sum(self, function: Callable[[Rows], Any]) -> Any:
        """Add up its results on the workers, in an order that no lost worker changes."""
        import dask

        add = dask.delayed(partial(reduce, operator.add))
        parts = self._applied(function)
        while len(parts) > 1:
            parts = [add(parts[span]) for span in spans(len(parts), MERGED_AT_ONCE)]
        return parts[0].compute()

    def take(self, index: np.ndarray | None) -> Any:
        """Bring the rows with these sorted numbers, or with None all, to this process."""

        def drawn(rows: Rows) -> Any:
            if index is None:
                return rows.host()
            start, stop = np.searchsorted(index, [first := int(rows.numbers[0]), first + len(rows)])
            return rows.host(rows.backend.asarray(index[start:stop] - first))

        parts = self.map(drawn)
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    def farthest(self, center: np.ndarray, count: int) -> np.ndarray:
        """Number the rows that lie farthest from a point."""

        def candidates(rows: Rows) -> np.ndarray:
            moved = rows.minus(rows.origin)
            gap = (rows.backend.asarray(center) - rows.origin)[:, None]
            sums = to_host(moved.squared_lengths() - 2 * (moved @ gap)[:, 0] + (gap * gap).sum())
            chosen = np.argsort(-sums, kind="stable")[:count]
            return np.c_[sums[chosen], to_host(rows.numbers)[chosen]]

        sums, numbers = np.concatenate(self.map(candidates)).T
        return numbers[np.argsort(-sums, kind="stable")[:count]].astype(np.int64)

    def gathered_bytes(self, n_rows: int) -> float:
        """Estimate the memory that fitting so many rows in this process begins with."""
        return 4 * n_rows * self._row_bytes

    @cached_property
    def _row_bytes(self) -> int:
        first = replace(self, array=self.array.blocks[0])
        return first.map(lambda rows: 8 * rows.row_entries + 100)[0]

    def lazily(self, function: Callable[[Rows], Array], shape: tuple[int, ...], dtype: str) -> Any:
        """Make a Dask array of the function's results, of that shape for each row."""
        import dask.array

        meta = like_input(np.empty((0, *shape)), self.array._meta, dtype)
        tasks = self._tasks(partial(_as_block, function, dtype))
        shapes = [(height, *shape) for height in self.array.chunks[0]]
        blocks = map(partial(dask.array.from_delayed, meta=meta), tasks, shapes)
        return dask.array.concatenate(list(blocks))

    def persisted(self, function: Callable[[Rows], Array], width: int) -> Blocks:
        return replace(self, array=self.lazily(function, (width,), "float64").persist())

    def _tasks(self, function: Callable[..., Any]) -> list[Any]:
        import dask

        # One key for the function, so that a model is sent once and not with every block.
        shared = dask.delayed([function], traverse=False)
        firsts = np.cumsum((0, *self.array.chunks[0]))
        request = self.request
        where = self.problem, request.select_or_cpu if self.is_fitted else request.select
        return [
            dask.delayed(_call)(shared, block, int(first), *where)
            for block, first in zip(self.array.to_delayed().ravel(), firsts, strict=False)
        ]


def _call(shared: list[Callable[..., Any]], *arguments: Any) -> Any:
    return shared[0](*arguments)


def _on_rows(function: Callable, block: Any, first: int, whole: Problem, select: Callable) -> Any:
    table = as_table(block)
    n_rows, n_columns = table.shape
    own = whole._replace(n_rows=n_rows, n_columns=n_columns, n_training_rows=USUAL_TRAINING_ROWS)
    backend = select(backend_of(table), own)
    with backend.activate():
        return function(send_rows(table, backend, first_row=first))


def _as_block(function: Callable[[Rows], Array], dtype: str, block: Any, *where: Any) -> Array:
    return _on_rows(lambda rows: like_input(function(rows), block, dtype), block, *where)
