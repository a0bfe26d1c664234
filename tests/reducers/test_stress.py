import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform

from ufea_gpu.backends import load_backend, to_host
from ufea_gpu.data import DenseRows
from ufea_gpu.primitives.pairwise import Table
from ufea_gpu.reducers.mds.ordinal import OrdinalStress
from ufea_gpu.reducers.mds.stress import Stress

KINDS = pytest.mark.parametrize("kind", ["plain", "ties", "sammon", "missing", "weighted"])
SIZE = 19


def metric_stress(points, targets, weights):
    return np.sum(weights * (pdist(points) - targets) ** 2)


def ordinal_stress(points, targets, weights):
    """Kruskal's stress-1 with the primary approach to ties, squared, in the targets' units."""
    order = np.lexsort((pdist(points), targets))
    order = order[weights[order] > 0]
    distances, masses = pdist(points)[order], weights[order]
    misfit = distances - isotonic_regression(distances, weights=masses).x
    return masses @ misfit**2 / (masses @ distances**2) * (weights @ targets**2)


def assert_as_definition(backend, rng, kind, definition):
    targets = pdist(rng.normal(size=(SIZE, 4)))
    targets = np.ceil(targets) if kind == "ties" else targets
    weights = {
        "sammon": 1 / targets,
        "missing": 1.0 * (rng.random(len(targets)) < 0.8),
        "weighted": rng.random(len(targets)),
    }.get(kind, np.ones(len(targets)))

    with backend.activate():
        table, given = (
            Table(DenseRows(backend, backend.asarray(squareform(pairs))), symmetric=True)
            for pairs in (np.where(weights > 0, targets, np.nan), weights)
        )
        objective = Stress(table, 3, "float64", {"sammon": kind, "weighted": given}.get(kind))
        objective = OrdinalStress(objective) if definition is ordinal_stress else objective
        # Twice, since an evaluation leaves tied pairs in a new order.
        for points in rng.normal(size=(2, SIZE, 3)):
            stress, gradient = map(to_host, objective(backend.asarray(points)))
            slopes = [
                definition(points + nudge, targets, weights)
                - definition(points - nudge, targets, weights)
                for nudge in 1e-6 * np.eye(points.size).reshape(-1, SIZE, 3)
            ]
            assert_allclose(stress, definition(points, targets, weights), rtol=1e-11)
            assert_allclose(gradient.ravel(), np.divide(slopes, 2e-6), rtol=1e-6, atol=1e-6)
            squares = objective.sum_of_squared_distances(backend.asarray(points))
            assert_allclose(squares, weights @ pdist(points) ** 2, rtol=1e-12)
    assert_allclose(objective.total, weights @ targets**2, rtol=1e-12)


@KINDS
@pytest.mark.parametrize("definition", [metric_stress, ordinal_stress])
def test_value_and_gradient(backend, plan_small_tiles, rng, kind, definition):
    assert_as_definition(backend, rng, kind, definition)


@KINDS
@pytest.mark.parametrize("definition", [metric_stress, ordinal_stress])
def test_the_numba_route(with_numba, rng, kind, definition):
    assert_as_definition(
        load_backend(with_numba["backend"], "cpu", with_numba["plan"]), rng, kind, definition
    )
