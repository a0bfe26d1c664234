"""A job gives the GPU's memory back, whether it ends well or not."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph

from tests.promises.catalogue import EXACT, assert_close, gauss, make
from ufea_gpu import Plan
from ufea_gpu.backends import Csr, load_backend, ops_for
from ufea_gpu.comparison.methods import Method
from ufea_gpu.comparison.study import Study
from ufea_gpu.plan import Budget
from ufea_gpu.primitives.operators import PackedSymmetric

MATRIX_BYTES = 8 * 400**2


@pytest.fixture
def pool(stand_in, set_costs):
    """The stand-in's pool. The collector is off, so that memory held by a cycle shows."""
    set_costs(RELEASE_FROM_BYTES=MATRIX_BYTES // 4)
    gc.disable()
    yield stand_in.pool
    gc.enable()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("variant", EXACT)
def test_a_model_holds_no_square_matrix_and_can_be_moved_off_the_gpu(pool, variant):
    options = {"max_iter": 2} if variant in ("mds", "sammon", "nonmetric") else {}
    model = make(variant, **options).set_params(backend="cupy").fit(gauss(400))
    expected = model.transform(gauss(3) + 0.1)
    assert 0 < pool.used_bytes() < MATRIX_BYTES / 4
    assert model.to_cpu() is model
    assert_close(model.transform(gauss(3) + 0.1), expected, 1e-6)
    assert pool.used_bytes() == 0


def test_a_large_fit_leaves_the_pool_small(pool):
    make("kernel-pca").set_params(backend="cupy").fit(gauss(400))
    assert pool.total_bytes() < MATRIX_BYTES / 10


def test_a_small_job_leaves_the_users_idle_blocks_alone(pool):
    backend = load_backend("cupy")
    backend.empty((400, 400))
    with backend.activate():
        backend.empty(10)
    assert pool.total_bytes() == MATRIX_BYTES


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ValueError, "out of memory"])
def test_a_kept_traceback_holds_no_large_array(pool, stand_in, monkeypatch, kind):
    def fail(operator, block):
        assert pool.used_bytes() > MATRIX_BYTES / 2
        if kind == "out of memory":
            operator.backend.empty(stand_in.free_bytes)
        raise kind

    monkeypatch.setattr(PackedSymmetric, "__matmul__", fail)
    with pytest.raises(MemoryError if kind == "out of memory" else kind) as caught:
        make("kernel-pca").set_params(backend="cupy").fit(gauss(400))
    assert caught.traceback[-1].name in ("fail", "activate")
    assert pool.total_bytes() < MATRIX_BYTES / 10


def test_an_error_on_the_cpu_keeps_its_frames_for_a_debugger(torch):
    def fail(clue):
        raise ValueError

    with pytest.raises(ValueError, match=r"^$") as caught, load_backend("torch", "cpu").activate():
        fail(7)
    assert caught.traceback[-1].locals == {"clue": 7}


@pytest.mark.parametrize(("growth", "n_releases"), [(2**20, 0), (2**30, 1)])
def test_torch_empties_its_cache_after_a_large_job(
    tensor_backend, stand_in, torch, monkeypatch, growth, n_releases
):
    releases = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: releases.append(1))
    stand_in.torch_reserved = 2**32
    with tensor_backend.activate():
        stand_in.torch_reserved += growth
    assert len(releases) == n_releases


def test_a_path_search_fits_wherever_its_result_does(stand_in):
    backend, sources = load_backend("cupy", plan=Plan(gpu_tile_entries=2**10)), np.arange(41)
    graph = sparse.csr_array(sparse.random(60, 60, density=0.1, random_state=0))
    stand_in.free_bytes = 8 * 41 * 60  # a table of all the sources would be larger
    found = ops_for(backend).shortest_paths(Csr.of(backend, graph), backend.asarray(sources), 60)
    assert_array_equal(found.get(), csgraph.dijkstra(graph, indices=sources))


def test_the_pool_in_use_is_asked_and_not_the_default_one(stand_in):
    own = type(stand_in.pool)()
    stand_in.allocator, own.get_limit = own.malloc, lambda: 12345
    assert load_backend("cupy").free_memory() == 12345


def test_room_that_another_allocator_holds_is_found(stand_in):
    stand_in.allocator, stand_in.free_bytes = lambda n_bytes: None, 4e7
    stand_in.reserved_bytes = 3.9e7
    backend = load_backend("cupy")
    assert backend.free_memory() <= 1e6
    assert [backend.has_room(n_bytes) for n_bytes in (3e7, 5e7)] == [True, False]
    assert not backend.planned(Plan(memory_limit=2e7)).has_room(3e7)
    assert make("pca").set_params(backend="cupy").fit(gauss(50)).backend_ == "cupy"


def test_another_allocators_failure_is_explained(stand_in):
    with pytest.raises(MemoryError, match="Free some"), load_backend("cupy").activate():
        raise MemoryError("std::bad_alloc: out_of_memory")


@pytest.mark.parametrize(("fraction", "free"), [(1.0, 700), (0.25, 150)])
def test_torchs_share_of_the_memory_holds(
    tensor_backend, stand_in, torch, monkeypatch, fraction, free
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (500, 1000))
    stand_in.torch_allocated = 100
    stand_in.torch_reserved = 300
    stand_in.torch_fraction = fraction
    assert tensor_backend.free_memory() == free


def test_a_batch_of_patches_leaves_room_for_the_solvers_workspace():
    sizes = [Budget(on_gpu=True, free_bytes=free).patches_at_once(5) for free in (80e9, 2**31, 1e3)]
    assert sizes == [16_384, 512, 1]


def test_a_matrix_beyond_cusolver_is_decomposed_on_the_host(stand_in, set_costs):
    for largest_on_gpu, n_copies in [(90, 0), (50, 1)]:
        set_costs(HOST_EIGH_SIZE=10, GPU_EIGH_SIZE=largest_on_gpu)
        stand_in.reset()
        make("kernel-pca").set_params(backend="cupy").fit(gauss(90))
        assert stand_in.shapes_down.count((89, 89)) == n_copies


@pytest.mark.parametrize(("name", "expected"), [("cupy", 3), ("auto", 12), ("numpy", 12)])
def test_compare_opens_no_more_contexts_than_fit(stand_in, name, expected):
    stand_in.free_bytes = 3.5 * 2**32
    study = Study(gauss(50), None, {"pca": Method(make("pca"), [])}, None, "euclidean", name, None)
    assert study.affordable_jobs(12, 50) == expected
