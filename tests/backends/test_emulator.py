"""Faults planted in kernels and launches, which show that the emulator's checks can fail."""

import numpy as np
import pytest
from scipy import sparse

from ufea_gpu.backends import Csr, load_backend, ops_for
from ufea_gpu.backends.cuda import kernel_source

SCALE = """
__global__ void scale(const double* x, long long n, double factor, double* y) {
  if (threadIdx.x < n) y[threadIdx.x] = factor * x[threadIdx.x];
}
"""
# The first n lanes sum their numbers, which is defined only when n is the whole warp.
WARP_SUM = """
__global__ void warp_sum(long long n, long long* total) {
  if (threadIdx.x >= n) return;
  long long sum = threadIdx.x;
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffffu, sum, offset);
  if (threadIdx.x == 0) *total = sum;
}
"""


@pytest.fixture
def cupy(stand_in):
    import cupy

    return cupy


def kernel(cupy, code, name):
    return cupy.RawModule(code=code, name_expressions=[name]).get_function(name)


def search(backend):
    graph = Csr.of(backend, sparse.csr_array(np.ones((20, 20))))
    ops_for(backend).shortest_paths(graph, np.arange(1), 20)


def multiply(backend):
    backend.sparse_product(Csr.of(backend, sparse.eye_array(3, format="csr")), backend.eye(3))


def measure(backend):
    table, listed = backend.eye(3), backend.full((3, 3), 0, "int64")
    ops_for(backend).difference_sums(table, table, listed, 2)


@pytest.mark.parametrize(
    ("sanitizer", "job", "correct", "planted", "report"),
    [
        ("address", measure, "sums[pair] =", "sums[pair + 1] =", "heap-buffer-overflow"),
        ("address", multiply, "entry >= n_rows", "entry > n_rows", "heap-buffer-overflow"),
        ("address", multiply, "stored] * width", "stored] * 2000000000 % 3", "integer overflow"),
        ("thread", search, "= 0;\n      __syncthreads();", "= 0;", "data race"),
        ("thread", search, "= expanded;\n      __syncthreads();", "= expanded;", "data race"),
        ("thread", search, "atomicAdd(&n_queued, 1)", "n_queued++", "data race"),
        ("thread", measure, "if (lane == 0) sums", "sums", "data race"),
        (None, search, "= 0;\n      __sync", "= 0; else __sync", "threads meet from different"),
        (None, measure, "0xffffffffu", "0xffffu", "only whole warps"),
    ],
    ids=[
        "write-out-of-bounds",
        "read-out-of-bounds",
        "32-bit-offset",
        "first-barrier-dropped",
        "last-barrier-dropped",
        "atomic-dropped",
        "all-lanes-write",
        "barrier-in-a-branch",
        "short-mask",
    ],
)
def test_a_planted_bug_is_reported(stand_in, monkeypatch, sanitizer, job, correct, planted, report):
    def faulty_source(instance):
        source = kernel_source(instance)
        assert source.count(correct) == 1
        return source.replace(correct, planted)

    monkeypatch.setattr("ufea_gpu.backends.cupy_backend.kernel_source", faulty_source)
    stand_in.sanitizer = sanitizer
    with pytest.raises(RuntimeError, match=report):
        job(load_backend("cupy"))


def test_a_shuffle_with_absent_lanes_is_reported_and_the_next_launch_is_sound(cupy):
    warp_sum, total = kernel(cupy, WARP_SUM, "warp_sum"), cupy.zeros(1, "int64")
    with pytest.raises(RuntimeError, match="never reach"):
        warp_sum((1,), (32,), (20, total))
    warp_sum((1,), (32,), (32, total))
    assert total.tolist() == [sum(range(32))]


def test_a_correct_launch_runs(cupy):
    y = cupy.zeros(4)
    kernel(cupy, SCALE, "scale")((1,), (32,), (cupy.arange(4.0), 4, 2.0, y))
    assert y.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x, y: (x, 4, 2.0), "takes 4 arguments, not 3"),
        (lambda x, y: (x, np.int32(4), 2.0, y), "scalar of int64"),
        (lambda x, y: (x, 4, 2, y), "scalar of float64"),
        (lambda x, y: (x, 4, np.float32(2), y), "scalar of float64"),
        (lambda x, y: (4, x, 2.0, y), "must be a pointer"),
        (lambda x, y: (x.astype("float32"), 4, 2.0, y), "must point to float64"),
        (lambda x, y: (x[::2], 2, 2.0, y), "not row-major"),
        (lambda x, y: (x.get(), 4, 2.0, y), "must be a pointer"),
        (lambda x, y: (np.uint64(x.copy().data.ptr), 4, 2.0, y), "live device array"),
        (lambda x, y: (y[:3], 3, 2.0, y[1:]), "overlaps"),
    ],
)
def test_wrong_arguments_are_refused(cupy, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kernel(cupy, SCALE, "scale")((1,), (32,), arguments(cupy.ones(4), cupy.ones(4)))


def test_an_array_of_another_device_is_refused(cupy):
    arguments = cupy.ones(4), 4, 2.0, cupy.ones(4)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="is on device 0"):
        kernel(cupy, SCALE, "scale")((1,), (32,), arguments)


@pytest.mark.parametrize(
    ("grid", "block"),
    [((0,), (32,)), ((2**31,), (32,)), ((1, 65536), (32,)), ((1,), (1025,)), ((1,), (64, 32))],
)
def test_launch_limits_hold(cupy, grid, block):
    with pytest.raises(ValueError, match=r"CUDA's limits|more than 1024"):
        kernel(cupy, SCALE, "scale")(grid, block, (cupy.ones(4), 4, 2.0, cupy.ones(4)))
