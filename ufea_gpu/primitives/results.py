"""Results on their way back to the user: checked, and in the array type that the input came in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import Array, backend_of
from .inputs import allocate_like, like_input
from .rows import Rows


def by_chunks(
    compute: Callable[[Rows], Array], rows: Rows, like: Any, shape: tuple[int, ...]
) -> Array:
    """Gather the rows' results where ``like`` lives, so that no more than a chunk is in transit."""
    result = None
    for span, chunk in rows.chunks(math.prod(shape)):
        part = handed_back(compute(chunk), like, rows.dtype)
        if chunk is rows:
            return part
        if result is None:
            result = allocate_like(like, (len(rows), *shape), rows.dtype, "A result")
        with backend_of(like).activate():
            result[span] = part
    return result


def handed_back(result: Array, like: Any, dtype: str) -> Array:
    if not max(float(result.max()), -float(result.min())) <= np.finfo(dtype).max:
        raise ValueError(
            f"The result overflows {dtype}: some rows are too large, or too far from the training "
            "rows. Rescale X, or pass float64."
        )
    return like_input(result, like, dtype)
