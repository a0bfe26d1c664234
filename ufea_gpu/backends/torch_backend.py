"""The torch backend, on the CPU or on CUDA."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Self

import array_api_compat.torch as xp
import numpy as np
import torch
from array_api_compat import is_cupy_array

from ..messages import named
from ..plan import costs, tuning
from .base import Array, BackendUnavailableError, SparseArray, plain_interrupts, to_host
from .csr import Csr
from .cuda import graphs, staging
from .cuda.launch import Launcher
from .cuda.ops import CudaOps
from .installation import how_to_reach_cuda, warn_if_cupy_is_old

# For each device, the bytes in the memory pools of CUDA graphs. Each graph has a pool of its own,
# which outlives it until torch's cache is emptied.
_graph_bytes: Counter[str] = Counter()


@cache
def _probe(device: str, process_id: int) -> None:
    """Run a kernel, since torch lists a GPU even if its driver or architecture is too old.

    CUDA in a forked child also fails only when it is used, so each process probes for itself.
    """
    float(torch.ones(1, device=device).sum())


@cache
def _recording_stream(device: str, process_id: int, thread_id: int) -> torch.cuda.Stream:
    """Return a thread's one stream for recording: cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)


class TorchBackend(staging.StagingBackend):
    name = "torch"
    xp = xp

    def __init__(self, device: str | torch.device) -> None:
        self.device = torch.device(device)
        if self.device.type == "cuda" and self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.label = "cpu" if self.device.type == "cpu" else str(self.device)

    @classmethod
    def load(cls, device: str | None) -> Self:
        """Open the named device; with none named, a GPU if torch has one."""
        if not device:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
            raise BackendUnavailableError(
                f"torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices, so it "
                f"cannot use device={device!r}. {how_to_reach_cuda(torch.version.cuda)} "
                "To use the CPU, pass " + named("device", "cpu") + "."
            )
        try:
            _probe(device, os.getpid())
            return cls(device)
        except Exception as error:  # not all of its failures to start are RuntimeErrors
            raise BackendUnavailableError(
                f"torch cannot use device={device!r} ({error}). Check the NVIDIA driver, or pass "
                + named("device", "cpu")
                + "."
            ) from error

    def asarray(self, array: Array, dtype: str | None = None) -> Array:
        if isinstance(array, torch.Tensor) and not array.requires_grad:
            has_dtype = dtype is None or array.dtype == getattr(torch, dtype)
            if has_dtype and array.device == self.device:
                return array

        if is_cupy_array(array) and self.on_gpu:
            array = _from_cupy(array)
        elif not isinstance(array, torch.Tensor):
            host = to_host(array)
            if self.on_gpu and tuning.is_large_copy(host.nbytes):
                return staging.upload(self, host, dtype)
            array = _from_numpy(host)
        return array.detach().to(self.device, getattr(torch, dtype) if dtype else None)

    def download(self, array: Array) -> np.ndarray:
        is_large = self.on_gpu and tuning.is_large_copy(array.nbytes)
        return staging.download(self, array) if is_large else to_host(array)

    def uploader(self) -> Callable[[np.ndarray], Array]:
        return staging.Uploader(self) if self.on_gpu else self.asarray

    def event(self) -> staging.Event:
        return torch.cuda.current_stream(self.device).record_event()

    @staticmethod
    def new_lane(label: str, n_bytes: int) -> staging.Lane:
        stream = torch.cuda.Stream(label)
        buffer = torch.empty(n_bytes, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

        def move(pinned: np.ndarray, array: Array, is_upload: bool, after: staging.Event) -> None:
            # Only in inference mode can every tensor be written, including those made in it.
            with torch.cuda.stream(stream), torch.inference_mode():
                stream.wait_event(after)
                if is_upload:
                    array.copy_(torch.from_numpy(pinned), non_blocking=True)
                else:
                    torch.from_numpy(pinned).copy_(array, non_blocking=True)
                stream.synchronize()

        return staging.Lane(buffer=buffer, move=move)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        return graphs.run_and_record(self, step) if self.on_gpu else super().run_and_record(step)

    def record_without_self_test(self, step: Callable[[], None]) -> Callable[[], None]:
        if not self.on_gpu:
            return super().record_without_self_test(step)

        replay_stream = torch.cuda.current_stream(self.device)
        graph = torch.cuda.CUDAGraph()
        stream = _recording_stream(self.label, os.getpid(), threading.get_ident())
        stream.wait_stream(replay_stream)
        with torch.cuda.stream(stream):
            step()  # a warm-up on this stream, which autograd and cuBLAS need before a capture
            replay_stream.wait_stream(stream)
            if _graph_bytes[self.label] >= costs.RELEASE_FROM_BYTES:
                torch.cuda.empty_cache()
                _graph_bytes[self.label] = 0

            before = self._pooled_bytes()
            try:
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    step()
                finally:
                    graph.capture_end()
            except Exception as error:  # a failed capture can raise any type
                return graphs.after_failed_recording(step, error)
        _graph_bytes[self.label] += self._pooled_bytes() - before
        return graph.replay

    def contiguous(self, array: Array) -> Array:
        return array.contiguous()

    def is_contiguous(self, array: Array) -> bool:
        return array.is_contiguous()

    def at_least(self, values: Array, floor: float) -> Array:
        return values.clamp(min=floor)

    def argsmallest(self, matrix: Array, count: int) -> Array:
        return torch.topk(matrix, count, dim=1, largest=False, sorted=False).indices

    def scatter_min(self, index: Array, values: Array, size: int) -> Array:
        return self.full(size, np.inf).scatter_reduce_(0, index, values, "amin")

    def sparse_product(self, matrix: Csr, block: Array) -> Array:
        # A weighted embedding bag is a CSR product, and unlike cuSPARSE's it is reproducible.
        starts = matrix.indptr[:-1]
        weights = matrix.data
        return torch.nn.functional.embedding_bag(
            matrix.columns, block.contiguous(), starts, mode="sum", per_sample_weights=weights
        )

    def sparse_matrix(self, matrix: Csr) -> SparseArray:
        cells = torch.stack([matrix.rows, matrix.columns])
        tensor = torch.sparse_coo_tensor(cells, matrix.data, matrix.shape, check_invariants=False)
        return tensor.coalesce()

    @contextmanager
    def activate(self) -> Iterator[None]:
        releasing: AbstractContextManager = nullcontext()
        if self.on_gpu:
            releasing = self._releasing(self._pooled_bytes, torch.cuda.empty_cache)
        no_autocast = torch.autocast(self.device.type, enabled=False)
        try:
            with releasing, no_autocast, np.errstate(all="ignore"), plain_interrupts():
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"{self.label} ran out of memory. Free some, use fewer rows, or pass "
                + named("device", "cpu")
                + "."
            ) from error
        except RuntimeError as error:
            if "DefaultCPUAllocator" not in str(error):  # its failure has no type of its own
                raise
            raise MemoryError("cpu ran out of memory. Free some, or use fewer rows.") from error

    def _pooled_bytes(self) -> int:
        return self._pool_statistic("reserved_bytes")

    def _pool_statistic(self, name: str) -> int:
        """Read one of the allocator's statistics. ``memory_reserved`` would sort them all first."""
        statistics = torch.cuda.memory_stats_as_nested_dict(self.device)
        return statistics[name]["all"]["current"] if statistics else 0

    def cuda_ops(self) -> CudaOps | None:
        """Launch the kernels on torch's memory and stream, if CuPy is there to do it."""
        try:
            from .cupy_backend import CupyBackend

            cupy_backend = CupyBackend.load(self.label, has_arrays=False)
        except (ImportError, OSError):
            warn_if_cupy_is_old()
            return None

        launcher = Launcher(
            cupy=cupy_backend,
            address=lambda tensor: tensor.data_ptr(),
            stream=lambda: torch.cuda.current_stream(self.device).cuda_stream,
        )
        return CudaOps(self, launcher)

    @property
    def narrowest_float(self) -> str:
        library = torch.backends.cuda if self.on_gpu else torch.backends.mkldnn
        return "float32" if library.matmul.fp32_precision in ("none", "ieee") else "float64"

    def _free_bytes(self) -> int:
        if not self.on_gpu:
            return super()._free_bytes()
        used = self._pool_statistic("allocated_bytes")
        free, total = torch.cuda.mem_get_info(self.device)
        allowed = int(total * torch.cuda.get_per_process_memory_fraction(self.device))
        return min(free + self._pooled_bytes(), allowed) - used


def _from_numpy(host: np.ndarray) -> Array:
    """View an array as a tensor. Copy it unless it is row-major, writable and in native order."""
    host = np.require(host, host.dtype.newbyteorder("="), requirements=["C", "W"])
    if min(host.strides, default=0) < 0:  # possible on an axis of length 1, and refused by torch
        host = host.copy()
    return torch.from_numpy(host)


def _from_cupy(array: Array) -> Array:
    """View a CuPy array as a tensor, or copy it if the two libraries' streams differ."""
    import cupy

    with array.device:  # CuPy orders the hand-over on the current device's stream
        tensor = torch.from_dlpack(array if array.flags.c_contiguous else array.copy())
        stream = torch.cuda.current_stream(tensor.device)
        if stream.cuda_stream != cupy.cuda.get_current_stream().ptr:
            tensor = tensor.clone()  # or CuPy could reuse the memory while torch reads it
            stream.synchronize()
    return tensor
