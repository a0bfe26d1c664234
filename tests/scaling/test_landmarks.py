"""Landmark fits against exact ones, and the promises that they still keep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist
from sklearn import decomposition
from sklearn.metrics.pairwise import rbf_kernel

from tests.promises.catalogue import assert_close, embed, gauss, make, noisy_roll, rng
from ufea_gpu import MDS, ClassicalMDS, Isomap, KernelPCA, LaplacianEigenmaps, Plan, Route
from ufea_gpu.primitives import knn_graph
from ufea_gpu.primitives.pairwise import Pairwise

SPECTRAL = ["manhattan-mds", "kernel-pca", "isomap"]
STRESS = ["mds", "sammon", "nonmetric"]
SPARSE = ["ltsa", "laplacian"]
ALL = SPECTRAL + STRESS + SPARSE + ["lle"]


@pytest.mark.parametrize("variant", SPECTRAL)
def test_a_tenth_of_the_rows_give_nearly_the_exact_axes(variant):
    X = noisy_roll(1500)
    exact, quick = make(variant).fit(X), make(variant, n_landmarks=150)
    Y = quick.fit_transform(X)
    assert (exact.n_landmarks_, quick.n_landmarks_) == (None, 150)
    assert procrustes(exact.transform(X), Y)[2] < 2e-3
    assert_allclose(quick.eigenvalues_, exact.eigenvalues_, rtol=0.03)
    assert_allclose(Y.T @ Y, np.diag(quick.eigenvalues_), atol=1e-8 * quick.eigenvalues_[0])


def test_landmarks_that_span_the_kernel_give_the_exact_result(backend):
    X, options = gauss(300, 3), {"kernel": "poly", "degree": 2}  # nine features
    found = embed("kernel-pca", X, backend, 9, n_landmarks=40, **options)
    assert_close(found, embed("kernel-pca", X, k=9, **options), 1e-8)
    for wanted in (None, 0.9):
        quick, exact = (KernelPCA(wanted, n_landmarks=n, **options).fit(X) for n in (150, None))
        assert abs(quick.n_components_ - exact.n_components_) <= (wanted is not None)


@pytest.mark.parametrize("variant", STRESS)
def test_stress_stays_close_and_is_reported_for_all_pairs(variant):
    X = gauss(600)
    quick = make(variant, n_landmarks=200).fit(X)
    assert 0.999 < quick.stress_ / make(variant).fit(X).stress_ < 1.05
    if variant == "mds":
        assert_allclose(quick.stress_, np.sum((pdist(X) - pdist(quick.embedding_)) ** 2))


def test_stress_is_scaled_up_from_a_sample(set_costs):
    set_costs(STRESS_SAMPLE_ROWS=500)
    X = gauss(1500)
    mds = MDS(n_landmarks=100).fit(X)
    assert_allclose(mds.stress_, np.sum((pdist(X) - pdist(mds.embedding_)) ** 2), rtol=0.15)


@pytest.mark.parametrize("variant", SPARSE)
def test_sparse_methods_extend_from_half_of_the_rows(variant):
    X = noisy_roll(3000)
    Y = embed(variant, X, n_landmarks=1500)
    assert procrustes(embed(variant, X), Y)[2] < 0.02
    assert_allclose([Y.mean(axis=0), Y.std(axis=0)], [[0, 0], [1, 1]], atol=1e-10)


@pytest.mark.parametrize("variant", ALL)
def test_the_promises_hold(variant, backend):
    X, new = noisy_roll(260), noisy_roll(90, 5)
    X[200:] = X[:60]
    model = make(variant, backend, n_landmarks=80)
    Y, placed = model.fit_transform(X), model.transform(new)
    assert_close(Y, embed(variant, X, n_landmarks=80), 1e-5)
    assert_close(Y[200:], Y[:60], 1e-7)
    assert_close(model.transform(X), Y, 1e-7)
    assert_close(model.transform(new[:3]), placed[:3], 1e-7)
    assert (Y.max(axis=0) > -Y.min(axis=0)).all()


@pytest.mark.parametrize("variant", ALL)
def test_row_order_offsets_and_chunks_change_nothing(variant, set_costs):
    X, order = noisy_roll(300), rng().permutation(300)
    expected = embed(variant, X, n_landmarks=100)
    set_costs(CHUNK_ENTRIES=400, KEPT_ENTRIES=400)
    assert_close(embed(variant, X[order] + 1000, n_landmarks=100), expected[order], 1e-5)
    assert_close(embed(variant, sparse.csr_array(X), n_landmarks=100), expected, 1e-5)


@pytest.mark.parametrize("reducer", [ClassicalMDS, MDS, Isomap, LaplacianEigenmaps, KernelPCA])
def test_precomputed_tables(reducer, backend):
    X, new = noisy_roll(400), noisy_roll(20, 3)
    measure, name = (rbf_kernel, "kernel") if reducer is KernelPCA else (cdist, "metric")
    options = {name: "precomputed", "backend": backend.name, "device": backend.label}
    quick, exact = (reducer(2, n_landmarks=n, **options).fit(measure(X, X)) for n in (300, None))
    both = measure(np.r_[X, new], X)
    assert len(set(quick.landmark_indices_)) == 300
    assert procrustes(quick.transform(both), exact.transform(both))[2] < 0.02


@pytest.mark.parametrize("variant", ["manhattan-mds", "mds", "kernel-pca", "isomap"])
def test_default_settings_turn_to_landmarks(variant):
    model = make(variant).fit(noisy_roll(20_001))
    assert model.n_landmarks_ in (500, 1000, 2000)
    assert model.approximation_error_ < 0.01


def test_linear_methods_stay_exact():
    X = gauss(20_001)
    assert ClassicalMDS().fit(X).n_landmarks_ is KernelPCA().fit(X).n_landmarks_ is None


@pytest.mark.parametrize("variant", ["mds", "kernel-pca"])
def test_rare_rows_among_many_copies_are_not_lost(variant):
    X = np.r_[np.zeros((2000, 5)), gauss(4)]
    assert pdist(embed(variant, X, n_landmarks=20)[-5:]).min() > 0


def test_impossible_requests():
    X = gauss(50)
    for value in (2, 0, "many", 2.5):
        with pytest.raises(ValueError, match="n_landmarks must be an integer of at least 3"):
            Isomap(n_landmarks=value).fit(X)
    for model, table in [
        (MDS(weights=np.ones((50, 50))), X),
        (LaplacianEigenmaps(metric="precomputed"), knn_graph(X)),
        (LaplacianEigenmaps(affinity="precomputed"), rbf_kernel(X)),
    ]:
        with pytest.raises(ValueError, match="Pass n_landmarks=None"):
            model.set_params(n_landmarks=20).fit(table)


def test_a_given_start_and_the_inverse_map_follow_the_landmarks():
    X = gauss(200, 2)
    assert_close(abs(MDS(init=X, n_landmarks=30).fit_transform(X)), abs(X - X.mean(axis=0)), 1e-6)
    model = KernelPCA(2, kernel="cosine", n_landmarks=30, fit_inverse_transform=True).fit(X)
    assert_array_equal(model.X_fit_, X[model.landmark_indices_])
    assert np.corrcoef(model.inverse_transform(model.transform(X))[:, 0], X[:, 0])[0, 1] > 0.7


@pytest.mark.parametrize("wanted", [3, 0.5])
def test_a_kernel_too_large_to_store_is_recomputed(wanted, backend, monkeypatch):
    X, plan = gauss(1100), Plan(memory_limit=3e6, cpu_tile_entries=2**16, gpu_resident_share=1)
    expected = embed("kernel-pca", X, k=wanted)
    monkeypatch.setattr(Pairwise, "store", lambda *_: pytest.fail("it was stored"))
    assert_close(
        embed("kernel-pca", X, backend, wanted, n_landmarks=None, plan=plan), expected, 1e-6
    )


def test_so_are_the_distances_of_classical_mds(monkeypatch):
    X, plan = gauss(1100), Plan(memory_limit=3e6, cpu_tile_entries=2**16)
    expected = embed("manhattan-mds", X)
    monkeypatch.setattr(Pairwise, "store", lambda *_: pytest.fail("it was stored"))
    assert_close(embed("manhattan-mds", X, plan=plan), expected, 1e-6)
    with pytest.raises(MemoryError, match=r"1,100 rows needs [\d.]+ MB .* has 3\.0 MB free"):
        embed("manhattan-mds", X, plan=plan, n_landmarks=None)


@pytest.mark.parametrize("reducer", [ClassicalMDS, MDS, Isomap, LaplacianEigenmaps, KernelPCA])
def test_shuffling_a_precomputed_table_keeps_its_landmarks(reducer):
    X, order = noisy_roll(300), rng().permutation(300)
    measure, name = (rbf_kernel, "kernel") if reducer is KernelPCA else (cdist, "metric")
    model = reducer(2, n_landmarks=100, **{name: "precomputed"})
    expected = model.fit_transform(measure(X, X))
    assert_close(model.fit_transform(measure(X[order], X[order])), expected[order], 1e-6)


def test_mds_places_rare_rows_when_nearly_all_are_copies():
    X = np.r_[gauss(30, 2), np.zeros((1500, 2))]
    assert_close(pdist(MDS(n_landmarks=100).fit_transform(X)[:31]), pdist(X[:31]), 1e-5)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_cosine_kernel_stays_exact(layout, backend):
    plan = Plan(route=Route(landmarks=9))
    X = rng().poisson(0.05, (400, 600)).astype(float)
    X[7] = 0
    peer = decomposition.KernelPCA(2, kernel="cosine", eigen_solver="dense").fit(X[:350])
    model = make("kernel-pca", backend, kernel="cosine", plan=plan).fit(layout(X[:350]))
    assert model.n_landmarks_ is None
    assert_allclose(model.eigenvalues_, peer.eigenvalues_, rtol=1e-9)
    assert_close(model.transform(layout(X)), peer.transform(X), 1e-6)
