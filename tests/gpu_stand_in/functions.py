"""CuPy's functions, computed by NumPy, with the differences that can hide a fault."""

import cupy
import cupyx
import numpy as np

from .arrays import SIZED_BY_DATA, computed, ndarray, operand, run, to_host
from .machine import current, machine
from .signatures import check_call

NEED_NO_ARRAY = {"arange", "can_cast", "eye", "full", "identity", "indices", "isscalar", "linspace"}
NEED_NO_ARRAY |= {"logspace", "ones", "result_type", "tri", "tril_indices", "triu_indices", "zeros"}
# NumPy answers with a Python value, and CuPy with an array.
ANSWER_ON_DEVICE = {"allclose", "array_equal", "array_equiv", "count_nonzero"}
# The host waits for cuSOLVER's report of success.
SOLVERS = {"cholesky", "eigh", "inv", "qr", "solve", "svd"}


def mirror(name, real, host_function):
    """Make the stand-in's version of the function ``real``."""
    compute = OWN_VERSIONS.get(name) or _through_numpy(name, real, host_function)

    def function(*args, **kwargs):
        check_call(real, len(args), kwargs)
        return compute(*args, **kwargs)

    if name == "minimum":
        function.at = _minimum_at
    function.__module__, function.__name__, function.__qualname__ = "cupy", name, name
    return function


def _minimum_at(target, index, values):
    if target.dtype.name not in ("int32", "uint32", "uint64", "float32", "float64"):
        raise TypeError(f"cupy.minimum.at does not support {target.dtype}")
    with np.errstate(all="ignore"):
        np.minimum.at(*to_host((target, index, values)))


def _through_numpy(name, real, host_function):
    def compute(*args, **kwargs):
        if host_function is None:
            raise NotImplementedError(f"The stand-in does not model cupy.{name}.")
        if isinstance(real, cupy.ufunc):
            for arg in args:
                operand(arg)
        elif name not in NEED_NO_ARRAY:
            _require_device_array(name, args[1:] if name == "einsum" else args[:1])
        if name in ("sort", "argsort") and kwargs.get("kind") not in (None, "stable"):
            raise ValueError("CuPy's kind can only be None or 'stable'.")
        machine.count_reads(name in SIZED_BY_DATA or name in SOLVERS)
        try:
            result = run(host_function, args, kwargs)
        except np.linalg.LinAlgError as error:
            if cupyx.geterr()["linalg"] == "ignore":
                raise AssertionError(f"CuPy would return nonsense from {name}: {error}") from error
            raise
        if name in ANSWER_ON_DEVICE and not isinstance(result, ndarray):
            return ndarray(np.asarray(result))
        return result

    return compute


def _require_device_array(name, values):
    for value in values:
        if isinstance(value, list | tuple):
            _require_device_array(name, value)
        elif not isinstance(value, ndarray):
            raise TypeError(f"Unsupported type {type(value)}: {name} needs a device array.")


def _array(obj, dtype=None, copy=True, order="K", *, ndmin=0, blocking=False):
    if isinstance(obj, ndarray):
        copy = copy or obj._device_id != current.device or None
        options = {"copy": copy, "order": order or "K", "ndmin": ndmin}
        host = computed(np.array, (obj._host, dtype), options)
        machine.array_calls -= host is obj._host
        return obj if host is obj._host else ndarray(host)
    if isinstance(obj, list | tuple) and obj and isinstance(obj[0], ndarray):
        return ndarray(np.array(to_host(obj), dtype))
    host = np.array(obj, dtype, order=order or "K", ndmin=ndmin)
    machine.count_upload(host)
    return ndarray(host.astype(host.dtype.newbyteorder("="), copy=False))


def _asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return _array(a, dtype, copy, order)


def _asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def _empty(shape, dtype=float, order="C"):
    dtype = np.dtype(float if dtype is None else dtype)
    machine.allocate(dtype.itemsize * int(np.prod(shape, dtype=object)))
    # An integer that is used as an index lies far outside any array.
    poison = np.iinfo(dtype).max // 3 if dtype.kind in "iu" else np.nan
    return ndarray(np.full(shape, poison, dtype, order))


def _empty_like(prototype, dtype=None, *, shape=None):
    _require_device_array("empty_like", [prototype])
    return _empty(
        prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype
    )


OWN_VERSIONS = {
    "array": _array,
    "asanyarray": _asarray,
    "asarray": _asarray,
    "asnumpy": _asnumpy,
    "empty": _empty,
    "empty_like": _empty_like,
    "from_dlpack": lambda tensor: tensor.__dlpack__(),
}


def _solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("CuPy's solve does not broadcast a against b.")
    return np.linalg.solve(a, b)


def _eigh(a, UPLO="L"):
    values, vectors = np.linalg.eigh(a, UPLO)
    return values, np.ascontiguousarray(vectors.mT).mT  # cuSOLVER's are column-major


HOST_LINALG = {**vars(np.linalg), "eigh": _eigh, "solve": _solve}
