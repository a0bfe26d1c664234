"""What only a real GPU can show: offsets beyond 32 bits, streams, and full memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.requirements import gpu_problem
from ufea_gpu.backends import HOST, Csr, Ops, load_backend, ops_for, to_host
from ufea_gpu.backends.cuda.float16_gemm import Float16Gemm
from ufea_gpu.backends.cuda.ops import CudaOps

SIDE = 46_400  # its square is above 2**31


@pytest.fixture(params=["cupy", "rehearsal"])
def huge(request):
    """CUDA ops and the side of a matrix. A small rehearsal keeps these tests themselves sound."""
    if request.param == "rehearsal":
        request.getfixturevalue("stand_in")
        yield ops_for(load_backend("cupy")), 66
        return
    if problem := gpu_problem("cupy"):
        pytest.skip(f"needs a GPU: {problem}")
    import cupy

    backend = load_backend("cupy")
    if backend.free_memory() < 17 * SIDE**2:
        pytest.skip(f"needs a GPU with {17 * SIDE**2 / 1e9:.0f} GB free")
    yield ops_for(backend), SIDE
    cupy.get_default_memory_pool().free_all_blocks()


def test_keep_smallest_in_a_huge_tile(huge):
    ops, side = huge
    backend, rows = ops.backend, ops.backend.arange(0, side)
    tile = backend.full((side, side), 1.0, "float32")
    tile[rows, rows] = 0.0
    indices = backend.full((side, 1), -1, "int64")
    ops.keep_smallest(tile, 0, backend.full((side, 1), np.inf, "float32"), indices)
    assert_array_equal(to_host(indices)[:, 0], np.arange(side))


def test_difference_sums_in_a_huge_table(huge):
    ops, side = huge
    backend = ops.backend
    table = backend.full((side, side), 0.0, "float32")
    table[:, -1] = backend.arange(0, side)
    sums = ops.difference_sums(table, table, backend.full((side, 1), side - 1, "int64"), 1)
    assert_array_equal(to_host(sums)[:, 0], np.arange(side)[::-1])


def test_shortest_paths_with_a_huge_result(huge):
    ops, side = huge
    backend, vertices = ops.backend, np.arange(side)
    pairs = Csr.of(backend, sparse.csr_array((vertices + 1.0, (vertices, vertices ^ 1))))
    distances = ops.shortest_paths(pairs, backend.asarray(vertices), side)
    to_partners = distances[backend.asarray(vertices), backend.asarray(vertices ^ 1)]
    assert_array_equal(to_host(to_partners), vertices + 1)
    assert_array_equal(to_host(distances[-1]), [np.inf] * (side - 2) + [side, 0])


def test_stress_step_on_huge_targets(huge):
    ops, side = huge
    backend = ops.backend
    targets, points = backend.full((side, side), 0.0), backend.full((side, 2), 0.0)
    targets[:, -1] = backend.arange(0, side)
    stress, _ = ops.stress_step(targets, targets, points, points)
    assert_array_equal(to_host(stress), np.arange(side) ** 3)


def test_a_product_with_a_huge_panel(huge, always_fused):
    ops, side = huge
    backend = ops.backend
    panel = backend.full((side, side), 0.0, "float32")
    panel[:, 0] = backend.arange(0, side) % 7
    product = to_host(ops.symmetric_product([panel], backend.full((side, 1), 1.0), "float32"))
    assert_array_equal(product[:, 0], np.r_[sum(np.arange(side) % 7), np.arange(1, side) % 7])


def test_a_huge_tile_of_distances(huge):
    ops, side = huge
    backend, tiles, line = ops.backend, Float16Gemm(ops), np.arange(side) % 100.0
    rows = tiles.for_entries(backend.asarray(line[:, None]), backend.full(1, 0.0))
    squares = tiles.entries("IDENTITY", rows, rows)
    assert_array_equal(to_host(squares[-1]), (line - line[-1]) ** 2)


def test_squares_of_a_huge_tile(huge):
    ops, side = huge
    tile = ops.backend.full((side, side), 3.0, "float32")
    ops.scaled_square(tile, -0.5)
    assert_array_equal(to_host(tile[:, -1]), np.full(side, -4.5))


def test_csr_matmul_on_a_huge_block(huge):
    ops, side = huge
    backend = ops.backend
    block = backend.full((side, side), 0.0)
    block[:, -1] = backend.arange(0, side)
    product = ops.csr_matmul(Csr.of(backend, 2 * sparse.eye_array(side, format="csr")), block)
    assert_array_equal(to_host(product[:, -1]), 2 * np.arange(side))


@pytest.mark.parametrize("real_gpu", ["torch"], indirect=True)
def test_kernels_wait_for_earlier_work_on_a_torch_stream(real_gpu, torch, rng):
    if problem := gpu_problem("cupy"):
        pytest.skip(f"needs a GPU: {problem}")
    ops, host = ops_for(real_gpu), rng.random((500, 3))
    assert isinstance(ops, CudaOps)
    late, points, busy = real_gpu.asarray(host), real_gpu.full((500, 3), 0.0), real_gpu.eye(4096)
    targets = real_gpu.full((500, 500), 1.0)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):  # compiling and first allocations would let the stream drain
        ops.stress_step(targets, None, points, points)
        torch.mm(busy, busy)
    torch.cuda.synchronize()

    with torch.cuda.stream(stream):
        for _ in range(50):
            torch.mm(busy, busy)
        points.copy_(late)
        stress = to_host(ops.stress_step(targets, None, points, points)[0])
    assert_allclose(stress, Ops(HOST).stress_step(np.ones((500, 500)), None, host, host)[0])


def test_running_out_of_memory_says_what_to_do_and_does_no_harm(real_gpu):
    with pytest.raises(MemoryError, match=r"ran out of memory\. Free some"), real_gpu.activate():
        real_gpu.empty(2**40)
    assert float(real_gpu.xp.sum(real_gpu.eye(3))) == 3


def test_paths_repeat_to_the_last_bit_with_many_blocks_at_once(real_gpu):
    graph = sparse.csr_array(sparse.random(3000, 3000, density=0.003, random_state=0))
    sources = np.arange(3000)
    expected = ops_for(HOST).shortest_paths(Csr.of(HOST, graph), sources, 3000)
    for _ in range(3):
        found = ops_for(real_gpu).shortest_paths(
            Csr.of(real_gpu, graph), real_gpu.asarray(sources), 3000
        )
        assert_array_equal(to_host(found), expected)


@pytest.mark.parametrize("real_gpu", ["torch"], indirect=True)
def test_cupy_and_torch_hand_each_other_arrays_without_a_copy(real_gpu):
    if problem := gpu_problem("cupy"):
        pytest.skip(f"needs a GPU: {problem}")
    tensor = real_gpu.eye(3).requires_grad_()
    array = load_backend("cupy").asarray(tensor)
    assert array.data.ptr == tensor.data_ptr() == real_gpu.asarray(array).data_ptr()
    assert_array_equal(to_host(real_gpu.asarray(array[::-1])), np.eye(3)[::-1])
