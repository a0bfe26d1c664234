"""The cost matrices of the LLE family: dense, and one patch at a time, as they are defined."""

from itertools import combinations_with_replacement

import numpy as np

from tests.reducers.support import nearest


def barycentric_weights(row, neighbors, reg):
    gram = (neighbors - row) @ (neighbors - row).T
    ridged = gram + reg * np.trace(gram) * np.eye(len(gram))
    weights = np.linalg.solve(ridged, np.ones(len(gram)))
    return weights / weights.sum()


def cost_matrix(X, method, k, d, reg=1e-3):
    """Sum ``B @ B.T`` over patches, where B's columns are what a patch's values should annul."""
    patches = np.c_[np.arange(len(X)), nearest(X, X, k)[0]]
    if method == "modified":
        bases = _several_weight_vectors(X[patches], d, reg)
    elif method == "standard":
        bases = [np.r_[-1, barycentric_weights(p[0], p[1:], reg)][:, None] for p in X[patches]]
    else:
        basis_of = {"ltsa": _all_but_affine, "hessian": _quadratic_directions}[method]
        bases = [basis_of(points, d) for points in X[patches]]
    cost = np.zeros((len(X), len(X)))
    for patch, basis in zip(patches, bases, strict=True):
        cost[np.ix_(patch, patch)] += basis @ basis.T
    return cost


def _affine_functions(points, d):
    tangent = np.linalg.svd(points - points.mean(axis=0))[0][:, :d]
    return np.c_[np.ones(len(points)), tangent]


def _all_but_affine(points, d):
    """Zhang and Zha, 2004."""
    return np.linalg.qr(_affine_functions(points, d), mode="complete")[0][:, d + 1 :]


def _quadratic_directions(points, d):
    """Donoho and Grimes, 2003."""
    affine = _affine_functions(points, d)
    pairs = combinations_with_replacement(affine.T[1:], 2)
    return np.linalg.qr(np.column_stack([affine, *(a * b for a, b in pairs)]))[0][:, d + 1 :]


def _several_weight_vectors(patches, d, reg):
    """Zhang and Wang, 2006, with the Householder reflection written out."""
    k = patches.shape[1] - 1
    _, sizes, right = np.linalg.svd((patches[:, 1:] - patches[:, :1]).transpose(0, 2, 1))
    spectra = np.pad(sizes**2, [(0, 0), (0, k - sizes.shape[1])])
    usual = np.median(spectra[:, d:].sum(axis=1) / spectra[:, :d].sum(axis=1))
    for points, values, vectors in zip(patches, spectra, right, strict=True):
        small = [s for s in range(1, k - d + 1) if values[-s:].sum() / values[:-s].sum() < usual]
        count = max(small, default=1)
        flattest = vectors[-count:].T
        alpha = np.linalg.norm(flattest.sum(axis=0)) / np.sqrt(count)
        normal = alpha - flattest.sum(axis=0)
        reflection = np.eye(count)
        if normal @ normal > 1e-24:
            reflection -= 2 * np.outer(normal, normal) / (normal @ normal)
        shared = (1 - alpha) * barycentric_weights(points[0], points[1:], reg)
        yield np.r_[-np.ones((1, count)), shared[:, None] + flattest @ reflection]
