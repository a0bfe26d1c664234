"""torch on the CPU or on CUDA."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from operator import methodcaller
from typing import Any, Self

import array_api_compat.torch as xp
import numpy as np
import torch
from array_api_compat import is_cupy_array

from ..messages import named
from ..plan import costs, tuning
from .base import Array, Backend, BackendUnavailableError, plain_interrupts, to_host
from .csr import Csr
from .cuda import graphs, staging
from .cuda.launch import Launcher
from .cuda.ops import CudaOps
from .installation import how_to_reach_cuda, warn_if_cupy_is_old

# By device. Each graph has a pool of its own, which outlives it until the cache is emptied.
_graph_bytes: Counter[str] = Counter()


@cache
def _probe(device: str, process_id: int) -> None:
    """Run a kernel: an old driver or card is counted, and fails only when it is used.

    So does CUDA in a forked child, which is why each process probes for itself.
    """
    float(torch.ones(1, device=device).sum())


@cache
def _recording_stream(device: str, process_id: int, thread_id: int) -> Any:
    """Keep to one, since cuBLAS holds a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


class TorchBackend(Backend):
    name = "torch"
    xp = xp

    def __init__(self, device: Any) -> None:
        self.device = torch.device(device)
        if self.device.type == "cuda" and self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.label = "cpu" if self.device.type == "cpu" else str(self.device)

    @classmethod
    def load(cls, device: str | None) -> Self:
        """Open the named device; with none named, a GPU if torch has one."""
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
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
            is_of_type = dtype is None or array.dtype == getattr(torch, dtype)
            if is_of_type and array.device == self.device:
                return array
        if is_cupy_array(array) and self.on_gpu:
            array = self._from_cupy(array)
        elif not isinstance(array, torch.Tensor):
            host = to_host(array)
            if self.on_gpu and tuning.is_large_copy(host.nbytes):
                return staging.upload(self, host, dtype)
            # Tensors cannot be read-only, strided backwards, or in another byte order.
            host = np.require(host, host.dtype.newbyteorder("="), requirements=["C", "W"])
            array = torch.from_numpy(host.copy() if min(host.strides, default=0) < 0 else host)
        return array.detach().to(self.device, dtype and getattr(torch, dtype))

    def _from_cupy(self, array: Array) -> Array:
        import cupy

        with array.device:  # CuPy orders the hand-over on the current device's stream
            tensor = torch.from_dlpack(array if array.flags.c_contiguous else array.copy())
            stream = torch.cuda.current_stream(tensor.device)
            if stream.cuda_stream != cupy.cuda.get_current_stream().ptr:
                tensor = tensor.clone()  # or CuPy could reuse the memory while torch reads it
                stream.synchronize()
        return tensor

    def download(self, array: Array) -> np.ndarray:
        is_large = self.on_gpu and tuning.is_large_copy(array.nbytes)
        return staging.download(self, array) if is_large else to_host(array)

    def uploader(self) -> Callable[[np.ndarray], Array]:
        return staging.Uploader(self) if self.on_gpu else self.asarray

    def event(self) -> Any:
        return torch.cuda.current_stream(self.device).record_event()

    @staticmethod
    def copy_lane(label: str, n_bytes: int) -> staging.Lane:
        stream = torch.cuda.Stream(label)
        buffer = torch.empty(n_bytes, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

        def move(pinned: np.ndarray, array: Array, is_upload: bool, after: Any) -> None:
            with torch.cuda.stream(stream), torch.inference_mode():  # which may write any tensor
                stream.wait_event(after)
                ends = array, torch.from_numpy(pinned)
                target, source = ends if is_upload else ends[::-1]
                target.copy_(source, non_blocking=True)
                stream.synchronize()

        return staging.Lane(buffer, move)

    def run_and_record(self, step: Callable[[], None]) -> Callable[[], None]:
        return graphs.run_and_record(self, step) if self.on_gpu else super().run_and_record(step)

    def record_untested(self, step: Callable[[], None]) -> Callable[[], None]:
        if not self.on_gpu:
            return super().record_untested(step)
        own = torch.cuda.current_stream(self.device)
        graph = torch.cuda.CUDAGraph()
        stream = _recording_stream(self.label, os.getpid(), threading.get_ident())
        stream.wait_stream(own)
        with torch.cuda.stream(stream):
            step()  # here, so that autograd and cuBLAS have met this stream
            own.wait_stream(stream)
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
            except Exception as error:  # each library has its own way to refuse
                return graphs.unrecorded(step, error)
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
        # A weighted bag of rows is a CSR product, and unlike cuSPARSE's it repeats exactly.
        starts = matrix.indptr[:-1]
        weights = matrix.data
        return torch.nn.functional.embedding_bag(
            matrix.columns, block.contiguous(), starts, mode="sum", per_sample_weights=weights
        )

    def sparse_matrix(self, matrix: Csr) -> Any:
        cells = torch.stack([matrix.rows, matrix.columns])
        tensor = torch.sparse_coo_tensor(cells, matrix.data, matrix.shape, check_invariants=False)
        return tensor.coalesce()

    @contextmanager
    def activate(self) -> Iterator[None]:
        pool = self._releasing(self._pooled_bytes, torch.cuda.empty_cache)
        exact = torch.autocast(self.device.type, enabled=False)
        quiet = np.errstate(all="ignore")
        try:
            with pool if self.on_gpu else nullcontext(), exact, quiet, plain_interrupts():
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
        """Read one figure. ``memory_reserved`` would flatten and sort them all, on every call."""
        statistics = torch.cuda.memory_stats_as_nested_dict(self.device)
        return statistics[name]["all"]["current"] if statistics else 0

    def cuda_ops(self) -> CudaOps | None:
        """Launch the kernels on torch's memory and stream, if CuPy is there to do it."""
        try:
            from .cupy_backend import CupyBackend

            launcher = CupyBackend.load(self.label, has_arrays=False)
        except (ImportError, OSError):
            warn_if_cupy_is_old()
            return None
        stream = partial(torch.cuda.current_stream, self.device)
        return CudaOps(
            self, Launcher(launcher, methodcaller("data_ptr"), lambda: stream().cuda_stream)
        )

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
