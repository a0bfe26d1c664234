"""Before its first launch on a GPU, each kernel must give the CPU's result on a small input."""

import copy
import os
import threading
import warnings
from typing import Any

import numpy as np

from ...plan import Budget
from ..base import to_host
from ..numpy_backend import NumpyBackend
from ..ops import Ops
from .launch import INSTANCES
from .samples import SAMPLES

RECORDING = "recorded steps"  # as a CUDA graph, which is proven as a kernel is

# What is wrong with an instance in a process, for a library on a device; None if nothing is.
VERDICTS: dict[tuple[str, str, str, int], str | None] = {}
_lock = threading.RLock()
_local = threading.local()


def is_under_way() -> bool:
    return bool(getattr(_local, "instances", ()))


def problem_with(ops: Any, instance: str) -> str | None:
    """Say what is wrong with a kernel, and warn of that when it is first found."""
    key = instance, ops.backend.name, ops.backend.label, os.getpid()
    if key in VERDICTS:
        return VERDICTS[key]
    with _lock:
        outer = getattr(_local, "instances", ())
        if instance in outer or key in VERDICTS:
            return VERDICTS.get(key)
        _local.instances = (*outer, instance)
        try:
            problem = VERDICTS[key] = compare(_under_default_plan(ops), instance)
        finally:
            _local.instances = outer
    if problem:
        warnings.warn(
            f"Slower portable code runs in place of {instance} on {ops.backend.label}: {problem}. "
            "Please report this, with the output of `ufea info`.",
            RuntimeWarning,
            stacklevel=2,
        )
    return problem


def problems_by_kernel(ops: Any) -> dict[str, str | None]:
    """Prove every kernel that this GPU can run, and give the first problem with each."""
    problems: dict[str, str | None] = {}
    with ops.backend.activate(), warnings.catch_warnings(action="ignore"):
        for instance in (*INSTANCES, RECORDING):
            name = instance.partition("<")[0]
            if ops.launcher.cupy.has_tensor_cores or name not in ("pair_tiles", "to_halves"):
                problems[name] = problems.get(name) or problem_with(ops, instance)
    return problems


def compare(ops: Ops, instance: str) -> str | None:
    """Run an instance's sample with these ops, and with the portable ones on the CPU."""
    name, _, arguments = instance.rstrip(">").partition("<")
    variant = arguments.split(", ") if arguments else []
    expected = SAMPLES[name](Ops(NumpyBackend()), *variant)
    try:
        found = to_host(SAMPLES[name](ops, *variant))
    except Exception as error:  # whatever a broken installation raises is the finding
        if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
            raise  # which is no fault of the kernel
        return f"{type(error).__name__}: {error}"
    is_narrow = "float" in variant or name in ("pair_tiles", "to_halves")
    tolerance = (1e-5 if is_narrow else 1e-11) * np.abs(expected[np.isfinite(expected)]).max()
    agrees = found.shape == expected.shape and np.allclose(found, expected, 0, tolerance)
    return None if agrees else "its result differs from the CPU's"


def _under_default_plan(ops: Any) -> Any:
    """Give the same ops without the job's limits, which could keep a kernel from its launch."""
    backend = copy.copy(ops.backend)
    backend.budget = Budget(on_gpu=True)
    return type(ops)(backend, ops.launcher)
