"""Which kernels there are, and how one is launched on CuPy's arrays or torch's tensors."""

import re
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base import Array, dtype_name

C_TYPES = {"float64": "double", "float32": "float"}
ENDINGS = ("MINIMA", "FILTER", "IDENTITY", "EXPM1", "TANH", "POWER")
_FLOATS = C_TYPES.values()
_PLAIN = (
    *("certify_neighbors", "isotonic", "lanczos_step", "lbfgs_move", "lbfgs_products"),
    *("lipschitz_projection", "noise", "ordinal_strengths", "orthonormalizer", "pair_gradient"),
    *("pair_lengths", "place_points", "pool_tiles", "repeat_levels", "row_limits", "shortlist"),
    *("cell_keys", "sort_ties", "union_find"),
)
_OF_ONE_FLOAT = (
    *("column_summary", "keep_smallest", "pack_vectors", "relax", "scaled_square", "seed_paths"),
    *("start_paths", "stress_step", "sum_parts", "to_halves", "transpose"),
)
_OF_TWO_FLOATS = ("augment_rows", "reconstruction_weights", "refine_distances")
# Nothing else can be launched, so the tests that compile these compile everything.
INSTANCES = (
    *_PLAIN,
    *(f"{name}<{T}>" for name in _OF_ONE_FLOAT for T in _FLOATS),
    *(f"{name}<{T}, {U}>" for name in _OF_TWO_FLOATS for T in _FLOATS for U in _FLOATS),
    *(f"csr_matmul<{each}>" for each in (1, 2)),
    *(f"difference_sums<{rows}, {power}>" for rows in _FLOATS for power in (1, 2)),
    *(f"pair_tiles<{ending}>" for ending in ENDINGS),
    *(f"triangle_pass<{T}, {use}>" for T in _FLOATS for use in ("Product", "Stress")),
)
# What fits of many float32 rows launch, the most needed first.
USUAL_INSTANCES = (
    *("column_summary<double>", "column_summary<float>", "noise", "to_halves<float>"),
    *("pair_tiles<MINIMA>", "pair_tiles<FILTER>", "row_limits", "shortlist"),
    *("difference_sums<float, 2>", "certify_neighbors", "union_find", "orthonormalizer"),
    *("pack_vectors<float>", "triangle_pass<float, Product>", "sum_parts<float>"),
    *("csr_matmul<1>", "csr_matmul<2>", "lanczos_step"),
    *("pair_tiles<EXPM1>", "pair_tiles<IDENTITY>"),
)
COMPILE_OPTIONS = ("--std=c++17",)  # CuPy adds -ftz=true: float32 subnormals count as zero
THREADS = 128
WARP = 32
PACK_BYTES = 16  # the most that a thread loads at once
_INCLUDE = re.compile(r'^#include "(.*)"$', re.MULTILINE)


class UnsoundKernelError(RuntimeError):
    """A kernel failed its proof on this GPU, so it is not launched."""


def kernel_source(instance: str) -> str:
    """Read the source of a kernel such as ``keep_smallest<float>``, with its headers written in."""
    package = Path(__file__).parents[2]
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"

    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8")

    name = f"{instance.partition('<')[0]}.cu"
    own = read(name)
    headers = ["common.cuh", *_INCLUDE.findall(own)]
    return "".join(map(read, headers)) + f'#line 1 "{name}"\n' + _INCLUDE.sub("", own)


def c_type(array: Array) -> str:
    return C_TYPES.get(dtype_name(array), dtype_name(array))


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def threads_to_loop(length: int, most: int) -> int:
    """Size a block of whole warps that loops over so many items, with several for each thread."""
    return min(most, round_up(ceil(length / 8), WARP))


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
