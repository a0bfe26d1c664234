"""The LLE family against scikit-learn, dense oracles and a swiss roll with a hole."""

import numpy as np
import pytest
from scipy.linalg import null_space
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

from tests.promises.catalogue import gauss, make
from tests.reducers.lle_oracles import barycentric_weights, cost_matrix
from tests.reducers.support import (
    affine_misfit,
    assert_close,
    assert_same_axes,
    bent_sheet,
    both_solvers,
    cloud,
    largest_angle,
    nearest,
    on,
    signs_towards,
)
from ufea_gpu import LocallyLinearEmbedding

METHODS = ["standard", "modified", "hessian", "ltsa"]


def assert_minimises(lle, cost):
    """Compare with the bottom eigenvectors among those that sum to zero."""
    centered, d = null_space(np.ones((1, len(cost)))), lle.n_components
    values, vectors = np.linalg.eigh(centered.T @ cost @ centered)
    assert_same_axes(lle.embedding_, centered @ vectors[:, :d] * np.sqrt(len(cost)), 1e-5)
    assert lle.reconstruction_error_ == pytest.approx(values[:d].sum(), rel=1e-5)


@both_solvers
@pytest.mark.parametrize("reg", [1e-3, 0.1])
def test_standard_matches_scikit_learn(backend, reg, n_rows):
    X, new = bent_sheet(n_rows, noise=0.02)[0], bent_sheet(9, seed=1)[0]
    ours = LocallyLinearEmbedding(reg=reg, **on(backend))
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=10, reg=reg, eigen_solver="dense")
    found, expected = ours.fit_transform(X), theirs.fit_transform(X)
    assert largest_angle(found, expected) < 1e-4
    factors = signs_towards(found, expected) * np.sqrt(n_rows)
    assert_close(ours.transform(new), theirs.transform(new) * factors, 1e-4)
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-5)


@both_solvers
@pytest.mark.parametrize("method", METHODS)
def test_matches_the_definition_on_a_noisy_sheet(backend, method, n_rows):
    X = bent_sheet(n_rows, noise=0.02)[0]
    lle = LocallyLinearEmbedding(method=method, n_neighbors=12, **on(backend)).fit(X)
    assert_minimises(lle, cost_matrix(X, method, k=12, d=2))


@pytest.mark.parametrize(("n_columns", "d"), [(5, 3), (30, 2), (30, 3)])
@pytest.mark.parametrize("method", METHODS)
def test_matches_the_definition_in_more_dimensions(backend, method, n_columns, d):
    X = cloud(80, n_columns)
    lle = LocallyLinearEmbedding(d, method=method, n_neighbors=14, reg=0.01, **on(backend)).fit(X)
    assert_minimises(lle, cost_matrix(X, method, k=14, d=d, reg=0.01))


def test_hessian_does_not_collapse_on_rows_that_share_their_neighbours(backend):
    X = make_swiss_roll(600, random_state=0)[0]
    lle = LocallyLinearEmbedding(method="hessian", **on(backend))
    assert lle.fit(X).ltsa_share_ == 0
    Y = lle.set_params(n_neighbors=30).fit_transform(X)
    assert lle.ltsa_share_ == 0.01
    assert np.mean(Y**4, axis=0).max() < 5  # Hessian's penalty alone gives spikes, at about 290


def test_hessian_is_not_ltsa():
    X = bent_sheet(300, noise=0.02)[0]
    hessian, ltsa = (LocallyLinearEmbedding(method=m).fit_transform(X) for m in ("hessian", "ltsa"))
    assert largest_angle(hessian, ltsa) > 1e-3


@pytest.mark.parametrize("method", ["modified", "hessian", "ltsa"])
def test_unrolls_a_swiss_roll_with_a_hole(method):
    X, turn = make_swiss_roll(1700, hole=True, random_state=0)
    arc_length = (turn * np.hypot(1, turn) + np.arcsinh(turn)) / 2
    flat = np.c_[arc_length, X[:, 1]]
    lle = LocallyLinearEmbedding(method=method, n_neighbors=12).fit(X[:1500])
    assert affine_misfit(lle.embedding_, flat[:1500]) < 0.05
    assert affine_misfit(np.r_[lle.embedding_, lle.transform(X[1500:])], flat) < 0.05


@pytest.mark.parametrize("method", ["modified", "hessian", "ltsa"])
def test_one_component_follows_a_helix(backend, method):
    along = np.linspace(0, 9, 100) + np.random.default_rng(0).uniform(0, 0.04, 100)
    X = np.c_[np.cos(along), np.sin(along), along / 3]
    lle = LocallyLinearEmbedding(1, method=method, n_neighbors=6, **on(backend))
    assert affine_misfit(lle.fit_transform(X), along[:, None]) < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_a_new_row_is_the_same_mixture_of_its_neighbours_in_both_spaces(backend, method):
    X, new = bent_sheet(80, noise=0.02)[0], bent_sheet(9, seed=1)[0]
    lle = LocallyLinearEmbedding(method=method, reg=0.01, **on(backend)).fit(X)
    expected = [
        barycentric_weights(row, X[near], 0.01) @ lle.embedding_[near]
        for row, near in zip(new, nearest(new, X, 10)[0], strict=True)
    ]
    assert_close(lle.transform(new), expected, 1e-9)


@pytest.mark.parametrize(
    ("method", "d", "expected"),
    [("standard", 11, 10), ("modified", 11, 12), ("ltsa", 11, 12), ("hessian", 4, 15)],
)
def test_default_neighbours_rise_to_what_the_method_needs(method, d, expected):
    assert LocallyLinearEmbedding(d, method=method).fit(cloud(60, 12)).n_neighbors_ == expected


@pytest.mark.parametrize(("method", "fewest"), [("modified", 3), ("ltsa", 3), ("hessian", 6)])
def test_too_few_neighbours_are_refused_with_the_range(method, fewest):
    with pytest.raises(ValueError, match=f"n_neighbors must be an integer from {fewest} to 39"):
        LocallyLinearEmbedding(method=method, n_neighbors=fewest - 1).fit(cloud(40))


@pytest.mark.parametrize("method", ["standard", "ltsa"])
def test_the_cosine_metric_is_that_of_unit_rows(method, backend):
    X = gauss(90) * np.random.default_rng(0).lognormal(0, 3, (90, 1))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    found = make("lle", backend, method=method, metric="cosine").fit(X[:80])
    expected = make("lle", method=method).fit(unit[:80])
    assert_close(found.transform(X), expected.transform(unit), 1e-6)


@pytest.mark.filterwarnings("ignore::ufea_gpu.SplitGraphWarning")
@pytest.mark.parametrize("seed", range(2))
def test_it_converges_on_a_long_random_walk(seed, set_costs):
    """Groups of rows with almost no neighbours outside them give eigenvalues near rounding."""
    X = np.cumsum(np.random.default_rng(seed).normal(size=(20_000, 5)), axis=0)
    set_costs(EIGENSOLVER_ROUNDS=12)
    model = LocallyLinearEmbedding().fit(X)
    assert model.reconstruction_error_ < 1e-12
    np.testing.assert_allclose(np.cov(model.embedding_.T, bias=True), np.eye(2), atol=1e-9)


def test_it_takes_the_other_names_of_its_metrics():
    X = bent_sheet(60)[0]
    found = LocallyLinearEmbedding(metric="l2").fit_transform(X)
    np.testing.assert_array_equal(found, LocallyLinearEmbedding().fit_transform(X))
