"""``ufea info``: which backends work here, and why the others do not."""

import platform
import sys
from argparse import Namespace

from ..backends import BackendUnavailableError, load_backend, thread_count
from ..backends.cuda.self_tests import problems_by_kernel
from ..version import __version__

CHOICES = [("numpy", "cpu"), ("torch", "cpu"), ("cupy", "cuda"), ("torch", "cuda")]


def run(_: Namespace) -> int:
    """Return 1 if a GPU runs a kernel wrongly."""
    print(f"ufea-gpu {__version__}, Python {platform.python_version()}, {thread_count()} threads")
    has_failed = False
    for name, device in CHOICES:
        try:
            backend = load_backend(name, device)
        except BackendUnavailableError as error:
            print(f"{name} on {device}: unusable. {error}")
            continue
        version = sys.modules[name].__version__
        free = backend.free_memory() / 1e9
        print(f"{name} on {backend.label}: version {version}, {free:.1f} GB free")
        if device == "cuda":
            if (ops := backend.cuda_ops()) is None:
                print("  Without CuPy, slower portable versions run in place of the kernels.")
                continue
            if not ops.launcher.cupy.has_tensor_cores:
                print("  This card is older than sm_80, so its tiles are made by cuBLAS.")
            for op, problem in problems_by_kernel(ops).items():
                print(f"  {op}: {f'FAILED, {problem}' if problem else 'ok'}")
                has_failed |= problem is not None
    return int(has_failed)
