import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from ufea_gpu import Plan
from ufea_gpu.backends import HOST, Ops, to_host


def step(ops, *arrays):
    sent = [None if array is None else ops.backend.asarray(array) for array in arrays]
    return [to_host(result) for result in ops.stress_step(*sent)]


def stress_of(targets, weights, points, anchors):
    return np.sum((1 if weights is None else weights) * (cdist(points, anchors) - targets) ** 2, 1)


def assert_as_definition(ops, targets, weights, points, anchors):
    stress, gradient = step(ops, targets, weights, points, anchors)
    assert_allclose(stress, stress_of(targets, weights, points, anchors), rtol=1e-12, strict=True)
    # Where two points coincide, central differences give that pair no pull, as is wanted.
    slopes = [
        stress_of(targets, weights, points + nudge, anchors)
        - stress_of(targets, weights, points - nudge, anchors)
        for nudge in 1e-6 * np.eye(points.shape[1])
    ]
    assert_allclose(2 * gradient, np.transpose(slopes) / 2e-6, rtol=1e-6, atol=1e-5, strict=True)
    portable = step(Ops(HOST), targets, weights, points, anchors)
    assert_allclose(gradient, portable[1], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("n_points", "n_anchors", "n_axes"),
    [(1, 1, 1), (5, 33, 2), (7, 31, 4), (3, 70, 5), (6, 19, 9), (2, 1100, 3)],
)
def test_matches_the_definition(ops, rng, is_weighted, n_points, n_anchors, n_axes):
    shape = n_points, n_anchors
    weights = rng.random(shape) * (rng.random(shape) < 0.8) if is_weighted else None
    points, anchors = rng.normal(size=(n_points, n_axes)), rng.normal(size=(n_anchors, n_axes))
    assert_as_definition(ops, 2 * rng.random(shape), weights, points, anchors)


def test_coincident_points_do_not_pull(ops, rng):
    points = rng.normal(size=(9, 2))
    points[4] = points[7] = points[0]
    assert_as_definition(ops, rng.random((9, 9)), None, points, points)


def test_an_exact_layout_far_from_the_origin_has_no_stress(ops, rng):
    points = 1e8 + rng.normal(size=(10, 3))
    stress, gradient = step(ops, cdist(points, points), None, points, points)
    assert_allclose(stress, 0, atol=1e-26)
    assert_allclose(gradient, 0, atol=1e-13)


def test_transposed_arrays(ops, rng):
    arrays = [rng.random(shape) for shape in [(5, 7), (5, 7), (5, 3), (7, 3)]]
    found = ops.stress_step(*(ops.backend.asarray(array.T.copy()).T for array in arrays))
    for result, expected in zip(found, step(Ops(HOST), *arrays), strict=True):
        assert_allclose(to_host(result), expected, rtol=1e-12)


def test_the_portable_version_does_not_depend_on_its_tiles(backend, rng):
    backend = backend.planned(Plan(cpu_tile_entries=45, gpu_tile_entries=45))
    arrays = [rng.random(shape) for shape in [(5, 7), (5, 7), (5, 3), (7, 3)]]
    assert_as_definition(Ops(backend), *arrays)
