"""Residuals of approximate eigenpairs, measured on some true float64 rows of a lazy matrix."""

import numpy as np

from ...backends import Array, to_host
from ..pairwise import Pairwise


def sampled_residuals(
    matrix: Pairwise, vectors: Array, values: np.ndarray, deflation: Array | None, n_probes: int
) -> np.ndarray:
    """Estimate ``|A v - value v|`` for each column v, apart from its part along ``deflation``."""
    backend, xp = matrix.backend, matrix.backend.xp
    # An axis may live on few rows, so rows are probed more often the more of it they hold.
    squares = vectors * vectors
    totals = xp.sum(squares, axis=0)
    shares = xp.sum(squares / xp.where(totals > 0, totals, 1.0), axis=1)
    chances = shares / xp.sum(shares) / 2 + 0.5 / len(vectors)
    order = xp.argsort(chances)
    marks = backend.asarray((np.arange(n_probes) + 0.5) / n_probes)
    probes = xp.sort(order[xp.searchsorted(xp.cumulative_sum(chances[order]), marks)])

    residuals = -vectors[probes] * backend.asarray(values)
    for span in matrix.chunks(1):
        residuals += matrix.take(probes, span) @ vectors[span]
    weights = 1 / (n_probes * chances[probes])
    if deflation is not None:
        along = deflation[probes]
        mass = xp.sum(weights * along * along)
        residuals -= along[:, None] * (weights * along @ residuals) / xp.where(mass > 0, mass, 1.0)
    return np.sqrt(to_host(weights @ (residuals * residuals)))
