"""Stress and its gradient. Anchors come as axes: one row for each, padded to whole lanes."""

from typing import Any

import numpy as np

from .jit import kernel
from .lanes import LANES, aligned_zeros, inverse_root, load, spread, store


@kernel()
def stress_step(
    targets: np.ndarray,
    weights: np.ndarray | None,
    points: np.ndarray,
    anchor_axes: np.ndarray,
    reactions: np.ndarray | None,
    totals: np.ndarray,
    gradient: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """With ``reactions``, visit only earlier anchors, and add each pair's pull on those there."""
    (n_axes, stride), n_anchors = anchor_axes.shape, targets.shape[1]
    pulls, last = aligned_zeros(n_axes * LANES).reshape(n_axes, LANES), np.empty((2, LANES))
    for row in range(start, stop):
        n_visited = n_anchors if reactions is None else row
        whole, total, point = n_visited - n_visited % LANES, spread(0.0), points[row]
        pulls[:] = last[:] = 0.0
        for lane in range(n_visited - whole):  # the last few, with no weight in the spare lanes
            last[0, lane] = targets[row, whole + lane]
            last[1, lane] = 1.0 if weights is None else weights[row, whole + lane]

        done = 0
        if n_axes == 2 and weights is None:
            total, done = (
                _planar_run(targets[row], point, anchor_axes, reactions, pulls, whole),
                whole,
            )
        for first in range(done, n_visited, LANES):
            if first == whole:
                wanted, weight = load(last, 0), load(last, LANES)
            else:
                at = row * n_anchors + first
                wanted, weight = (
                    load(targets, at),
                    spread(1.0) if weights is None else load(weights, at),
                )
            squared = spread(0.0)
            for axis in range(n_axes):
                gap = point[axis] - load(anchor_axes, axis * stride + first)
                squared += gap * gap
            inverse = inverse_root(squared)
            excess = squared * inverse - wanted
            total += weight * excess * excess
            strength = weight * excess * inverse
            for axis in range(n_axes):
                at = axis * stride + first
                force = strength * (point[axis] - load(anchor_axes, at))
                store(pulls, axis * LANES, load(pulls, axis * LANES) + force)
                if reactions is not None:
                    store(reactions, at, load(reactions, at) - force)

        store(last, 0, total)
        totals[row] = last[0].sum()
        for axis in range(n_axes):
            gradient[row, axis] = pulls[axis].sum()


@kernel()
def _planar_run(
    targets: np.ndarray,
    point: np.ndarray,
    anchor_axes: np.ndarray,
    reactions: np.ndarray | None,
    pulls: np.ndarray,
    stop: int,
) -> Any:
    """The usual case, unweighted in the plane, with its sums kept in registers."""
    x, y, stride = spread(point[0]), spread(point[1]), anchor_axes.shape[1]
    total = pull_x = pull_y = spread(0.0)
    for first in range(0, stop, LANES):
        gap_x, gap_y = x - load(anchor_axes, first), y - load(anchor_axes, stride + first)
        squared = gap_x * gap_x + gap_y * gap_y
        inverse = inverse_root(squared)
        excess = squared * inverse - load(targets, first)
        total += excess * excess
        strength = excess * inverse
        pull_x, pull_y = pull_x + strength * gap_x, pull_y + strength * gap_y
        if reactions is not None:
            store(reactions, first, load(reactions, first) - strength * gap_x)
            store(reactions, stride + first, load(reactions, stride + first) - strength * gap_y)
    store(pulls, 0, pull_x)
    store(pulls, LANES, pull_y)
    return total


@kernel()
def stress_bands(
    targets: np.ndarray,
    weights: np.ndarray | None,
    points: np.ndarray,
    axes: np.ndarray,
    reactions: np.ndarray,
    totals: np.ndarray,
    gradient: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Cut the lower triangle into bands of equal area, each with reactions of its own."""
    for band in range(start, stop):
        first = round(len(points) * np.sqrt(band / len(reactions)))
        last = round(len(points) * np.sqrt((band + 1) / len(reactions)))
        stress_step(targets, weights, points, axes, reactions[band], totals, gradient, first, last)
