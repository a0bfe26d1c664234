"""suggest_n_components on data whose dimension is known."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from ufea_gpu import suggest_n_components


def flat(rank, noise, n_rows=600):
    rng = np.random.default_rng(rank)
    basis = np.linalg.qr(rng.normal(size=(30, rank)))[0].T
    return rng.normal(size=(n_rows, rank)) @ basis + rng.normal(0, noise, (n_rows, 30))


@pytest.mark.parametrize("rank", [1, 3, 6])
def test_finds_a_known_rank(rank):
    found = suggest_n_components(flat(rank, 1e-5))
    assert found.variance == found.elbow == round(found.intrinsic) == rank
    assert suggest_n_components(flat(rank, 0.2)).elbow == rank


def test_matches_scikit_learn(backend):
    X = flat(4, 0.2, 200)
    found = suggest_n_components(X, variance=0.9, backend=backend.name, device=backend.label)
    lengths = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0]
    assert found.variance == PCA(0.9).fit(X).n_components_
    assert found.intrinsic == pytest.approx(200 * 9 / np.log(lengths[:, 9:] / lengths).sum())
    np.testing.assert_allclose(found.variance_shares, PCA().fit(X).explained_variance_ratio_)


def test_counts_past_the_end_of_the_scree():
    X = np.random.default_rng(0).normal(size=(150, 400))
    assert suggest_n_components(X).variance == PCA(0.95).fit(X).n_components_ > 100


def test_a_scree_with_no_bend_keeps_every_axis():
    assert suggest_n_components(np.random.default_rng(0).normal(size=(500, 3))).elbow == 3


def test_copies_sparsity_and_units_do_not_change_the_intrinsic_dimension():
    X = flat(2, 0, 100)
    expected = pytest.approx(suggest_n_components(X, standardize=True).intrinsic)
    for same in (np.tile(X, (3, 1)), sparse.csr_array(X), X * np.arange(1, 31)):
        assert suggest_n_components(same, standardize=True).intrinsic == expected


def test_equidistant_rows_span_a_simplex():
    assert suggest_n_components(np.eye(8)).intrinsic == pytest.approx(7)


def test_refusals():
    with pytest.raises(ValueError, match=r"such as 0\.95, not 95"):
        suggest_n_components(np.eye(5), variance=95)
    with pytest.raises(ValueError, match="3 distinct rows, but X has 1"):
        suggest_n_components(np.ones((9, 3)))
