"""Whatever takes a metric takes the reducers' names for it."""

import inspect

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import ufea_gpu
from ufea_gpu import KNeighborsTransformer, compare, metrics, plot, primitives

X = np.random.default_rng(0).gamma(2.0, size=(40, 4))
Y = X[:, :2]
# Ours, and SciPy's. Its estimates of variances are those of the rows, as ours are.
NAMES = [
    ("bray", "braycurtis"),
    ("manhattan", "cityblock"),
    ("l1", "cityblock"),
    ("l2", "euclidean"),
    ("minkowski", "euclidean"),
    ("cosine", "cosine"),
    ("jensenshannon", "jensenshannon"),
    ("seuclidean", "seuclidean"),
    ("mahalanobis", "mahalanobis"),
]


@pytest.fixture(params=NAMES, ids=[ours for ours, _ in NAMES])
def measured(request):
    ours, scipys = request.param
    return ours, squareform(pdist(X, scipys))


def test_these_tests_cover_all_that_takes_a_metric():
    modules = ufea_gpu, metrics, plot, primitives, ufea_gpu.text
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    takers = {
        name
        for name, member in public.items()
        if (inspect.isfunction(member) or hasattr(member, "fit"))
        and member not in ufea_gpu.REDUCERS.values()
        and "metric" in inspect.signature(member).parameters
    }
    assert takers == {*metrics.__all__, "shepard", "compare", "KNeighborsTransformer", "knn_graph"}


def test_shepard(measured):
    metric, table = measured
    drawn = plot.shepard(X, Y, Figure().subplots(), metric=metric).collections[0].get_offsets()
    assert_allclose(drawn[:, 0], squareform(table), atol=1e-12)


@pytest.mark.parametrize("name", metrics.__all__)
def test_quality_scores(measured, name):
    metric, table = measured
    score = getattr(metrics, name)
    assert score(X, Y, metric=metric) == pytest.approx(score(table, Y, metric="precomputed"))


def test_neighbors(measured):
    metric, table = measured
    nearest = np.sort(table, axis=1)[:, 1:4]
    assert_allclose(KNeighborsTransformer(metric=metric).fit(X).kneighbors(None, 3)[0], nearest)
    assert_allclose(primitives.knn_graph(X, 3, metric=metric).sum(axis=1), nearest.sum(axis=1))


def test_compare(measured):
    metric, table = measured
    result = compare(X, methods=["pca", "pcoa", "lle"], metric=metric, progress=False)
    assert result.table.error.isna().all()
    expected = metrics.stress(table, result.embeddings["pcoa"], metric="precomputed")
    assert result.table.stress["pcoa"] == pytest.approx(expected)
