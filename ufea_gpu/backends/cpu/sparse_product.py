"""CSR times a row-major dense block, or another CSR."""

from typing import Any

import numpy as np

from .jit import kernel
from .lanes import LANES, load, spread, store


@kernel(fastmath={"contract"})
def csr_matmul(operands: tuple, current: Any, terms: tuple, start: int, stop: int) -> None:
    """Multiply; or, if there is a current block, take a step of a recurrence in the result.

    The block's rows are padded to whole lanes.
    """
    (indptr, indices, data), block, result = operands
    scale, shift = terms
    width = result.shape[1]
    stride = block.shape[1]
    sums = np.empty(stride + LANES)
    for row in range(start, stop):
        begin = np.uint64(indptr[row])
        end = np.uint64(indptr[row + 1])
        for first in range(0, stride - LANES, 2 * LANES):
            a = b = c = d = spread(0.0)
            for stored in range(begin, end):  # sums take turns, so none waits for its last addition
                at = indices[stored] * stride + first
                value = data[stored]
                a, c = c, a + value * load(block, at)
                b, d = d, b + value * load(block, at + LANES)
            store(sums, first, a + c)
            store(sums, first + LANES, b + d)
        if stride % (2 * LANES):
            a = c = spread(0.0)
            for stored in range(begin, end):
                a, c = c, a + data[stored] * load(block, (indices[stored] + 1) * stride - LANES)
            store(sums, stride - LANES, a + c)
        for column in range(width):
            total = sums[column]
            if current is not None:
                total = scale * total + shift * current[row, column] - result[row, column]
            result[row, column] = total


@kernel(fastmath={"contract"})
def csr_by_csr(operands: tuple, first: int, result: np.ndarray, start: int, stop: int) -> None:
    """Fill in the product's columns from ``first``. Those of each right row are in order."""
    (indptr, indices, data), (right_indptr, right_indices, right_data) = operands
    for row in range(start, stop):
        sums = result[row]
        sums[:] = 0.0
        for stored in range(indptr[row], indptr[row + 1]):
            begin = right_indptr[indices[stored]]
            end = right_indptr[indices[stored] + 1]
            columns = right_indices[begin:end]
            values = right_data[begin:end]
            value = data[stored]
            low = np.searchsorted(columns, first)
            high = np.searchsorted(columns, first + len(sums))
            for other in range(np.uint64(low), np.uint64(high)):
                sums[np.uint32(columns[other] - first)] += value * values[other]


@kernel()
def chebyshev(
    factors: tuple, scale: float, shift: float, start: int, stop: int, terms: tuple
) -> None:
    """Run steps of the recurrence on eight columns, in place. Factors are CSR arrays.

    ``terms`` holds the even and the odd term, and then room for the products in between.
    """
    even, odd, work = terms
    size = len(even)
    for step in range(start, stop):
        current, previous = (odd, even) if step % 2 else (even, odd)
        image = current
        times = 2.0 if step else 1.0
        for number, (indptr, indices, data) in enumerate(factors):
            is_last = number == len(factors) - 1
            result = previous if is_last else work[number]
            for row in range(size):
                sums = spread(0.0)
                other = spread(0.0)
                at = row * LANES
                for stored in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    # Two sums take turns, so that neither waits for its last addition.
                    sums, other = other, sums + data[stored] * load(image, indices[stored] * LANES)
                sums += other
                if is_last:
                    sums = times * (scale * sums + shift * load(current, at)) - load(result, at)
                store(result, at, sums)
            image = result
