"""The quality scores against scikit-learn, SciPy and whole matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import trustworthiness
from sklearn.neighbors import kneighbors_graph

from ufea_gpu import metrics

SCORES = [getattr(metrics, name) for name in metrics.__all__]


def rows_and_points(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 12)) * np.linspace(3, 0.5, 12)
    return X, X[:, :2] + rng.normal(0, 0.5, (n_rows, 2))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scores_match_their_oracles(backend, metric):
    X, Y = rows_and_points()
    on_backend = backend.asarray(X), backend.asarray(Y)
    options = {"metric": metric, "backend": backend.name, "device": backend.label}
    before, after = pdist(X, metric), pdist(Y)
    kept = kneighbors_graph(X, 7, metric=metric).multiply(kneighbors_graph(Y, 7)).sum()
    misfit = np.linalg.lstsq(after[:, None], before)[1][0]
    near_in_x = trustworthiness(X, Y, n_neighbors=7, metric=metric)
    unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)  # ordered as by cosine
    near_in_y = trustworthiness(Y, unit_rows if metric == "cosine" else X, n_neighbors=7)

    found = [
        metrics.trustworthiness(*on_backend, n_neighbors=7, **options),
        metrics.continuity(*on_backend, n_neighbors=7, **options),
        metrics.neighbor_recall(*on_backend, n_neighbors=7, **options),
        metrics.stress(*on_backend, **options),
        metrics.residual_variance(*on_backend, **options),
    ]
    expected = [
        near_in_x,
        near_in_y,
        kept / (300 * 7),
        np.sqrt(misfit / np.sum(before**2)),
        1 - stats.pearsonr(before, after).statistic ** 2,
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("score", SCORES)
def test_the_form_offset_and_scale_of_the_input_do_not_matter(score):
    X, Y = rows_and_points(80)
    found = [
        score(sparse.csr_array(X), Y),
        score(squareform(pdist(X)), Y, metric="precomputed"),
        score(X + 1e6, Y[:, ::-1] * 3 - 1e6),
        score(X * 1e150, Y * 1e-150),
    ]
    np.testing.assert_allclose(found, score(X, Y), rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_copies_rank_as_a_stable_sort_does(backend, seed):
    rng = np.random.default_rng(seed)
    X, Y, k = rng.integers(3, size=(60, 3)), rng.integers(4, size=(60, 2)), seed + 1
    in_x, in_y = (
        (squareform(pdist(Z)) - np.eye(60)).argsort(kind="stable").argsort() for Z in (X, Y)
    )
    expected = 1 - 2 * np.maximum(in_x - k, 0)[in_y <= k].sum() / (60 * k * (119 - 3 * k))
    options = {"n_neighbors": k, "backend": backend.name, "device": backend.label}
    assert metrics.trustworthiness(X, Y, **options) == pytest.approx(expected, rel=1e-12)
    assert metrics.continuity(X, X, **options) == metrics.neighbor_recall(X, X, **options) == 1


def test_a_collapsed_embedding_scores_badly():
    X, Y = rows_and_points()[0], np.zeros((300, 2))
    assert max(metrics.trustworthiness(X, Y), metrics.continuity(X, Y)) < 0.6
    assert metrics.stress(X, Y) == metrics.residual_variance(X, Y) == 1


@pytest.mark.parametrize("score", [metrics.trustworthiness, metrics.stress])
def test_no_square_matrix_is_made(score):
    X, Y = (part[:, :4] for part in rows_and_points(5000))
    tracemalloc.start()
    score(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5000**2 / 2


def test_bad_input_is_named():
    X, Y = rows_and_points(20)
    with pytest.raises(ValueError, match="X has 20 rows, but Y has 19"):
        metrics.stress(X, Y[1:])
    with pytest.raises(ValueError, match="n_neighbors must be an integer from 1 to 9"):
        metrics.trustworthiness(X, Y, n_neighbors=10)
    with pytest.raises(ValueError, match="Y contains NaN"):
        metrics.continuity(X, Y * np.nan)
    with pytest.raises(ValueError, match="no variance"):
        metrics.residual_variance(X * 0, Y)
