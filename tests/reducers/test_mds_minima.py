"""Which minimum MDS ends in, on tables that once left it far from a good one."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist, squareform

from tests.reducers.support import on, r_table
from ufea_gpu import MDS, EmptyAxesWarning


def nearest_minimum(points, table):
    """Descend by SciPy, on the stress as it is defined."""

    def stress(flat):
        points = flat.reshape(len(table), -1)
        lengths = cdist(points, points) + np.eye(len(table))
        errors = lengths - table - np.eye(len(table))
        forces = errors / lengths
        gradient = forces.sum(axis=1)[:, None] * points - forces @ points
        return (errors**2).sum() / 2, 2 * gradient.ravel()

    found = minimize(stress, points.ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-14})
    return found.x.reshape(points.shape)


@pytest.mark.backends_in_turn
@pytest.mark.parametrize("wild", [999, 999_999])
@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", "f8"), ("cityblock", "f4")])
def test_one_wild_cell_leaves_the_other_rows_at_a_minimum(backend, metric, dtype, wild):
    X = (np.random.default_rng(0).normal(size=(520, 6)) * np.linspace(2, 1, 6)).astype(dtype)
    X[0, 3] = wild
    found = MDS(metric=metric, **on(backend)).fit_transform(X).astype(float)
    assert found[1:].std(axis=0).min() > 1
    assert procrustes(found[1:], nearest_minimum(found, cdist(X, X, metric))[1:])[2] < 1e-3


def test_an_axis_that_nothing_can_fill_stays_empty_and_is_reported():
    with pytest.warns(EmptyAxesWarning):
        found = MDS().fit_transform(np.arange(20.0)[:, None] * [1, 2])
    assert not found[:, 1].any()


def sites_on_a_gradient(n_sites, seed):
    """Count species with Gaussian niches. Over two thirds of the pairs of sites share none."""
    rng = np.random.default_rng(seed)
    sites = rng.random((n_sites, 2)) * [8, 2]
    optima = (rng.random((300, 2)) * 1.2 - 0.1) * [8, 2]
    return rng.poisson(20 * np.exp(-cdist(sites, optima, "sqeuclidean") / 0.2)), sites


@pytest.mark.parametrize(("n_sites", "seed"), [(40, 0), (40, 2), (100, 1), (350, 0)])
def test_sites_with_no_species_in_common_do_not_fold_the_map(n_sites, seed):
    counts, sites = sites_on_a_gradient(n_sites, seed)
    assert np.mean(pdist(counts, "braycurtis") == 1) > 0.65
    mds = MDS(metric_mds=False, metric="bray").fit(counts)
    from_the_truth = MDS(metric_mds=False, metric="bray", init=sites).fit(counts)
    assert mds.stress_ < 1.02 * from_the_truth.stress_
    assert procrustes(sites, mds.embedding_)[2] < 0.1


def test_every_backend_unfolds_the_map(backend):
    counts, sites = sites_on_a_gradient(330, 0)
    table = squareform(pdist(counts, "braycurtis"))
    mds = MDS(metric_mds=False, metric="precomputed", max_iter=15, eps=1e-4, **on(backend))
    assert procrustes(sites, mds.fit_transform(table))[2] < 0.1


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_the_dune_meadows_get_vegans_stress_by_default(data_dir, seed):
    mds = MDS(metric="bray", metric_mds=False, random_state=seed).fit(r_table(data_dir, "dune"))
    assert mds.stress_ == pytest.approx(0.1183186, abs=1e-5)
