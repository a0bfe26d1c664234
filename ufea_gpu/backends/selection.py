"""Which backend runs a job."""

from __future__ import annotations

import ctypes
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from array_api_compat import is_cupy_array, is_torch_array

from .base import Backend, BackendUnavailableError
from .numpy_backend import NumpyBackend

BACKEND_NAMES = ("numpy", "cupy", "torch")
HOST = NumpyBackend()
# About a third of a second on a laptop. An estimate: it has not been measured on a GPU.
GPU_FROM_FLOPS = 3e10

_INSTALL = {
    "cupy": "pip install 'cupy-cuda13x[ctk]' (cupy-cuda12x for CUDA 12)",
    "torch": "pip install torch",
}


def backend_of(array: Any) -> Backend:
    """Find where an array lives. Anything that is not of CuPy or torch is on the host."""
    if is_torch_array(array):
        from .torch_backend import TorchBackend

        return TorchBackend(array.device)
    if is_cupy_array(array):
        from .cupy_backend import CupyBackend

        return CupyBackend(array.device.id)
    return HOST


def load_backend(name: str, device: str | None = None) -> Backend:
    """Open a backend by name, or raise an error that says how to get it."""
    if name == "numpy":
        return HOST
    try:
        if name == "cupy":
            from .cupy_backend import CupyBackend

            return CupyBackend.load(device)
        from .torch_backend import TorchBackend

        return TorchBackend.load(device)
    except BackendUnavailableError:
        raise
    except (ImportError, OSError) as error:
        raise BackendUnavailableError(
            f"The {name} backend cannot be imported ({error}). Install it with: {_INSTALL[name]}"
        ) from error


def select_backend(name: str, device: Any, data: Any, flops: float = 0) -> Backend:
    """Apply a user's ``backend`` and ``device`` to a job of about so many operations."""
    device = _checked_device(name, device)
    home = backend_of(data)
    if home.on_gpu and device in (None, "cuda") and name != "numpy":
        device = home.label
    elif home.name == "torch" and device is None and name != "cupy":
        device = "cpu"  # which also serves devices with no float64, such as Apple's

    if name != "auto":
        return load_backend(name, device)
    if home.name == "torch":
        return load_backend("torch", device)
    if device is not None:
        return HOST if device == "cpu" else _any_gpu(device)
    if flops >= GPU_FROM_FLOPS and _has_cuda_driver():
        with suppress(BackendUnavailableError):
            return _any_gpu("cuda")
    return HOST


def _checked_device(name: str, device: Any) -> str | None:
    if name not in ("auto", *BACKEND_NAMES):
        raise ValueError(f"backend must be 'auto', 'numpy', 'cupy' or 'torch', not {name!r}.")
    if device is None:
        return None
    label = f"cuda:{device}" if isinstance(device, int) else str(device)
    if not re.fullmatch(r"cpu|cuda(:\d+)?", label):
        raise ValueError(f"device must be None, 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if name == ("cupy" if label == "cpu" else "numpy"):
        raise ValueError(f"backend={name!r} cannot run on device={device!r}. Change one of them.")
    return label


def _any_gpu(device: str) -> Backend:
    reasons = []
    for name in ("cupy", "torch"):
        try:
            return load_backend(name, device)
        except BackendUnavailableError as error:
            reasons.append(str(error))
    raise BackendUnavailableError(f"No backend can use device={device!r}. " + " ".join(reasons))


@cache
def _has_cuda_driver() -> bool:
    """Look for the driver itself, which spares a CPU machine seconds of imports."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
