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
from ufea_gpu.primitives.operators import PackedSymmetric

MATRIX_BYTES = 8 * 400**2
ON_GPU = {"backend": "cupy", "plan": Plan(release_from_bytes=MATRIX_BYTES // 4)}


@pytest.fixture
def pool(stand_in):
    """The stand-in's pool. The collector is off, so that memory held by a cycle shows."""
    gc.disable()
    yield stand_in.pool
    gc.enable()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("variant", EXACT)
def test_a_model_holds_no_square_matrix_and_can_be_moved_off_the_gpu(pool, variant):
    options = {"max_iter": 2} if variant in ("mds", "sammon", "nonmetric") else {}
    model = make(variant, **options).set_params(**ON_GPU).fit(gauss(400))
    expected = model.transform(gauss(3) + 0.1)
    assert 0 < pool.used_bytes() < MATRIX_BYTES / 4
    assert model.to_cpu() is model
    assert_close(model.transform(gauss(3) + 0.1), expected, 1e-6)
    assert pool.used_bytes() == 0


def test_a_large_fit_leaves_the_pool_small(pool):
    make("kernel-pca").set_params(**ON_GPU).fit(gauss(400))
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
        make("kernel-pca").set_params(**ON_GPU).fit(gauss(400))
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
    tensor_backend, torch, monkeypatch, growth, n_releases
):
    reserved, releases = [2**32], []
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: sum(reserved))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: releases.append(1))
    with tensor_backend.activate():
        reserved.append(growth)
    assert len(releases) == n_releases


def test_a_path_search_fits_wherever_its_result_does(stand_in):
    backend, sources = load_backend("cupy"), np.arange(40)
    graph = sparse.csr_array(sparse.random(60, 60, density=0.1, random_state=0))
    stand_in.free_bytes = 8 * 40 * 60  # a block for each source would need half as much again
    found = ops_for(backend).shortest_paths(Csr.of(backend, graph), backend.asarray(sources), 60)
    assert_array_equal(found.get(), csgraph.dijkstra(graph, indices=sources))
