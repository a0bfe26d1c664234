"""What to install for a backend, in commands that work on this platform."""

import sys
import warnings
from functools import cache

OLDEST_CUPY = 14  # the first version with Stream.from_external
# The quotes are double, because Windows' command prompt accepts no others.
INSTALL_CUPY = f'pip install "cupy-cuda13x[ctk]>={OLDEST_CUPY}" (cupy-cuda12x for CUDA 12)'
# PyPI's torch for Windows is built without CUDA.
TORCH_INDEX = "--index-url https://download.pytorch.org/whl/cu130 (cu126 for CUDA 12)"
NO_CUDA_ON_MACOS = "macOS has no CUDA."


def how_to_install(library: str, device: str | None) -> str:
    """Return advice on installing ``library``, "cupy" or "torch", for use on ``device``."""
    if library == "cupy" and sys.platform == "darwin":
        return NO_CUDA_ON_MACOS
    if library == "cupy":
        return f"Install it with: {INSTALL_CUPY}"
    if sys.platform == "win32" and device != "cpu":
        return f"Install it with: pip install torch {TORCH_INDEX}"
    return "Install it with: pip install torch"


def how_to_reach_cuda(torch_cuda_version: str | None) -> str:
    """Return advice for when torch does not find the GPU that was asked for.

    ``torch_cuda_version`` is ``torch.version.cuda``, which is None in a build for the CPU only.
    """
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
    """Return a message if the imported CuPy is too old to launch the kernels, or else None."""
    version = getattr(sys.modules.get("cupy"), "__version__", None)
    if version is None:
        return None
    major = int(version.partition(".")[0])
    if major >= OLDEST_CUPY:
        return None
    return (
        f"ufea_gpu needs CuPy {OLDEST_CUPY} or later, not {version}. Upgrade CuPy with: "
        f"{INSTALL_CUPY}."
    )


def warn_if_cupy_is_old() -> None:
    """Warn, once in a process, if the CUDA kernels go unused because CuPy is too old."""
    problem = cupy_version_problem()
    if problem is not None:
        _warn_once(f"{problem} Until then, slower code runs in place of the CUDA kernels.")


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)
