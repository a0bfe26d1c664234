"""The error of Nyström's axes, estimated from a sample of whole rows of the true matrix.

With G the double-centred matrix, an approximate eigenpair (l, u) has the residual ``G u - l u``.
The sampled rows, called probes, give its entries at those rows. Three things can be wrong:

- The wanted axes can mix with each other and with the spare ones. The residuals' components along
  the axes show that.
- They can lean out of the span of the features F. The residuals' norms show that.
- An axis can be missing altogether, which no residual shows. It is then the top eigenvector of
  ``G - F F^T``.
"""

from typing import NamedTuple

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
LANDMARKS_PER_PROBE = 4
# Floors that prevent a division by zero: shares of the top eigenvalue, and of its square.
EIGENVALUE_FLOOR = 1e-15
VARIANCE_FLOOR = 1e-30


class Residuals(NamedTuple):
    """Estimates, from the probes, for the residuals ``r_j = G u_j - l_j u_j`` of all axes."""

    couplings: np.ndarray  # entry (i, j) is u_i . r_j
    variances: np.ndarray  # the sampling variance of each coupling
    norms: np.ndarray  # entry j is |r_j|


def nystrom_error(matrix: Pairwise, axes: NystromAxes, wanted: Wanted) -> tuple[float, float]:
    """Estimate the Procrustes disparity of ``axes`` from the exact result, and their residual.

    ``matrix`` is G before centring. The residual is ``|G Y - Y L| / |Y L|`` in the Frobenius norm,
    with Y the wanted coordinates and L their eigenvalues.
    """
    backend = matrix.backend
    k = axes.n_wanted
    eigenvalues = np.maximum(axes.eigenvalues, EIGENVALUE_FLOOR * axes.eigenvalues[0])
    vectors = axes.coordinates / backend.asarray(np.sqrt(eigenvalues))

    count = max(FEWEST_PROBES, len(axes.landmarks) // LANDMARKS_PER_PROBE)
    probes = probe_rows(backend, vectors[:, :k], count, axes.unexplained)
    n_probes = len(probes.index)
    columns = backend.xp.concat([probes.index, axes.landmarks])
    products, entries = _read_probes(matrix, probes.index, vectors, columns)
    probed_vectors = vectors[probes.index]

    features = axes.to_features(entries[:, n_probes:])
    unexplained = entries[:, :n_probes] - features @ features.T
    missed = _missed_eigenvalue(
        backend, unexplained, probes, probed_vectors[:, k:], eigenvalues[k:]
    )
    residuals = _estimate_residuals(backend, products, probes, probed_vectors, eigenvalues)

    # Axes that were asked for, but for which there were too few features, are wholly in error.
    absent = max(missed, 0) * (wanted - k) if isinstance(wanted, int) else axes.shortfall
    error = _disparity(eigenvalues, k, residuals, missed) + absent / eigenvalues[:k].sum()
    residual_norm = np.linalg.norm(residuals.norms[:k] * eigenvalues[:k] ** 0.5)
    relative_residual = residual_norm / np.linalg.norm(eigenvalues[:k] ** 1.5)
    return float(np.clip(error, 0, 1)), float(relative_residual)


def _read_probes(
    matrix: Pairwise, rows: Array, vectors: Array, columns: Array
) -> tuple[Array, Array]:
    """Return ``matrix[rows] @ vectors`` and ``matrix[rows][:, columns]``, in one pass."""
    backend = matrix.backend
    products = backend.full((len(rows), vectors.shape[1]), 0.0)
    entries = backend.full((len(rows), len(columns)), 0.0)
    for chunk in matrix.chunks(1):
        # Columns outside the chunk read its first column, and are then masked to zero. Selecting
        # the others by the mask would make the host wait for a GPU.
        is_inside = (columns >= chunk.start) & (columns < chunk.stop)
        positions = (columns - chunk.start) * is_inside
        for span, panel in matrix.take(rows, chunk).panels():
            products[span] += panel @ vectors[chunk]
            entries[span] += panel[:, positions] * is_inside
    return products, entries


def _estimate_residuals(
    backend: Backend, products: Array, probes: Sample, vectors: Array, eigenvalues: np.ndarray
) -> Residuals:
    """Estimate sums over all rows by weighted sums over the probes (Horvitz and Thompson, 1952).

    ``vectors`` holds the probes' rows of the unit eigenvectors, and ``products`` their rows of the
    uncentred matrix times those eigenvectors.
    """
    residuals = products - vectors * backend.asarray(eigenvalues)
    residuals -= probes.mean(residuals)  # the eigenvectors are centred, so this completes H A H

    weights = probes.weights[:, None]
    weighted = vectors * weights
    return Residuals(
        couplings=to_host(weighted.T @ residuals),
        variances=to_host((weighted * weighted * (1 - 1 / weights)).T @ residuals**2),
        norms=np.sqrt(to_host(probes.weights @ residuals**2)),
    )


def _missed_eigenvalue(
    backend: Backend,
    unexplained: Array,
    probes: Sample,
    spare_vectors: Array,
    spare_eigenvalues: np.ndarray,
) -> float:
    """Estimate the eigenvalue of G along the direction that the features miss most.

    ``unexplained`` is the block of ``G - F F^T`` among the probes, before centring, and
    ``spare_vectors`` holds the probes' rows of the spare eigenvectors. The spare axes may already
    hold part of that direction. So the top eigenpair of ``G - F F^T`` is added to them as a
    rank-one update. The result is the eigenvalue whose eigenvector is nearest to the direction.
    """
    roots = probes.weights[:, None] ** 0.5
    diagonal = backend.arange(0, len(unexplained))
    weighted = probes.double_centered(unexplained) * roots * roots.T
    weighted[diagonal, diagonal] /= probes.weights  # these entries represent no other pairs of rows
    top = find_eigenpairs(DenseSymmetric(backend, (weighted + weighted.T) / 2), 1)

    # The basis is the spare axes, and then the part of the direction that is orthogonal to them.
    overlaps = to_host((top.vectors * roots).T @ spare_vectors)[0]
    orthogonal_part = max(0, 1 - overlaps @ overlaps) ** 0.5
    direction = np.append(overlaps, orthogonal_part)
    explained = np.diag(np.append(spare_eigenvalues, 0))
    updated = explained + top.values[0] * np.outer(direction, direction)

    eigenvalues, eigenvectors = np.linalg.eigh(updated)
    nearest = abs(direction @ eigenvectors).argmax()
    return float(eigenvalues[nearest])


def _disparity(eigenvalues: np.ndarray, k: int, residuals: Residuals, missed: float) -> float:
    """Estimate the Procrustes disparity of the top ``k`` axes, by perturbation theory.

    If axis i turns out of the wanted subspace by the angle t_i, the disparity is
    ``1 - (sum(l_i cos t_i) / sum(l_i))**2``. A coupling c_ij between two wanted axes adds
    ``(c_ij / (sqrt(l_i) + sqrt(l_j)))**2 / sum(l_i)``, the part that no rotation undoes. ``missed``
    is the result of `_missed_eigenvalue`.
    """
    # G is symmetric, so couplings (i, j) and (j, i) estimate the same number. Combine them with
    # inverse-variance weights, and allow for the variance that remains.
    variances = residuals.variances + VARIANCE_FLOOR * eigenvalues[0] ** 2
    weights = variances.T / (variances + variances.T)
    weighted = weights * residuals.couplings
    couplings = weighted + weighted.T
    rms_couplings = np.sqrt(couplings**2 + weights * variances)
    corrected = eigenvalues + np.diag(couplings)  # the Rayleigh quotients

    roots = np.sqrt(eigenvalues[:k])
    total = eigenvalues[:k].sum()
    among_wanted = np.sum((rms_couplings[:k, :k] / (roots + roots[:, None])) ** 2) / total

    gaps_to_spare = corrected[:k, None] - corrected[k:]
    toward_spare = _squared_sine(rms_couplings[:k, k:], gaps_to_spare).sum(axis=1)
    # The largest eigenvalue that a direction outside all the computed axes may have.
    last_spare = eigenvalues[-1] if len(eigenvalues) > k else 0.0
    outside = max(missed, last_spare)
    toward_outside = _squared_sine(residuals.norms[:k], corrected[:k] - outside)

    cosines = np.sqrt(1 - np.minimum(1, toward_spare + toward_outside))
    return float(among_wanted + 1 - (eigenvalues[:k] @ cosines / total) ** 2)


def _squared_sine(coupling: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Return ``sin(t)**2``, where ``tan(2 t) = 2 coupling / gap``.

    t is the angle between the first axis and the top eigenvector of the 2 x 2 matrix
    ``[[gap, coupling], [coupling, 0]]``.
    """
    return np.sin(np.arctan2(2 * coupling, gap) / 2) ** 2
