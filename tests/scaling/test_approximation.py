"""Whatever "auto" does is within a disparity of 0.01 of the exact fit, or is refused."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist

from tests.promises.catalogue import embed, gauss, make, noisy_roll, rng
from ufea_gpu import ClassicalMDS, KernelPCA, Plan, Route
from ufea_gpu.backends import HOST
from ufea_gpu.data.sampling import Sample, systematic_sample
from ufea_gpu.reducers.approximations.accuracy import disparity
from ufea_gpu.reducers.approximations.landmarks import Landmarks

N = 1000
EAGER = Plan(exact_rows=0, gpu_exact_share=0)


@pytest.fixture(autouse=True)
def _few_landmarks(set_costs):
    set_costs(GRAM_LANDMARKS=60, STRESS_LANDMARKS=120, LANDMARKS_PER_AXIS=4, APPROXIMATION_SHARE=99)


def with_rows(X, count, value):
    X[:count] = value
    return X


TABLES = {
    "student": rng().standard_t(2, (N, 6)),
    "lognormal": rng().lognormal(0, 1.5, (N, 6)),
    "copies": with_rows(rng().normal(size=(N, 3)) * [1.5, 1.2, 0.3], N // 10, [5, -5, 4]),
    "rare class": with_rows(gauss(N) / 2, 6, 20 + rng(1).normal(size=(6, 5))),
    "round": rng().normal(size=(N, 6)),
}
GRAM = [
    ("kernel-pca", {}),
    ("kernel-pca", {"kernel": "poly"}),
    ("manhattan-mds", {}),
    ("isomap", {}),
]

pytestmark = [
    pytest.mark.filterwarnings("ignore::ufea_gpu.SplitGraphWarning"),
    pytest.mark.filterwarnings("ignore::ufea_gpu.EmptyAxesWarning"),
]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("variant", "options"), GRAM)
def test_the_estimate_is_not_far_below_the_true_error_and_auto_heeds_it(variant, options, table):
    X = TABLES[table]
    exact = embed(variant, X, k=50, n_landmarks=None, **options)
    for k in (2, 10, 50):
        model = make(variant, k=k, n_landmarks=80, **options)
        true = procrustes(exact[:, :k], model.fit_transform(X))[2]
        assert true < 2 * model.approximation_error_ + 1e-9
        if k < 50:
            assert procrustes(exact[:, :k], embed(variant, X, k=k, plan=EAGER, **options))[2] < 0.01


@pytest.mark.parametrize("table", TABLES)
def test_so_does_mds(table):
    X = TABLES[table]
    assert procrustes(embed("mds", X), embed("mds", X, plan=EAGER))[2] < 0.01


@pytest.mark.parametrize("variant", ["kernel-pca", "manhattan-mds", "isomap", "mds", "nonmetric"])
def test_easy_rows_keep_their_first_landmarks(variant, backend):
    X, model = noisy_roll(500), make(variant, backend, plan=EAGER)
    assert procrustes(embed(variant, X), model.fit_transform(X))[2] < 0.01
    assert model.n_landmarks_ <= 120
    assert 0 < model.approximation_error_ < 0.01
    assert make(variant).fit(X[:50]).approximation_error_ is None


def test_many_copies_hold_their_axis(backend):
    X, model = TABLES["copies"], make("kernel-pca", backend, plan=EAGER)
    assert procrustes(embed("kernel-pca", X), model.fit_transform(X))[2] < 1e-3
    assert model.n_landmarks_ == 60


def test_an_axis_that_no_landmark_holds_is_noticed(backend, monkeypatch):
    """The other axes are true eigenvectors, so their residuals are small."""
    drawn = Landmarks.drawn

    def without_the_copies(landmarks, count, importance):
        index, weights = drawn(landmarks, count, importance)
        return Sample(index[index >= N // 10], weights[index >= N // 10])

    monkeypatch.setattr(Landmarks, "drawn", without_the_copies)
    X, model = TABLES["copies"], make("kernel-pca", backend, n_landmarks=200)
    true = procrustes(embed("kernel-pca", X), model.fit_transform(X))[2]
    assert model.landmark_residual_ < 0.1 < true < 2 * model.approximation_error_


def words(n_rows):
    """Rows that each use a few of many words, most of them from one of three topics."""
    chosen = rng().integers(0, 1500, (n_rows, 12)) + 1000 * (np.arange(n_rows) % 3)[:, None]
    owners = np.arange(n_rows).repeat(12)
    return sparse.csr_array((np.ones(chosen.size), (owners, chosen.ravel()))) / 12**0.5


@pytest.mark.parametrize(
    "model", [KernelPCA(2, kernel="rbf", gamma=0.5), ClassicalMDS(metric="cosine")]
)
def test_rows_in_too_many_directions_are_fitted_exactly_or_refused(model, set_costs):
    set_costs(LANDMARK_DOUBLINGS=1)
    X, plan = words(1600), EAGER
    assert model.set_params(plan=plan).fit(X).n_landmarks_ is model.approximation_error_ is None
    model.set_params(plan=replace(plan, memory_limit=1e7, remade_kernel_rows=0))
    with pytest.raises(
        ValueError, match=r"the best was 0\.\d+.*accept the error with n_landmarks=120"
    ):
        model.fit(X)


def test_the_residual_is_the_true_one():
    X = words(900)
    Y = (model := ClassicalMDS(metric="cosine", n_landmarks=300)).fit_transform(X)
    gram = -(cdist(X.toarray(), X.toarray(), "cosine") ** 2) / 2
    misfit = (gram - gram.mean(axis=0)) @ Y - Y * model.eigenvalues_
    expected = np.linalg.norm(misfit) / np.linalg.norm(Y * model.eigenvalues_)
    assert_allclose(model.landmark_residual_, expected, rtol=0.15)


@pytest.mark.parametrize("variant", ["lle", "ltsa", "laplacian"])
def test_sparse_methods_fit_all_rows(variant):
    assert make(variant, plan=EAGER).fit(noisy_roll(300)).n_landmarks_ is None


def test_the_disparity_is_scipys_with_rows_counted_by_their_weights():
    first, second, counts = (
        gauss(40, 3),
        rng(1).normal(size=(40, 3)) + gauss(40, 3),
        rng().integers(1, 4, 40),
    )
    expected = procrustes(first.repeat(counts, axis=0), second.repeat(counts, axis=0))[2]
    assert_allclose(disparity(first, second, counts.astype(float)), expected)


@pytest.mark.parametrize("seed", range(20))
def test_a_sample_has_so_many_distinct_rows_and_stands_for_all(seed):
    sizes, count = 1e-3 + rng(seed).pareto(0.1 + seed / 10, 500), int(rng(seed).integers(100, 501))
    index, weights = systematic_sample(HOST, sizes, count, np.argsort(sizes))
    assert len(set(index)) == count
    assert_allclose(weights @ sizes[index], sizes.sum(), rtol=1e-3)


def test_a_reducer_refuses_axes_that_a_stalled_eigensolver_leaves_in_doubt(set_costs):
    set_costs(EIGENSOLVER_ROUNDS=2)
    plan = Plan(route=Route(eigensolver="chebyshev"))
    with pytest.raises(ValueError, match="eigensolver stopped with a residual"):
        make("lle", plan=plan).fit(noisy_roll(1000))
