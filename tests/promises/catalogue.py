"""Every reducer and main variant, and the inputs that the shared tests use."""

import numpy as np
from scipy.linalg import subspace_angles
from scipy.spatial.distance import pdist

from tests.requirements import require_module
from ufea_gpu import REDUCERS

VARIANTS = {
    "pca": ("pca", {}),
    "classical-mds": ("classical-mds", {}),
    "manhattan-mds": ("classical-mds", {"metric": "manhattan"}),
    "mds": ("mds", {}),
    "sammon": ("mds", {"weights": "sammon"}),
    "nonmetric": ("mds", {"metric_mds": False}),
    "kernel-pca": ("kernel-pca", {"kernel": "rbf"}),
    "isomap": ("isomap", {}),
    "lle": ("lle", {}),
    "modified": ("lle", {"method": "modified"}),
    "hessian": ("lle", {"method": "hessian"}),
    "ltsa": ("lle", {"method": "ltsa"}),
    "laplacian": ("laplacian", {}),
    "ica": ("ica", {}),
    "autoencoder": ("autoencoder", {"hidden_layers": (16,), "n_iter_no_change": 1}),
}
EVERY = list(VARIANTS)
CLASSES = list(REDUCERS)
EXACT = EVERY[:-1]  # the autoencoder agrees in loss, not in coordinates
LOCAL = ["lle", "modified", "hessian", "ltsa"]
GRAPH = ["isomap", *LOCAL, "laplacian"]
OF_DISTANCES = ["classical-mds", "mds", "isomap", "laplacian"]
IN_INPUT_UNITS = ["pca", "classical-mds", "manhattan-mds", "mds", "sammon", "nonmetric", "isomap"]


def make(variant, backend=None, k=2, **overrides):
    name, options = VARIANTS[variant]
    if name == "autoencoder":
        require_module("torch")
    where = (
        {}
        if backend is None
        else {"backend": backend.name, "device": backend.label, "plan": backend.plan}
    )
    return REDUCERS[name](k, **{**options, **where, **overrides})


def embed(variant, X, backend=None, k=2, **overrides):
    return make(variant, backend, k, **overrides).fit_transform(X)


def fewest_neighbors(variant, k):
    """Count the neighbours that determine a local problem in k dimensions, as the papers do."""
    if variant == "hessian":
        return 1 + k + k * (k + 1) // 2
    return k + 1 if variant in ("modified", "ltsa") else 1


def most_components(variant, n_rows, n_columns):
    """Count the axes that a table of distinct rows in general position allows."""
    if variant == "pca":
        return min(n_rows, n_columns)
    if variant in ("ica", "autoencoder", "lle"):
        return min(n_rows - 1, n_columns)
    if variant == "laplacian":
        return n_rows - 1
    if variant in LOCAL:
        possible = [k for k in range(1, n_columns + 1) if fewest_neighbors(variant, k) < n_rows]
        return max(possible, default=0)
    return n_rows


def rng(seed=0):
    return np.random.default_rng(seed)


def gauss(n, d=5):
    return rng().normal(size=(n, d)) * np.linspace(3, 1, d)


def sheet(n, seed=0):
    return rng(seed).uniform(size=(n, 2)) * [3, 1]


def bend(flat):
    """Roll a sheet up without stretching it."""
    return np.c_[np.cos(flat[:, 0]), np.sin(flat[:, 0]), flat[:, 1]]


def noisy_roll(n, seed=0):
    return bend(sheet(n, seed)) + rng(seed + 1).normal(0, 0.02, (n, 3))


def assert_close(found, expected, tolerance):
    """Compare to within a share of the largest expected value."""
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


def assert_same_distances(found, expected, tolerance):
    assert_close(pdist(found), pdist(expected), tolerance)


def angle(first, second):
    return subspace_angles(first - first.mean(axis=0), second - second.mean(axis=0)).max()


def assert_sound(Y, k):
    """Finite, of the width asked for, and spanning that many directions."""
    assert Y.shape[1] == k
    assert np.isfinite(Y).all()
    assert np.linalg.matrix_rank((Y - Y.mean(axis=0)) / Y.std(axis=0), tol=1e-6) == k
