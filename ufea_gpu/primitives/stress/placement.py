"""New points against a fixed configuration, each by minimising its own stress."""

from __future__ import annotations

import warnings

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
    """Take Barzilai-Borwein steps, or after an overshoot a Guttman step, which cannot rise.

    Each row has its own step and its own end, so that its batch does not affect it.
    """
    xp, count = backend.xp, targets.shape[0]
    totals = (
        backend.full(count, float(len(anchors))) if weights is None else xp.sum(weights, axis=1)
    )
    safe = 1 / totals
    tolerance = SMALLEST_STEP**2 * xp.sum(anchors * anchors) / len(anchors)
    points, rate = start + 0.0, safe
    stress, gradient = loops.stress_step(targets, weights, points, anchors)
    is_moving = backend.full(count, True, "bool")
    for _ in range(MOST_STEPS):
        move = -(rate * is_moving)[:, None] * gradient
        new_stress, new_gradient = loops.stress_step(targets, weights, points + move, anchors)
        is_kept = (new_stress <= stress * (1 + 1e-13)) | (rate == safe)
        bend = xp.sum(move * (new_gradient - gradient), axis=1)
        longer = xp.sum(move * move, axis=1) / xp.where(bend > 0, bend, 1.0)
        longer = xp.where(bend > 0, xp.maximum(longer, safe), 2 * rate)
        rate = xp.where(is_kept, longer, xp.maximum(rate / 4, safe))
        points += move * is_kept[:, None]
        stress = xp.where(is_kept, new_stress, stress)
        gradient = xp.where(is_kept[:, None], new_gradient, gradient)
        is_moving &= xp.sum(gradient * gradient, axis=1) * safe**2 > tolerance
        if not bool(xp.any(is_moving)):
            return points, stress
    warnings.warn(
        f"{int(xp.count_nonzero(is_moving))} new rows were still moving after {MOST_STEPS} steps, "
        "so their positions may be inexact. Fewer components converge sooner.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return points, stress
