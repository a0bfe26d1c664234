"""Davidson's method on operators as LLE makes them, and the filter that it falls back on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.manifold._locally_linear import barycenter_kneighbors_graph

from ufea_gpu import Route
from ufea_gpu.backends import HOST, Csr, to_host
from ufea_gpu.primitives.eigen import find_eigenpairs, subspace
from ufea_gpu.primitives.eigen.preconditioner import FactorPolynomial
from ufea_gpu.primitives.operators import Normal

from .spectra import assert_as_eigh

SIZE = 300

pytestmark = pytest.mark.usefixtures("plan_davidson")


@pytest.fixture
def plan_davidson():
    return {"route": Route(eigensolver="davidson")}


def of_digits(size=SIZE, seed=0):
    """LLE's I - W for a sample of the digits, by scikit-learn's weights."""
    rows = np.random.default_rng(seed).permutation(load_digits().data)[:size]
    return sparse.csr_array(sparse.eye_array(size) - barycenter_kneighbors_graph(rows, 10))


def bottom(factor, k, backend):
    with backend.activate():
        operator = Normal(Csr.of(backend, factor))
        return find_eigenpairs(
            operator, k, "bottom", orthogonal_to=backend.full(operator.size, 1.0)
        )


def assert_right(found, factor, k):
    assert_as_eigh(found, factor.T @ factor, k, "bottom", np.ones(factor.shape[0]))


def test_on_every_backend(backend):
    found = bottom(of_digits(), 2, backend)
    assert found.solver == "davidson"
    assert_right(found, of_digits(), 2)


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.parametrize("k", [1, 10])
def test_no_pair_is_missed(plan, seed, k):
    factor = of_digits(600, seed)
    found = bottom(factor, k, HOST.planned(plan))
    assert found.solver == "davidson"
    assert_right(found, factor, k)


def test_repeated_eigenvalues_are_all_found(plan):
    factor = sparse.block_diag([of_digits(200)] * 3, format="csr")
    assert_right(bottom(factor, 8, HOST.planned(plan)), factor, 8)


def test_eigenvalues_far_from_the_real_axis_leave_it_to_the_filter(plan):
    cycle = sparse.eye_array(SIZE, k=1) + sparse.eye_array(SIZE, k=1 - SIZE)
    factor = sparse.csr_array(sparse.eye_array(SIZE) - cycle)  # they lie on a circle
    found = bottom(factor, 2, HOST.planned(plan))
    assert found.solver == "chebyshev"
    assert_right(found, factor, 2)


def test_the_filter_goes_on_where_a_useless_preconditioner_ends(plan, monkeypatch):
    monkeypatch.setattr(subspace.FactorPolynomial, "__call__", lambda _, block, degree: 0 * block)
    found = bottom(of_digits(), 2, HOST.planned(plan))
    assert found.solver == "chebyshev"
    assert_right(found, of_digits(), 2)


def test_the_polynomial_tends_to_the_inverse(backend, rng):
    factor = sparse.csr_array(of_digits(60) + 0.2 * sparse.eye_array(60))
    block = rng.normal(size=(60, 2))
    with backend.activate():
        norm = np.linalg.norm(factor.toarray(), 2)
        polynomial = FactorPolynomial(Normal(Csr.of(backend, factor)), norm)
        found = to_host(polynomial(backend.asarray(block), 200))
    assert_allclose(factor.T @ (factor @ found), block, atol=1e-8)
