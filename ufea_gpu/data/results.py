"""Returning results: checked for overflow, in the array library and on the device of the input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import HOST, Array, backend_of, to_host
from ..plan import Plan, tuning
from .rows import Rows, magnitude


def like_input(result: Array, data: Any, dtype: str) -> Array:
    """Convert ``result`` to ``dtype``, in the array library and on the device of ``data``."""
    source = backend_of(result)
    target = backend_of(data)
    # The type is converted first: the copy is then smaller, and some devices have no float64.
    result = source.asarray(result, dtype)
    if source.on_gpu and not target.on_gpu:
        result = source.download(result)
    return target.asarray(result)


def allocate_like(data: Any, shape: tuple, dtype: str, what: str, plan: Plan | None) -> Array:
    """Allocate an empty array in the library and on the device of ``data``, or raise MemoryError.

    ``what`` names the array in that error, with ``{}`` for its shape: "A kernel matrix of {}".
    """
    target = backend_of(data).planned(plan)
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    dimensions = " x ".join(f"{length:,}" for length in shape)
    remedy = "Compute it for fewer rows or sources at a time."
    target.require_memory(n_bytes, what.format(dimensions), remedy)
    with target.activate():
        return target.empty(shape, dtype)


def write_like(out: Array, index: Any, part: Array, dtype: str) -> None:
    """Set ``out[index] = part``, where ``out`` may be of another library or on another device."""
    with backend_of(out).activate():
        out[index] = like_input(part, out, dtype)


def by_chunks(
    compute: Callable[[Rows], Array], rows: Rows, like: Any, shape: tuple, entries: int
) -> Array:
    """Apply ``compute`` to ``rows`` a chunk at a time, and gather the results where ``like`` is.

    ``shape`` is that of one row's result. ``entries`` is the number of values that ``compute``
    holds for each row while it works, which limits the size of a chunk.
    """
    dtype = rows.dtype
    chunks = list(rows.chunks(max(entries, math.prod(shape))))
    if len(chunks) == 1:
        return checked_like_input(compute(rows.take(chunks[0])), like, dtype)

    result = allocate_like(like, (len(rows), *shape), dtype, "A result of {}", rows.backend.plan)
    for span in chunks:
        # The chunk's result has no name, so that it is freed before the next is computed.
        write_like(result, span, checked_like_input(compute(rows.take(span)), like, dtype), dtype)
    return result


def checked_like_input(result: Array, like: Any, dtype: str) -> Array:
    """Convert ``result`` as `like_input` does, and raise ValueError if it is not finite."""
    if backend_of(like) is HOST and not tuning.is_large_copy(result.nbytes):
        result = to_host(result)  # where the check costs no further wait for a GPU

    result = backend_of(result).asarray(result, dtype)
    if not math.isfinite(magnitude(result)):
        raise ValueError(
            f"The result overflows {dtype}: some rows are too large, or too far from the training "
            "rows. Rescale X, or pass float64."
        )
    return like_input(result, like, dtype)
