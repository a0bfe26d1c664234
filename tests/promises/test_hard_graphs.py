"""Duplicates, ties, split graphs and outliers."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from ufea_gpu import SplitGraphWarning

from .catalogue import (
    EXACT,
    GRAPH,
    angle,
    assert_close,
    assert_sound,
    bend,
    embed,
    gauss,
    make,
    noisy_roll,
    rng,
    sheet,
)

COPIES = {
    "one-row": np.r_[np.arange(90), np.zeros(30, int)],
    "every-row": np.tile(np.arange(90), 12),
}


@pytest.mark.parametrize("variant", GRAPH)
@pytest.mark.parametrize("copies", COPIES.values(), ids=COPIES)
def test_graph_methods_fit_the_distinct_rows(variant, copies, backend):
    X = noisy_roll(90)
    assert_close(embed(variant, X[copies], backend), embed(variant, X)[copies], 1e-6)


@pytest.mark.parametrize("variant", ["isomap", "laplacian"])
def test_copies_are_found_in_a_table_and_in_direction(variant):
    X, copies = noisy_roll(90), COPIES["one-row"]
    table = squareform(pdist(X[copies]))
    assert_close(embed(variant, table, metric="precomputed"), embed(variant, X)[copies], 1e-6)
    stretched = X[copies] * rng().uniform(1, 9, (len(copies), 1))
    expected = embed(variant, X, metric="cosine")[copies]
    assert_close(embed(variant, stretched, metric="cosine"), expected, 1e-6)


@pytest.mark.backends_in_turn
@pytest.mark.parametrize("variant", ["mds", "sammon", "nonmetric"])
@pytest.mark.parametrize("init", ["classical_mds", "random"])
def test_copies_share_a_position_in_mds(variant, init, backend):
    copies = np.r_[np.arange(40), np.zeros(30, int), np.arange(40)]
    Y = embed(variant, gauss(40)[copies], backend, init=init)
    assert_sound(Y, 2)
    assert_close(Y, Y[copies], 1e-6)


def _grid(width=25, height=12):
    return np.argwhere(np.ones((width, height))).astype(float)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("variant", EXACT)
def test_shuffling_a_grid_only_shuffles_the_result(variant, backend):
    X, order = _grid(), rng().permutation(300)
    assert_close(embed(variant, X[order], backend), embed(variant, X)[order], 1e-5)


@pytest.mark.parametrize("variant", ["isomap", "laplacian"])
def test_ties_survive_rounding_rotation_and_tables(variant):
    X, order = _grid(), rng().permutation(300)
    turned = X @ np.linalg.qr(rng().normal(size=(12, 2)))[0].T * 0.1 + 7.3
    expected = embed(variant, X)
    assert angle(embed(variant, turned), expected) < 1e-6
    table = squareform(pdist(X[order]))
    assert angle(embed(variant, table, metric="precomputed"), expected[order]) < 1e-6


SPLIT = {
    "two-sheets": (np.r_[bend(sheet(120)), bend(sheet(120, 1)) + 50], 10, 2),
    "many-clusters": (
        np.repeat(gauss(100, 3) * 300, 6, axis=0) + rng(1).normal(size=(600, 3)),
        5,
        100,
    ),
}


@pytest.mark.backends_in_turn
@pytest.mark.parametrize("variant", GRAPH)
@pytest.mark.parametrize(("X", "k", "n_pieces"), SPLIT.values(), ids=SPLIT)
def test_a_split_graph_is_joined_with_a_warning(variant, X, k, n_pieces, backend):
    n_components = 1 if variant == "hessian" and k < 6 else 2
    results = []
    for seed in (1, 2):
        model = make(variant, backend, n_components, n_neighbors=k, random_state=seed)
        with pytest.warns(SplitGraphWarning, match=f"{n_pieces} pieces"):
            results.append(model.fit_transform(X))
        assert model.n_pieces_ == n_pieces
    assert_sound(results[0], n_components)
    np.testing.assert_array_equal(*results)


def test_joined_pieces_keep_their_true_distance(backend):
    line = np.r_[np.linspace(0, 1, 40), np.linspace(50, 51, 40), np.linspace(90, 91, 40)][:, None]
    with pytest.warns(SplitGraphWarning):
        Y = embed("isomap", line, backend, 1)
    assert_close(pdist(Y), pdist(line), 1e-9)


@pytest.mark.parametrize("variant", ["ltsa", "hessian", "modified"])
def test_a_point_that_is_nobodys_neighbour(variant, backend):
    flat = np.r_[sheet(300), [[3.6, 0.5]]]
    assert angle(embed(variant, bend(flat), backend), flat) < 0.03
    assert_sound(embed(variant, gauss(300, 10), backend), 2)


@pytest.mark.parametrize("variant", ["ltsa", "hessian"])
@pytest.mark.parametrize("n_rows", [150, 500])
def test_the_constant_vector_stays_out_of_a_null_space(variant, n_rows, backend):
    flat = sheet(n_rows)
    Y = embed(variant, flat @ np.linalg.qr(rng().normal(size=(3, 2)))[0].T, backend)
    assert angle(Y, flat) < 1e-7
    np.testing.assert_allclose(Y.T @ Y / n_rows, np.eye(2), atol=1e-9)


def test_hessian_lle_is_not_ltsa(backend):
    X = noisy_roll(300)
    assert angle(embed("hessian", X, backend), embed("ltsa", X, backend)) > 1e-3


@pytest.mark.parametrize("sigma", ["auto", "silverman", 0.2])
@pytest.mark.parametrize("far", [20, 1e9])
def test_an_outlier_leaves_the_others_alone(sigma, far, backend):
    X = bend(sheet(200))
    clean = embed("laplacian", X, sigma=sigma)
    Y = embed("laplacian", np.r_[X, [[far, 0, 0]]], backend, sigma=sigma)
    assert angle(Y[:-1], clean) < 0.01
    assert np.abs(Y[-1]).max() < 100 * np.ptp(Y[:-1])


def test_a_sparse_region_takes_no_axis_for_a_few_rows():
    X = np.r_[gauss(300, 3) * 0.3, gauss(100, 3)[::-1] * 3]
    assert np.abs(embed("laplacian", X, k=4)).max() < 10  # an axis for 2 of 400 rows reaches 14
