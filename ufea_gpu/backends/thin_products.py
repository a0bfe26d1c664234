"""Matrix products with a short side, in pieces that BLAS computes on the calling thread.

After a product on its own threads, OpenBLAS keeps them spinning for a tenth of a second, which
halves the speed of the kernels that follow. Thin products lose little by being cut up, and this
needs no global thread limit.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce

import numpy as np

from .base import spans
from .threads import parallel_map

PIECE = 460_000  # multiplications; OpenBLAS shares out a product with more
THIN = 128  # the longest inner side that leaves room for efficient pieces
NARROW = 64  # columns; with no more, a deeper right side still fits in the cache
SMALL_RESULT = 2**13  # entries
TASK = 2**24  # multiplications that a thread takes on at a time
MOST_PASSES = 4


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute ``left @ right``. No sum depends on the number of threads."""
    (height, depth), width = left.shape, right.shape[1]
    work = height * depth * width
    is_thin = depth <= THIN or (width <= NARROW and 8 * depth * width <= PIECE and height > depth)
    if work <= PIECE or (not is_thin and height * width > SMALL_RESULT):
        return left @ right
    if not is_thin:
        shares = parallel_map(
            lambda run: _summed(left[:, run[0]], right[run[0]], run[1]),
            list(_runs(depth, _deepest(height, width), TASK // PIECE)),
            work // 8,
        )
        return reduce(operator.iadd, shares)

    result, area = np.empty((height, width), np.result_type(left, right)), PIECE // depth
    tall = min(height, max(math.isqrt(area), area // width) // 8 * 8 or 1)
    wide = width if tall * width <= area else area // tall // 8 * 8

    def fill(task: tuple[tuple[slice, int], tuple[slice, int]]) -> None:
        (down, tall), (across, wide) = task
        np.matmul(
            left[down].reshape(-1, 1, tall, depth),
            right[:, across].reshape(depth, -1, wide).swapaxes(0, 1),
            out=result[down, across]
            .reshape(-1, tall, _length(across) // wide, wide)
            .swapaxes(1, 2),
        )

    n_across = min(-(-width // wide), TASK // PIECE)
    downs = _runs(height, tall, TASK // PIECE // n_across)
    tasks = [(down, across) for down in downs for across in _runs(width, wide, n_across)]
    parallel_map(fill, tasks, work // 8)
    return result


def grams(stack: np.ndarray) -> np.ndarray:
    """Multiply each matrix of a stack by its transpose."""
    _, height, depth = stack.shape
    step = _deepest(height, height) if height**2 <= SMALL_RESULT else depth
    parts = (stack[:, :, span] for span in spans(depth, step))
    return reduce(operator.iadd, (part @ part.mT for part in parts))


def orthonormal(block: np.ndarray) -> np.ndarray:
    """Find the Q of a QR factorisation by products alone, unless the columns are dependent.

    Each shifted Cholesky factor takes about six digits off the condition number, and one without
    a shift finishes (Fukaya and others, 2020).
    """
    basis, identity = block, np.eye(block.shape[1])
    for _ in range(MOST_PASSES):
        gram = matmul(basis.T, basis)
        if not 0 < gram.diagonal().min() <= gram.diagonal().max() < np.inf:
            break
        scale = gram.diagonal()[:, None] ** -0.5
        cosines = gram * scale * scale.T
        is_last = np.abs(cosines - identity).sum(axis=0).max() < 0.5
        factor = np.linalg.cholesky(cosines + (0 if is_last else 1e-13 * len(gram)) * identity)
        basis = matmul(basis, scale * np.linalg.inv(factor).T)
        if is_last:
            return basis
    return np.linalg.qr(block)[0]


def _deepest(height: int, width: int) -> int:
    return PIECE // (2 * height * (width + 1))  # a Gram matrix is shared out at half the size


def _summed(left: np.ndarray, right: np.ndarray, step: int) -> np.ndarray:
    lefts = left.reshape(len(left), -1, step).swapaxes(0, 1)
    return (lefts @ right.reshape(-1, step, right.shape[1])).sum(axis=0)


def _runs(length: int, step: int, count: int) -> Iterator[tuple[slice, int]]:
    """Cover a length with runs of up to ``count`` equal steps, and give each run's step."""
    whole = length - length % step
    yield from ((span, step) for span in spans(whole, step * count))
    if whole < length:
        yield slice(whole, length), length - whole


def _length(span: slice) -> int:
    return span.stop - span.start
