"""Rows that stay on disk, or off the GPU, and reach the backend a tile at a time."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ...backends import Array, Backend
from .base import ALL, Index, Rows
from .dense import DenseRows

GPU_SHARE = 1 / 4  # of its free memory; a larger table leaves too little room to work in


class StreamedRows(DenseRows):
    """A host array of any real type and layout. Only code that reads ``values`` loads it all."""

    def __init__(self, backend: Backend, stored: np.ndarray) -> None:
        self.backend, self._stored, self._numbers = backend, np.asarray(stored), None
        self.shape = (stored.shape[0], stored.shape[1])
        self.dtype = "float32" if stored.dtype.name == "float32" else "float64"

    @staticmethod
    def suits(backend: Backend, table: Array) -> bool:
        if isinstance(table, np.memmap):
            return True
        is_sent = isinstance(table, np.ndarray) and backend.on_gpu
        return is_sent and table.nbytes > GPU_SHARE * backend.free_memory()

    @cached_property
    def values(self) -> Array:
        self.backend.require_memory(
            math.prod(self.shape) * np.dtype(self.dtype).itemsize,
            "This method needs all of X at once, which",
            "Fit on a sample of the rows and transform the rest.",
        )
        return self.dense()

    def take(self, index: Index) -> Rows:
        return DenseRows(self.backend, self.dense(index), self.numbers[index])

    def dense(self, index: Index = ALL, columns: slice = ALL) -> Array:
        block = np.ascontiguousarray(self._stored[index, columns], self.dtype)
        return self.backend.asarray(block)

    def host(self, index: Index = ALL) -> np.ndarray:
        return np.asarray(self._stored[index], self.dtype)

    def _select(self, index: Index) -> Array:
        return self.dense(index)
