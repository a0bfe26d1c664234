import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from tests.primitives.samples import in_chunks
from ufea_gpu.backends import Ties, to_host
from ufea_gpu.backends.cpu import compiled

# Fewer points than bands or lanes, whole lanes, and one more.
SHAPES = pytest.mark.parametrize(("n_points", "n_axes"), [(1, 1), (2, 3), (16, 2), (41, 9)])


def some_pairs(rng, n_points):
    first, second = np.tril_indices(n_points, -1)
    chosen = rng.permutation(len(first))[: -(-2 * len(first) // 3)]
    return first[chosen], second[chosen]


@pytest.mark.parametrize("is_weighted", [False, True])
@SHAPES
def test_pair_stress(ops, rng, always_fused, n_points, n_axes, is_weighted):
    points, send = rng.normal(size=(n_points, n_axes)), ops.backend.asarray
    points[-1] = points[n_points // 2]
    targets, weights = map(squareform, rng.random((2, n_points * (n_points - 1) // 2)))
    weights = weights * (weights > 0.2) if is_weighted else np.ones_like(weights)
    given = send(weights) if is_weighted else None
    stress, gradient = ops.pair_stress(send(targets), given, send(points))

    distances = cdist(points, points)
    pulls = weights * (distances - targets) / np.where(distances > 0, distances, np.inf)
    expected = 2 * np.sum(pulls[:, :, None] * (points[:, None] - points), axis=1)
    assert_allclose(float(stress), np.sum(weights * (distances - targets) ** 2) / 2, rtol=1e-13)
    assert_allclose(to_host(gradient), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_pair_stress_at_extreme_scales(ops, rng, always_fused, scale):
    points, send = rng.normal(size=(11, 2)), ops.backend.asarray
    targets = squareform(3 * pdist(points))
    stress, gradient = ops.pair_stress(send(scale * targets), None, send(scale * points))
    assert_allclose(float(stress) / scale**2, 4 * np.sum(pdist(points) ** 2), rtol=1e-13)
    expected = -4 * len(points) * (points - points.mean(axis=0))
    assert_allclose(to_host(gradient) / scale, expected, atol=1e-12)


@SHAPES
def test_pair_lengths_and_pulls(ops, rng, plan_small_tiles, n_points, n_axes):
    points, (first, second) = rng.normal(size=(n_points, n_axes)), some_pairs(rng, n_points)
    strengths, send = rng.normal(size=len(first)), ops.backend.asarray
    here, listed = send(points.T.copy()).T, send(first << 32 | second)

    lengths = to_host(ops.pair_lengths(here, listed))
    assert_allclose(lengths, cdist(points, points)[first, second], rtol=1e-14, strict=True)
    expected, forces = np.zeros_like(points), strengths[:, None] * (points[first] - points[second])
    np.add.at(expected, first, forces)
    np.subtract.at(expected, second, forces)
    pulls = to_host(ops.pair_gradient(here, listed, send(strengths)))
    assert_allclose(pulls, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("size", [2, 9, 70])
def test_ties_are_sorted_within_their_groups(ops, rng, monkeypatch, size, is_weighted):
    monkeypatch.setattr(compiled, "in_parallel", in_chunks(7))
    groups, distances, send = np.arange(300) // size, rng.random(300), ops.backend.asarray
    places = np.flatnonzero(groups % 3 != 1)
    order = np.lexsort((np.where(groups % 3 != 1, distances, 0), groups))
    columns = [distances, np.arange(300), rng.random(300)][: 2 + is_weighted]
    sent = [send(column.copy()) for column in columns]
    ops.sort_ties(Ties(send(places), send(groups[places]), size), *[*sent, None][:3])
    for found, column in zip(sent, columns, strict=True):
        assert_array_equal(to_host(found), column[order])


def test_pairs_of_points_numbered_beyond_sixteen_bits(ops):
    points, listed = np.arange(70_000.0)[:, None], np.array([69_999 << 32 | 65_537])
    lengths = ops.pair_lengths(*map(ops.backend.asarray, (points, listed)))
    assert to_host(lengths).tolist() == [69_999 - 65_537]


@pytest.mark.parametrize("ops", ["numba-numpy"], indirect=True)
def test_sums_do_not_depend_on_the_number_of_threads(ops, rng, monkeypatch):
    points, (first, second) = rng.normal(size=(90, 3)), some_pairs(rng, 90)
    targets, strengths = squareform(rng.random(90 * 89 // 2)), rng.random(len(first))

    def results(n_threads):
        monkeypatch.setattr(compiled, "in_parallel", in_chunks(n_threads))
        stress, gradient = ops.pair_stress(targets, None, points)
        pulls = ops.pair_gradient(points, first << 32 | second, strengths)
        return np.r_[stress, gradient.ravel(), pulls.ravel()]

    assert_array_equal(results(1), results(3))
