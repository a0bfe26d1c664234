"""Isomap's default graph, on manifolds whose true coordinates are known."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll

from tests.reducers.support import assert_close, bent_sheet, cloud, on
from ufea_gpu import Isomap


def correlation(Y, along):
    return abs(np.corrcoef(Y[:, 0], along)[0, 1])


@pytest.mark.parametrize(("n_rows", "noise"), [(500, 0), (800, 0), (1200, 0.4)])
def test_a_thinly_sampled_roll_is_unrolled(n_rows, noise):
    for seed in range(10):
        X, along = make_swiss_roll(n_rows, noise=noise, random_state=seed)
        assert correlation(Isomap().fit_transform(X), along) > 0.97


def test_old_and_new_rows_avoid_the_short_circuits_on_every_backend(backend):
    X, along = make_swiss_roll(500, random_state=1)
    new, new_along = make_swiss_roll(200, random_state=99)
    isomap = Isomap(**on(backend)).fit(X)
    assert isomap.n_mutual_neighbors_ == 10
    assert correlation(isomap.embedding_, along) > 0.98
    assert correlation(isomap.transform(new), new_along) > 0.98
    assert_close(isomap.transform(X), isomap.embedding_, 1e-9)
    assert_close(isomap.embedding_, Isomap().fit_transform(X), 1e-6)


def test_a_table_of_distances_is_unrolled_as_its_rows_are():
    X = make_swiss_roll(500, random_state=1)[0]
    found = Isomap(metric="precomputed").fit_transform(cdist(X, X))
    assert_close(found, Isomap().fit_transform(X), 1e-6)


def test_a_given_count_is_used_as_it_is():
    X, along = make_swiss_roll(500, random_state=1)
    isomap = Isomap(n_neighbors=10).fit(X)
    assert isomap.n_mutual_neighbors_ is None
    assert correlation(isomap.embedding_, along) < 0.9


def test_a_tight_helix_is_unwound():
    along = np.linspace(0, 8 * np.pi, 200)
    helix = np.c_[np.cos(along), np.sin(along), 0.07 * along]
    assert correlation(Isomap(1).fit_transform(helix), along) > 0.999


def ring(seed):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 200)
    return np.c_[np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "rows",
    [ring, lambda seed: bent_sheet(300, seed)[0], lambda seed: cloud(300, seed=seed)],
    ids=["ring", "sheet", "cloud"],
)
def test_rows_without_short_circuits_keep_all_ten_neighbours(rows, seed):
    X = rows(seed)
    assert_close(Isomap().fit_transform(X), Isomap(n_neighbors=10).fit_transform(X), 1e-9)


@pytest.mark.parametrize(
    ("n_rows", "noise", "height"), [(300, 0.05, 0), (100, 0.1, 0), (150, 0, 0.5)]
)
def test_a_thick_ring_is_not_cut_open(n_rows, noise, height):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        angles = rng.uniform(0, 2 * np.pi, n_rows)
        X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, noise, (n_rows, 2))
        assert Isomap().fit(np.c_[X, height * rng.random(n_rows)]).n_mutual_neighbors_ is None
