import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from ufea_gpu.primitives import knn_graph

from ..samples import assert_nearest

WEIGHTS = np.arange(1.0, 7.0)


@pytest.mark.parametrize(
    ("metric", "parameters", "scipy_name"),
    [
        *[
            (name, {}, name)
            for name in ("braycurtis", "canberra", "correlation", "jensenshannon", "sqeuclidean")
        ],
        ("l1", {}, "cityblock"),
        ("l2", {}, "euclidean"),
        ("manhattan", {}, "cityblock"),
        ("manhattan", {"w": WEIGHTS}, "cityblock"),
        ("l2", {"w": WEIGHTS}, "euclidean"),
        ("minkowski", {}, "euclidean"),
        ("minkowski", {"p": 1}, "minkowski"),
        ("minkowski", {"p": 3, "w": WEIGHTS}, "minkowski"),
        ("seuclidean", {"V": WEIGHTS}, "seuclidean"),
    ],
)
def test_metrics_of_numbers(on, rng, metric, parameters, scipy_name):
    X, given = rng.random((30, 6)), dict(parameters)
    graph = knn_graph(X, 4, metric=metric, metric_params=given, **on)
    assert_nearest(graph, cdist(X, X, scipy_name, **parameters), 4, rtol=1e-10)
    assert given.keys() == parameters.keys()


@pytest.mark.parametrize(
    "metric", ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
)
def test_metrics_of_booleans(on, rng, metric):
    X = rng.random((30, 25)) < 0.5
    assert_nearest(knn_graph(X, 4, metric=metric, **on), cdist(X, X, metric), 4)


def test_a_function_of_two_rows(on, plan_small_tiles, rng):
    def gap(a, b, power):
        return np.abs(a - b).max() ** power

    X = rng.random((70, 3))
    graph = knn_graph(X, 2, metric=gap, metric_params={"power": 0.5}, **on)
    assert_nearest(graph, cdist(X, X, "chebyshev") ** 0.5, 2)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_are_estimated_from_the_training_rows_alone(on, plan_small_tiles, rng, metric):
    X, queries = rng.normal(size=(70, 3)) @ rng.normal(size=(3, 3)), 9 * rng.normal(size=(5, 3))
    fitted = (
        {"V": X.var(0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    )
    graph = knn_graph(X, 3, queries=queries, metric=metric, **on)
    assert_nearest(graph, cdist(queries, X, metric, **fitted), 3, False, rtol=1e-10)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_units_and_constant_columns_do_not_matter(rng, metric):
    X = rng.normal(size=(30, 3))
    graph = knn_graph(np.c_[X * [1e-9, 1, 1e9], np.full(30, 0.1)], 3, metric=metric)
    assert_allclose(graph.toarray(), knn_graph(X, 3, metric=metric).toarray(), rtol=1e-10)


@pytest.mark.parametrize(
    ("metric", "parameters", "message"),
    [
        ("euclid_", None, "metric='euclid_' cannot be used .* Use 'euclidean'"),
        (None, None, "metric=None cannot be used"),
        ("euclidean", {"q": 1}, "metric='euclidean' cannot be used"),
        ("euclidean", [2], r"metric_params must be a dict or None, not \[2\]"),
        ("precomputed", {"p": 2}, "takes no metric_params"),
        ("correlation", None, "gives nan between row 0 and training row 3"),
        (lambda a, b: -1.0, None, "gives -1.0 between row 0 and training row 1"),
        ("cosine", None, "Row 3 is all zeros"),
    ],
)
def test_a_metric_that_cannot_be_used_is_named(rng, metric, parameters, message):
    X = rng.random((6, 6))
    X[3] = 0
    with pytest.raises(ValueError, match=message):
        knn_graph(X, 2, metric=metric, metric_params=parameters)
