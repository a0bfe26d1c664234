"""The moves of L-BFGS are those of the textbook's dense update of the inverse Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ufea_gpu.backends import ops_for, to_host
from ufea_gpu.reducers.lbfgs import HISTORY, Lbfgs

SIZE = 40


def dense_inverse(secants, preconditioner):
    """Nocedal and Wright's equations 6.17 and 7.20, with the preconditioner in place of I."""
    inverse = np.diag(preconditioner)
    if secants:
        move, change = secants[-1]
        inverse *= move @ change / (change @ inverse @ change)
    for move, change in secants[-HISTORY:]:
        factor = np.eye(SIZE) - np.outer(move, change) / (move @ change)
        inverse = factor @ inverse @ factor.T + np.outer(move, move) / (move @ change)
    return inverse


@pytest.fixture
def curvatures():
    return np.geomspace(1, 100, SIZE)


def test_each_move_is_the_textbooks(backend, rng, curvatures):
    preconditioner = rng.uniform(0.005, 0.01, SIZE)
    point = rng.normal(size=SIZE)
    secants = []
    with backend.activate():
        send = backend.asarray
        lbfgs = Lbfgs(ops_for(backend), send(curvatures * point), send(preconditioner))
        for _ in range(HISTORY + 4):
            gradient = curvatures * point
            expected = -0.7 * dense_inverse(secants, preconditioner) @ gradient
            move, moved, slope = lbfgs.propose(send(point), 0.7)
            assert_allclose(to_host(move), expected, atol=1e-11)
            assert slope == pytest.approx(expected @ gradient)

            point = to_host(moved)
            secant = lbfgs.measure(move, send(curvatures * point))
            lbfgs.keep(secant)
            lbfgs.advance(secant)
            secants.append((expected, curvatures * expected))


@pytest.mark.parametrize("factor", [2.0, np.nan], ids=["concave", "not finite"])
def test_a_bad_trial_leaves_no_trace(backend, curvatures, factor):
    with backend.activate():
        gradient = backend.asarray(curvatures)
        point = backend.full(SIZE, 1.0)
        lbfgs = Lbfgs(ops_for(backend), gradient, backend.full(SIZE, 0.01))
        move = lbfgs.propose(point, 1.0).move
        lbfgs.keep(lbfgs.measure(move, factor * gradient))
        assert_allclose(to_host(lbfgs.propose(point, 1.0).move), -0.01 * curvatures)
