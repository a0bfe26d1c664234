"""Check that a reducer's arrays fit together, as numba and CUDA kernels index them unchecked."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ..reducers import KernelPCA, LaplacianEigenmaps, Reducer

# Axes of one name must be equally long. The anchors are the rows that new rows are placed by,
# and the sources are those of them that a Gram matrix covers.
SHAPES = {
    "embedding_": "placed axes",
    "_kept": "anchors",
    "_position": "linked",
    "_sources": "sources",
    "_reference.table": "anchors features",
    "_reference.columns": "anchors",
    "_table": "anchors columns",
    "_graph": "anchors anchors",
    "_weights": "anchors anchors",
    "_vertices": "anchors axes",
    "_points": "anchors axes",
    "X_fit_": "anchors features",
    "X_transformed_fit_": "anchors axes",
    "dual_coef_": "anchors features",
    "_scaling.values": "axes",
    "_scaling.projection": "sources axes",
    "_scaling.offset": "axes",
    "_scaling.column_means": "sources",
    "_scaling.axes.components": "directions features",
    "_scaling.axes.centering.mean": "features",
    "_axes.components": "directions features",
    "_axes.centering.mean": "features",
    "_centering.mean": "features",
    "_summary.factor": "summarized features",
    "_summary.mean": "features",
    "_factors": "axes",
    "_unmixing": "axes features",
    "_mixing": "axes features",
    "_encoder.linear": "features axes",
    "_decoder.linear": "axes features",
}
# The axis that each array of indices points into.
INDICES = {
    "_kept": "samples",
    "_position": "anchors",
    "_sources": "anchors",
    "_reference.columns": "features",
}


def check_consistent(model: Reducer) -> None:
    """Raise a ValueError if a shape, an index or an edge length is impossible."""
    if not any(_find(model, path) is not None for path in SHAPES):
        return  # not fitted
    sizes = {
        "samples": model.n_samples_,
        "features": model.n_features_in_,
        "axes": model.n_components_,
    }
    if _has_a_column_per_anchor(model):
        landmarks = model.landmark_indices_ if isinstance(model, KernelPCA) else None
        sizes["anchors"] = sizes["features"] if landmarks is None else len(landmarks)
    sources = "anchors" if _find(model, "_sources") is None else "sources"
    for path, axes in SHAPES.items():
        axes = axes.replace("sources", sources)
        if (array := _find(model, path)) is not None and not _fits(array, axes.split(), sizes):
            raise ValueError(f"{type(model).__name__}.{path} does not fit its other arrays")
    for path, axis in INDICES.items():
        if (indices := _find(model, path)) is not None and not are_indices(indices, sizes[axis]):
            raise ValueError(f"{type(model).__name__}.{path} points outside the {axis}")
    if (k := _find(model, "n_neighbors_")) is not None and not 0 < k <= sizes["anchors"]:
        raise ValueError(f"{type(model).__name__} cannot have {k} neighbours")
    # A search for shortest paths need not end if an edge is negative.
    if (graph := _find(model, "_graph")) is not None and not np.all(graph.data >= 0):
        raise ValueError(f"{type(model).__name__}._graph has an edge that is no length")


def are_indices(array: np.ndarray, size: int) -> bool:
    is_integer_vector = array.ndim == 1 and array.dtype.kind == "i"
    return is_integer_vector and bool(np.all((array >= 0) & (array < size)))


def _find(model: Reducer, path: str) -> Any:
    found: Any = model
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _fits(array: Any, axes: list[str], sizes: dict[str, int]) -> bool:
    return (
        isinstance(array, np.ndarray | sparse.csr_array)
        and array.dtype.kind in "if"
        and array.ndim == len(axes)
        and all(sizes.setdefault(a, n) == n for a, n in zip(axes, array.shape, strict=True))
    )


def _has_a_column_per_anchor(model: Reducer) -> bool:
    if isinstance(model, KernelPCA):
        return model.kernel == "precomputed"
    if isinstance(model, LaplacianEigenmaps) and model._kernel is None:
        return True
    is_precomputed = _find(model, "_reference.metric.is_precomputed")
    return bool(is_precomputed) and _find(model, "_reference.columns") is None
