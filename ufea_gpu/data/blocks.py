"""A Dask array as blocks of whole rows. Each becomes `Rows` on its worker's own backend."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import Array, Backend, backend_of, spans, to_host
from ..plan import Problem
from .inputs import Request, as_table, check_shape, send_rows
from .results import like_input
from .rows import Rows

MERGED_AT_ONCE = 4  # the fan-in of the tree in which `Blocks.sum` adds
USUAL_TRAINING_ROWS = 1000  # that a worker assumes when it chooses a backend for a block
ROW_OVERHEAD_BYTES = 100  # an allowance for what a fit keeps of each row beside its values
GATHERED_COPIES = 4  # an allowance for the copies made in collecting rows and starting a fit


@dataclass
class Blocks:
    """A Dask array whose blocks are whole rows, and how its workers are to compute on them."""

    array: Any  # a dask.array.Array; Dask is optional, so it is not imported here
    request: Request
    problem: Problem  # each worker puts in its block's shape, and chooses a backend for that
    is_fitted: bool = False  # if so, a worker that lacks the requested backend uses its CPU
    features: Callable[[Rows], Rows] | None = None  # see `through`

    @classmethod
    def of(cls, array: Any, request: Request, problem: Problem) -> Blocks:
        """Check a Dask array's shape, and rechunk it into non-empty blocks of whole rows."""
        if np.isnan(array.shape).any():  # unknown sizes, as after a filter or from a DataFrame
            array = array.copy().compute_chunk_sizes()
        check_shape(array.shape, "X")

        if array.numblocks[1] > 1:
            # Dask cannot choose a size for blocks of objects.
            chunks = {1: -1} if array.dtype.hasobject else {0: "auto", 1: -1}
            array = array.rechunk(chunks)
        non_empty = np.flatnonzero(array.chunks[0]).tolist()
        return cls(array=array.blocks[non_empty], request=request, problem=problem)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @property
    def dtype(self) -> str:
        return "float32" if self.array.dtype == np.float32 else "float64"

    def through(self, features: Callable[[Rows], Rows]) -> Blocks:
        """Return blocks on which `map` and `sum` first apply ``features``, which keeps shapes."""
        return replace(self, features=features)

    def map(self, function: Callable[[Rows], Any]) -> list[Any]:
        """Apply ``function`` to each block, and bring its results, which must be small, here."""
        import dask

        return list(dask.compute(*self._tasks(self._after_features(function))))

    def sum(self, function: Callable[[Rows], Any]) -> Any:
        """Apply ``function`` to each block, and add the results on the workers.

        They are added in a fixed tree, so the rounding does not depend on Dask's scheduling.
        """
        import dask

        add = dask.delayed(_added)
        parts = self._tasks(self._after_features(function))
        while len(parts) > 1:
            parts = [add(parts[span]) for span in spans(len(parts), MERGED_AT_ONCE)]
        return parts[0].compute()

    def where(self) -> tuple[str, str]:
        """Return the names of the backend and device that a worker chooses for the first block."""
        return self._on_first_block(lambda rows: (rows.backend.name, rows.backend.label))

    def take(self, index: np.ndarray | None) -> np.ndarray | sparse.csr_array:
        """Bring the rows at the sorted ``index``, or all rows for None, to this process."""

        def take_from_block(rows: Rows) -> np.ndarray | sparse.csr_array:
            if index is None:
                return rows.host()
            first_row = int(rows.numbers[0])
            start, stop = np.searchsorted(index, [first_row, first_row + len(rows)])
            return rows.host(rows.backend.asarray(index[start:stop] - first_row))

        parts = self.map(take_from_block)
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    def farthest(self, center: np.ndarray, count: int) -> np.ndarray:
        """Return the indices of the ``count`` rows farthest from ``center``, the farthest first."""

        def farthest_in_block(rows: Rows) -> np.ndarray:
            """Return the squared distances and indices of its farthest rows, as two columns."""
            # |x - c|^2 is expanded about the block's origin, so that sparse rows stay sparse.
            shifted = rows.minus(rows.origin)
            point = (rows.backend.asarray(center) - rows.origin)[:, None]
            squared_distances = to_host(
                shifted.squared_lengths() - 2 * (shifted @ point)[:, 0] + (point * point).sum()
            )
            chosen = np.argsort(-squared_distances, kind="stable")[:count]
            return np.c_[squared_distances[chosen], to_host(rows.numbers)[chosen]]

        squared_distances, indices = np.concatenate(self.map(farthest_in_block)).T
        chosen = np.argsort(-squared_distances, kind="stable")[:count]
        return indices[chosen].astype(np.int64)

    def gathered_bytes(self, n_rows: int) -> float:
        """Estimate the memory to bring ``n_rows`` rows to this process and start a fit on them."""
        return GATHERED_COPIES * n_rows * self._row_bytes

    @cached_property
    def _row_bytes(self) -> int:
        """The memory of a typical row in float64, judged by the first block."""
        row_entries = self._on_first_block(lambda rows: rows.row_entries)
        return 8 * row_entries + ROW_OVERHEAD_BYTES

    def map_to_dask(
        self, function: Callable[[Rows], Array], shape: tuple[int, ...], dtype: str
    ) -> Any:
        """Return the lazy Dask array of ``function``, which gives a result of ``shape`` per row.

        Its blocks have the type ``dtype``, and are of the same array library as the input's.
        """
        import dask.array

        meta = like_input(np.empty((0, *shape)), self.array._meta, dtype)
        tasks = self._tasks(function, block_dtype=dtype)
        blocks = [
            dask.array.from_delayed(task, (height, *shape), meta=meta)
            for task, height in zip(tasks, self.array.chunks[0], strict=True)
        ]
        return dask.array.concatenate(blocks)

    def persisted(self, function: Callable[[Rows], Array], width: int) -> Blocks:
        """Map each block to ``width`` float64 columns, and keep the results on the workers."""
        return replace(self, array=self.map_to_dask(function, (width,), "float64").persist())

    def _on_first_block(self, function: Callable[[Rows], Any]) -> Any:
        first_block = replace(self, array=self.array.blocks[0])
        return first_block.map(function)[0]

    def _after_features(self, function: Callable[[Rows], Any]) -> Callable[[Rows], Any]:
        """Compose ``function`` with ``features``, if there are any."""
        features = self.features  # the closure goes to the workers, so it must not hold self
        if features is None:
            return function
        return lambda rows: function(features(rows))

    def _tasks(self, function: Callable[[Rows], Any], block_dtype: str | None = None) -> list[Any]:
        """Make one delayed call of `_run_on_block` for each block."""
        import dask

        # Under a key of its own, the function and any model in it are sent once, not per block.
        boxed_function = dask.delayed([function], traverse=False)
        select = self.request.select_or_cpu if self.is_fitted else self.request.select
        run = dask.delayed(_run_on_block)

        tasks = []
        first_row = 0
        for block, height in zip(
            self.array.to_delayed().ravel(), self.array.chunks[0], strict=True
        ):
            tasks.append(run(boxed_function, block, first_row, self.problem, select, block_dtype))
            first_row += int(height)
        return tasks


def _run_on_block(
    boxed_function: list[Callable[[Rows], Any]],
    block: Any,
    first_row: int,
    problem: Problem,
    select: Callable[[Backend, Problem], Backend],
    block_dtype: str | None,
) -> Any:
    """On a worker, validate a block, put it on a backend, and apply a function to its rows.

    With a ``block_dtype``, the result becomes an array of that type in the block's own library.
    """
    (function,) = boxed_function
    table = as_table(block)
    n_rows, n_columns = table.shape
    block_problem = problem._replace(
        n_rows=n_rows, n_columns=n_columns, n_training_rows=USUAL_TRAINING_ROWS
    )
    backend = select(backend_of(table), block_problem)

    with backend.activate():
        result = function(send_rows(table, backend, first_row=first_row))
        return result if block_dtype is None else like_input(result, block, block_dtype)


def _added(parts: list[Any]) -> Any:
    """Add from left to right. Unlike ``sum``, this needs no zero of the parts' type."""
    return reduce(operator.add, parts)
