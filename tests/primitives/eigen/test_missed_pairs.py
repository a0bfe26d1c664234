"""Solvers that can miss eigenpairs with no sign of it in their residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import lapack

from ufea_gpu.backends import HOST, ops_for
from ufea_gpu.primitives import eigenpairs

from .spectra import with_spectrum


@pytest.mark.parametrize("spread", [0, 1e-12])
@pytest.mark.parametrize("k", [12, 20])
def test_many_copies_of_a_value_are_all_found(k, spread):
    copies = 1 + spread * np.arange(11)[::-1]
    # So fast a decay that the search ends before rounding has seeded the other copies.
    values = np.r_[copies, 0.9 - 0.02 * np.arange(k), 1e-9 * np.linspace(1, 0, 500)]
    found = eigenpairs(with_spectrum(np.random.default_rng(0), values), k)
    assert found.solver == "krylov"
    assert_allclose(found.values, values[:k], rtol=1e-10)


@pytest.mark.parametrize(("n_missing", "info"), [(1, 0), (0, 1)], ids=["too-few", "unconverged"])
def test_a_partial_dense_solve_that_fails_is_redone_in_full(monkeypatch, n_missing, info):
    dsyevx, calls = lapack.dsyevx, []

    def failing(*args, **kwargs):
        values, vectors, n_found, unconverged, _ = dsyevx(*args, **kwargs)
        vectors[:, n_found - 1] = 0.0
        calls.append(n_found)
        return values, vectors, n_found - n_missing, unconverged, info

    monkeypatch.setattr(lapack, "dsyevx", failing)
    values, vectors = ops_for(HOST).lowest_eigenpairs(np.diag(np.arange(30.0)), 3)
    assert calls == [3]
    assert_allclose(values[:3], [0, 1, 2])
    assert_allclose(np.abs(vectors[:, :3]), np.eye(30, 3))


def test_an_iteration_that_would_outlast_a_dense_solve_gives_way(set_costs):
    size = 400
    path = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))
    assert eigenpairs(path, 2, "bottom").solver != "dense"
    set_costs(LU_ENTRY_SECONDS=np.inf, FILTER_STEP_SECONDS=0.03)
    found = eigenpairs(path, 2, "bottom")
    assert found.solver == "dense"
    assert np.allclose(
        found.values, 2 - 2 * np.cos(np.pi * np.arange(1, 3) / (size + 1)), atol=1e-13
    )
