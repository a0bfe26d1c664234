"""NVRTC needs no driver, so every kernel is compiled for real GPUs on any machine."""

import re
from pathlib import Path

import pytest

from tests.requirements import require, require_module
from ufea_gpu.backends.cuda.launch import COMPILE_OPTIONS, INSTANCES, kernel_source

KERNELS = Path(__file__).parents[2] / "kernels"
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@pytest.fixture(scope="module")
def nvrtc():
    module = require_module("cuda.bindings.nvrtc")
    try:
        module.nvrtcVersion()
    except RuntimeError as error:
        require(False, f"the NVRTC library ({error})")
    return module


def build(nvrtc, source, instance, architecture):
    """Compile as ``RawModule`` would, and return whether that worked, and the log."""
    options = [*COMPILE_OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        options.append("--no-cache")  # beside a driver, a cached result has no ptxas log
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        nvrtc.nvrtcAddNameExpression(program, instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        is_built = not status and not nvrtc.nvrtcGetLoweredName(program, instance.encode())[0]
        return is_built, log.decode()
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def local_memory_bytes(log):
    sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert len(sizes) >= 3, log
    return sum(map(int, sizes))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("instance", INSTANCES)
def test_compiles_cleanly_into_registers(nvrtc, instance, architecture):
    is_built, log = build(nvrtc, kernel_source(instance), instance, architecture)
    assert is_built, log
    assert "warning" not in log
    assert f"for '{architecture}'" in log
    assert local_memory_bytes(log) == 0


def test_an_older_card_builds_the_other_kernels(nvrtc):
    for instance in ("relax<float>", "triangle_pass<double, Product>", "pair_gradient"):
        assert build(nvrtc, kernel_source(instance), instance, "sm_75")[0]
    assert not build(nvrtc, kernel_source("pair_tiles"), "pair_tiles<FILTER>", "sm_75")[0]


def test_every_source_file_is_compiled():
    names = {instance.partition("<")[0] for instance in INSTANCES}
    assert names == {path.stem for path in KERNELS.glob("*.cu")}


def test_what_only_a_host_compiler_accepts_is_refused(nvrtc):
    is_built, log = build(nvrtc, "__global__ void k(float* x) { *x = INFINITY; }", "k", "sm_80")
    assert not is_built
    assert "INFINITY" in log


def test_local_memory_is_noticed(nvrtc):
    source = "__global__ void k(int* x) { int a[99] = {}; a[x[0]] = 1; x[1] = a[x[2]]; }"
    assert local_memory_bytes(build(nvrtc, source, "k", "sm_80")[1]) > 0
