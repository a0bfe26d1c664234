"""Dask arrays, on a real cluster of two worker processes."""

import itertools
import os
from contextlib import suppress

import numpy as np
import pytest
from scipy import sparse

from tests.promises.catalogue import CLASSES, assert_close, embed, make, noisy_roll, rng
from tests.requirements import require_module
from ufea_gpu import MDS, PCA, FastICA, Isomap, Plan

distributed, da = require_module("distributed"), require_module("dask.array")
dask = require_module("dask")


@pytest.fixture(scope="module")
def client():
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # to a worker that is lost
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def mixed(n_rows):
    return rng().laplace(size=(n_rows, 3)) * [3, 2, 1] @ rng(1).normal(size=(3, 6)) + 1e4


@pytest.mark.parametrize("name", CLASSES)
def test_every_reducer_matches_its_fit_in_memory(name, client):
    X = noisy_roll(300).astype("f4")
    model = make(name)
    lazy = model.fit_transform(da.from_array(X, ((1, 0, 120, 179), 2)))
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype, model.sample_indices_) == ((300, 2), np.float32, None)
    model.fit(X[:50] * 2)  # which a result that is still lazy must not notice
    assert_close(lazy.compute(), embed(name, X), 1e-4)


@pytest.mark.parametrize("kept", [1, 10**6])
@pytest.mark.parametrize("name", ["pca", "ica"])
def test_pca_and_ica_use_every_row(name, kept, client, set_costs):
    set_costs(KEPT_ENTRIES=kept)
    X = mixed(3000)
    model = make(name, k=3, plan=Plan(dask_sample_rows=10))
    lazy = model.fit_transform(da.from_array(X, (500, 6)))
    assert (model.n_samples_, model.backend_) == (3000, "numpy")
    assert_close(lazy.compute(), embed(name, X, k=3), 1e-8)
    assert_close(model.inverse_transform(lazy).compute(), X, 1e-12)


def test_sparse_blocks_unknown_sizes_and_partial_fit(client):
    X = noisy_roll(200)
    blocks = da.from_array(X, (50, 3))
    for name in ("pca", "isomap"):
        found = embed(name, blocks.map_blocks(sparse.csr_matrix)).compute()
        assert_close(found, embed(name, X), 1e-8)
    assert_close(
        embed("pca", blocks[blocks[:, 0] > 0]).compute(), embed("pca", X[X[:, 0] > 0]), 1e-8
    )
    model = PCA(2).partial_fit(blocks[:100]).partial_fit(blocks[100:])
    assert_close(model.score_samples(blocks).compute(), PCA(2).fit(X).score_samples(X), 1e-8)


def test_bad_input(client):
    X = noisy_roll(200)
    fitted, blocks = PCA().fit(X), da.from_array(X, (50, 3))
    X[161, 2] = np.nan
    for call, message in [
        (lambda: PCA().fit(da.from_array(X, (50, 3))), "NaN at row 161, column 2"),
        (lambda: Isomap().fit(da.from_array(X, (50, 3))), "NaN at row 161, column 2"),
        (lambda: fitted.transform(blocks[:, :2]), "2 features"),
        (lambda: PCA().fit(blocks[:, 0]), "2D array"),
        (lambda: PCA().fit(da.ones((9, 3), chunks=3)), "no variance"),
        (lambda: MDS(metric="precomputed").fit(blocks), "cannot be a Dask array"),
        (lambda: MDS(init=X[:, :2]).fit(blocks), "cannot be arrays"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("name", "at_call"), [("ica", 9), ("laplacian", 4), ("pca", 14)])
def test_losing_a_worker_part_way_changes_nothing(name, at_call, client, tmp_path):
    def read(block):
        """Kill the worker that reads a block for the n-th time."""
        for call in itertools.count():
            with suppress(FileExistsError):
                (tmp_path / str(call)).touch(exist_ok=False)
                break
        if call == at_call:
            (tmp_path / "killed").write_text(str(os.getpid()))
            os._exit(1)
        return block

    X = mixed(1000) if name == "ica" else noisy_roll(1000)
    blocks = da.from_array(X, (100, -1)).map_blocks(read, meta=X[:0])
    assert_close(embed(name, blocks).compute(), embed(name, X), 1e-7)
    assert int((tmp_path / "killed").read_text()) != os.getpid()
    client.wait_for_workers(2)


@pytest.mark.parametrize("name", ["pca", "ica", "isomap"])
def test_objects_and_an_unknown_number_of_columns(name):
    X = noisy_roll(200)
    blocks, expected = da.from_array(X, (50, 2)), embed(name, X)
    assert_close(embed(name, blocks.astype(object)).compute(), expected, 1e-8)
    filtered = blocks[:, blocks[0] > -9]
    assert_close(make(name).fit(filtered).transform(filtered).compute(), expected, 1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_symmetric_sources_get_the_same_signs_as_in_memory(seed):
    X = rng(seed).permutation(np.indices((25, 20)).reshape(2, -1).T)
    lazy = FastICA().fit_transform(da.from_array(X, (100, 2)))
    assert_close(lazy.compute(), FastICA().fit_transform(X), 1e-8)


def test_a_worker_without_the_gpu_transforms_on_its_cpu():
    X = noisy_roll(100)
    model, blocks = PCA(2).fit(X).set_params(device="cuda:99"), da.from_array(X, (50, 3))
    with pytest.warns(UserWarning, match="on the CPU instead"):
        found = model.transform(blocks).compute(scheduler="synchronous")
    assert_close(found, embed("pca", X), 1e-10)
    with pytest.raises(ImportError, match="cuda:99"):
        model.fit(blocks)


def test_a_summary_too_large_is_refused_before_any_block_is_read():
    blocks = da.ones((10**5, 10**5), chunks=(100, -1))
    unread = blocks.map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))
    with pytest.raises(MemoryError, match="A summary of 100,000 x 100,000"):
        PCA(2, plan=Plan(memory_limit=1e10)).fit(unread)
