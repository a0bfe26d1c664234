"""Eight float64 values as one numba value, which LLVM keeps in vector registers on any CPU.

LLVM does not find this form in plain loops, and it is several times faster.
Nothing here checks bounds: arrays are row-major float64, addressed by flat offsets.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class LanesType(types.Type):
    pass


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = LanesType("Lanes")


def _emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(builder, *args)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _lanes(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.int64, _lanes), generate


def _broadcast(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector, index = ir.VectorType(value.type, LANES), ir.IntType(32)
    first = builder.insert_element(vector(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    return _lanes(types.float64), _emitting(_broadcast)


def _define_operator(instruction: str, *operators: Any) -> None:
    """Let an operator take lanes, or lanes and a float. A product and a sum may fuse."""

    def emit(builder: Any, *operands: Any) -> Any:
        vectors = (_broadcast(builder, operand) for operand in operands)
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    compute = intrinsic(lambda typing, left, right: (_lanes(left, right), _emitting(emit)))

    def choose(left: Any, right: Any) -> Any:
        if _lanes in (left, right) and {left, right} <= {_lanes, types.float64}:
            return lambda left, right: compute(left, right)
        return None

    for symbol in operators:
        overload(symbol, strict=False)(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)


@intrinsic
def _rough_inverse_root(typing: Any, lanes: Any) -> Any:
    """Halve and negate the exponent's bits, which is right to within 4%."""

    def emit(builder: Any, values: Any) -> Any:
        integer = ir.IntType(64)
        bits = builder.bitcast(values, ir.VectorType(integer, LANES))
        halved = builder.lshr(bits, _broadcast(builder, integer(1)))
        pivot = _broadcast(builder, integer(0x5FE6EB50C7B537A9))
        return builder.bitcast(builder.sub(pivot, halved), _VECTOR)

    return _lanes(_lanes), _emitting(emit)


@njit(inline="always")
def inverse_root(values: Any) -> Any:
    """Take ``values ** -0.5`` by Newton's method, which avoids the slow divider. Finite at 0."""
    root, half = _rough_inverse_root(values), 0.5 * values
    for _ in range(4):
        root = root * (1.5 - half * root * root)
    return root


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    return _lanes(_lanes, _lanes), _emitting(emit)


@intrinsic
def any_below(typing: Any, left: Any, right: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(_lanes, _lanes), _emitting(emit)


@njit(nogil=True, cache=True)
def aligned_zeros(size: int) -> np.ndarray:
    """Allocate from the start of a cache line, so that no vector straddles two."""
    storage = np.zeros(size + LANES)
    padding = -np.int64(storage.ctypes.data) % 64 // 8
    return storage[padding : padding + size]


def in_groups(block: np.ndarray) -> np.ndarray:
    """Copy a block as groups of eight columns, of shape (groups, rows, 8), padded with zeros."""
    n_groups = -(-block.shape[1] // LANES)
    groups = aligned_zeros(n_groups * len(block) * LANES).reshape(n_groups, -1, LANES)
    for number, group in enumerate(groups):
        columns = block[:, number * LANES : (number + 1) * LANES]
        group[:, : columns.shape[1]] = columns
    return groups


def from_groups(groups: np.ndarray, width: int) -> np.ndarray:
    return np.concatenate(groups, axis=1)[:, :width]


def padded_rows(matrix: np.ndarray) -> np.ndarray:
    """Copy a matrix, with its rows padded with zeros to whole lanes."""
    padded = aligned_zeros(len(matrix) * -(-matrix.shape[1] // LANES) * LANES).reshape(
        len(matrix), -1
    )
    padded[:, : matrix.shape[1]] = matrix
    return padded
