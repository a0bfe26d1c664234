"""Isotonic regression of a long sequence on any backend.

Pooling adjacent violators is right in any order. So most of the pooling is done in parallel or
in chunks, and SciPy finishes the few blocks that are left.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import isotonic_regression

from ...backends import Array, Backend, spans

CHUNK = 2**15
FEW_BLOCKS = 256


def monotone_blocks(
    backend: Backend, values: Array, weights: Array | None
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a rising step function to non-negative values; return its levels and their lengths."""
    pool = _pool_in_rounds if backend.on_gpu else _pool_in_chunks
    means, masses, edges = pool(backend, values, weights)
    fit = isotonic_regression(means, weights=masses)
    return fit.x[fit.blocks[:-1]], np.diff(edges[fit.blocks])


def _pool_in_chunks(
    backend: Backend, values: Array, weights: Array | None
) -> tuple[np.ndarray, ...]:
    parts = []
    for span in spans(len(values), CHUNK):
        masses = None if weights is None else backend.to_host(weights[span])
        fit = isotonic_regression(backend.to_host(values[span]), weights=masses)
        starts = fit.blocks[:-1]
        parts.append((fit.x[starts], fit.weights.copy(), starts + span.start))
    means, masses, starts = map(np.concatenate, zip(*parts, strict=True))
    return means, masses, np.r_[starts, len(values)]


def _pool_in_rounds(
    backend: Backend, values: Array, weights: Array | None
) -> tuple[np.ndarray, ...]:
    xp, edges = backend.xp, backend.arange(0, len(values) + 1)
    sums, sum_unit = _running_total(backend, values if weights is None else values * weights)
    masses, mass_unit = (edges, 1.0) if weights is None else _running_total(backend, weights)
    while True:
        mass = backend.asarray(masses[1:] - masses[:-1], "float64") * mass_unit
        means = backend.asarray(sums[1:] - sums[:-1], "float64") * sum_unit / mass
        stays = backend.full(len(edges), True, "bool")
        stays[1:-1] = means[:-1] < means[1:]
        kept = xp.nonzero(stays)[0]
        if len(edges) <= FEW_BLOCKS or len(kept) > 0.95 * len(edges):
            return tuple(map(backend.to_host, (means, mass, edges)))
        edges, sums, masses = edges[kept], sums[kept], masses[kept]


def _running_total(backend: Backend, values: Array) -> tuple[Array, float]:
    """Accumulate in fixed point, because a GPU's running sums of floats do not repeat."""
    xp = backend.xp
    unit = float(xp.sum(values)) / 2**61
    steps = backend.asarray(values / unit, "int64") + 1
    return xp.concat([backend.full(1, 0, "int64"), xp.cumulative_sum(steps)]), unit
