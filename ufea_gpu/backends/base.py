"""The interface of a backend: an array library on one device, with the plan of a job."""

import copy
import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from ..messages import named
from ..plan import DEFAULT_PLAN, Budget, Plan, costs
from ..progress import tracked
from .host_memory import available_bytes

Array: TypeAlias = Any  # of NumPy, CuPy or torch, which share no static type
SparseArray: TypeAlias = Any  # of SciPy, CuPy or torch, likewise
LONGEST_SUM = 1024  # terms, in float32


class BackendUnavailableError(ImportError):
    """A backend or device was asked for and cannot be used on this machine."""


def spans(length: int, step: int) -> Iterator[slice]:
    """Cover ``range(length)`` with slices of at most ``step`` items."""
    starts = range(0, length, step)
    return (slice(start, min(start + step, length)) for start in tracked(starts, len(starts)))


def to_host(array: Array) -> np.ndarray:
    """View any library's array as NumPy, or copy it from its device."""
    if type(array) is np.ndarray:
        return array
    if is_torch_array(array):
        return array.numpy(force=True)
    return array.get() if is_cupy_array(array) else np.asarray(array)


def dtype_name(array: Array) -> str:
    return _name_of(array.dtype)


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]  # which takes NumPy microseconds


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Raise Ctrl-C as itself. numba wraps one that comes as a kernel returns in a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


class Backend(ABC):
    """An array namespace on a device, with what the array API standard lacks."""

    name: ClassVar[str]
    xp: Any
    device: Any
    label: str  # the device as users name it: "cpu", "cuda:0"
    budget = Budget()
    has_float32_sparse_product: ClassVar[bool] = False

    @property
    def on_gpu(self) -> bool:
        return self.label.startswith("cuda")

    @property
    def plan(self) -> Plan:
        return self.budget.plan

    @property
    def uses_scipy(self) -> bool:
        """Whether SciPy's sparse routines can work on the arrays where they are."""
        return not (self.on_gpu or self.plan.portable_ops)

    def planned(self, plan: Plan | None, is_small: bool = False) -> Self:
        """Give this backend for one job. Unless the job is small, read a GPU's free memory."""
        if plan is None and not self.on_gpu:
            return self
        plan = plan or DEFAULT_PLAN
        free_bytes = self._free_bytes() if self.on_gpu and not is_small else math.inf
        job = copy.copy(self)
        job.budget = Budget(plan, self.on_gpu, min(free_bytes, plan.memory_limit))
        return job

    @abstractmethod
    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        """Bring any library's array here, copying only if that is needed."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """Return the array in row-major order."""

    def is_contiguous(self, array: Array) -> bool:
        return array.flags.c_contiguous

    @abstractmethod
    def argsmallest(self, matrix: Array, count: int) -> Array:
        """Find the columns of each row's ``count`` smallest entries, in any order."""

    @abstractmethod
    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        """Find the least float64 value at each index below ``size``; infinity where none is."""

    @abstractmethod
    def sparse_product(self, matrix: Any, block: Array) -> Array:
        """Multiply a ``Csr`` by a dense block, in float64 or a float32 that it has. Sums repeat."""

    def sparse_matrix(self, matrix: Any) -> Any:
        """Turn a ``Csr`` into this library's own sparse type."""
        return matrix.to_scipy()

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """Make this thread compute on the device, at full precision, with failures raised."""

    @contextmanager
    def _releasing(self, pooled_bytes: Callable[[], int], release: Callable) -> Iterator[None]:
        """Release a GPU pool's idle blocks after a job that has enlarged it much.

        CuPy and torch each keep what they have freed. A loop of small jobs gains by that.
        """
        before = pooled_bytes()
        try:
            yield
        except BaseException as error:
            # A notebook keeps the last traceback, and with it every array that its frames hold.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            if pooled_bytes() - before >= costs.RELEASE_FROM_BYTES:
                release()

    def cuda_ops(self) -> Any:
        """Give the ops that launch CUDA kernels on this backend's arrays, or None."""
        return None

    @property
    def narrowest_float(self) -> str:
        """Name float32, unless a global setting such as TF32 coarsens its matrix products."""
        return "float32"

    def product_dtype(self, dtype: str) -> str:
        """Name the type in which to multiply values of a type, so that they keep their digits."""
        return self.narrowest_float if dtype == "float32" else "float64"

    def run_long(self, flops: float, function: Callable[..., Array], *args: Any) -> Array:
        """Make one call of so much work, and answer Ctrl-C meanwhile if the library allows it."""
        return function(*args)

    def triangular_factor(self, matrix: Array) -> Array:
        """Find the R of a QR factorisation."""
        return self.xp.linalg.qr(matrix)[1]

    def free_memory(self) -> float:
        """Count the bytes that can still be allocated on the device."""
        return min(self._free_bytes(), self.plan.memory_limit)

    def _free_bytes(self) -> int:
        return available_bytes()

    def has_room(self, n_bytes: float) -> bool:
        return n_bytes <= 8 * self.plan.cpu_tile_entries or n_bytes <= self.free_memory()

    def require_memory(self, n_bytes: float, purpose: str, remedy: str) -> None:
        """Refuse a job that cannot fit, before any of it is allocated."""
        if not self.has_room(n_bytes):
            raise MemoryError(
                f"{purpose} needs {n_bytes / 1e9:,.1f} GB of memory, but {self.label} has "
                f"{self.free_memory() / 1e9:,.1f} GB free. "
                + remedy
                + (
                    " The CPU may have room: pass " + named("device", "cpu") + "."
                    if self.on_gpu
                    else ""
                )
            )

    def row_spans(self, n_rows: int, row_entries: int) -> Iterator[slice]:
        """Cut rows of the given size into tiles."""
        return spans(n_rows, max(1, self.budget.tile_entries // max(1, row_entries)))

    def map_rows(self, function: Callable[[slice], Any], n_rows: int, row_entries: int) -> list:
        """Apply array code to each tile of some rows. The tiles may run at the same time."""
        return [function(span) for span in self.row_spans(n_rows, row_entries)]

    def map_cached_rows(self, function: Callable[[slice], Any], n_rows: int, width: int) -> None:
        """Apply array code in place: to a few rows at a time for a CPU's cache, or all on a GPU."""
        self.map_rows(function, n_rows, 0 if self.on_gpu else 8 * width)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        """Run a step once, and give the fastest way to run it again.

        It must work in place on the same arrays, and never wait. On CuPy it cannot call cuBLAS.
        """
        return self.record_untested(step)

    def record_untested(self, step: Callable[[], None]) -> Callable[[], None]:
        """Run and record a step, whether or not recording is known to work on this device."""
        step()
        return step

    def long_product(self, left: Array, right: Array) -> Array:
        """Multiply in the left matrix's type or better, with no float32 sum over ``LONGEST_SUM``.

        A GPU's BLAS may add all of an entry's terms in turn, and their rounding grows with their
        number. So short parts are summed in float64. A CPU's BLAS works in such parts itself.
        """
        n_rows, length = left.shape
        n_columns = right.shape[1]
        is_small = (n_rows + n_columns) * length <= 8 * self.plan.cpu_tile_entries
        if self.on_gpu and is_small:  # float64 takes the fewest calls
            return self.asarray(left, "float64") @ self.asarray(right, "float64")
        right = self.asarray(right, dtype_name(left))
        if not self.on_gpu or length <= LONGEST_SUM or dtype_name(left) == "float64":
            return left @ right
        xp = self.xp
        n_parts = length // LONGEST_SUM
        whole = n_parts * LONGEST_SUM
        total = self.asarray(left[:, whole:] @ right[whole:], "float64")
        lefts = xp.reshape(left[:, :whole].T, (n_parts, LONGEST_SUM, n_rows)).mT
        rights = xp.reshape(right[:whole], (n_parts, LONGEST_SUM, n_columns))
        for span in self.row_spans(n_parts, 2 * n_rows * n_columns):
            total += self.column_sums(lefts[span] @ rights[span])
        return total

    def dots(self, first: Array, second: Array, axis: int) -> Array:
        """Sum the products of two matrices' entries along an axis."""
        if first.shape[1 - axis] == 1:
            return first @ second[0] if axis else first.T @ second[:, 0]
        if axis:
            return (first * second).sum(axis=1)
        return self.xp.ones_like(first[:, 0]) @ (first * second)

    def column_sums(self, matrix: Array) -> Array:
        """Sum each column in float64."""
        return self.xp.sum(matrix, axis=0, dtype=self.xp.float64)

    def column_means(self, matrix: Array) -> Array:
        """Average each column of a thin float64 matrix, by BLAS, which is quickest at that."""
        return self.full(len(matrix), 1.0) @ matrix / len(matrix)

    def by_columns(self, matrix: Array) -> Array:
        """Lay a thin matrix out so that reducing its columns is quick."""
        return self.contiguous(matrix.T).T

    def download(self, array: Array) -> np.ndarray:
        """Bring a result, which may be large, to the host."""
        return to_host(array)

    def uploader(self) -> Callable[[np.ndarray], Array]:
        """Prepare to bring tile after tile here from the host."""
        return self.asarray

    def empty(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: str = "float64") -> Array:
        if value == 0:  # which a GPU clears without a kernel
            return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.xp.float64, device=self.device)

    def arange(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    def copy(self, array: Array, dtype: str | None = None) -> Array:
        """Return a new row-major array, of another type if one is named."""
        result = self.empty(tuple(array.shape), dtype or dtype_name(array))
        result[...] = array
        return result

    def concat(self, parts: Sequence[Array]) -> Array:
        """Join arrays along their first axis. A single one is not copied."""
        return parts[0] if len(parts) == 1 else self.xp.concat(parts)

    def any(self, mask: Array) -> bool:
        return bool(mask.any())

    def all(self, mask: Array) -> bool:
        return bool(mask.all())

    def count(self, mask: Array, axis: int | None = None) -> Array:
        """Count the true entries, in all or along an axis."""
        return self.xp.count_nonzero(mask, axis=axis)

    def at_least(self, values: Array, floor: float) -> Array:
        return self.xp.maximum(values, floor)

    def first_least(self, matrix: Array) -> Array:
        """Find the first column that holds each row's least value."""
        return self.xp.argmin(matrix, axis=1)

    def running_count(self, counts: Array) -> Array:
        """Accumulate a vector of integers or flags, as int64."""
        return self.xp.cumulative_sum(counts, dtype=self.xp.int64)

    def flatnonzero(self, mask: Array) -> Array:
        """List where a vector is true. The host must wait to learn the length."""
        return self.xp.nonzero(mask)[0]

    def lexsort(self, *keys: Array) -> Array:
        """Order along the last axis by the last key, and its ties by the keys before it."""
        xp = self.xp
        order = self.xp.argsort(keys[0], axis=-1, stable=True)
        for key in keys[1:]:
            within = xp.argsort(xp.take_along_axis(key, order, axis=-1), axis=-1, stable=True)
            order = xp.take_along_axis(order, within, axis=-1)
        return order

    def inverse_permutation(self, order: Array) -> Array:
        inverse = self.empty(len(order), "int64")
        inverse[order] = self.arange(0, len(order))
        return inverse

    def run_starts(self, ranked: Array) -> Array:
        """Mark the first of each run of equal values."""
        is_first = self.full(len(ranked), True, "bool")
        is_first[1:] = ranked[1:] != ranked[:-1]
        return is_first

    def median(self, values: Array) -> float:
        ranked = self.xp.sort(values, stable=False)
        middle = to_host(ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1])
        return float(middle[0] / 2 + middle[-1] / 2)
