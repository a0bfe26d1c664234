"""PCA against scikit-learn, a plain SVD and the Gaussian density."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import decomposition
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from tests.reducers.support import assert_close, assert_same_axes, cloud, largest_angle, on
from ufea_gpu import PCA

ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
]


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("shape", [(80, 6), (12, 40), (400, 280), (280, 400)], ids=str)
def test_matches_scikit_learn(backend, shape, whiten):
    X, new = cloud(*shape), cloud(7, shape[1], seed=1)
    ours = PCA(3, whiten=whiten, **on(backend))
    theirs = decomposition.PCA(3, whiten=whiten, svd_solver="full")
    found, expected = ours.fit_transform(X), theirs.fit_transform(X)
    assert largest_angle(found, expected) < 1e-4
    assert_close(found, expected, 1e-6)
    for name in ATTRIBUTES:
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-6)
    assert_close(ours.transform(new), theirs.transform(new), 1e-6)
    assert_close(ours.inverse_transform(found), theirs.inverse_transform(found), 1e-6)


@pytest.mark.parametrize("shape", [(1200, 600), (600, 1200)], ids=str)
def test_large_sparse_rows_match_a_dense_svd(backend, shape):
    X = sparse.random_array(shape, density=0.003, rng=0) * np.geomspace(1, 30, shape[1]) ** -2
    centered = X.toarray() - X.toarray().mean(axis=0)
    left, sizes, _ = np.linalg.svd(centered, full_matrices=False)
    pca = PCA(2, **on(backend))
    assert_same_axes(pca.fit_transform(X), left[:, :2] * sizes[:2], 1e-6)
    assert_close(pca.explained_variance_ratio_, sizes[:2] ** 2 / np.sum(sizes**2), 1e-9)


@pytest.mark.parametrize("share", [0.3, 0.8, 0.999])
def test_a_share_keeps_the_fewest_components_that_exceed_it(backend, share):
    ratios = PCA(share, **on(backend)).fit(cloud(100, 12)).explained_variance_ratio_
    assert ratios[:-1].sum() <= share < ratios.sum()


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("shape", [(40, 6), (6, 40)], ids=str)
def test_all_components_rebuild_the_rows(backend, shape, whiten, standardize):
    X, pca = cloud(*shape), PCA(whiten=whiten, standardize=standardize, **on(backend))
    assert_close(pca.inverse_transform(pca.fit_transform(X)), X, 1e-10)
    assert pca.n_components_ == (min(len(X) - 1, 6) if whiten else 6)
    assert_close(pca.components_ @ pca.components_.T, np.eye(pca.n_components_), 1e-10)


def test_standardize_is_a_standard_scaler_first(backend):
    X = np.c_[cloud(60) * [1e-3, 1, 1e4, 10, 1], np.full(60, 7.0)]
    scaler = StandardScaler().fit(X)
    ours = PCA(3, standardize=True, **on(backend)).fit(X)
    theirs = decomposition.PCA(3).fit(scaler.transform(X))
    assert_close(ours.transform(X), theirs.transform(scaler.transform(X)), 1e-9)
    assert_close(ours.explained_variance_, theirs.explained_variance_, 1e-9)
    np.testing.assert_allclose(ours.scale_[:5], scaler.scale_[:5])


@pytest.mark.parametrize("k", [2, 5])
def test_the_probabilistic_model_matches_scikit_learn(backend, k):
    X, new = cloud(80), cloud(9, seed=1)
    ours, theirs = PCA(k, **on(backend)).fit(X), decomposition.PCA(k).fit(X)
    assert_close(ours.get_covariance(), theirs.get_covariance(), 1e-10)
    assert_close(ours.get_precision(), theirs.get_precision(), 1e-10)
    assert_close(ours.score_samples(new), theirs.score_samples(new), 1e-10)
    assert ours.score(new) == pytest.approx(theirs.score(new), rel=1e-10)


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("shape", [(60, 5), (8, 20)], ids=str)
def test_scores_are_the_gaussian_density_of_the_original_rows(backend, shape, options):
    X, new = cloud(*shape), cloud(9, shape[1], seed=1)
    pca = PCA(2, **options, **on(backend)).fit(X)
    density = stats.multivariate_normal(X.mean(axis=0), pca.get_covariance())
    assert_close(pca.score_samples(new), density.logpdf(new), 1e-10)
    assert_close(pca.score_samples(sparse.csr_array(new)), density.logpdf(new), 1e-10)
    assert_close(pca.get_precision() @ pca.get_covariance(), np.eye(shape[1]), 1e-10)


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}], ids=str)
def test_the_full_model_has_the_sample_covariance(options):
    X = cloud(60)
    assert_close(PCA(**options).fit(X).get_covariance(), np.cov(X.T), 1e-10)


def test_scores_come_in_the_type_of_the_rows(backend):
    X = cloud(40).astype(np.float32)
    rows, pca = backend.asarray(X), PCA(2).fit(X)
    scores = pca.score_samples(rows)
    assert (type(scores), scores.dtype, tuple(scores.shape)) == (type(rows), rows.dtype, (40,))
    assert pca.score(rows) == pytest.approx(pca.score(X), rel=1e-6)


def test_a_grid_search_finds_the_rank_by_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 20)) + 0.3 * rng.normal(size=(300, 20))
    search = GridSearchCV(PCA(), {"n_components": [1, 2, 3, 6, 12]}).fit(X)
    assert search.best_params_ == {"n_components": 3}


@pytest.mark.parametrize("k", [3, 4, 6])
def test_a_model_with_directions_of_no_variance_has_no_density(k):
    X = cloud(50, 3) @ cloud(3, 6, seed=1)
    pca = PCA(k).fit(X)
    assert_close(pca.get_covariance(), np.cov(X.T), 1e-10)
    for ask in (pca.get_precision, lambda: pca.score(X)):
        with pytest.raises(ValueError, match="singular"):
            ask()
