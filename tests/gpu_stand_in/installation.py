"""Builds the stand-in's modules, and swaps them with the real ones for a while."""

import sys
from contextlib import contextmanager, nullcontext
from functools import cache
from types import ModuleType
from unittest import mock

import cupy
import cupyx.scipy.sparse
import numpy as np
from array_api_compat.common import _helpers

from ufea_gpu.backends import selection, torch_backend
from ufea_gpu.backends.cuda import self_tests, staging

from . import torch_cuda
from .arrays import ndarray
from .functions import HOST_LINALG, mirror
from .graphs import Stream
from .machine import N_DEVICES, Device, current, machine
from .raw_module import RawModule
from .sparse import csr_matrix

# These keep whichever CuPy they first imported, so each CuPy needs copies of its own.
DEPENDANTS = ("array_api_compat.cupy", "ufea_gpu.backends.cupy_backend")


def _module(real, members):
    if missing := [name for name in members if not hasattr(real, name)]:
        raise AttributeError(f"{real.__name__} has no {missing}")
    module = ModuleType(real.__name__)
    vars(module).update(members, __path__=[], __spec__=real.__spec__)
    return module


def _mirrored(real, host_members):
    """Mirror a module's functions, and share the types and constants that are NumPy's own."""
    members = {}
    for name, value in vars(real).items():
        if name.startswith("_") or isinstance(value, ModuleType):
            continue
        if value is host_members.get(name) or not callable(value):
            members[name] = value
        elif not isinstance(value, type):
            members[name] = mirror(name, value, host_members.get(name))
    return members


def _pinned(n_bytes):
    machine.pinned_bytes += n_bytes
    return bytearray(n_bytes)


@cache
def _stand_in_modules():
    runtime = {
        "CUDARuntimeError": cupy.cuda.runtime.CUDARuntimeError,
        "getDevice": lambda: current.device,
        "getDeviceCount": lambda: N_DEVICES,
        "memGetInfo": lambda: (machine.driver_free_bytes(), machine.free_bytes),
    }
    memory = {"OutOfMemoryError": cupy.cuda.memory.OutOfMemoryError}
    in_cuda = {
        "device": _module(cupy.cuda.device, {"Device": Device}),
        "memory": _module(cupy.cuda.memory, memory),
        "runtime": _module(cupy.cuda.runtime, runtime),
    }
    cuda_members = {
        "Device": Device,
        "Stream": Stream,
        "alloc_pinned_memory": _pinned,
        "get_allocator": lambda: machine.allocator,
        "get_current_stream": lambda: Stream(current.stream),
        "using_allocator": nullcontext,
    }
    in_cupy = {
        "cuda": _module(cupy.cuda, {**in_cuda, **cuda_members}),
        "fft": _module(cupy.fft, _mirrored(cupy.fft, vars(np.fft))),
        "linalg": _module(cupy.linalg, _mirrored(cupy.linalg, HOST_LINALG)),
    }
    own = {
        "RawModule": RawModule,
        "__version__": cupy.__version__,
        "get_default_memory_pool": lambda: machine.pool,
        "is_available": lambda: True,
        "ndarray": ndarray,
    }
    top = _module(cupy, {**_mirrored(cupy, vars(np)), **in_cupy, **own})
    sparse = _module(cupyx.scipy.sparse, {"csr_matrix": csr_matrix})
    return {
        module.__name__: module for module in (top, sparse, *in_cupy.values(), *in_cuda.values())
    }


def _swap_in(modules):
    """Put these modules in place of CuPy and its dependants; return those that were there."""
    names = [name for name in sys.modules if name in modules or name.startswith(DEPENDANTS)]
    removed = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    for name in DEPENDANTS:
        parent, _, child = name.rpartition(".")
        vars(sys.modules[parent]).pop(child, None)
        if name in modules:
            setattr(sys.modules[parent], child, modules[name])
    _clear_caches(_helpers)  # which remember what counts as a CuPy array
    return removed


def _clear_caches(*modules):
    for module in modules:
        for value in vars(module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()


class _AllSound:
    def __contains__(self, key):
        return True

    def __getitem__(self, key):
        return None


@contextmanager
def installed():
    """Make ``import cupy`` give the stand-in, give torch a GPU, and yield the new machine.

    Kernels count as tested, so that no self-test is counted or hides a bug.
    """
    _clear_caches(staging, torch_backend)
    modules = _stand_in_modules()
    if sys.modules["cupy"] is modules["cupy"]:
        raise RuntimeError("The stand-in is already installed.")
    machine.restart()
    if backend_module := modules.get(DEPENDANTS[1]):
        _clear_caches(backend_module)
    real = _swap_in(modules)
    try:
        with (
            mock.patch.object(selection, "_has_cuda_driver", return_value=True),
            mock.patch.object(self_tests, "VERDICTS", _AllSound()),
            torch_cuda.installed(),
        ):
            yield machine
    finally:
        _clear_caches(staging, torch_backend)
        modules.update(_swap_in(real))
