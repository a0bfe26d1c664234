"""Matrix products with a short side, in pieces that BLAS computes on the calling thread.

After a product on its own threads, OpenBLAS keeps them spinning for a tenth of a second, which
halves the speed of the kernels that follow. Thin products lose little by being cut up, and this
needs no global thread limit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .base import spans
from .threads import parallel_map

PIECE = 460_000  # multiplications; OpenBLAS shares out a product with more
THIN = 128  # the longest inner side that leaves room for efficient pieces
SMALL_RESULT = 2**13  # entries
TASK = 2**24  # multiplications that a thread takes on at a time


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute ``left @ right``. No sum depends on the number of threads."""
    (height, depth), width = left.shape, right.shape[1]
    work = height * depth * width
    is_deep = depth > THIN and depth * min(height, width) > SMALL_RESULT
    if work <= PIECE or (is_deep and height * width > SMALL_RESULT):
        return left @ right
    if is_deep:
        step = PIECE // (2 * height * (width + 1))  # a Gram matrix is shared out sooner
        shares = parallel_map(
            lambda run: _summed(left[:, run[0]], right[run[0]], run[1]),
            list(_runs(depth, step, TASK // PIECE)),
            work // 8,
        )
        return sum(shares[1:], shares[0])

    result, area = np.empty((height, width), np.result_type(left, right)), PIECE // depth
    tall = min(height, max(math.isqrt(area), area // width) // 8 * 8 or 1)
    wide = min(width, area // tall // 8 * 8)

    def fill(task: tuple[tuple[slice, int], tuple[slice, int]]) -> None:
        (down, tall), (across, wide) = task
        np.matmul(
            left[down].reshape(-1, 1, tall, depth),
            right[:, across].reshape(depth, -1, wide).swapaxes(0, 1),
            out=result[down, across].reshape(-1, tall, _length(across) // wide, wide).swapaxes(1, 2),
        )

    n_across = min(-(-width // wide), TASK // PIECE)
    downs = _runs(height, tall, TASK // PIECE // n_across)
    tasks = [(down, across) for down in downs for across in _runs(width, wide, n_across)]
    parallel_map(fill, tasks, work // 8)
    return result


def orthonormal(block: np.ndarray) -> np.ndarray:
    """Find the Q of a tall block's QR factorisation, from those of its pieces."""
    height, width = block.shape
    step = SMALL_RESULT // width
    if height <= step or step < 4 * width:
        return np.linalg.qr(block)[0]
    pieces = [np.linalg.qr(piece) for piece in np.array_split(block, -(-height // step))]
    mixing = orthonormal(np.concatenate([triangle for _, triangle in pieces]))
    parts = zip(pieces, np.split(mixing, len(pieces)), strict=True)
    return np.concatenate([piece @ part for (piece, _), part in parts])


def _summed(left: np.ndarray, right: np.ndarray, step: int) -> np.ndarray:
    pieces = left.reshape(len(left), -1, step).swapaxes(0, 1) @ right.reshape(-1, step, right.shape[1])
    return pieces.sum(axis=0)


def _runs(length: int, step: int, count: int) -> Iterator[tuple[slice, int]]:
    """Cover a length with runs of up to ``count`` equal steps, and give each run's step."""
    whole = length - length % step
    yield from ((span, step) for span in spans(whole, step * count))
    if whole < length:
        yield slice(whole, length), length - whole


def _length(span: slice) -> int:
    return span.stop - span.start
