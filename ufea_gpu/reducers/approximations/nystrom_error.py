"""How far Nyström's axes are from the exact ones, judged by some whole rows of the true matrix.

Three things can be wrong. The wanted axes can mix with the next ones, which the residuals' parts
along those show. They can lean out of the features' span, which the rest of the residuals shows.
And an axis can be missing, which no residual shows: it is an eigenvector of what the features miss.
"""

import numpy as np

from ...backends import Array, Backend, to_host
from ...data.sampling import Sample
from ...primitives.eigen import find_eigenpairs
from ...primitives.eigen.sampled import probe_rows
from ...primitives.operators import DenseSymmetric
from ...primitives.pairwise import Pairwise
from .landmarks import Wanted
from .nystrom import NystromAxes

FEWEST_PROBES = 200


def nystrom_error(matrix: Pairwise, axes: NystromAxes, wanted: Wanted) -> tuple[float, float]:
    """Estimate the Procrustes disparity, and the relative residual ``|G Y - Y L| / |Y L|``."""
    backend = matrix.backend
    k = axes.n_wanted
    values = np.maximum(axes.values, 1e-15 * axes.values[0])
    vectors = axes.coordinates / backend.asarray(np.sqrt(values))
    count = max(FEWEST_PROBES, len(axes.landmarks) // 4)
    probes = probe_rows(backend, vectors[:, :k], count, axes.unexplained)
    columns = backend.xp.concat([probes.index, axes.landmarks])
    images, entries = _true_rows(matrix, probes.index, vectors, columns)

    features = axes.to_features(entries[:, len(probes.index) :])
    unexplained = entries[:, : len(probes.index)] - features @ features.T
    missed = _missed_eigenvalue(
        backend, unexplained, probes, vectors[probes.index][:, k:], values[k:]
    )
    residuals = images - vectors[probes.index] * backend.asarray(values)
    residuals -= probes.mean(residuals)
    weighted = vectors[probes.index] * probes.weights[:, None]
    couplings = to_host(weighted.T @ residuals)
    noise = to_host((weighted * weighted * (1 - 1 / probes.weights[:, None])).T @ residuals**2)
    lengths = np.sqrt(to_host(probes.weights @ residuals**2))

    error = _disparity(values, k, couplings, noise, lengths, missed)
    absent = max(missed, 0) * (wanted - k) if isinstance(wanted, int) else axes.shortfall
    residual = np.linalg.norm(lengths[:k] * values[:k] ** 0.5) / np.linalg.norm(values[:k] ** 1.5)
    return float(np.clip(error + absent / values[:k].sum(), 0, 1)), float(residual)


def _true_rows(matrix: Pairwise, rows: Array, vectors: Array, columns: Array) -> tuple:
    """Multiply some rows by the vectors, and keep their entries in some columns, in one pass."""
    backend = matrix.backend
    images = backend.full((len(rows), vectors.shape[1]), 0.0)
    entries = backend.full((len(rows), len(columns)), 0.0)
    for chunk in matrix.chunks(1):
        is_inside = (columns >= chunk.start) & (columns < chunk.stop)
        for span, panel in matrix.take(rows, chunk).panels():
            images[span] += panel @ vectors[chunk]
            entries[span] += panel[:, (columns - chunk.start) * is_inside] * is_inside
    return images, entries


def _missed_eigenvalue(
    backend: Backend, unexplained: Array, probes: Sample, spare: Array, spare_values: np.ndarray
) -> float:
    """Estimate the true eigenvalue of the direction that the features miss most.

    It is the top eigenvalue of what they miss, raised by whatever the spare axes hold of it.
    """
    roots = probes.weights[:, None] ** 0.5
    diagonal = backend.arange(0, len(unexplained))
    scaled = probes.double_centered(unexplained) * roots * roots.T
    scaled[diagonal, diagonal] /= probes.weights  # a row's likeness to itself stands for no pair
    top = find_eigenpairs(DenseSymmetric(backend, (scaled + scaled.T) / 2), 1)
    overlaps = to_host((top.vectors * roots).T @ spare)[0]
    direction = np.r_[overlaps, max(0, 1 - overlaps @ overlaps) ** 0.5]
    updated = np.diag(np.r_[spare_values, 0]) + top.values[0] * np.outer(direction, direction)
    values, vectors = np.linalg.eigh(updated)
    return float(values[abs(direction @ vectors).argmax()])


def _disparity(
    values: np.ndarray,
    k: int,
    couplings: np.ndarray,
    noise: np.ndarray,
    lengths: np.ndarray,
    missed: float,
) -> float:
    """Add up the turns of the top k axes, each as in a 2 x 2 eigenproblem.

    Entry (i, j) of ``couplings`` estimates axis i's part of residual j, with the variance in
    ``noise``. The matrix is symmetric, so two estimates of each are weighed together.
    """

    def squared_sine(coupling: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return np.sin(np.arctan2(2 * coupling, gap) / 2) ** 2

    noise = noise + 1e-30 * values[0] ** 2
    share = noise.T / (noise + noise.T)
    couplings = share * couplings + (share * couplings).T
    sizes = np.sqrt(couplings**2 + share * noise)
    corrected = values + np.diag(couplings)
    roots = np.sqrt(values[:k])
    total = values[:k].sum()

    among_wanted = np.sum((sizes[:k, :k] / (roots + roots[:, None])) ** 2) / total
    with_spare = squared_sine(sizes[:k, k:], corrected[:k, None] - corrected[k:]).sum(axis=1)
    beyond = max(missed, values[-1] if len(values) > k else 0.0)
    lost = np.minimum(1, with_spare + squared_sine(lengths[:k], corrected[:k] - beyond))
    return float(among_wanted + 1 - (values[:k] @ np.sqrt(1 - lost) / total) ** 2)
