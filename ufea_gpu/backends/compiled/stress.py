"""The stress of points against anchors, with its gradient."""

import numpy as np
from numba import njit

RUN = 512  # anchors handled at a time, so that the scratch stays in the first-level cache


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def stress_step(
    targets: np.ndarray,
    weights: np.ndarray | None,
    points: np.ndarray,
    anchor_axes: np.ndarray,
    totals: np.ndarray,
    gradient: np.ndarray,
    start: int,
    stop: int,
) -> None:
    n_axes, n_anchors = anchor_axes.shape
    scratch = np.empty(RUN)
    for row in range(start, stop):
        total = 0.0
        gradient[row] = 0.0
        for begin in range(0, n_anchors, RUN):
            wanted = targets[row, begin : begin + RUN]
            if weights is not None:
                importance = weights[row, begin : begin + RUN]
            scratch[:] = 0.0
            for axis in range(n_axes):
                position, others = points[row, axis], anchor_axes[axis, begin : begin + RUN]
                for i in range(len(others)):
                    scratch[i] += (position - others[i]) * (position - others[i])
            for i in range(len(wanted)):
                distance = np.sqrt(scratch[i])
                excess = distance - wanted[i]
                weighted = excess if weights is None else importance[i] * excess
                total += weighted * excess
                scratch[i] = weighted / distance if distance > 0 else 0.0
            for axis in range(n_axes):
                position, others = points[row, axis], anchor_axes[axis, begin : begin + RUN]
                pull = 0.0
                for i in range(len(others)):
                    pull += scratch[i] * (position - others[i])
                gradient[row, axis] += pull
        totals[row] = total
