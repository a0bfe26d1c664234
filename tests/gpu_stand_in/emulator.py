"""Builds a CUDA source with g++, against the headers beside this file, and runs it."""

import ctypes
import hashlib
import os
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".kernel_cache"
# Shadow stacks and fortified jumps do not allow stacks to be switched by hand.
FLAGS = ["-std=c++17", "-fno-strict-aliasing", "-fcf-protection=none", "-U_FORTIFY_SOURCE"]
BUILD_FLAGS = {
    None: ["-O2", "-fno-math-errno", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique"],
    "address": ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-O1", "-g1", "-fsanitize=thread"],
}
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0",
}


class KernelError(RuntimeError):
    """A kernel did not build, or did something that is undefined on a GPU."""


class Parameter(NamedTuple):
    dtype: np.dtype
    is_pointer: bool
    is_written: bool
    is_table: bool  # of pointers


class Buffer(NamedTuple):
    address: int
    n_bytes: int
    is_written: bool
    pointees: tuple | None = None  # the buffers that a table of pointers names

    def as_array(self):
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.n_bytes).from_address(self.address))

    def overlaps(self, other):
        ends = self.address + self.n_bytes, other.address + other.n_bytes
        return max(self.address, other.address) < min(ends)


@cache
def _toolchain():
    version = subprocess.run(["g++", "-v"], capture_output=True, text=True, check=True).stderr
    return version + "".join(path.read_text("utf-8") for path in sorted(HERE.glob("*.h")))


@cache
def _build(code, instance, sanitizer):
    """Build a library, or with a sanitizer a program, unless the same one is in the cache."""
    entry = "entry_program.h" if sanitizer else "entry_library.h"
    name = instance.partition("<")[0]
    source = (
        f'#include "cuda_builtins.h"\n{code}\n'
        f'constexpr auto KERNEL = {instance};\n#include "{entry}"\n'
    )
    flags = FLAGS + BUILD_FLAGS[sanitizer]
    digest = hashlib.sha256(repr((source, flags, _toolchain())).encode()).hexdigest()
    target = CACHE / f"{name}-{digest[:24]}"
    if not target.exists():
        CACHE.mkdir(exist_ok=True)
        # Parallel test workers may build the same file; each publishes it whole or not at all.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder, "built")
            command = ["g++", *flags, "-I", HERE, "-x", "c++", "-", "-o", built]
            result = subprocess.run(command, input=source, capture_output=True, text=True)
            if result.returncode:
                raise KernelError(result.stderr)
            built.replace(target)
    return target


@cache
def _library(code, instance):
    # PyDLL keeps the GIL, and so guards the emulator's global state.
    library = ctypes.PyDLL(str(_build(code, instance, None)))
    library.signature.restype = library.launch.restype = ctypes.c_char_p
    return library


@cache
def parameters(code, instance):
    """Describe a kernel's parameters as the compiler sees them."""
    words = _library(code, instance).signature().decode().split()
    return [
        Parameter(np.dtype(word[1:]), word[0] != "v", word[0] == "w", word[0] == "t")
        for word in words
    ]


def launch(code, instance, dimensions, values, sanitizer=None):
    """Run a grid on NumPy scalars and buffers. ``dimensions``: grid, block, shared bytes."""
    shape = struct.pack("7I8x", *dimensions)
    if sanitizer:
        _launch_in_subprocess(_build(code, instance, sanitizer), shape, values)
        return
    slots = b"".join(_slot(v.address if isinstance(v, Buffer) else v) for v in values)
    if error := _library(code, instance).launch(shape, slots):
        raise KernelError(f"{instance}: {error.decode()}")


def _slot(value):
    return struct.pack("Q", value) if isinstance(value, int) else value.tobytes().ljust(8, b"\0")


def _serialized(value):
    if not isinstance(value, Buffer):
        return _slot(value)
    if value.pointees is not None:
        return b"".join([_slot(len(value.pointees)), *map(_serialized, value.pointees)])
    return _slot(value.n_bytes) + ctypes.string_at(value.address, value.n_bytes)


def _launch_in_subprocess(program, shape, values):
    """Send copies of the arrays to a sanitized program, and copy back those that it writes."""
    request = [shape, *map(_serialized, values)]
    result = subprocess.run(
        [*_fixed_addresses(), program],
        input=b"".join(request),
        capture_output=True,
        env={**os.environ, **SANITIZER_OPTIONS},
    )
    if result.returncode:
        raise KernelError(result.stderr.decode() or f"Exit status {result.returncode}")
    reply = result.stdout
    for value in values:
        if isinstance(value, Buffer) and value.is_written:
            ctypes.memmove(value.address, reply, value.n_bytes)
            reply = reply[value.n_bytes :]


@cache
def _fixed_addresses():
    """Older sanitizers crash under recent Linux's address randomisation, so ask for none."""
    prefix = ["setarch", "--addr-no-randomize"]
    try:
        subprocess.run([*prefix, "true"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return prefix
