"""Classical MDS against scikit-learn, R's cmdscale and Gower's formula."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import manifold

from tests.reducers.support import (
    assert_close,
    assert_same_axes,
    both_solvers,
    cloud,
    largest_angle,
    on,
    r_distances,
    r_results,
    r_table,
)
from ufea_gpu import PCA, ClassicalMDS


@both_solvers
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "chebyshev"])
def test_matches_scikit_learn(backend, metric, n_rows):
    X = cloud(n_rows)
    ours = ClassicalMDS(3, metric=metric, **on(backend)).fit(X)
    theirs = manifold.ClassicalMDS(3, metric=metric).fit(X)
    assert largest_angle(ours.embedding_, theirs.embedding_) < 1e-4
    assert_close(ours.embedding_, theirs.embedding_, 1e-6)
    assert_close(ours.eigenvalues_, theirs.eigenvalues_, 1e-9)
    assert_close(ours.dissimilarity_matrix_, theirs.dissimilarity_matrix_, 1e-9)


@both_solvers
def test_euclidean_distances_give_pca_for_old_and_new_rows(backend, n_rows):
    X, new = cloud(n_rows), cloud(9, seed=1)
    mds = ClassicalMDS(3, metric="precomputed", **on(backend))
    found = np.r_[mds.fit_transform(cdist(X, X)), mds.transform(cdist(new, X))]
    assert_same_axes(found, PCA(3).fit(X).transform(np.r_[X, new]), 1e-6)


def test_all_axes_reproduce_euclidean_distances(backend):
    X, new = cloud(30), cloud(9, seed=1)
    mds = ClassicalMDS(5, **on(backend)).fit(X)
    assert_close(pdist(np.r_[mds.embedding_, mds.transform(new)]), pdist(np.r_[X, new]), 1e-10)


def test_new_rows_are_placed_by_gowers_formula(backend):
    X, new = cloud(60), cloud(9, seed=1)
    mds = ClassicalMDS(3, metric="manhattan", **on(backend)).fit(X)
    excess = np.mean(cdist(X, X, "cityblock") ** 2, axis=0) - cdist(new, X, "cityblock") ** 2
    assert_close(mds.transform(new), excess @ mds.embedding_ / (2 * mds.eigenvalues_), 1e-9)


def test_metric_parameters_and_functions_reach_the_distances(backend):
    X = cloud(25)
    expected = manifold.ClassicalMDS(metric="precomputed").fit_transform(
        cdist(X, X, "minkowski", p=3)
    )
    by_name = ClassicalMDS(metric="minkowski", metric_params={"p": 3}, **on(backend))
    by_function = ClassicalMDS(metric=lambda a, b: np.linalg.norm(a - b, 3), **on(backend))
    assert_close(by_name.fit_transform(X), expected, 1e-9)
    assert_close(by_function.fit_transform(X), expected, 1e-9)


@pytest.mark.parametrize(("name", "n_positive"), [("eurodist", 11), ("dune_bray", 14)])
def test_matches_cmdscale(backend, data_dir, name, n_positive):
    distances = r_distances(data_dir, name)
    results = r_results(data_dir, name, "cmdscale(d,k=2,eig=TRUE)")
    points = r_table(data_dir, f"{name}_R_points")[:, :2]
    plane = ClassicalMDS(metric="precomputed", **on(backend)).fit(distances)
    np.testing.assert_allclose(
        plane.embedding_ * np.sign(plane.embedding_[0] * points[0]), points, rtol=0, atol=1e-6
    )
    assert plane.goodness_of_fit_ == pytest.approx((results["GOF_1"], results["GOF_2"]), abs=1e-9)

    whole = ClassicalMDS(n_positive, metric="precomputed", **on(backend)).fit(distances)
    expected = [results[f"eig_{rank + 1}"] for rank in range(n_positive)]
    np.testing.assert_allclose(whole.eigenvalues_, expected, rtol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_euclidean_goodness_of_fit_is_the_share_of_variance(metric):
    X = cloud(50)
    variances = np.linalg.eigvalsh(np.cov(X.T))
    share = variances[-2:].sum() / variances.sum()
    mds = ClassicalMDS(metric=metric).fit(X if metric == "euclidean" else cdist(X, X))
    assert mds.goodness_of_fit_ == pytest.approx((share, share), rel=1e-9)
