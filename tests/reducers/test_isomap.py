"""Isomap against scikit-learn and a sheet whose flat coordinates are known."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.neighbors import KNeighborsTransformer

from tests.reducers.support import assert_close, bent_sheet, both_solvers, largest_angle, on
from ufea_gpu import ClassicalMDS, Isomap

GRAPHS = [
    {"n_neighbors": 8},
    {"n_neighbors": None, "radius": 0.6},
    {"n_neighbors": 8, "metric": "manhattan"},
    {"n_neighbors": 8, "metric": "chebyshev"},
]


@pytest.mark.backends_in_turn
@both_solvers
@pytest.mark.parametrize("graph", GRAPHS, ids=["nearest", "radius", "manhattan", "chebyshev"])
def test_matches_scikit_learn(backend, graph, n_rows):
    X, new = bent_sheet(n_rows)[0], bent_sheet(9, seed=1)[0]
    ours, theirs = Isomap(**graph, **on(backend)), manifold.Isomap(eigen_solver="dense", **graph)
    found, expected = ours.fit_transform(X), theirs.fit_transform(X)
    assert largest_angle(found, expected) < 1e-4
    assert_close(found, expected, 1e-6)
    assert_close(ours.eigenvalues_, theirs.kernel_pca_.eigenvalues_, 1e-7)
    assert_close(ours.dist_matrix_, theirs.dist_matrix_, 1e-7)
    assert_close(ours.transform(new), theirs.transform(new), 1e-6)
    assert ours.reconstruction_error() == pytest.approx(theirs.reconstruction_error(), rel=1e-5)


@pytest.mark.parametrize("form", ["table", "sparse graph"])
def test_precomputed_distances_give_the_same_as_the_rows(backend, form):
    X, new = bent_sheet(90)[0], bent_sheet(9, seed=1)[0]
    graph = KNeighborsTransformer(n_neighbors=8).fit(X)
    measure = graph.transform if form == "sparse graph" else lambda rows: cdist(rows, X)
    expected = manifold.Isomap(n_neighbors=8).fit(X)
    ours = Isomap(n_neighbors=8, metric="precomputed", **on(backend))
    assert_close(ours.fit_transform(measure(X)), expected.embedding_, 1e-6)
    assert_close(ours.transform(measure(new)), expected.transform(new), 1e-6)


def test_a_complete_graph_gives_classical_mds(backend):
    X = bent_sheet(30)[0]
    found = Isomap(n_neighbors=29, **on(backend)).fit_transform(X)
    assert_close(found, ClassicalMDS().fit_transform(X), 1e-7)


def test_old_and_new_rows_of_a_bent_sheet_come_out_flat():
    X, flat = bent_sheet(1200)
    isomap = Isomap(n_neighbors=15).fit(X[:1000])
    unrolled = np.r_[isomap.embedding_, isomap.transform(X[1000:])]
    assert procrustes(flat, unrolled)[2] < 1e-3


@pytest.mark.parametrize(("n_rows", "expected"), [(40, 10), (6, 5)])
def test_the_default_is_ten_neighbours_or_all_there_are(n_rows, expected):
    assert Isomap().fit(bent_sheet(n_rows)[0]).n_neighbors_ == expected


def test_rows_that_are_no_distance_apart_share_a_position(backend):
    X = bent_sheet(60)[0]
    isomap = Isomap(metric="cosine", **on(backend))
    alone = isomap.fit_transform(X)
    assert_close(isomap.fit_transform(np.r_[X, 2 * X[:5]]), np.r_[alone, alone[:5]], 1e-7)


def test_geodesics_have_the_precision_of_the_rows():
    assert Isomap().fit(bent_sheet(20)[0].astype(np.float32)).dist_matrix_.dtype == np.float32


def test_neighbours_and_radius_exclude_each_other():
    with pytest.raises(ValueError, match="Both n_neighbors and radius"):
        Isomap(n_neighbors=5, radius=1.0).fit(bent_sheet(20)[0])
