"""Which programs CuPy would compile for an array call.

CuPy compiles a function anew for each combination of its arguments' types, numbers of dimensions
and contiguity, in about 0.1 s. Sorts, BLAS, and sums and extremes along contiguous axes come
compiled already. Other reductions along such axes are built from CUB's headers, in seconds.
"""

import numpy as np

SLOW = "cub"  # the first word of the name of such a reduction
OWN = "kernel"  # and that of one of the product's own kernels
OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or"},
    **{"xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "abs": "absolute"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "neg": "negative", "pos": "positive", "invert": "invert"},
}
PREBUILT_REDUCTIONS = {"sum", "max", "min", "mean"}
REDUCTIONS = {*PREBUILT_REDUCTIONS, "all", "any", "argmax", "argmin", "count_nonzero"}
COPIES = {"array", "ascontiguousarray", "astype", "copy", "ravel", "reshape"}
COPY_IF_STRIDED = {"argsort", "cholesky", "dot", "eigh", "inv", "qr", "solve", "sort", "svd"}
NO_PROGRAM = {"broadcast_to", "diagonal", "flip", "swapaxes", "transpose", "view", "zeros"}
NO_PROGRAM |= {"expand_dims", "isdtype", "result_type", "squeeze", "zeros_like"}


def programs_of(function, args, kwargs, result):
    """List the programs behind a call of a NumPy function, each as a tuple that names it."""
    name = getattr(function, "__name__", "")
    operator = name.strip("_")
    if operator not in OPERATORS and operator[1:] in (*OPERATORS, "matmul"):
        args = args[::-1] if operator[0] == "r" else args
        operator = operator[1:]
    if name.startswith("__") and operator in OPERATORS:
        return [_elementwise(OPERATORS[operator], args, result)]
    if operator == "matmul":
        return _product(*args)
    if isinstance(function, np.ufunc) or name in ("clip", "round", "where"):
        return [_elementwise(name, args, result)]
    if name in REDUCTIONS:
        return _reduction(name, args[0], kwargs.get("axis", [*args, None][1]), result)
    if name in ("getitem", "setitem"):
        return _indexing(args[0], args[1], args[2:], result)
    return _others(name, args, kwargs, result)


def _others(name, args, kwargs, result):
    if name in NO_PROGRAM:
        return []
    if name in COPIES:
        source = np.asarray(args[0])
        is_plain = source.dtype == result.dtype and _same_order(source, result)
        is_free = is_plain or np.may_share_memory(source, result)
        return [] if is_free else [_elementwise("copy", [source], result.reshape(source.shape))]
    if name in COPY_IF_STRIDED:
        return _made_contiguous(args[0])
    if name in ("full", "full_like", "ones", "ones_like"):
        return [_elementwise("copy", [0.0], result)]
    if name in ("concatenate", "stack", "column_stack"):
        is_end_to_end = kwargs.get("axis", 0) == 0 and name != "column_stack"
        return [_copied_into(part, result.dtype, is_end_to_end) for part in args[0]]
    if name in ("nonzero", "flatnonzero"):
        return _nonzero(args[0])
    if name == "cumsum":
        is_prebuilt = kwargs.get("axis") is None and args[0].dtype == result.dtype
        return [] if is_prebuilt else [(name, step, result.dtype.name) for step in ("scan", "add")]
    if name in ("take", "take_along_axis"):
        by_axes = [("arange", "int64"), ("prepare_indexing", result.ndim)]
        return [_gather("take", args[0], args[1]), *(by_axes if name != "take" else [])]
    if name == "arange":
        return [(name, result.dtype.name)]
    return [(name, *(_kind(arg) for arg in args if isinstance(arg, np.ndarray)))]


def _kind(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name
    return "scalar"


def _same_order(source, result):
    both = source.flags, result.flags
    return all(flags.c_contiguous for flags in both) or all(flags.f_contiguous for flags in both)


def _copied_into(part, dtype, is_contiguous):
    target = np.empty((*part.shape, 1 if is_contiguous else 2), dtype)[..., 0]
    return _elementwise("copy", [part], target)


def _elementwise(name, operands, result):
    """Contiguous arrays of one shape count as vectors. Broadcasting makes an array strided."""
    result = np.asarray(result)
    arrays = [np.broadcast_to(a, result.shape) for a in operands if isinstance(a, np.ndarray)]
    layouts = tuple(array.flags.c_contiguous for array in (*arrays, result))
    layout = min(result.ndim, 1) if all(layouts) else (result.ndim, layouts)
    return name, *map(_kind, operands), result.dtype.name, layout


def _made_contiguous(array):
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return []
    return [_elementwise("copy", [array], np.empty(array.shape, array.dtype))]


def _product(left, right):
    if max(left.ndim, right.ndim) <= 2:
        return _made_contiguous(left) + _made_contiguous(right)
    strided = [array for array in (left, right) if not array.flags.c_contiguous]
    copies = [
        _elementwise("copy", [array], np.empty(array.shape, array.dtype)) for array in strided
    ]
    return [("matrix_pointers",), *copies]


def _reduction(name, array, axis, result):
    is_whole = axis is None or array.ndim == 1
    last_axis = is_whole or axis in (-1, array.ndim - 1)
    first_axis = is_whole or axis == 0
    is_contiguous = (array.flags.c_contiguous and last_axis) or (
        array.flags.f_contiguous and first_axis
    )
    if not is_contiguous:
        return [(name, array.dtype.name, result.dtype.name, array.ndim, array.flags.forc)]
    keeps_type = array.dtype == result.dtype != bool
    if name in PREBUILT_REDUCTIONS and keeps_type:
        return [] if is_whole else [("arange", "int32")]
    if name in ("argmax", "argmin") and is_whole and array.dtype != bool:
        return [("copy", "int32", "int64", 0)]
    return [(SLOW, name, array.dtype.name)]


def _nonzero(mask):
    return [("scan", mask.dtype.name), ("scan_blocks",), ("nonzero", mask.ndim)]


def _gather(name, array, index):
    layouts = array.ndim, array.flags.c_contiguous, index.ndim, index.flags.c_contiguous
    return name, array.dtype.name, index.dtype.name, layouts


def _indexing(array, key, value, result):
    indices = [part for part in key if isinstance(part, np.ndarray)]
    if not indices:
        return [_elementwise("copy", value, array[(*key, ...) if ... not in key else key])]
    name = "scatter" if value else "take"
    if indices[0].dtype == bool:
        return [*_nonzero(indices[0])[:2], (f"{name}_mask", array.dtype.name, array.ndim)]
    by_axes = [("prepare_indexing", np.broadcast(*indices).ndim)] if len(indices) > 1 else []
    return [_gather(name, array, indices[0]), *by_axes]
