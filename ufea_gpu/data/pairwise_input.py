"""Precomputed distances or similarities, as a square table with its columns in its rows' order."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from ..backends import Array, backend_of, to_host


def as_square(X: Any, of_distances: bool = True) -> Any:
    """Expand a condensed vector of distances, or align a square DataFrame's columns with its index.

    Any other input is returned as it is. A vector is refused unless ``of_distances``.
    """
    is_flat_list = isinstance(X, list) and len(X) > 0 and np.isscalar(X[0])
    if is_flat_list or getattr(X, "ndim", 2) == 1:
        return _expanded(X, of_distances)

    is_square_frame = hasattr(X, "iloc") and X.ndim == 2 and X.shape[0] == X.shape[1]
    return _aligned_with_index(X) if is_square_frame else X


def _expanded(condensed: Any, of_distances: bool) -> Array:
    """Turn the n (n - 1) / 2 distances that ``pdist`` returns into an n x n table."""
    size = math.isqrt(2 * len(condensed)) + 1
    if not of_distances or len(condensed) != math.comb(size, 2):
        raise ValueError(
            f"A precomputed table must be square, but X is a vector of {len(condensed):,} values. "
            "Only distances may come condensed, as the n (n - 1) / 2 values that pdist returns."
        )
    return backend_of(condensed).asarray(squareform(to_host(condensed)))


def _aligned_with_index(frame: Any) -> Any:
    """Put a square DataFrame's columns in the order of its index, unless it is symmetric as is."""
    aligned = with_columns(frame, [str(name) for name in frame.index])
    if aligned is frame:
        return frame

    values = frame.to_numpy(float)
    if np.allclose(values, values.T, atol=0, equal_nan=True):
        return frame

    # scikit-learn records only names that are strings, so transform could not match any others.
    if not all(isinstance(name, str) for name in frame.columns):
        raise ValueError("X has its columns in another order than its rows. Pass X[X.index].")
    return aligned


def with_columns(X: Any, names: Any) -> Any:
    """Reorder a DataFrame's columns to follow ``names``, if they are a permutation of those.

    Otherwise, or if they are in order already, return ``X`` itself.
    """
    column_names = [str(name) for name in X.columns]
    positions = {name: position for position, name in enumerate(column_names)}
    is_in_order = list(positions) == list(names)
    is_permutation = sorted(column_names) == sorted(set(names))
    if is_in_order or not is_permutation:
        return X
    return X.iloc[:, [positions[name] for name in names]]
