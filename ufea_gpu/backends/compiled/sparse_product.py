"""CSR times a row-major dense block."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8


@intrinsic
def _sum_lanes(
    typing_context: Any, indices: Any, data: Any, begin: Any, end: Any, block: Any, column: Any
) -> Any:
    """Sum ``data[i] * block[indices[i], column : column + LANES]`` over ``begin <= i < end``.

    The explicit vector keeps the sums in registers, which the plain loops do not.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, weights, dense = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 4)
        )
        vector, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
        width = builder.extract_value(dense.shape, 1)
        origin = builder.gep(dense.data, [args[5]])
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, args[3], start=args[2]) as loop:
            row = builder.sext(builder.load(builder.gep(rows.data, [loop.index])), width.type)
            entries = builder.bitcast(
                builder.gep(origin, [builder.mul(row, width)]), vector.as_pointer()
            )
            weight = builder.load(builder.gep(weights.data, [loop.index]))
            spread = builder.insert_element(vector(None), weight, index(0))
            spread = builder.shuffle_vector(spread, spread, ir.VectorType(index, LANES)(None))
            term = builder.fmul(spread, builder.load(entries, align=8), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        lanes = [builder.extract_element(builder.load(total), index(i)) for i in range(LANES)]
        return context.make_tuple(builder, signature.return_type, lanes)

    sums = types.UniTuple(types.float64, LANES)
    return sums(indices, data, types.int64, types.int64, block, types.int64), generate


@njit(nogil=True, cache=True, fastmath={"contract"})
def csr_matmul(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    block: np.ndarray,
    scale: float,
    shift: float,
    current: np.ndarray | None,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = block.shape[1]
    whole = width - width % LANES
    for row in range(np.uint64(start), np.uint64(stop)):
        begin, end = indptr[row], indptr[row + np.uint64(1)]
        for first in range(0, whole, LANES):
            sums = _sum_lanes(indices, data, begin, end, block, first)
            for lane in range(LANES):
                total, column = sums[lane], np.uint64(first + lane)
                if current is not None:
                    total = scale * total + shift * current[row, column] - result[row, column]
                result[row, column] = total
        for last in range(whole, width):
            total = 0.0
            for stored in range(begin, end):
                total += data[stored] * block[indices[stored], last]
            if current is not None:
                total = scale * total + shift * current[row, last] - result[row, last]
            result[row, last] = total
