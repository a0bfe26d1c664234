"""Residuals of approximate eigenpairs, measured on some true float64 rows of a lazy matrix."""

import numpy as np

from ...backends import Array, Backend, ops_for, to_host
from ...data.sampling import Sample, systematic_sample
from ..pairwise import Pairwise


def probe_rows(backend: Backend, vectors: Array, count: int, suspicion: Array = 0.0) -> Sample:
    """Choose rows to check. An axis may live on few, so those that hold more are likelier."""
    squares = ops_for(backend).column_lengths(vectors) ** 2
    is_filled = squares > 0
    per_axis = is_filled / np.where(is_filled, squares, 1.0) / max(is_filled.sum(), 1)
    leverage = (vectors * vectors) @ backend.asarray(per_axis)
    importance = leverage + (suspicion + 1 / len(vectors))
    return systematic_sample(backend, importance, count, backend.xp.argsort(importance))


def sampled_residuals(
    matrix: Pairwise, vectors: Array, values: np.ndarray, deflation: Array | None, n_probes: int
) -> np.ndarray:
    """Estimate ``|A v - value v|`` for each column v, apart from its part along ``deflation``."""
    backend = matrix.backend
    probes, weights = probe_rows(backend, vectors, n_probes)
    residuals = -to_host(vectors[probes]) * values
    for span in matrix.chunks(1):
        residuals += to_host(matrix.take(probes, span) @ vectors[span])
    weights = to_host(weights)
    if deflation is not None:
        along = to_host(deflation[probes])
        residuals -= np.outer(along, weights * along @ residuals) / (weights @ along**2 or 1.0)
    return np.sqrt(weights @ residuals**2)
