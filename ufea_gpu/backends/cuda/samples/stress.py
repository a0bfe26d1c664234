"""The samples of the kernels of ``stress_ops`` and ``placement_ops``."""

import numpy as np

from ...base import Array, to_host
from ...ops import Descent, Ops, Ties
from .inputs import device_uniform, flattened, other_uniform, random_links, uniform

N_POINTS = 30
N_PAIRS = N_POINTS * (N_POINTS - 1) // 2


def _all_pairs(ops: Ops) -> Array:
    """List every pair i > j of ``N_POINTS`` points, packed as ``i << 32 | j``."""
    first, second = np.tril_indices(N_POINTS, -1)
    return ops.backend.asarray(first.astype(np.int64) << 32 | second)


def stress_step(ops: Ops, c_type: str) -> np.ndarray:
    targets = device_uniform(ops, 70, 70, c_type=c_type)
    host_points = uniform(70, 6)
    points = ops.backend.asarray(host_points)
    anchors = ops.backend.asarray(host_points.T.copy()).T  # in the kernel's layout, so not copied
    unweighted = ops.stress_step(targets, None, points, anchors)
    weighted = ops.stress_step(targets, targets, points, anchors)
    return flattened(*unweighted, *weighted)


def pair_lengths(ops: Ops) -> Array:
    return ops.pair_lengths(device_uniform(ops, N_POINTS, 3), _all_pairs(ops))


def sort_ties(ops: Ops) -> np.ndarray:
    upload = ops.backend.asarray
    positions = np.arange(5, 400)
    ties = Ties(places=upload(positions), groups=upload(positions // 7), longest=7)
    distances = device_uniform(ops, N_PAIRS)
    weights = upload(1 - uniform(N_PAIRS))
    pairs = _all_pairs(ops)
    ops.sort_ties(ties, distances, pairs, weights)
    # The results share one tolerance, which the packed pairs would make huge.
    return flattened(distances, weights, to_host(pairs) % 9)


def ordinal_strengths(ops: Ops) -> Array:
    errors = device_uniform(ops, N_PAIRS)
    distances = ops.backend.asarray(np.round(other_uniform(N_PAIRS), 1))  # with zeros
    ops.ordinal_strengths(errors, distances, distances, 0.3)
    return errors


def pair_gradient(ops: Ops) -> Array:
    strengths = ops.backend.asarray(uniform(N_PAIRS) - 0.5)
    return ops.pair_gradient(device_uniform(ops, N_POINTS, 3), _all_pairs(ops), strengths)


def lbfgs_move(ops: Ops) -> np.ndarray:
    secants = device_uniform(ops, 6, 300)
    coefficients = uniform(7)
    gradient, preconditioner, point = map(ops.backend.asarray, uniform(3, 300))
    return flattened(*ops.lbfgs_move(secants, coefficients, gradient, preconditioner, point))


def lbfgs_products(ops: Ops) -> np.ndarray:
    secants = device_uniform(ops, 6, 300)
    move, old_gradient, gradient, preconditioner = map(ops.backend.asarray, uniform(4, 300))
    products = ops.lbfgs_products(secants, 1, move, (old_gradient, gradient), preconditioner)
    return flattened(products, secants)


def isotonic(ops: Ops) -> Array:
    """Fit a noisy ramp whose pools average three values: two passes over tiles, then a merge."""
    length = 15_000
    values = np.arange(length) + 10 * uniform(length)
    values[-1] = -2e7  # which pools across several tiles
    weights = other_uniform(length) + 0.1
    return ops.isotonic(ops.backend.asarray(values), ops.backend.asarray(weights))


def place_points(ops: Ops) -> np.ndarray:
    """Take only three steps of BFGS, since near convergence rounding would decide its branches."""
    upload = ops.backend.asarray
    descent = Descent(
        anchors=upload(uniform(5, 300)).T,
        initial_inverse_hessian=upload(3 * np.eye(5)),
        move_tolerance=1e-9,
        max_steps=3,
    )
    targets = device_uniform(ops, 4, 300)
    starts = device_uniform(ops, 4, 5)
    unweighted = ops.place_points(descent, targets, None, starts)
    weighted = ops.place_points(descent, targets, targets, starts)
    return flattened(*unweighted, *weighted)


def lipschitz_projection(ops: Ops) -> Array:
    """Project rows at distances from small to large, so that only part of them move."""
    upload = ops.backend.asarray
    links = random_links(ops, 40, 30)
    coordinates = device_uniform(ops, 30, 3)
    scales = upload(uniform(3) + 0.5)
    placed = upload(uniform(40, 3) * np.geomspace(0.1, 100, 40)[:, None])
    return ops.lipschitz_projection(links, True, coordinates, scales, 2.0, placed)
