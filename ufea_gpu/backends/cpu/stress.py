"""Kernels for the stress ``sum_j w_j (|x - anchor_j| - target_j)^2`` and its gradient.

The anchors come transposed, as ``anchor_axes``: a row for each axis, padded to a multiple of
``LANES``. So one SIMD vector holds the same coordinate of ``LANES`` anchors.
"""

from typing import Any

import numpy as np
from numba import njit

from .jit import kernel
from .lanes import LANES, aligned_zeros, broadcast, load, sqrt, store

TINY = 1e-300  # keeps the direction between coincident points finite


@kernel()
def stress_step(
    targets: np.ndarray,
    weights: np.ndarray | None,
    points: np.ndarray,
    anchor_axes: np.ndarray,
    stress: np.ndarray,
    gradient: np.ndarray,
    anchor_gradient: np.ndarray | None,
    start: int,
    stop: int,
) -> None:
    """Write the ``stress`` of points ``start:stop``, and half of its ``gradient``.

    If ``anchor_gradient`` is given, the points are themselves the last anchors, and each is paired
    only with the anchors before it. The half gradient with respect to those anchors is then added
    to ``anchor_gradient``, which is laid out like ``anchor_axes``.
    """
    n_axes, stride = anchor_axes.shape
    n_anchors = targets.shape[1]
    lane_gradients = aligned_zeros(n_axes * LANES).reshape(n_axes, LANES)
    scratch = np.empty((2, LANES))

    for row in range(start, stop):
        n_paired = n_anchors if anchor_gradient is None else row + n_anchors - len(points)
        point = points[row]
        lane_stress = broadcast(0.0)
        lane_gradients[:] = 0.0

        # The targets and weights that do not fill a vector are padded with zero weights.
        tail_start = n_paired - n_paired % LANES
        scratch[:] = 0.0
        for lane in range(n_paired - tail_start):
            scratch[0, lane] = targets[row, tail_start + lane]
            scratch[1, lane] = 1.0 if weights is None else weights[row, tail_start + lane]

        n_done = 0
        if n_axes == 2 and weights is None:
            lane_stress = _unweighted_in_plane(
                targets[row], point, anchor_axes, lane_gradients, anchor_gradient, tail_start
            )
            n_done = tail_start

        for first in range(n_done, n_paired, LANES):
            if first == tail_start:
                target = load(scratch, 0)
                weight = load(scratch, LANES)
            else:
                offset = row * n_anchors + first
                target = load(targets, offset)
                weight = broadcast(1.0) if weights is None else load(weights, offset)

            squared = broadcast(0.0)
            for axis in range(n_axes):
                difference = point[axis] - load(anchor_axes, axis * stride + first)
                squared += difference * difference
            inverse_distance = 1.0 / sqrt(squared + TINY)
            residual = squared * inverse_distance - target
            lane_stress += weight * residual * residual

            strength = weight * residual * inverse_distance
            for axis in range(n_axes):
                offset = axis * stride + first
                term = strength * (point[axis] - load(anchor_axes, offset))
                store(lane_gradients, axis * LANES, load(lane_gradients, axis * LANES) + term)
                if anchor_gradient is not None:
                    store(anchor_gradient, offset, load(anchor_gradient, offset) - term)

        store(scratch, 0, lane_stress)
        stress[row] = scratch[0].sum()
        for axis in range(n_axes):
            gradient[row, axis] = lane_gradients[axis].sum()


@njit(inline="always")
def _unweighted_in_plane(
    targets: np.ndarray,
    point: np.ndarray,
    anchor_axes: np.ndarray,
    lane_gradients: np.ndarray,
    anchor_gradient: np.ndarray | None,
    n_anchors: int,
) -> Any:
    """Run the inner loop of `stress_step` for two axes and unit weights; return each lane's stress.

    With the number of axes fixed, the sums stay in registers. ``n_anchors`` is a multiple of
    ``LANES``, and ``lane_gradients`` is overwritten.
    """
    stride = anchor_axes.shape[1]
    x = broadcast(point[0])
    y = broadcast(point[1])
    lane_stress = gradient_x = gradient_y = broadcast(0.0)

    for first in range(0, n_anchors, LANES):
        dx = x - load(anchor_axes, first)
        dy = y - load(anchor_axes, stride + first)
        squared = dx * dx + dy * dy
        inverse_distance = 1.0 / sqrt(squared + TINY)
        residual = squared * inverse_distance - load(targets, first)
        lane_stress += residual * residual

        strength = residual * inverse_distance
        gradient_x += strength * dx
        gradient_y += strength * dy
        if anchor_gradient is not None:
            offset_y = stride + first
            store(anchor_gradient, first, load(anchor_gradient, first) - strength * dx)
            store(anchor_gradient, offset_y, load(anchor_gradient, offset_y) - strength * dy)

    store(lane_gradients, 0, gradient_x)
    store(lane_gradients, LANES, gradient_y)
    return lane_stress


@kernel()
def stress_bands(
    targets: np.ndarray,
    weights: np.ndarray | None,
    points: np.ndarray,
    anchor_axes: np.ndarray,
    stress: np.ndarray,
    gradient: np.ndarray,
    anchor_gradients: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Run ``stress_step`` on the lower triangle of ``targets``, for bands ``start:stop`` of rows.

    The bands hold about equally many pairs. Each adds to its own layer of ``anchor_gradients``, so
    that no two threads write the same entry.
    """
    n_anchors = targets.shape[1]
    n_above = n_anchors - len(points)  # rows of the whole triangle that lie above this panel
    area = (n_anchors**2 - n_above**2) / len(anchor_gradients)
    for band in range(start, stop):
        begin = round(np.sqrt(n_above**2 + band * area)) - n_above
        end = round(np.sqrt(n_above**2 + (band + 1) * area)) - n_above
        layer = anchor_gradients[band]
        stress_step(targets, weights, points, anchor_axes, stress, gradient, layer, begin, end)
