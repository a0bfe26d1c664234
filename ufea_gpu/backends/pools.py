"""Giving GPU memory back. CuPy and torch each keep what they have freed, and share none of it."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def releasing(
    pooled_bytes: Callable[[], int], release: Callable[[], None], from_bytes: float
) -> Iterator[None]:
    """Release a pool's idle blocks after a job that has enlarged it by so many bytes.

    Allocating again is slow, so a loop of small jobs keeps its blocks.
    """
    before = pooled_bytes()
    try:
        yield
    except BaseException as error:
        # A notebook keeps the last traceback, and with it every array that its frames hold.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        if pooled_bytes() - before >= from_bytes:
            release()
