"""``RawModule``, with the checks of a launch that CuPy and CUDA leave out."""

from functools import partial
from math import prod

import cupy
import numpy as np

from . import emulator
from .arrays import ndarray
from .graphs import enqueue
from .machine import Launch, current, machine
from .programs import OWN
from .signatures import check_call

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
DEFAULT_SHARED, MAX_SHARED = 48 * 1024, 99 * 1024  # the most on a workstation card
PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class RawModule:
    def __init__(self, *args, **kwargs):
        check_call(cupy.RawModule, len(args), kwargs)
        self._code = args[0] if args else kwargs["code"]
        self._instances = kwargs.get("name_expressions") or ()
        if not isinstance(kwargs.get("options", ()), tuple):
            raise TypeError("options must be a tuple")

    def get_function(self, name):
        if name not in self._instances:
            raise ValueError(f"{name} is not among the name_expressions, so its name is mangled.")
        return RawKernel(self._code, name)


class RawKernel:
    max_dynamic_shared_size_bytes = DEFAULT_SHARED

    def __init__(self, code, instance):
        self._code, self._instance = code, instance
        if machine.programs is not None:
            machine.programs.add((OWN, instance))
        self._parameters = emulator.parameters(code, instance)

    def __call__(self, grid, block, args, *, shared_mem=0):
        if shared_mem > min(self.max_dynamic_shared_size_bytes, MAX_SHARED):
            raise ValueError(f"{shared_mem} bytes of shared memory are beyond the kernel's limit.")
        if self._instance.startswith("pair_tiles") and int(machine.compute_capability) < 80:
            raise RuntimeError("mma.sync and cp.async need sm_80.")
        grid, block = _dimensions("grid", grid, MAX_GRID), _dimensions("block", block, MAX_BLOCK)
        if prod(block) > MAX_THREADS:
            raise ValueError(f"A block of {block} has more than {MAX_THREADS} threads.")
        if len(args) != len(self._parameters):
            raise TypeError(
                f"{self._instance} takes {len(self._parameters)} arguments, not {len(args)}."
            )
        values = [
            (_buffer if parameter.is_pointer else _scalar)(
                arg, parameter, f"Argument {position} of {self._instance}"
            )
            for position, (arg, parameter) in enumerate(zip(args, self._parameters, strict=True))
        ]
        buffers = [value for value in values if isinstance(value, emulator.Buffer)]
        buffers += [pointee for table in buffers for pointee in table.pointees or ()]
        buffers = [buffer for buffer in buffers if buffer.address]
        _refuse_overlap(buffers)
        machine.launched.append(Launch(self._instance, grid, block, current.device, current.stream))
        shape = (*grid, *block, shared_mem)
        launch = partial(
            emulator.launch, self._code, self._instance, shape, values, machine.sanitizer
        )
        written = [buffer.as_array() for buffer in buffers if buffer.is_written]
        enqueue(launch, written, kept=[machine.owner_at(buffer.address) for buffer in buffers])


def _dimensions(what, sizes, limits):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"The {what} must be a tuple of one to three sizes, not {sizes!r}.")
    sizes = (*sizes, 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise ValueError(f"A {what} of {sizes} is outside CUDA's limits.")
    return sizes


def _scalar(arg, parameter, label):
    value = PYTHON_SCALARS[type(arg)](arg) if type(arg) in PYTHON_SCALARS else arg
    if not isinstance(value, np.generic) or value.dtype != parameter.dtype:
        raise TypeError(f"{label} must be a scalar of {parameter.dtype}, not {value!r}.")
    return value


def _buffer(arg, parameter, label):
    if not parameter.is_table:
        return _array(arg, parameter, label)
    table = _array(arg, parameter._replace(dtype=np.dtype(np.int64)), label)
    addresses = table.as_array().view(np.uint64) if table.address else []
    return table._replace(pointees=tuple(_array(each, parameter, label) for each in addresses))


def _array(arg, parameter, label):
    if not isinstance(arg, ndarray | np.uint64):
        raise TypeError(f"{label} must be a pointer, not {arg!r}.")
    address = arg.data.ptr if isinstance(arg, ndarray) else int(arg)
    if not address:
        return emulator.Buffer(0, 0, parameter.is_written)
    if not (layouts := machine.layouts_at(address)):
        raise TypeError(f"{label} does not point to a live device array.")
    dtype, _, is_row_major, device = layouts[-1]
    if dtype != parameter.dtype:
        raise TypeError(f"{label} must point to {parameter.dtype}, not {dtype}.")
    if not is_row_major:
        raise ValueError(f"{label} is not row-major, and a kernel sees no strides.")
    if device != current.device:
        raise ValueError(f"{label} is on device {device}, not on device {current.device}.")
    n_bytes = max(size for _, size, is_whole, _ in layouts if is_whole)
    return emulator.Buffer(address, n_bytes, parameter.is_written)


def _refuse_overlap(buffers):
    """Blocks run one by one here, which would hide the race that this is on a GPU."""
    for written in buffers:
        for other in buffers:
            if written.is_written and other is not written and written.overlaps(other):
                raise ValueError("An array that the kernel writes overlaps another argument.")
