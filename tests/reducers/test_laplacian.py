"""Laplacian eigenmaps against a dense generalised eigensolve."""

import warnings

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics.pairwise import rbf_kernel

from tests.promises.catalogue import angle, make, noisy_roll
from tests.reducers.support import (
    assert_close,
    assert_same_axes,
    bent_sheet,
    both_solvers,
    largest_angle,
    nearest,
    on,
)
from ufea_gpu import LaplacianEigenmaps, SplitGraphWarning


def neighbor_weights(queries, rows, k, sigma, metric="euclidean"):
    neighbors, lengths = nearest(queries, rows, k, metric)
    weights = np.zeros((len(queries), len(rows)))
    np.put_along_axis(weights, neighbors, np.exp(-((lengths / sigma) ** 2) / 2), axis=1)
    return weights


def affinities(X, k, sigma, metric="euclidean"):
    weights = neighbor_weights(X, X, k, sigma, metric)
    return (weights + weights.T) / 2


def smoothest(weights, count):
    degrees = np.diag(weights.sum(axis=1))
    return linalg.eigh(degrees - weights, degrees, subset_by_index=(1, count))


def standardized(axes, fitted):
    return (axes - fitted.mean(axis=0)) / fitted.std(axis=0)


def assert_solves(model, weights):
    values, vectors = smoothest(weights, model.n_components)
    assert_close(model.affinity_matrix_.toarray(), weights, 1e-9)
    assert_close(model.eigenvalues_, values, 1e-8)
    assert_same_axes(model.embedding_, standardized(vectors, vectors), 1e-5)


@both_solvers
@pytest.mark.parametrize(
    ("options", "sigma"), [({"sigma": 0.3}, 0.3), ({"affinity": "connectivity"}, np.inf)], ids=str
)
def test_matches_a_dense_generalised_eigensolve(backend, options, sigma, n_rows):
    X = bent_sheet(n_rows)[0]
    model = LaplacianEigenmaps(3, n_neighbors=8, **options, **on(backend)).fit(X)
    assert_solves(model, affinities(X, 8, sigma))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "precomputed"])
def test_the_default_width_is_each_rows_reach_of_ten_neighbours(backend, metric):
    X, measured_by = bent_sheet(90)[0], "euclidean" if metric == "precomputed" else metric
    model = LaplacianEigenmaps(metric=metric, **on(backend))
    model.fit(cdist(X, X) if metric == "precomputed" else X)
    reaches = nearest(X, X, 10, measured_by)[1][:, -1:]
    assert model.sigma_ == pytest.approx(np.median(reaches))
    heights = np.clip((np.median(reaches) / reaches) ** 2, 0.5, 1)
    outward = heights * neighbor_weights(X, X, 10, reaches, measured_by)
    assert_solves(model, (outward + outward.T) / 2)


def test_stray_rows_do_not_merge_two_moons():
    n_parted = 0
    for seed in range(20):
        X, moon = make_moons(300, noise=0.08, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=SplitGraphWarning):
            axis = LaplacianEigenmaps(1).fit_transform(X)[:, 0]
        n_parted += abs(np.corrcoef(axis > 0, moon)[0, 1]) > 0.95
    assert n_parted >= 18


def share_of_the_farthest(axes, n_rows):
    return np.sort(axes**2, axis=0)[-n_rows:].sum(axis=0).max() / len(axes)


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("degrees_of_freedom", [1, 3])
def test_no_handful_of_heavy_tailed_rows_takes_an_axis(degrees_of_freedom, normalized):
    for seed in range(6):
        X = np.random.default_rng(seed).standard_t(degrees_of_freedom, (1000, 5))
        axes = LaplacianEigenmaps(normalized=normalized).fit_transform(X)
        assert share_of_the_farthest(axes, 5) < 0.5


@pytest.mark.parametrize("n_outliers", [2, 5, 8])
def test_a_group_of_outliers_leaves_the_others_alone(backend, n_outliers):
    X = bent_sheet(300)[0]
    outliers = [30, 0, 0] + 0.01 * np.random.default_rng(0).normal(size=(n_outliers, 3))
    axes = LaplacianEigenmaps(**on(backend)).fit_transform(np.r_[X, outliers])
    assert angle(axes[:300, :1], LaplacianEigenmaps(1).fit_transform(X)) < 0.1
    assert share_of_the_farthest(axes, n_outliers) < 0.5


def test_no_artefact_takes_an_axis_of_eeg(data_dir):
    X = np.load(data_dir / "eeg" / "eeglab_sample.npz")["X"][::30]
    assert share_of_the_farthest(LaplacianEigenmaps().fit_transform(X), 10) < 0.2


def test_silvermans_width(backend):
    X = bent_sheet(90)[0]
    model = LaplacianEigenmaps(sigma="silverman", **on(backend)).fit(X)
    to_others = cdist(X, X)[~np.eye(90, dtype=bool)].reshape(90, 89)
    sigma = 1.06 * 90**-0.2 * np.median(np.median(to_others, axis=1)) / np.sqrt(2)
    assert model.sigma_ == pytest.approx(sigma)
    assert_solves(model, affinities(X, 10, sigma))


@both_solvers
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_precomputed_affinity_is_used_as_given(backend, container, n_rows):
    weights = affinities(bent_sheet(n_rows)[0], 8, 0.3) + np.eye(n_rows)
    model = LaplacianEigenmaps(3, affinity="precomputed", **on(backend)).fit(container(weights))
    assert_solves(model, weights)
    assert_close(model.transform(container(weights)), model.embedding_, 1e-5)


def test_without_a_diagonal_it_matches_spectral_embedding(backend):
    weights = rbf_kernel(bent_sheet(90)[0], gamma=4) - np.eye(90)
    expected = SpectralEmbedding(affinity="precomputed", random_state=0).fit_transform(weights)
    found = LaplacianEigenmaps(affinity="precomputed", **on(backend)).fit_transform(weights)
    assert largest_angle(found, expected - expected.mean(axis=0)) < 1e-4


@pytest.mark.parametrize(("affinity", "sigma"), [("heat", 0.3), ("connectivity", np.inf)])
def test_new_rows_are_placed_by_the_nystrom_extension(backend, affinity, sigma):
    X, new = bent_sheet(90)[0], bent_sheet(9, seed=1)[0]
    new = new[cdist(new, X).min(axis=1) > 0.08]  # rows beside a training row stay beside it
    values, vectors = smoothest(affinities(X, 10, sigma), 2)
    weights = neighbor_weights(new, X, 10, sigma)
    extended = weights @ vectors / weights.sum(axis=1, keepdims=True) / (1 - values)
    model = LaplacianEigenmaps(affinity=affinity, sigma=0.3, **on(backend)).fit(X)
    found = np.r_[model.embedding_, model.transform(new)]
    assert_same_axes(found, standardized(np.r_[vectors, extended], vectors), 1e-8)


def test_the_unnormalised_problem(backend):
    X, new = noisy_roll(330)[:300], noisy_roll(330)[300:]
    model = make("laplacian", backend, normalized=False).fit(X)
    W = model.affinity_matrix_.toarray()
    values, vectors = np.linalg.eigh(np.diag(W.sum(axis=1)) - W)
    np.testing.assert_allclose(model.eigenvalues_, values[1:3])
    assert angle(model.embedding_, vectors[:, 1:3]) < 1e-6
    nearest = np.linalg.norm(new[:, None] - X, axis=2).argmin(axis=1)
    assert np.median(abs(model.transform(new) - model.embedding_[nearest])) < 0.1
    given = make("laplacian", backend, normalized=False, affinity="precomputed").fit(W)
    np.testing.assert_allclose(given.transform(W), model.embedding_, atol=1e-6)
