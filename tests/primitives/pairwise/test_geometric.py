import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from ufea_gpu.backends import HOST, to_host
from ufea_gpu.primitives.pairwise.distances import LowerBounds

from ..samples import distances_among, mostly_zeros


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev", "precomputed"])
def test_the_whole_matrix_and_a_subset(backend, plan_small_tiles, rng, metric, layout):
    X, kept = mostly_zeros(rng, 41, 20), rng.permutation(41)[:23]
    expected = cdist(X, X, metric.replace("precomputed", "euclidean"))
    with backend.activate():
        distances = distances_among(
            backend, layout(expected if metric == "precomputed" else X), metric
        )
        sent = backend.asarray(kept)
        whole, part = map(to_host, (distances.dense(), distances.take(sent, sent).dense()))
    assert_allclose(whole, expected, rtol=1e-12, atol=1e-15)
    assert_allclose(part, expected[np.ix_(kept, kept)], rtol=1e-12, atol=1e-15)
    assert_array_equal(whole, whole.T)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_far", [3, 28], ids=["few-pairs-cancel", "most-pairs-cancel"])
def test_small_distances_keep_their_digits_beside_large_ones(
    backend, plan_tiling, rng, n_far, layout
):
    X = rng.normal(size=(60, 5))
    X[-n_far:] += 1e7
    X[1], X[2] = X[0], X[0] + 1e-9
    with backend.activate():
        found = to_host(distances_among(backend, layout(X)).dense())
    assert_allclose(found, cdist(X, X), rtol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(10))
def test_a_lower_bound_never_overstates_a_distance(seed, dtype):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, rng.integers(1, 300))) * 10.0 ** rng.integers(-25, 3, size=(60, 1))
    X[:25] += 10.0 ** rng.integers(-3, 9)
    lower = LowerBounds(distances_among(HOST, X))
    bounds = lower.least_distance(lower.tile(slice(0, 60), slice(0, 60), dtype), dtype)
    assert np.all(bounds <= cdist(X, X))
    assert bounds.max() > 0.999 * cdist(X, X).max()
