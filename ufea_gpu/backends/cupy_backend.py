"""CuPy on CUDA, which also compiles and launches the kernels."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any, NamedTuple, Self

import array_api_compat.cupy as xp
import cupy
import cupyx
import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from ..messages import named
from ..plan import tuning
from .base import Array, Backend, BackendUnavailableError, to_host
from .csr import Csr
from .cuda import graphs, staging
from .cuda.launch import (
    COMPILE_OPTIONS,
    USUAL_INSTANCES,
    Launcher,
    UnsoundKernelError,
    kernel_source,
)
from .cuda.ops import CudaOps
from .installation import INSTALL_CUPY, cupy_version_problem


class _ForeignStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@cache
def _compile(instance: str, device_index: int) -> Any:
    code = kernel_source(instance)
    module = cupy.RawModule(code=code, options=COMPILE_OPTIONS, name_expressions=[instance])
    with cupy.cuda.Device(device_index):
        return module.get_function(instance)


@cache
def _kernel(instance: str, device_index: int, shared_bytes: int) -> Any:
    kernel = _compile(instance, device_index)
    if shared_bytes:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    return kernel


@contextmanager
def compiling_ahead(device: str | None) -> Iterator[None]:
    """Compile the kernels that fits usually need, on another thread, until the block ends."""
    index = int((device or "").partition(":")[2] or 0)
    is_over = threading.Event()

    def compile_in_turn() -> None:
        for instance in USUAL_INSTANCES:
            if is_over.is_set():
                return
            with suppress(Exception):  # it fails again at its first use, where that is reported
                _compile(instance, index)

    thread = threading.Thread(target=compile_in_turn, name="ufea-compile")
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@cache
def _compute_capability(device_index: int) -> int:
    return int(cupy.cuda.Device(device_index).compute_capability)


def _pool() -> Any:
    """Find the pool that CuPy allocates from; None under another allocator, such as RMM's."""
    owner = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return owner if hasattr(owner, "free_all_blocks") else None


@cache
def _probe(device_index: int, process_id: int, has_arrays: bool) -> None:
    """Touch NVRTC, and for arrays cuBLAS and cuSOLVER: a visible device does not mean they load."""
    with cupy.cuda.Device(device_index):
        cupy.cuda.runtime.memGetInfo()
        _compile(USUAL_INSTANCES[0], device_index)
        if has_arrays:
            square = cupy.asarray(np.eye(2))
            cupy.linalg.eigh(square @ square)[0].get()


class CupyBackend(Backend):
    name = "cupy"
    xp = xp

    def __init__(self, device_index: int) -> None:
        self.device = cupy.cuda.Device(device_index)
        self.label = f"cuda:{device_index}"

    @classmethod
    def load(cls, device: str | None, has_arrays: bool = True) -> Self:
        """Open the named GPU, or the current one; without arrays, only to launch kernels."""
        if problem := cupy_version_problem():
            raise BackendUnavailableError(problem)
        try:
            number = (device or "").partition(":")[2]
            index = int(number) if number else cupy.cuda.runtime.getDevice()
            _probe(index, os.getpid(), has_arrays)
        except Exception as error:  # each missing piece of CUDA raises a type of its own
            raise BackendUnavailableError(
                f"CuPy cannot use {device or 'a GPU'} ({error}). Check the NVIDIA driver and "
                f"install the CUDA libraries with: {INSTALL_CUPY}. Or pass "
                + named("backend", "numpy")
                + "."
            ) from error
        return cls(index)

    def _current(self) -> Any:
        return cupy.cuda.Device(self.device.id)

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        is_here = type(array) is cupy.ndarray and array.device.id == self.device.id
        if is_here and (dtype is None or array.dtype == dtype):
            return array
        if is_torch_array(array) and array.is_cuda:
            with cupy.cuda.Device(array.device.index):
                tensor = array
                array = cupy.from_dlpack(array.detach())
                if _torch_stream(tensor) != cupy.cuda.get_current_stream().ptr:
                    array = array.copy()  # or torch could reuse the memory while CuPy reads it
                    cupy.cuda.get_current_stream().synchronize()
        elif not is_cupy_array(array):
            array = to_host(array)
            if tuning.is_large_copy(array.nbytes):
                with self._current():
                    return staging.upload(self, array, dtype)
        with self._current():
            return cupy.asarray(array, dtype=dtype)

    def download(self, array: Array) -> np.ndarray:
        with self._current():
            return (
                staging.download(self, array) if tuning.is_large_copy(array.nbytes) else array.get()
            )

    def uploader(self) -> Callable[[np.ndarray], Array]:
        return staging.Uploader(self)

    def event(self) -> Any:
        return cupy.cuda.get_current_stream().record()

    @staticmethod
    def copy_lane(label: str, n_bytes: int) -> staging.Lane:
        index = int(label.partition(":")[2])
        with cupy.cuda.Device(index):
            stream = cupy.cuda.Stream(non_blocking=True)
            buffer = np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)

        def move(pinned: np.ndarray, array: Array, is_upload: bool, after: Any) -> None:
            with cupy.cuda.Device(index):
                stream.wait_event(after)
                if is_upload:
                    array.set(pinned, stream)
                else:
                    array.get(stream, out=pinned, blocking=False)
                stream.synchronize()

        return staging.Lane(buffer, move)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        return graphs.run_and_record(self, step)

    def record_untested(self, step: Callable[[], None]) -> Callable[[], None]:
        step()  # which also compiles its kernels
        allocate = cupy.cuda.get_allocator()
        own_stream = cupy.cuda.get_current_stream()
        kept = []

        def allocate_to_keep(n_bytes: int) -> Any:
            """Take memory for the stream that replays, and hold it for as long as the graph."""
            with own_stream:
                kept.append(allocate(n_bytes))
            return kept[-1]

        try:
            stream = cupy.cuda.Stream(non_blocking=True)
            with stream, cupy.cuda.using_allocator(allocate_to_keep):
                stream.begin_capture()
                try:
                    step()
                finally:
                    graph = stream.end_capture()
        except Exception as error:  # each library has its own way to refuse
            return graphs.unrecorded(step, error)
        return partial(_replay, graph, (kept, step))

    def contiguous(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else cupy.ascontiguousarray(array)

    # CuPy takes seconds to compile its own versions of these. Sums and extremes come compiled.

    def any(self, mask: Array) -> bool:
        return mask.size > 0 and bool(mask.view(cupy.uint8).max())

    def all(self, mask: Array) -> bool:
        return mask.size == 0 or bool(mask.view(cupy.uint8).min())

    def count(self, mask: Array, axis: int | None = None) -> Array:
        return self.asarray(mask, "int64").sum(axis=axis)

    def first_least(self, matrix: Array) -> Array:
        is_least = matrix == matrix.min(axis=1)[:, None]
        width = matrix.shape[1]
        return cupy.where(is_least, self.arange(0, width), width - 1).min(axis=1)

    def running_count(self, counts: Array) -> Array:
        return self.asarray(counts, "int64").cumsum()

    def argsmallest(self, matrix: Array, count: int) -> Array:
        return cupy.argpartition(matrix, count - 1, axis=1)[:, :count]

    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        least = self.full(size, np.inf)
        cupy.minimum.at(least, index, values)
        return least

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        try:
            return self.cuda_ops().sparse_product(matrix, block)
        except UnsoundKernelError:
            return self.sparse_matrix(matrix) @ block

    def sparse_matrix(self, matrix: Csr) -> Any:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)

    @contextmanager
    def activate(self) -> Iterator[None]:
        pool = _pool()  # whose methods act on the current device
        releasing = (
            self._releasing(pool.total_bytes, pool.free_all_blocks) if pool else nullcontext()
        )
        try:
            with (
                self._current(),
                releasing,
                cupyx.errstate(linalg="raise"),
                np.errstate(all="ignore"),
            ):
                yield
        except MemoryError as error:
            is_rmm = "bad_alloc" in str(error)
            if not (is_rmm or isinstance(error, cupy.cuda.memory.OutOfMemoryError)):
                raise
            raise MemoryError(
                f"{self.label} ran out of memory. Free some, use fewer rows, or pass "
                + named("backend", "numpy")
                + "."
            ) from error

    def cuda_ops(self) -> CudaOps:
        return CudaOps(self, Launcher(self, lambda array: array.data.ptr, stream=lambda: None))

    @property
    def has_tensor_cores(self) -> bool:
        """Whether the card has the instructions of ``pair_tiles.cu``."""
        return _compute_capability(self.device.id) >= 80

    def launch(
        self, instance: str, grid: tuple, block: tuple, shared_bytes: int, args: tuple, stream: Any
    ) -> None:
        """Start a kernel on another library's stream, or with None on CuPy's current one."""
        foreign = cupy.cuda.Stream.from_external
        with self._current(), nullcontext() if stream is None else foreign(_ForeignStream(stream)):
            kernel = _kernel(instance, self.device.id, shared_bytes)
            kernel(grid, block, args, shared_mem=shared_bytes)

    @property
    def narrowest_float(self) -> str:
        return "float32" if os.environ.get("CUPY_TF32", "0") == "0" else "float64"

    def _free_bytes(self) -> int:
        with self._current():
            free = cupy.cuda.runtime.memGetInfo()[0]
            if (pool := _pool()) is None:
                return free
            free = free + pool.free_bytes()
            limit = pool.get_limit()  # zero unless one is set
            return min(free, limit - pool.used_bytes()) if limit else free

    def has_room(self, n_bytes: float) -> bool:
        """Another allocator may hold room that the driver counts as taken, so it is asked."""
        if (is_free := super().has_room(n_bytes)) or _pool() is not None:
            return is_free
        with self._current(), suppress(MemoryError):
            if n_bytes <= min(self.plan.memory_limit, cupy.cuda.runtime.memGetInfo()[1]):
                self.empty(int(n_bytes), "uint8")
                return True
        return False


def _replay(graph: Any, kept: Any) -> None:
    graph.launch()


def _torch_stream(tensor: Array) -> int:
    import torch

    return torch.cuda.current_stream(tensor.device).cuda_stream
