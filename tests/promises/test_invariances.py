"""Seeded properties: what must not change a result."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from ufea_gpu import Plan

from .catalogue import (
    EXACT,
    IN_INPUT_UNITS,
    OF_DISTANCES,
    assert_close,
    assert_same_distances,
    embed,
    make,
    noisy_roll,
    rng,
)

pytestmark = pytest.mark.parametrize("seed", range(3))


def _case(seed):
    """A noisy roll of random size in a random number of columns, and a generator."""
    random = rng(100 + seed)
    n_rows, n_columns = random.integers(60, 330), random.integers(3, 30)
    frame = np.linalg.qr(random.normal(size=(n_columns, 3)))[0]
    return noisy_roll(n_rows, seed) @ frame.T + random.normal(0, 0.003, (n_rows, n_columns)), random


@pytest.mark.parametrize("variant", EXACT)
def test_shift_scale_and_row_order(variant, seed):
    X, random = _case(seed)
    order, scale = random.permutation(len(X)), 10 ** random.uniform(-12, 12)
    moved = (X[order] + random.normal(0, 1000, X.shape[1])) * scale
    width = {"gamma": 1 / X.shape[1] / scale**2} if variant == "kernel-pca" else {}
    found = embed(variant, moved, **width) / (scale if variant in IN_INPUT_UNITS else 1)
    assert_close(found, embed(variant, X)[order], 1e-5)


@pytest.mark.parametrize("variant", [name for name in EXACT if name != "manhattan-mds"])
def test_rotation(variant, seed):
    X, random = _case(seed)
    rotation = np.linalg.qr(random.normal(size=(X.shape[1],) * 2))[0]
    assert_same_distances(embed(variant, X @ rotation), embed(variant, X), 1e-5)


@pytest.mark.parametrize("variant", EXACT)
def test_dtype_and_sparsity(variant, seed):
    X = np.maximum(_case(seed)[0], -0.1).astype(np.float32) + np.float32(0.1)
    expected = embed(variant, X.astype(float))
    for given in (X, sparse.csr_array(X)):
        found = embed(variant, given)
        assert found.dtype == np.float32
        assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("variant", EXACT)
def test_tile_size_and_compiled_ops(variant, seed, request):
    X = _case(seed)[0]
    reference = make(variant)
    expected = reference.fit_transform(X[10:])
    expected_new = reference.transform(X[:10])
    request.getfixturevalue("always_numba")
    model = make(variant, plan=Plan(cpu_tile_entries=2 ** (10 + seed)))
    assert_close(model.fit_transform(X[10:]), expected, 1e-5)
    assert_close(model.transform(X[:10]), expected_new, 1e-5)


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
def test_a_table_is_as_its_metric(variant, metric, seed):
    rows = _case(seed)[0] + 0.3
    X, new = rows[5:], rows[:5]
    by_rows, by_table = make(variant, metric=metric), make(variant, metric="precomputed")
    assert_close(by_table.fit_transform(cdist(X, X, metric)), by_rows.fit_transform(X), 1e-5)
    assert_close(by_table.transform(cdist(new, X, metric)), by_rows.transform(new), 1e-5)
