"""The interface of a backend: an array library on one device, with the plan of a job."""

import copy
import math
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from ..messages import named
from ..plan import DEFAULT_PLAN, Budget, Plan, costs
from ..progress import tracked
from .host_memory import available_bytes
from .namespace import Array, Namespace, SparseArray, dtype_name, to_host

LONGEST_SUM = 1024  # the most terms that `long_product` lets a GPU add up in float32
FLOAT64_BYTES = 8
CACHED_PARTS_PER_TILE = 8  # a tile is cut into this many parts, to stay in a CPU's cache
WIDENED_TILES = 8  # operands of up to this many CPU tiles are cheap to convert to float64

T = TypeVar("T")


class BackendUnavailableError(ImportError):
    """A backend or device was asked for and cannot be used on this machine."""


def spans(length: int, step: int) -> Iterator[slice]:
    """Cover ``range(length)`` with slices of at most ``step`` items, and report the progress."""
    starts = range(0, length, step)
    return (slice(start, min(start + step, length)) for start in tracked(starts, len(starts)))


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Re-raise as ``KeyboardInterrupt`` a Ctrl-C that numba has wrapped in a ``SystemError``.

    numba does that when the signal is handled just as a kernel returns.
    """
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


class Backend(Namespace):
    """An array namespace, with its device's memory, precision, tiling and transfers.

    ``Csr`` and the ops are built on this class, so their types cannot be named here.
    """

    name: ClassVar[str]
    label: str  # the device as users name it: "cpu", "cuda:0"
    budget = Budget()
    has_float32_sparse_product: ClassVar[bool] = False

    # The job.

    @property
    def on_gpu(self) -> bool:
        return self.label.startswith("cuda")

    @property
    def plan(self) -> Plan:
        return self.budget.plan

    @property
    def uses_scipy(self) -> bool:
        """Whether to use SciPy's sparse routines: on a CPU, unless the plan rules them out."""
        return not (self.on_gpu or self.plan.portable_ops)

    def planned(self, plan: Plan | None, is_small: bool = False) -> Self:
        """Return this backend with the budget of one job under ``plan``.

        The budget includes a GPU's free memory, which is not queried for a job that ``is_small``.
        """
        if plan is None and not self.on_gpu:
            return self
        plan = plan or DEFAULT_PLAN
        free_bytes = self._free_bytes() if self.on_gpu and not is_small else math.inf
        job = copy.copy(self)
        job.budget = Budget(plan, self.on_gpu, min(free_bytes, plan.memory_limit))
        return job

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """Return the context in which a job runs.

        Within it this thread computes on the device at full precision, and running out of memory
        raises ``MemoryError``.
        """

    def cuda_ops(self) -> Any:
        """Return the ``Ops`` that launch CUDA kernels on this backend's arrays, or None."""
        return None

    # Memory.

    def free_memory(self) -> float:
        """Return the bytes that can still be allocated on the device, within the plan's limit."""
        return min(self._free_bytes(), self.plan.memory_limit)

    def _free_bytes(self) -> int:
        return available_bytes()

    def has_room(self, n_bytes: float) -> bool:
        """Say if ``n_bytes`` can be allocated. One tile is assumed to fit, which saves a query."""
        tile_bytes = FLOAT64_BYTES * self.plan.cpu_tile_entries
        return n_bytes <= tile_bytes or n_bytes <= self.free_memory()

    def require_memory(self, n_bytes: float, purpose: str, remedy: str) -> None:
        """Raise ``MemoryError`` unless ``n_bytes`` fit, before any of them is allocated.

        The message begins with ``purpose``, and ``remedy`` is a sentence of advice.
        """
        if self.has_room(n_bytes):
            return
        message = (
            f"{purpose} needs {_as_text(n_bytes)} of memory, but {self.label} has "
            f"{_as_text(self.free_memory())} free. "
        )
        message += remedy
        if self.on_gpu:
            message += " The CPU may have room: pass " + named("device", "cpu") + "."
        raise MemoryError(message)

    @contextmanager
    def _releasing(
        self, pooled_bytes: Callable[[], int], release: Callable[[], object]
    ) -> Iterator[None]:
        """Call ``release`` after a job that has greatly enlarged a GPU's memory pool.

        CuPy and torch each keep freed blocks in a pool, whose size ``pooled_bytes`` returns. A loop
        of small jobs gains by reusing those blocks, so they are released only after a large job.
        """
        bytes_before = pooled_bytes()
        try:
            yield
        except BaseException as error:
            # A notebook keeps the last traceback, and with it every array that its frames hold.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            if pooled_bytes() - bytes_before >= costs.RELEASE_FROM_BYTES:
                release()

    def download(self, array: Array) -> np.ndarray:
        """Return an array on the host, by the fastest route for a large one."""
        return to_host(array)

    def uploader(self) -> Callable[[np.ndarray], Array]:
        """Return a function that brings successive tiles from the host to the device."""
        return self.asarray

    # Products.

    @property
    def narrowest_float(self) -> str:
        """The narrowest type with accurate products: float32, or float64 under TF32 or the like."""
        return "float32"

    def product_dtype(self, dtype: str) -> str:
        """Return the type in which to multiply matrices of ``dtype`` without losing digits."""
        return self.narrowest_float if dtype == "float32" else "float64"

    def long_product(self, left: Array, right: Array) -> Array:
        """Return ``left @ right``, accurate for a long inner dimension, in left's type or wider.

        A GPU's BLAS may add all the terms of an entry in sequence, so that the rounding error grows
        with their number. There, float32 sums are limited to ``LONGEST_SUM`` terms. A CPU's BLAS
        already sums in blocks.
        """
        n_rows, length = left.shape
        n_entries = (n_rows + right.shape[1]) * length
        if self.on_gpu and n_entries <= WIDENED_TILES * self.plan.cpu_tile_entries:
            # For small operands, float64 takes the fewest calls.
            return self.asarray(left, "float64") @ self.asarray(right, "float64")

        right = self.asarray(right, dtype_name(left))
        if not self.on_gpu or length <= LONGEST_SUM or dtype_name(left) == "float64":
            return left @ right
        return self._split_product(left, right)

    def _split_product(self, left: Array, right: Array) -> Array:
        """Multiply by split-K: float32 products of ``LONGEST_SUM`` terms, added up in float64."""
        n_rows, length = left.shape
        n_columns = right.shape[1]
        n_parts = length // LONGEST_SUM
        split = n_parts * LONGEST_SUM

        total = self.asarray(left[:, split:] @ right[split:], "float64")
        left_parts = self.xp.reshape(left[:, :split].T, (n_parts, LONGEST_SUM, n_rows)).mT
        right_parts = self.xp.reshape(right[:split], (n_parts, LONGEST_SUM, n_columns))
        for span in self.row_spans(n_parts, 2 * n_rows * n_columns):
            total += self.column_sums(left_parts[span] @ right_parts[span])
        return total

    @abstractmethod
    def sparse_product(self, matrix: Any, block: Array) -> Array:
        """Multiply a ``Csr`` by a dense block, with the same rounding on every run.

        Both are float64, or may be float32 if ``has_float32_sparse_product``.
        """

    def sparse_matrix(self, matrix: Any) -> SparseArray:
        """Convert a ``Csr`` to this library's own sparse type."""
        return matrix.to_scipy()

    # Tiles, long calls and repeated steps.

    def row_spans(self, n_rows: int, row_entries: int) -> Iterator[slice]:
        """Cut ``range(n_rows)`` into slices that fill a tile, at ``row_entries`` entries a row."""
        rows_per_tile = self.budget.tile_entries // max(1, row_entries)
        return spans(n_rows, max(1, rows_per_tile))

    def map_rows(self, function: Callable[[slice], T], n_rows: int, row_entries: int) -> list[T]:
        """Call ``function`` on each of ``row_spans``, perhaps on several threads at once."""
        return [function(span) for span in self.row_spans(n_rows, row_entries)]

    def map_cached_rows(self, function: Callable[[slice], object], n_rows: int, width: int) -> None:
        """Call an in-place ``function`` on slices of the rows of an (n_rows, width) matrix.

        On a CPU each slice is small enough to stay in the cache. A GPU takes them all at once.
        """
        row_entries = 0 if self.on_gpu else CACHED_PARTS_PER_TILE * width
        self.map_rows(function, n_rows, row_entries)

    def run_long(self, flops: float, function: Callable[..., Array], *args: Any) -> Array:
        """Return ``function(*args)``, one library call of about ``flops`` operations.

        Where the library allows it, Ctrl-C is answered during the call.
        """
        return function(*args)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        """Run ``step`` once, and return a function that repeats it: on a GPU, as a CUDA graph.

        The step must work in place on the same arrays, and never make the host wait. On CuPy it
        cannot call cuBLAS.
        """
        return self.record_without_self_test(step)

    def record_without_self_test(self, step: Callable[[], None]) -> Callable[[], None]:
        """Do as ``run_and_record``, without first self-testing CUDA graphs on this device."""
        step()
        return step


def _as_text(n_bytes: float) -> str:
    """Write an amount of memory in GB, or in MB if that would round it away."""
    if n_bytes < 1e8:
        return f"{n_bytes / 1e6:.1f} MB"
    return f"{n_bytes / 1e9:,.1f} GB"
