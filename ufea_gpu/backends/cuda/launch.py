"""Which kernels there are, and how one is launched on CuPy's arrays or torch's tensors."""

from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base import Array, dtype_name

C_TYPES = {"float64": "double", "float32": "float"}
ENDINGS = ("MINIMA", "FILTER", "IDENTITY", "EXPM1", "TANH", "POWER")
_FLOATS, _FLAGS = C_TYPES.values(), ("false", "true")
# Nothing else can be launched, so the tests that compile these compile everything.
INSTANCES = (
    *("isotonic", "matmul", "orthonormalizer", "pair_gradient", "pair_lengths", "polar"),
    "sort_ties",
    *(
        f"{name}<{T}>"
        for name in ("column_moments", "keep_smallest", "relax", "to_halves", "transpose")
        for T in _FLOATS
    ),
    *(f"csr_matmul<{each}>" for each in (1, 2)),
    *(f"difference_sums<{rows}, {power}>" for rows in _FLOATS for power in (1, 2)),
    *(f"pair_tiles<{ending}>" for ending in ENDINGS),
    *(f"refine_distances<{tile}, {rows}>" for tile in _FLOATS for rows in _FLOATS),
    *(f"stress_step<{targets}, {weighted}>" for targets in _FLOATS for weighted in _FLAGS),
    *(f"triangle_pass<{T}, {use}>" for T in _FLOATS for use in ("Product", "Stress")),
)
COMPILE_OPTIONS = ("--std=c++17",)  # CuPy adds -ftz=true: float32 subnormals count as zero
THREADS = 128
WARP = 32
PACK_BYTES = 16  # the most that a thread loads at once


class UnsoundKernelError(RuntimeError):
    """A kernel failed its proof on this GPU, so it is not launched."""


def kernel_source(instance: str) -> str:
    """Read the source of a kernel such as ``keep_smallest<float>``."""
    package, name = Path(__file__).parents[2], f"{instance.partition('<')[0]}.cu"
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"
    common, own = ((folder / file).read_text(encoding="utf-8") for file in ("common.cuh", name))
    return f'{common}#line 1 "{name}"\n{own}'


def c_type(array: Array) -> str:
    return C_TYPES.get(dtype_name(array), dtype_name(array))


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


class Launcher(NamedTuple):
    """A CuPy backend, which launches; and how to find an array's memory and the current stream."""

    cupy: Any
    address: Callable[[Array], int]
    stream: Callable[[], int | None]

    def __call__(
        self,
        instance: str,
        n_threads: int,
        *args: Any,
        block: int = THREADS,
        layers: int = 1,
        shared_bytes: int = 0,
    ) -> None:
        """Launch on row-major arrays, Python ints as long long and floats as double."""
        if n_threads and layers:
            shape = (ceil(n_threads / block), layers), (block,), shared_bytes
            self.cupy.launch(instance, *shape, tuple(map(self._pack, args)), self.stream())

    def _pack(self, arg: Any) -> np.generic:
        if isinstance(arg, int | np.integer):
            return np.int64(arg)
        if isinstance(arg, float):
            return np.float64(arg)
        return np.uint64(0 if arg is None else self.address(arg))
