"""The CuPy backend, which also compiles and launches the kernels, for itself and for torch."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import array_api_compat.cupy as xp
import cupy
import cupyx
import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from ..messages import named
from ..plan import tuning
from .base import Array, BackendUnavailableError, SparseArray, to_host
from .csr import Csr
from .cuda import graphs, staging
from .cuda.launch import (
    COMPILE_OPTIONS,
    USUAL_INSTANCES,
    FailedSelfTestError,
    Launcher,
    kernel_source,
)
from .cuda.ops import CudaOps
from .installation import INSTALL_CUPY, cupy_version_problem

TENSOR_CORE_CAPABILITY = 80  # sm_80 brought cp.async and mma.m16n8k16


class _ForeignStream(NamedTuple):
    """Another library's stream, in the CUDA stream protocol."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle  # the protocol's version comes first


@dataclass(frozen=True)
class _Replay:
    """Launches a CUDA graph, and keeps alive all the memory whose addresses it has recorded."""

    graph: cupy.cuda.Graph
    temporaries: list[cupy.cuda.MemoryPointer]
    step: Callable[[], None]  # whose closure holds the other arrays

    def __call__(self) -> None:
        self.graph.launch()


@cache
def _compile(instance: str, device_index: int) -> cupy.RawKernel:
    code = kernel_source(instance)
    module = cupy.RawModule(code=code, options=COMPILE_OPTIONS, name_expressions=[instance])
    with cupy.cuda.Device(device_index):
        return module.get_function(instance)


@cache
def _kernel(instance: str, device_index: int, shared_bytes: int) -> cupy.RawKernel:
    """Return a compiled kernel that may use ``shared_bytes`` of dynamic shared memory."""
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
    """Use NVRTC, and if ``has_arrays`` cuBLAS and cuSOLVER, since any of them may fail to load."""
    with cupy.cuda.Device(device_index):
        cupy.cuda.runtime.memGetInfo()
        _compile(USUAL_INSTANCES[0], device_index)
        if has_arrays:
            square = cupy.asarray(np.eye(2))
            cupy.linalg.eigh(square @ square)[0].get()


class CupyBackend(staging.StagingBackend):
    name = "cupy"
    xp = xp

    def __init__(self, device_index: int) -> None:
        self.device = cupy.cuda.Device(device_index)
        self.label = f"cuda:{device_index}"

    @classmethod
    def load(cls, device: str | None, has_arrays: bool = True) -> Self:
        """Open the named GPU, or the current one. Without ``has_arrays`` it only runs kernels."""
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

    def _made_current(self) -> cupy.cuda.Device:
        """Return a new context manager, not shared between threads, that selects this GPU."""
        return cupy.cuda.Device(self.device.id)

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        is_here = type(array) is cupy.ndarray and array.device.id == self.device.id
        if is_here and (dtype is None or array.dtype == dtype):
            return array
        if is_torch_array(array) and array.is_cuda:
            array = _from_torch(array)
        elif not is_cupy_array(array):
            array = to_host(array)
            if tuning.is_large_copy(array.nbytes):
                with self._made_current():
                    return staging.upload(self, array, dtype)
        with self._made_current():
            return cupy.asarray(array, dtype=dtype)

    def download(self, array: Array) -> np.ndarray:
        with self._made_current():
            if tuning.is_large_copy(array.nbytes):
                return staging.download(self, array)
            return array.get()

    def uploader(self) -> Callable[[np.ndarray], Array]:
        return staging.Uploader(self)

    def event(self) -> staging.Event:
        return cupy.cuda.get_current_stream().record()

    @staticmethod
    def new_lane(label: str, n_bytes: int) -> staging.Lane:
        index = int(label.partition(":")[2])
        with cupy.cuda.Device(index):
            stream = cupy.cuda.Stream(non_blocking=True)
            buffer = np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)

        def move(pinned: np.ndarray, array: Array, is_upload: bool, after: staging.Event) -> None:
            with cupy.cuda.Device(index):
                stream.wait_event(after)
                if is_upload:
                    array.set(pinned, stream)
                else:
                    array.get(stream, out=pinned, blocking=False)
                stream.synchronize()

        return staging.Lane(buffer=buffer, move=move)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        return graphs.run_and_record(self, step)

    def record_without_self_test(self, step: Callable[[], None]) -> Callable[[], None]:
        step()  # which also compiles its kernels
        allocate = cupy.cuda.get_allocator()
        replay_stream = cupy.cuda.get_current_stream()
        temporaries = []

        def allocate_to_keep(n_bytes: int) -> cupy.cuda.MemoryPointer:
            """Allocate for the stream that will replay, and keep the memory with the graph."""
            with replay_stream:
                temporaries.append(allocate(n_bytes))
            return temporaries[-1]

        try:
            stream = cupy.cuda.Stream(non_blocking=True)
            with stream, cupy.cuda.using_allocator(allocate_to_keep):
                stream.begin_capture()
                try:
                    step()
                finally:
                    graph = stream.end_capture()
        except Exception as error:  # a failed capture can raise any type
            return graphs.after_failed_recording(step, error)
        return _Replay(graph=graph, temporaries=temporaries, step=step)

    def contiguous(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else cupy.ascontiguousarray(array)

    # CuPy takes seconds to compile its own versions of the next five, while its sum, min and max
    # come precompiled.

    def any(self, mask: Array) -> bool:
        return mask.size > 0 and bool(mask.view(cupy.uint8).max())

    def all(self, mask: Array) -> bool:
        return mask.size == 0 or bool(mask.view(cupy.uint8).min())

    def count(self, mask: Array, axis: int | None = None) -> Array:
        return self.asarray(mask, "int64").sum(axis=axis)

    def row_argmin(self, matrix: Array) -> Array:
        is_least = matrix == matrix.min(axis=1)[:, None]
        width = matrix.shape[1]
        return cupy.where(is_least, self.arange(0, width), width - 1).min(axis=1)

    def cumulative_count(self, counts: Array) -> Array:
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
        except FailedSelfTestError:
            return self.sparse_matrix(matrix) @ block

    def sparse_matrix(self, matrix: Csr) -> SparseArray:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)

    @contextmanager
    def activate(self) -> Iterator[None]:
        pool = _pool()  # whose methods act on the current device
        releasing: AbstractContextManager = nullcontext()
        if pool:
            releasing = self._releasing(pool.total_bytes, pool.free_all_blocks)
        try:
            with (
                self._made_current(),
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
        launcher = Launcher(cupy=self, address=lambda array: array.data.ptr, stream=lambda: None)
        return CudaOps(self, launcher)

    @property
    def has_tensor_cores(self) -> bool:
        """Whether the card has the instructions of ``pair_tiles.cu``."""
        return _compute_capability(self.device.id) >= TENSOR_CORE_CAPABILITY

    def launch(
        self, instance: str, grid: tuple, block: tuple, shared_bytes: int, args: tuple, stream: Any
    ) -> None:
        """Start a kernel on another library's stream, or with None on CuPy's current one."""
        with self._made_current(), _using_stream(stream):
            kernel = _kernel(instance, self.device.id, shared_bytes)
            kernel(grid, block, args, shared_mem=shared_bytes)

    @property
    def narrowest_float(self) -> str:
        return "float32" if os.environ.get("CUPY_TF32", "0") == "0" else "float64"

    def _free_bytes(self) -> int:
        with self._made_current():
            free = cupy.cuda.runtime.memGetInfo()[0]
            pool = _pool()
            if pool is None:
                return free
            free += pool.free_bytes()
            limit = pool.get_limit()  # zero unless one is set
            return min(free, limit - pool.used_bytes()) if limit else free

    def has_room(self, n_bytes: float) -> bool:
        if super().has_room(n_bytes):
            return True
        if _pool() is not None:
            return False
        # Another allocator may have room that the driver counts as taken, so try to allocate.
        with self._made_current(), suppress(MemoryError):
            if n_bytes <= min(self.plan.memory_limit, cupy.cuda.runtime.memGetInfo()[1]):
                self.empty(int(n_bytes), "uint8")
                return True
        return False


def _using_stream(handle: int | None) -> AbstractContextManager:
    """Make another library's stream current in CuPy. With None, keep CuPy's own."""
    if handle is None:
        return nullcontext()
    return cupy.cuda.Stream.from_external(_ForeignStream(handle))


def _from_torch(tensor: Array) -> Array:
    """View a CUDA tensor as a CuPy array, or copy it if the two libraries' streams differ."""
    import torch

    with cupy.cuda.Device(tensor.device.index):
        array = cupy.from_dlpack(tensor.detach())
        stream = cupy.cuda.get_current_stream()
        if torch.cuda.current_stream(tensor.device).cuda_stream != stream.ptr:
            array = array.copy()  # or torch could reuse the memory while CuPy reads it
            stream.synchronize()
    return array
