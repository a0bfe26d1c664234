"""What a test needs from the machine. In CI, only a GPU may be missing."""

import importlib
import os
import shutil
from functools import cache

import pytest

from ufea_gpu.backends.selection import _has_cuda_driver


def require(is_present, what):
    """Skip the test if something is missing, or in CI fail it."""
    if is_present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}.", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def require_module(name):
    """Import a module that the tests can do without, except in CI."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return require(False, f"{name} ({error})")


def require_stand_in():
    """Import the stand-in for a GPU, which checks calls against CuPy and builds with g++."""
    require_module("cupy")
    require_module("torch")
    require(shutil.which("g++"), "g++")
    return importlib.import_module("tests.gpu_stand_in")


@cache
def gpu_problem(library):
    """Say why "cupy" or "torch" cannot compute on a real GPU, or return None if it can."""
    if not _has_cuda_driver():
        return "there is no CUDA driver"
    try:
        module = importlib.import_module(library)
        square = module.eye(2, device="cuda") if library == "torch" else module.eye(2)
        float(module.linalg.eigh(square @ square + 1)[0][0])
    except Exception as error:  # each missing piece of CUDA raises a type of its own
        return f"{library} fails on the GPU ({error})"
    return None
