"""Results on their way back to the user: checked, and in the array type that the input came in."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import HOST, Array, backend_of, to_host
from ..plan import Plan, tuning
from .rows import Rows, magnitude


def like_input(result: Array, data: Any, dtype: str) -> Array:
    """Hand a result back in the library, and on the device, that ``data`` came from."""
    # Narrow it first: the copy is smaller, and some devices have no float64.
    here = backend_of(result)
    home = backend_of(data)
    result = here.asarray(result, dtype)
    return home.asarray(here.download(result) if here.on_gpu and not home.on_gpu else result)


def allocate_like(data: Any, shape: tuple, dtype: str, what: str, plan: Plan | None) -> Array:
    """Make room for a large result where ``data`` lives, or refuse at once."""
    remedy = "Compute it for fewer rows or sources at a time."
    home = backend_of(data).planned(plan)
    purpose = what.format(" x ".join(f"{length:,}" for length in shape))
    home.require_memory(math.prod(shape) * np.dtype(dtype).itemsize, purpose, remedy)
    with home.activate():
        return home.empty(shape, dtype)


def write_like(out: Array, index: Any, part: Array, dtype: str) -> None:
    """Write part of a result into an array that may be of another library or device."""
    with backend_of(out).activate():
        out[index] = like_input(part, out, dtype)


def by_chunks(
    compute: Callable[[Rows], Array], rows: Rows, like: Any, shape: tuple, entries: int
) -> Array:
    """Gather the rows' results where ``like`` lives, so that no more than a chunk is in transit.

    Each result has that shape, and takes so many entries to compute.
    """
    chunks = list(rows.chunks(max(entries, math.prod(shape))))
    dtype = rows.dtype
    plan = rows.backend.plan
    if len(chunks) == 1:
        return handed_back(compute(rows.take(chunks[0])), like, rows.dtype)
    result = allocate_like(like, (len(rows), *shape), dtype, "A result of {}", plan)
    for span in chunks:
        write_like(result, span, handed_back(compute(rows.take(span)), like, dtype), dtype)
    return result


def handed_back(result: Array, like: Any, dtype: str) -> Array:
    """Check a result, on the host if it is going there and is small, and hand it back."""
    if backend_of(like) is HOST and not tuning.is_large_copy(result.nbytes):
        result = to_host(result)
    result = backend_of(result).asarray(result, dtype)
    if not math.isfinite(magnitude(result)):
        raise ValueError(
            f"The result overflows {dtype}: some rows are too large, or too far from the training "
            "rows. Rescale X, or pass float64."
        )
    return like_input(result, like, dtype)
