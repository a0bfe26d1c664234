"""The local problem of each LLE method, solved for a stack of patches at once.

A patch is a centre x and its k neighbours. Its Gram matrix is ``G_ij = (x_i - x) . (x_j - x)``,
scaled to a trace of 1, and ``grams`` always has the shape (n_patches, k, k).

A penalty is a positive semidefinite matrix P of shape (k + 1, k + 1), with the centre first.
Values f on the patch's points cost ``f^T P f``. ``dimension``, or d, is that of the embedding.
"""

import numpy as np

from ...backends import Array, Backend

VARIANCE_RTOL = 1e-13  # a direction with a smaller share of a patch's variance is rounding
MEDIAN_RTOL = 1e-9  # keeps rounding from deciding whether the median patch is below the median
LEAST_ALPHA = 1e-8  # below this, modified LLE's alpha is rounding, and gives no direction


def barycentric_weights(backend: Backend, grams: Array, reg: float) -> Array:
    """Solve ``(G + reg I) w = 1`` and scale w to a sum of 1 (Roweis and Saul, 2000).

    These weights, of shape (n_patches, k), best reconstruct each centre from its neighbours.
    """
    xp = backend.xp
    n_patches, k, _ = grams.shape
    ridge = max(reg, VARIANCE_RTOL) * backend.eye(k)
    ones = backend.full((n_patches, k, 1), 1.0)
    weights = xp.linalg.solve(grams + ridge, ones)[:, :, 0]
    return weights / xp.sum(weights, axis=1, keepdims=True)


def modified_penalty(
    backend: Backend, grams: Array, dimension: int, reg: float, median_ratio: float
) -> Array:
    """Return the penalties of modified LLE (Zhang and Wang, 2006).

    Each patch has s weight vectors, the columns of ``W = (1 - alpha) w 1^T + V H``. Here w is the
    usual weight vector, V holds the s lowest eigenvectors of G, ``alpha = |V^T 1| / sqrt(s)``, and
    H reflects ``V^T 1`` to ``alpha 1``. The penalty needs only ``W W^T``, which with
    ``u = (1 - alpha) w`` and ``v = V V^T 1 / alpha`` is ``V V^T + u v^T + v u^T + s u u^T``.

    s is the largest count, from 1 to k - d, whose `tail_ratios` is below ``median_ratio``.
    """
    xp = backend.xp
    k = grams.shape[1]
    most = k - dimension
    eigenvalues, eigenvectors = eigenpairs(backend, grams)

    # s differs between patches, so V is selected by a mask of ones and zeros.
    ratios = tail_ratios(backend, eigenvalues)[:, :most]
    is_selected = (ratios < median_ratio * (1 - MEDIAN_RTOL)) | (ratios == 0)
    is_selected[:, 0] = True
    mask = backend.asarray(is_selected, "float64")
    s = xp.sum(mask, axis=1)[:, None, None]
    projector = times_transpose(backend, eigenvectors[:, :, :most] * mask[:, None, :])  # V V^T

    projected_ones = xp.sum(projector, axis=2, keepdims=True)
    alpha = xp.sqrt(xp.sum(projected_ones**2, axis=1, keepdims=True) / s)
    u = (1 - alpha) * barycentric_weights(backend, grams, reg)[:, :, None]
    v = projected_ones / xp.where(alpha > LEAST_ALPHA, alpha, np.inf)
    cross = u * xp.matrix_transpose(v)
    products = projector + cross + xp.matrix_transpose(cross) + s * times_transpose(backend, u)

    # This matrix subtracts the centre's value from the value at each neighbour.
    differences = xp.concat([backend.full((k, 1), -1.0), backend.eye(k)], axis=1)
    return differences.T @ products @ differences


def ltsa_penalty(backend: Backend, grams: Array, dimension: int) -> Array:
    """Return the penalties of local tangent space alignment (Zhang and Zha, 2004).

    Each projects on the functions that are not affine in the patch's tangent coordinates.
    """
    tangent = _tangent_coordinates(backend, grams, dimension)
    return _non_affine_projector(backend, tangent)


def hessian_penalty(backend: Backend, grams: Array, dimension: int) -> Array:
    """Return the penalties of Hessian LLE (Donoho and Grimes, 2003).

    Each projects on the ``d (d + 1) / 2`` products of two tangent coordinates, after these have
    been made orthogonal to the affine functions.
    """
    xp = backend.xp
    tangent = _tangent_coordinates(backend, grams, dimension)
    products = [tangent[:, :, axis:] * tangent[:, :, axis, None] for axis in range(dimension)]
    non_affine = _non_affine_projector(backend, tangent)
    quadratic = non_affine @ xp.concat(products, axis=2)

    # Orthonormalise by the Gram matrix. Dividing by infinity drops the dependent directions.
    eigenvalues, eigenvectors = eigenpairs(backend, xp.matrix_transpose(quadratic) @ quadratic)
    norms = xp.sqrt(xp.where(eigenvalues > 0, eigenvalues, np.inf))
    basis = quadratic @ eigenvectors / norms[:, None, :]
    # Project again, since small norms magnify what rounding has left of the affine functions.
    return times_transpose(backend, non_affine @ basis)


def _tangent_coordinates(backend: Backend, grams: Array, dimension: int) -> Array:
    """Return the top principal coordinates of each patch's points, of shape (n_patches, k + 1, d).

    The columns are orthonormal, except that one without variance is zero.
    """
    n_points = grams.shape[1] + 1
    # The centre's offset from itself is zero, so the centring matrix needs no column for it.
    centering = (backend.eye(n_points) - 1 / n_points)[:, 1:]
    eigenvalues, eigenvectors = eigenpairs(backend, centering @ grams @ centering.T)
    has_variance = eigenvalues[:, None, -dimension:] > 0
    return eigenvectors[:, :, -dimension:] * has_variance


def _non_affine_projector(backend: Backend, tangent: Array) -> Array:
    """Return ``H - (H T) (H T)^T`` for each patch, with H the centring matrix and T ``tangent``."""
    n_points = tangent.shape[1]
    centering = backend.eye(n_points) - 1 / n_points
    return centering - times_transpose(backend, centering @ tangent)


def eigenpairs(backend: Backend, matrices: Array) -> tuple[Array, Array]:
    """Decompose a stack of symmetric matrices. Eigenvalues ascend, and tiny ones become zero."""
    eigenvalues, eigenvectors = backend.xp.linalg.eigh(matrices)
    return backend.xp.where(eigenvalues > VARIANCE_RTOL, eigenvalues, 0.0), eigenvectors


def tail_ratios(backend: Backend, eigenvalues: Array) -> Array:
    """Return, in column s - 1, the sum of the s smallest ``eigenvalues`` over that of the rest.

    Each row holds the k ascending eigenvalues of one patch, and s runs from 1 to k - 1.
    """
    sums = backend.xp.cumulative_sum(eigenvalues, axis=1)
    tails = sums[:, :-1]
    totals = sums[:, -1:]
    return tails / (totals - tails)


def times_transpose(backend: Backend, matrices: Array) -> Array:
    """Return ``A A^T`` for each matrix A of a stack."""
    return matrices @ backend.xp.matrix_transpose(matrices)
