"""The device array, and the rule that it never meets a host array."""

import operator
import sys
from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np

from .graphs import enqueue, refuse_in_capture
from .machine import Device, current, machine
from .programs import REDUCTIONS, SLOW, programs_of
from .signatures import check_call

SCALARS = (bool, int, float, complex, np.generic)
DTYPE_CODES = "?bhilqBHILQefdFD"
# The host must wait to learn how large their results are.
SIZED_BY_DATA = {"argwhere", "bincount", "compress", "flatnonzero", "nonzero", "unique"}
NOT_CAPTURED = {
    "argpartition",
    "argsort",
    "dot",
    "einsum",
    "matmul",
    "rmatmul",
    "sort",
    "tensordot",
}
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
BINARY += ["lshift", "rshift"]
IN_PLACE = {"fill", *(f"__i{name}__" for name in BINARY)}


class ndarray:
    __slots__ = ("__weakref__", "_device_id", "_host")
    __array_ufunc__ = None  # so NumPy's scalars defer to the reflected operators
    __hash__ = None

    def __init__(self, host):
        if host.dtype.char not in DTYPE_CODES:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        if host.base is None:
            machine.allocate(host.nbytes)
        machine.pool.hold(host)
        self._host, self._device_id = host, current.device

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    @property
    def device(self):
        return Device(self._device_id)

    @property
    def data(self):
        return SimpleNamespace(ptr=machine.expose(self, self._host, self._device_id))

    def _view(self, host):
        """Wrap a view, which needs no kernel and so may be taken from any device."""
        view = ndarray(host)
        view._device_id = self._device_id
        return view

    def get(self, stream=None, order="C", out=None, blocking=True):
        machine.count_download(self._host)
        if out is None:
            return self._host.copy(order)
        np.copyto(out, to_host(self), "no")
        return out

    def set(self, arr, stream=None):
        machine.count_upload(arr)
        np.copyto(to_host(self), arr, "no")

    def tolist(self):
        return self.get().tolist()

    def __getitem__(self, key):
        parts = _host_key(key)
        if any(isinstance(part, np.ndarray) for part in parts):
            return to_device(computed(operator.getitem, (to_host(self), parts), {}))
        # With an ellipsis NumPy too gives a 0-d view, not a scalar.
        return self._view(self._host[parts if ... in parts else (*parts, ...)])

    def __setitem__(self, key, value):
        host = to_host(self)
        computed(operator.setitem, (host, _host_key(key), operand(value)), {}, host)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __reduce__(self):
        # As with CuPy, the pickle can be loaded only where `cupy.array` works.
        return sys.modules["cupy"].array, (self.get(),)

    def __repr__(self):
        return f"device {self._host!r}"


def to_host(value):
    """Unwrap the device arrays in an argument, and refuse those of any other kind."""
    if isinstance(value, ndarray):
        if value._device_id != current.device:
            raise ValueError(
                f"The array is on device {value._device_id}, "
                f"but the current device is {current.device}."
            )
        return value._host
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(to_host, value))
    if hasattr(value, "__array__") and not isinstance(value, type | np.generic):
        raise TypeError(f"Unsupported type {type(value)}: a host array met a device operation.")
    return value


def operand(value):
    """Unwrap an input of an elementwise operation."""
    if not isinstance(value, (ndarray, *SCALARS)):
        raise TypeError(f"Unsupported type {type(value)}: a host value met a device operation.")
    return to_host(value)


def to_device(result, arguments=()):
    """Wrap a result. One that is an argument's own memory is that argument, as for ``out=``."""
    if isinstance(result, list | tuple):
        return tuple(to_device(part, arguments) for part in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for argument in arguments:
        if isinstance(argument, ndarray) and argument._host is result:
            return argument
    return ndarray(np.asarray(result))


def computed(function, args, kwargs, target=None):
    """Call a NumPy function, which may write a target. A GPU gives no floating-point warnings."""
    machine.array_calls += 1
    work = partial(function, *args, **kwargs)
    with np.errstate(all="ignore"):
        result = work() if target is None else enqueue(work, [target])
    note_cost(function, args, kwargs, result)
    if machine.programs is not None:
        machine.programs.update(programs_of(function, args, kwargs, result))
    if target is None and current.graph and isinstance(result, np.ndarray | np.generic):
        result = np.asarray(result)
        if not any(
            isinstance(arg, np.ndarray) and np.may_share_memory(result, arg) for arg in args
        ):
            current.graph.nodes.append(lambda: np.copyto(result, work()))
    return result


def note_cost(function, args, kwargs, result):
    """Refuse what CuPy takes seconds to compile, and note the sums that cuBLAS rounds badly."""
    name = getattr(function, "__name__", "")
    if name in REDUCTIONS and not machine.allows_slow_programs:
        for program in programs_of(function, args, kwargs, result):
            assert program[0] != SLOW, f"CuPy would compile {program} from CUB's headers."
    if name in ("__matmul__", "matmul") and result.dtype == np.float32:
        machine.note_float32_sum(args[0].shape[-1])


def run(function, args, kwargs):
    """Call a NumPy function on device arrays."""
    name, host_args = getattr(function, "__name__", ""), to_host(args)
    host_kwargs = {name: to_host(value) for name, value in kwargs.items()}
    if name.strip("_") in NOT_CAPTURED:
        refuse_in_capture(f"calling cuBLAS, cuSOLVER or Thrust for {name}")
    target = host_args[0] if name in IN_PLACE else host_kwargs.get("out")
    return to_device(computed(function, host_args, host_kwargs, target), (*args, *kwargs.values()))


def _host_key(key):
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, ndarray):
            part = to_host(part)
        elif isinstance(part, np.ndarray | list):  # both CuPy and torch upload these
            part = np.asarray(part) if np.size(part) else np.asarray(part, np.intp)
            machine.count_upload(part)
        elif hasattr(part, "__array__") and not isinstance(part, np.generic):
            raise IndexError(f"Unsupported index of type {type(part)}")
        machine.count_reads(isinstance(part, np.ndarray) and part.dtype == bool)
        parts.append(part)
    return tuple(parts)


def _operator(name):
    host_operator = getattr(np.ndarray, name)

    def apply(self, *others):
        for other in others:
            operand(other)
            if "matmul" in name and not isinstance(other, ndarray):
                raise TypeError("A matrix product needs two device arrays.")
        return run(host_operator, (self, *others), {})

    return apply


def _scalar_read(name):
    def read(self, *args):
        machine.count_reads()
        return getattr(self._host, name)(*args)

    return read


def _method(name):
    real, host_method = getattr(cupy.ndarray, name), getattr(np.ndarray, name)

    def call(*args, **kwargs):
        check_call(real, len(args), kwargs)
        machine.count_reads(name in SIZED_BY_DATA)
        return run(host_method, args, kwargs)

    return call


def _view_property(name):
    return property(lambda self: self._view(getattr(self._host, name)))


def _add_what_cupy_has():
    others = ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"]
    operators = [f"__{side}{name}__" for name in BINARY for side in ("", "r", "i")]
    operators += [f"__{name}__" for name in others]
    members = {name: _operator(name) for name in operators}
    for name in ("__bool__", "__int__", "__float__", "__complex__", "__format__", "item"):
        members[name] = _scalar_read(name)
    for name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
        members[name] = property(operator.attrgetter(f"_host.{name}"))
    for name in ("T", "mT", "real", "imag"):
        members[name] = _view_property(name)

    for name in dir(cupy.ndarray):
        if name in members:
            setattr(ndarray, name, members[name])
        elif name[0] != "_" and name not in vars(ndarray) and callable(vars(np.ndarray).get(name)):
            setattr(ndarray, name, _method(name))


_add_what_cupy_has()
