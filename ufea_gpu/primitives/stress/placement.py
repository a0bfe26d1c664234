"""New points against a fixed configuration, each by minimising its own stress."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ...backends import Array, Backend, Loops

PROBES = 16
MOST_STEPS = 2000
SMALLEST_STEP = 1e-9  # of the configuration's radius


def place_points(
    backend: Backend,
    loops: Loops,
    targets: Array,
    weights: Array | None,
    anchors: Array,
    near: Array,
) -> Array:
    """Descend from each ``near`` point, and from the best of a few anchors; keep the lower."""
    xp, count = backend.xp, targets.shape[0]
    lowest, probe = backend.full(count, np.inf), near
    for anchor in _spread_out(backend.to_host(anchors)):
        points = xp.broadcast_to(anchors[anchor], tuple(near.shape))
        stress = loops.stress_step(targets, weights, points, anchors)[0]
        probe = xp.where((stress < lowest)[:, None], points, probe)
        lowest = xp.minimum(stress, lowest)
    first, first_stress = _descend(backend, loops, targets, weights, anchors, near)
    second, second_stress = _descend(backend, loops, targets, weights, anchors, probe)
    return xp.where((second_stress < first_stress * (1 - 1e-9))[:, None], second, first)


def _spread_out(anchors: np.ndarray) -> list[int]:
    chosen, gaps = [], np.sum(anchors**2, axis=1)
    for _ in range(min(PROBES, len(anchors))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.sum((anchors - anchors[chosen[-1]]) ** 2, axis=1))
    return chosen


def _descend(
    backend: Backend,
    loops: Loops,
    targets: Array,
    weights: Array | None,
    anchors: Array,
    start: Array,
) -> tuple[Array, Array]:
    """Run BFGS on every row at once, from a Guttman step.

    Each row has its own step and its own end, so that its batch does not affect it.
    """
    xp, (count, n_axes) = backend.xp, start.shape
    totals = (
        backend.full(count, float(len(anchors))) if weights is None else xp.sum(weights, axis=1)
    )
    inverse = backend.eye(n_axes) / totals[:, None, None]  # of each row's Hessian
    tolerance = SMALLEST_STEP**2 * xp.sum(anchors * anchors) / len(anchors)
    points, step = start + 0.0, backend.full(count, 1.0)
    stress, gradient = loops.stress_step(targets, weights, points, anchors)
    for _ in range(MOST_STEPS):
        move = -step[:, None] * (inverse @ gradient[:, :, None])[:, :, 0]
        is_moving = xp.sum(move * move, axis=1) > tolerance
        if not bool(xp.any(is_moving)):
            return points, stress
        new_stress, new_gradient = loops.stress_step(targets, weights, points + move, anchors)
        is_kept = is_moving & (new_stress <= stress * (1 + 1e-14))
        change = new_gradient - gradient
        bend = xp.sum(move * change, axis=1)
        is_convex = is_kept & (bend > 0)
        inverse += _bfgs_update(xp, inverse, move, change, xp.where(is_convex, bend, np.inf))
        step = xp.where(is_convex, 1.0, xp.where(is_kept, 2 * step, step * is_moving / 4))
        points += move * is_kept[:, None]
        stress = xp.where(is_kept, new_stress, stress)
        gradient = xp.where(is_kept[:, None], new_gradient, gradient)
    warnings.warn(
        f"{int(xp.count_nonzero(is_moving))} new rows were still moving after {MOST_STEPS} steps, "
        "so their positions may be inexact. Fewer components converge sooner.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return points, stress


def _bfgs_update(xp: Any, inverse: Array, move: Array, change: Array, bend: Array) -> Array:
    """Make each inverse Hessian map the gradient's change to the move; an infinite bend skips."""
    mapped, scaled = (inverse @ change[:, :, None])[:, :, 0], move / bend[:, None]
    stretch = 1 + xp.sum(change * mapped, axis=1) / bend
    half = (0.5 * stretch[:, None] * move - mapped)[:, :, None] * scaled[:, None, :]
    return half + xp.matrix_transpose(half)
