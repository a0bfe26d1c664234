"""Stress and its gradient. Anchors come as axes: one row for each, padded to whole lanes."""

from typing import Any

import numpy as np

from .jit import kernel
from .lanes import LANES, aligned_zeros, load, spread, sqrt, store

TINY = 1e-300  # keeps the direction between coincident points finite


@kernel()
def stress_step(
    inputs: tuple, weights: Any, anchor_gradient: Any, outputs: tuple, start: int, stop: int
) -> None:
    """With ``anchor_gradient``, the points are the last anchors. Each visits only those before it,
    and adds each pair's share there.
    """
    targets, points, anchor_axes = inputs
    totals, gradient = outputs
    n_axes, stride = anchor_axes.shape
    n_anchors = targets.shape[1]
    row_gradient = aligned_zeros(n_axes * LANES).reshape(n_axes, LANES)
    last = np.empty((2, LANES))
    for row in range(start, stop):
        n_visited = n_anchors if anchor_gradient is None else row + n_anchors - len(points)
        whole = n_visited - n_visited % LANES
        total = spread(0.0)
        point = points[row]
        row_gradient[:] = last[:] = 0.0
        for lane in range(n_visited - whole):  # the last few, with no weight in the spare lanes
            last[0, lane] = targets[row, whole + lane]
            last[1, lane] = 1.0 if weights is None else weights[row, whole + lane]

        for first in range(0, n_visited, LANES):
            if first == whole:
                wanted = load(last, 0)
                weight = load(last, LANES)
            else:
                at = row * n_anchors + first
                wanted = load(targets, at)
                weight = spread(1.0) if weights is None else load(weights, at)
            squared = spread(0.0)
            for axis in range(n_axes):
                gap = point[axis] - load(anchor_axes, axis * stride + first)
                squared += gap * gap
            inverse = 1.0 / sqrt(squared + TINY)
            excess = squared * inverse - wanted
            total += weight * excess * excess
            strength = weight * excess * inverse
            for axis in range(n_axes):
                at = axis * stride + first
                force = strength * (point[axis] - load(anchor_axes, at))
                store(row_gradient, axis * LANES, load(row_gradient, axis * LANES) + force)
                if anchor_gradient is not None:
                    store(anchor_gradient, at, load(anchor_gradient, at) - force)

        store(last, 0, total)
        totals[row] = last[0].sum()
        for axis in range(n_axes):
            gradient[row, axis] = row_gradient[axis].sum()


@kernel()
def stress_bands(job: tuple, by_band: np.ndarray, outputs: tuple, start: int, stop: int) -> None:
    """Cut the lower triangle into bands of equal area, each with an anchor gradient of its own."""
    size = job[0][0].shape[1]
    skipped = size - len(outputs[0])  # the rows above this panel
    area = (size**2 - skipped**2) / len(by_band)
    for band in range(start, stop):
        first = round(np.sqrt(skipped**2 + band * area)) - skipped
        last = round(np.sqrt(skipped**2 + (band + 1) * area)) - skipped
        stress_step(job[0], job[1], by_band[band], outputs, first, last)
