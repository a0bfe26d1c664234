"""Loops as CUDA graphs give what they give step by step, at one launch a step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests.promises.catalogue import gauss, make
from ufea_gpu.backends import HOST, Csr, load_backend, ops_for, to_host
from ufea_gpu.plan import costs
from ufea_gpu.reducers import autoencoder

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_the_pools_of_dead_graphs_are_given_back(tensor_backend, torch, monkeypatch):
    pools, most, begin = [], 0, torch.cuda.CUDAGraph.capture_begin

    def begin_with_a_pool(graph, **options):
        pools.append(costs.RELEASE_FROM_BYTES / 3 + 1)
        begin(graph, **options)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_begin", begin_with_a_pool)
    monkeypatch.setattr(torch.cuda, "empty_cache", pools.clear)
    monkeypatch.setattr(tensor_backend, "_pooled_bytes", lambda: int(sum(pools)))
    for _ in range(10):
        tensor_backend.record_without_self_test(torch.zeros(2).neg_)
        most = max(most, len(pools))
    assert most == 3


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_the_autoencoder_trains_alike_in_a_graph(tensor_backend, stand_in, monkeypatch, noise):
    options = {"noise": noise, "max_epochs": 7, "n_iter_no_change": 3, "learning_rate": 0.3}
    X = np.maximum(gauss(100), 0)
    expected = make("autoencoder", **options).fit(X).loss_curve_
    assert np.any(np.diff(expected[:-1]) > 0)  # so the rate was halved
    monkeypatch.setattr(autoencoder, "torch_beside", lambda _: tensor_backend)
    assert_allclose(make("autoencoder", **options).fit(X).loss_curve_, expected, rtol=1e-6)
    assert stand_in.graph_launches == (len(expected) - 1) * (90 // 16) - 1


def test_weights_that_are_cut_into_pieces_train_as_whole_ones_do(tensor_backend):
    options = {"hidden_layers": (90, 90), "max_epochs": 3, "batch_size": 16}
    assert tensor_backend.budget.optimizer_piece(2 * 90**2) < 90**2
    expected = make("autoencoder", **options).fit(gauss(100)).loss_curve_
    found = make("autoencoder", tensor_backend, **options).fit(gauss(100)).loss_curve_
    assert np.ptp(expected) > 0.01  # so the weights have moved
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("degree", [40, 43])
def test_a_long_chebyshev_recurrence(gpu, launched, rng, degree):
    matrix, block = sparse.csr_array(rng.random((9, 9)) / 9), rng.random((9, 2))

    def filtered(backend):
        factors = [Csr.of(backend, matrix), Csr.of(backend, matrix).T]
        with backend.activate():
            return to_host(
                ops_for(backend).chebyshev(factors, backend.asarray(block), 1.5, -0.9, degree)
            )

    assert_allclose(filtered(gpu), filtered(HOST), atol=1e-12)
    assert len(launched) < 1.4 * degree


@pytest.mark.parametrize("misuse", [float, lambda x: x[None] @ x[None]], ids=["wait", "cuBLAS"])
def test_a_step_that_cannot_be_recorded_still_runs_and_loses_nothing(stand_in, misuse):
    count = (backend := load_backend("cupy")).full((), 0.0)

    def step():
        count[...] += 1
        misuse(count)

    with pytest.warns(RuntimeWarning, match="cannot be a CUDA graph"):
        backend.run_and_record(step)()
    assert float(count) == 2


def test_a_replay_that_goes_wrong_is_found_before_it_is_used(untested, stand_in, monkeypatch):
    monkeypatch.setattr("tests.gpu_stand_in.graphs.Graph.launch", lambda self: None)
    count = (backend := load_backend("cupy")).full((), 0.0)

    def step():
        count[...] += 1

    with pytest.warns(RuntimeWarning, match="in place of recorded steps"):
        backend.run_and_record(step)()
    assert float(count) == 2
