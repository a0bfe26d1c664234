"""The interface of a backend: an array library on one device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import psutil
from array_api_compat import is_cupy_array, is_torch_array

if TYPE_CHECKING:
    from .loops import Csr, Loops

Array: TypeAlias = Any  # of NumPy, CuPy or torch, which share no static type

HOST_TILE_ENTRIES = 2**20
GPU_TILE_ENTRIES = 2**28
# Importing numba and loading its cached kernels must be repaid.
COMPILE_FROM_SECONDS = 0.3
COMPILE_FROM_ROWS = 256


class BackendUnavailableError(ImportError):
    """A backend or device was asked for and cannot be used on this machine."""


def spans(length: int, step: int) -> Iterator[slice]:
    """Cover ``range(length)`` with slices of at most ``step`` items."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


class Backend(ABC):
    """An array namespace on a device, with what the array API standard lacks."""

    name: ClassVar[str]
    xp: Any
    device: Any
    label: str  # the device as users name it: "cpu", "cuda:0"

    @property
    def on_gpu(self) -> bool:
        return self.label.startswith("cuda")

    @abstractmethod
    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        """Bring any library's array here, copying only if that is needed."""

    @staticmethod
    def to_host(array: Array) -> np.ndarray:
        """View any library's array as NumPy, or copy it from its device."""
        if is_torch_array(array):
            return array.numpy(force=True)
        return array.get() if is_cupy_array(array) else np.asarray(array)

    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """Return the array in row-major order."""

    @abstractmethod
    def argsmallest(self, matrix: Array, count: int) -> Array:
        """Find the columns of each row's ``count`` smallest entries, in any order."""

    @abstractmethod
    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        """Multiply a sparse matrix by a dense float64 block, with sums that repeat."""

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """Make this thread compute on the device, at full precision, with failures raised."""

    @abstractmethod
    def plain_loops(self) -> Loops:
        """Return the hot loops that need no numba."""

    def loops(self, n_rows: int, plain_seconds: float) -> Loops:
        """Choose hot loops for a job that would take the plain ones about that long on a CPU."""
        if self.on_gpu or n_rows < COMPILE_FROM_ROWS or plain_seconds < COMPILE_FROM_SECONDS:
            return self.plain_loops()
        from .compiled import CompiledLoops

        return CompiledLoops(self)

    @property
    def narrowest_float(self) -> str:
        """Name float32, unless a global setting such as TF32 coarsens its matrix products."""
        return "float32"

    def matmul(self, left: Array, right: Array) -> Array:
        """Multiply two matrices between calls of the hot loops, without slowing those."""
        return left @ right

    def grams(self, stack: Array) -> Array:
        """Multiply each matrix of a stack by its transpose, in the same way."""
        return stack @ self.xp.matrix_transpose(stack)

    def orthonormal(self, block: Array) -> Array:
        """Find the Q of a QR factorisation, in the same way."""
        return self.xp.linalg.qr(block)[0]

    def lowest_eigenpairs(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """Find at least so many eigenpairs of a symmetric matrix, from the lowest up."""
        return self.xp.linalg.eigh(matrix)

    def triangular_factor(self, matrix: Array) -> Array:
        """Find the R of a QR factorisation."""
        return self.xp.linalg.qr(matrix)[1]

    def repeat(self, values: np.ndarray, counts: np.ndarray) -> Array:
        """Repeat each host value so many times, on the backend."""
        if not self.on_gpu:
            return self.asarray(np.repeat(values, counts))
        ends = np.cumsum(counts)
        places = self.arange(0, int(counts.sum()))
        return self.asarray(values)[self.xp.searchsorted(self.asarray(ends), places, side="right")]

    def free_memory(self) -> int:
        """Count the bytes that can still be allocated on the device."""
        return psutil.virtual_memory().available

    def has_room(self, n_bytes: float) -> bool:
        return n_bytes <= 8 * HOST_TILE_ENTRIES or n_bytes <= self.free_memory()

    def require_memory(self, n_bytes: float, purpose: str, way_out: str) -> None:
        """Refuse a job that cannot fit, before any of it is allocated."""
        if not self.has_room(n_bytes):
            raise MemoryError(
                f"{purpose} needs {n_bytes / 1e9:,.1f} GB of memory, but {self.label} has "
                f"{self.free_memory() / 1e9:,.1f} GB free. {way_out}"
                + (" The CPU may have room: pass device='cpu'." if self.on_gpu else "")
            )

    def tile_entries(self) -> int:
        """Size a temporary array: for the cache on a CPU, for few launches on a GPU."""
        if not self.on_gpu:
            return HOST_TILE_ENTRIES
        # A tile's temporaries are a few float64 arrays. A power of two keeps sums repeatable.
        affordable = max(self.free_memory() // 128, HOST_TILE_ENTRIES)
        return min(GPU_TILE_ENTRIES, 1 << (affordable.bit_length() - 1))

    def row_spans(self, n_rows: int, row_entries: int) -> Iterator[slice]:
        """Cut rows of the given size into tiles."""
        return spans(n_rows, max(1, self.tile_entries() // max(1, row_entries)))

    def map_rows(
        self, function: Callable[[slice], Any], n_rows: int, row_entries: int
    ) -> list[Any]:
        """Apply array code to each tile of some rows. The tiles may run at the same time."""
        return [function(span) for span in self.row_spans(n_rows, row_entries)]

    def empty(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: str = "float64") -> Array:
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.xp.float64, device=self.device)

    def arange(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)
