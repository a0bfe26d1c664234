"""How the kernels are launched: which instances, on which device and stream."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ufea_gpu.backends import Csr, Ops, Recurrence, load_backend, ops_for, to_host


def run_some_ops(backend):
    with backend.activate():
        ops, graph = ops_for(backend), Csr.identity(backend, 3)
        listed, square = backend.full((3, 3), 0, "int64"), backend.eye(3)
        ops.keep_smallest(square, 0, backend.full((3, 3), -np.inf), listed)
        ops.difference_sums(square, square, listed, 2)
        ops.stress_step(square, None, square, square)
        ops.refine_distances(backend.full((3, 3), 0.0), backend.full(3, 0.0), square, square)
        ops.orthonormalizer(square, 0.0)
        ops.scaled_square(square, 2.0)
        ops.noise(3, 2)
        ops.csr_matmul(graph, square, Recurrence(1.0, 1.0, square, backend.eye(3)))


def test_a_launch_does_not_wait_for_the_device(stand_in):
    run_some_ops(load_backend("cupy"))
    assert (stand_in.launches, stand_in.waits) == (8, 0)


@pytest.mark.parametrize(("dtype", "power"), [("float64", 3), ("float16", 2), ("int64", 2)])
def test_an_unlisted_instance_is_refused(stand_in, dtype, power):
    backend = load_backend("cupy")
    table, listed = backend.full((2, 2), 1, dtype), backend.full((2, 2), 0, "int64")
    with pytest.raises(TypeError, match="no kernel difference_sums<"):
        ops_for(backend).difference_sums(table, table, listed, power)


def test_kernels_run_on_the_chosen_device(stand_in):
    run_some_ops(load_backend("cupy", "cuda:1"))
    assert {launch.device for launch in stand_in.launched} == {1}


def test_cupy_arrays_use_the_current_stream(stand_in):
    import cupy

    with cupy.cuda.Stream(5):
        run_some_ops(load_backend("cupy"))
    assert {launch.stream for launch in stand_in.launched} == {5}


def test_tensors_use_the_stream_of_torch_and_are_not_copied(tensor_backend, stand_in, torch):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        run_some_ops(tensor_backend)
        assert [launch.stream for launch in stand_in.launched] == [stream.cuda_stream] * 8
        assert stand_in.bytes_moved == 0

        stand_in.reset()
        run_some_ops(load_backend("cupy"))
        assert {launch.stream for launch in stand_in.launched} == {0}


def test_tensors_use_the_portable_loops_if_cupy_cannot_reach_their_device(tensor_backend):
    tensor_backend.label = "cuda:9"
    assert type(ops_for(tensor_backend)) is Ops


def test_a_graph_is_uploaded_once(stand_in):
    backend = load_backend("cupy")
    matrix, block = Csr.of(backend, 2 * sparse.eye_array(3, format="csr")), backend.eye(3)
    for _ in range(4):
        block = matrix @ block
    assert (stand_in.uploads, stand_in.launches) == (3, 4)
    assert_array_equal(block.get(), 16 * np.eye(3))


def test_a_block_that_is_not_aligned_is_read_one_value_at_a_time(gpu, launched):
    matrix, values = Csr.identity(gpu, 3), gpu.asarray(np.arange(8.0))
    for start in (0, 1):
        block = values[start : start + 6].reshape(3, 2)
        assert_array_equal(to_host(ops_for(gpu).csr_matmul(matrix, block)), to_host(block))
    assert launched == ["csr_matmul<2>", "csr_matmul<1>"]
