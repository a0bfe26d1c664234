"""How the kernels are launched: which instances, on which device and stream."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ufea_gpu.backends import Csr, Ops, Recurrence, load_backend, ops_for
from ufea_gpu.backends.cuda import INSTANCES


def run_every_op(backend):
    with backend.activate():
        ops, graph = ops_for(backend), Csr.identity(backend, 3)
        listed, square = backend.full((3, 3), 0, "int64"), backend.eye(3)
        for dtype in ("float32", "float64"):
            table = backend.asarray(square, dtype)
            ops.keep_smallest(table, 0, backend.full((3, 3), -np.inf, dtype), listed)
            for power in (1, 2):
                ops.difference_sums(table, table, listed, power)
            for weights in (None, table):
                ops.stress_step(table, weights, square, square)
            for tile_dtype in ("float32", "float64"):
                limits = backend.full(3, 0.0, tile_dtype)
                ops.refine_distances(backend.full((3, 3), 0.0, tile_dtype), limits, table, table)
        ops.shortest_paths(graph, backend.arange(0, 2), 3)
        ops.orthonormalizer(square, 0.0)
        ops.polar(square)
        ops.isotonic(backend.full(3, 1.0), None)
        for step in (None, Recurrence(1.0, 1.0, square, backend.eye(3))):
            ops.csr_matmul(graph, square, step)


def test_each_listed_instance_is_launched_and_nothing_waits_for_the_device(stand_in):
    run_every_op(load_backend("cupy"))
    assert sorted(launch.instance for launch in stand_in.launched) == sorted(INSTANCES)
    assert (stand_in.downloads, stand_in.scalar_reads) == (0, 0)


@pytest.mark.parametrize(("dtype", "power"), [("float64", 3), ("float16", 2), ("int64", 2)])
def test_an_unlisted_instance_is_refused(stand_in, dtype, power):
    backend = load_backend("cupy")
    table, listed = backend.full((2, 2), 1, dtype), backend.full((2, 2), 0, "int64")
    with pytest.raises(TypeError, match="no kernel difference_sums<"):
        ops_for(backend).difference_sums(table, table, listed, power)


def test_kernels_run_on_the_chosen_device(stand_in):
    run_every_op(load_backend("cupy", "cuda:1"))
    assert {launch.device for launch in stand_in.launched} == {1}


def test_cupy_arrays_use_the_current_stream(stand_in):
    import cupy

    with cupy.cuda.Stream(5):
        run_every_op(load_backend("cupy"))
    assert {launch.stream for launch in stand_in.launched} == {5}


def test_tensors_use_the_stream_of_torch_and_are_not_copied(tensor_backend, stand_in):
    run_every_op(tensor_backend)
    assert [launch.stream for launch in stand_in.launched] == [77] * len(INSTANCES)
    assert stand_in.bytes_moved == 0

    stand_in.reset()
    run_every_op(load_backend("cupy"))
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
