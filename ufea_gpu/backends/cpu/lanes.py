"""Eight float64 values, or 16 float32, as one numba value that stays in vector registers.

LLVM does not find this form in plain loops, and it is several times faster.
Arrays are row-major float32 or float64, addressed by flat offsets that only NUMBA_BOUNDSCHECK=1
checks.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from .jit import kernel

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ROUNDER = 1.5 * 2**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


class LanesType(types.Type):
    def __init__(self, dtype: Any, vector: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype
        self.vector = vector


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_lanes = LanesType(types.float64, _VECTOR)
_narrow = LanesType(types.float32, ir.VectorType(ir.FloatType(), 2 * LANES))
_BY_DTYPE = {lanes.dtype: lanes for lanes in (_lanes, _narrow)}


def _emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(builder, *args)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: LanesType) -> Any:
    """Point at as many of an array's values as there are lanes."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = args[1]
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(lanes.vector.count - 1))):
            do_boundscheck(context, builder, end, array.nitems)
    stored = ir.VectorType(array.data.type.pointee, lanes.vector.count)
    return builder.bitcast(builder.gep(array.data, [offset]), stored.as_pointer())


def _is_addressable(array: Any) -> bool:
    return array.dtype in (types.float32, types.float64) and array.layout == "C"


def _loading(array: Any, lanes: LanesType | None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, signature.return_type)
        return builder.fpext(builder.load(address, align=4), signature.return_type.vector)

    return (lanes(array, types.int64), generate) if lanes and _is_addressable(array) else None


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Load eight values as float64."""
    return _loading(array, _lanes)


@intrinsic
def load_as_stored(typing: Any, array: Any, offset: Any) -> Any:
    """Load 64 bytes."""
    return _loading(array, _BY_DTYPE.get(array.dtype))


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, lanes)
        builder.store(builder.fptrunc(args[2], address.type.pointee), address, align=4)

    return (types.void(array, types.int64, lanes), generate) if _is_addressable(array) else None


def _broadcast(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    count = LANES * (2 if isinstance(value.type, ir.FloatType) else 1)
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, count)(None))


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    return _lanes(types.float64), _emitting(_broadcast)


def _define_operator(instruction: str, *operators: Any) -> None:
    """Let an operator take lanes, or lanes and a float. A product and a sum may fuse."""

    def emit(builder: Any, *operands: Any) -> Any:
        vectors = (_broadcast(builder, operand) for operand in operands)
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    def result_of(*operands: Any) -> LanesType | None:
        lanes = next((operand for operand in operands if isinstance(operand, LanesType)), None)
        return lanes if lanes and set(operands) <= {lanes, lanes.dtype} else None

    @intrinsic
    def compute(typing: Any, left: Any, right: Any) -> Any:
        return (lanes := result_of(left, right)) and (lanes(left, right), _emitting(emit))

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: compute(left, right)) if result_of(left, right) else None

    for symbol in operators:
        overload(symbol, strict=False)(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    def emit(builder: Any, values: Any) -> Any:
        signature = ir.FunctionType(_VECTOR, [_VECTOR])
        function = get_or_insert_function(builder.module, signature, f"llvm.sqrt.v{LANES}f64")
        return builder.call(function, [values])

    return _lanes(_lanes), _emitting(emit)


@intrinsic
def _power_of_two(typing: Any, lanes: Any) -> Any:
    """Raise 2 to the whole numbers that adding ``_ROUNDER`` has left in the lowest bits."""

    def emit(builder: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), LANES)
        biased = builder.add(builder.bitcast(values, integers), integers([1023] * LANES))
        return builder.bitcast(builder.shl(biased, integers([52] * LANES)), _VECTOR)

    return _lanes(_lanes), _emitting(emit)


@njit(inline="always")
def expm1(values: Any) -> Any:
    """Take ``exp(values) - 1`` to within two roundings, for values beyond 700 as at 700."""
    values = 0.0 - minimum(0.0 - minimum(values, spread(700.0)), spread(700.0))
    rounded = values * 1.4426950408889634 + _ROUNDER
    twos = rounded - _ROUNDER
    rest = values - twos * 0.6931471803691238 - twos * 1.9082149292705877e-10  # two parts of log 2
    square = rest * rest
    even = spread(_TAYLOR[12])
    odd = spread(_TAYLOR[13])
    for degree in range(10, 0, -2):  # two short chains, which the processor runs side by side
        even = even * square + _TAYLOR[degree]
        odd = odd * square + _TAYLOR[degree + 1]
    power = _power_of_two(rounded)
    return power * (rest + square * (even + odd * rest)) + (power - 1.0)


@kernel()
def exponentiate(values: np.ndarray, factor: float, start: int, stop: int) -> None:
    """Overwrite a range of whole lanes with ``expm1(factor * x)``.

    Without AVX-512, NumPy computes that function one value at a time.
    """
    for at in range(start * LANES, stop * LANES, LANES):
        store(values, at, expm1(factor * load(values, at)))


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    return left(left, left), _emitting(emit)


@intrinsic
def any_below(typing: Any, left: Any, right: Any, other_left: Any, other_right: Any) -> Any:
    """Say if any left lane of two pairs is below its right one."""

    def emit(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        either = builder.or_(builder.fcmp_ordered("<", a, b), builder.fcmp_ordered("<", c, d))
        mask = builder.bitcast(either, ir.IntType(either.type.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(left, left, left, left), _emitting(emit)


@kernel()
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
    width = -(-matrix.shape[1] // LANES) * LANES
    padded = aligned_zeros(len(matrix) * width).reshape(-1, width)
    padded[:, : matrix.shape[1]] = matrix
    return padded
