"""Whether two answers agree, judged with SciPy alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import subspace_angles
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist

from .datasets import Data

MOST_ANGLE = 1e-3


class Agreement(NamedTuple):
    """``holds`` if the answers are the same, or if by the method's own measure ours is as good."""

    holds: bool
    detail: str


def judge(method: str, data: Data, ours: Any, theirs: Any) -> Agreement:
    if method == "autoencoder":
        return _no_higher("held-out loss", ours, theirs)
    if method in ("mds", "nonmetric-mds"):
        wanted = pdist(data.X)
        stress = _stress if method == "mds" else _ordinal_stress
        return _no_higher("stress-1", stress(wanted, pdist(ours)), stress(wanted, pdist(theirs)))
    if method == "neighbors":
        found, expected = (np.sort(graph.data.reshape(len(data.X), -1)) for graph in (ours, theirs))
        error = float(np.abs(found - expected).max() / expected.max())
        return Agreement(error < MOST_ANGLE, f"distances within {error:.0e}")
    if method == "ica" and data.extra is not None and len(data.extra) == len(ours):
        missed = [round(1 - _recovery(data.extra, found), 5) for found in (ours, theirs)]
        return _no_higher("1 - correlation with the sources", *missed)

    ours, theirs = (np.asarray(Y, float) - np.mean(Y, axis=0, dtype=float) for Y in (ours, theirs))
    if not np.isfinite(theirs).all():
        return Agreement(False, "its result is not finite")
    angle = float(subspace_angles(ours, theirs).max())
    if method == "pca" and angle >= MOST_ANGLE:  # a randomised solver keeps less of the variance
        total = np.var(data.X, axis=0, dtype=float).sum()
        return _no_higher(
            "variance lost", *(1 - _variance_along(data.X, Y) / total for Y in (ours, theirs))
        )
    return Agreement(angle < MOST_ANGLE, f"angle {angle:.0e}")


def _no_higher(measure: str, ours: float, theirs: float) -> Agreement:
    return Agreement(bool(ours <= theirs), f"{measure} {ours:.5g}, theirs {theirs:.5g}")


def _stress(wanted: np.ndarray, found: np.ndarray) -> float:
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def _ordinal_stress(wanted: np.ndarray, found: np.ndarray) -> float:
    ranked = found[np.lexsort((found, wanted))]
    return float(np.linalg.norm(ranked - isotonic_regression(ranked).x) / np.linalg.norm(ranked))


def _recovery(sources: np.ndarray, found: np.ndarray) -> float:
    count = sources.shape[1]
    return float(np.abs(np.corrcoef(sources.T, found.T)[:count, count:]).max(axis=1).mean())


def _variance_along(X: np.ndarray, scores: np.ndarray) -> float:
    return float(np.sum((np.linalg.qr(scores)[0].T @ X) ** 2) / len(X))
