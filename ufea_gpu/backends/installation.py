"""What to install for a backend, in commands that work on this platform."""

import sys
import warnings
from functools import cache

OLDEST_CUPY = 14  # which brought Stream.from_external
# Windows' command prompt knows only double quotes.
INSTALL_CUPY = f'pip install "cupy-cuda13x[ctk]>={OLDEST_CUPY}" (cupy-cuda12x for CUDA 12)'
# PyPI's torch for Windows is built without CUDA.
TORCH_INDEX = "--index-url https://download.pytorch.org/whl/cu130 (cu126 for CUDA 12)"
NO_CUDA_ON_MACOS = "macOS has no CUDA."


def how_to_install(library: str, device: str | None) -> str:
    """Advise on a library that cannot be imported."""
    if library == "cupy":
        return NO_CUDA_ON_MACOS if sys.platform == "darwin" else f"Install it with: {INSTALL_CUPY}"
    if sys.platform == "win32" and device != "cpu":
        return f"Install it with: pip install torch {TORCH_INDEX}"
    return "Install it with: pip install torch"


def how_to_reach_cuda(torch_cuda_version: str | None) -> str:
    """Advise on a torch that finds no such GPU. A build for the CPU has no CUDA version."""
    if sys.platform == "darwin":
        return NO_CUDA_ON_MACOS
    if torch_cuda_version:
        return (
            f"Check the device's number, and that the NVIDIA driver has CUDA {torch_cuda_version}."
        )
    command = "pip install --force-reinstall torch"
    if sys.platform == "win32":
        command += f" {TORCH_INDEX}"
    return f"This build has no CUDA. Replace it with: {command}."


def cupy_version_problem() -> str | None:
    """Say so if a CuPy has been imported that is too old to launch the kernels."""
    version = getattr(sys.modules.get("cupy"), "__version__", None)
    if version is None or int(version.partition(".")[0]) >= OLDEST_CUPY:
        return None
    return (
        f"ufea_gpu needs CuPy {OLDEST_CUPY} or later, not {version}. Upgrade CuPy with: "
        f"{INSTALL_CUPY}."
    )


def warn_if_cupy_is_old() -> None:
    """Explain, once in a process, why a job goes on without CuPy."""
    if problem := cupy_version_problem():
        _warn_once(f"{problem} Until then, slower code runs in place of the CUDA kernels.")


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)
