"""The frozen converter of format 1, which stored each object's attributes, private ones too.

It gives version 1 of every kind, and knows no class. Never edit it to follow the code.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .kinds import built
from .values import graph_of, rows_of

Old = SimpleNamespace
# These take their new form from the reducer that holds them.
PARTS = {"coder", "head", "metric", "principal-gaussian", "reference"}
PARTS |= {"gram-embedding", "linear-embedding"}
KEPT = {"backend_", "device_", "n_samples_", "sample_indices_"}
KEPT |= {"feature_names_in_", "n_features_in_"}


def converted(kind: str, fields: dict[str, Any]) -> Any:
    """Build an object of format 1, whose own fields have been converted already."""
    if kind in PARTS:
        return Old(**fields)
    renamed = {"_sklearn_output_config": "output", "_support": "support_"}
    fields = {renamed.get(name, name): value for name, value in fields.items()}
    if kind not in RECORDS:
        return built("tsqr-factor" if kind == "summary" else kind, 1, fields)
    new = {n: v for n, v in fields.items() if n in KEPT or not (n[0] == "_" or n[-1] == "_")}
    if "n_components_" in fields:
        typed = (fields[n] for n in ("embedding_", "eigenvectors_", "components_") if n in fields)
        new["record"] = _record(f"{kind}-fit", **RECORDS[kind](Old(**fields)))
        new["dtype"] = next(typed, np.empty(0)).dtype.name
    elif fields.get("_summary"):
        new |= {"record": fields["_summary"], "dtype": fields["_summary"].dtype}
    return built(kind, 1, new)


def _record(kind: str, **fields: Any) -> Any:
    return built(kind, 1, fields)


def _landmarks(old: Old) -> np.ndarray | None:
    """Number the landmarks within the sample of a Dask array, if one was drawn."""
    landmarks = old.landmark_indices_
    sample = old.sample_indices_
    if landmarks is None or sample is None:
        return landmarks
    return None if len(landmarks) == len(sample) else np.searchsorted(sample, landmarks)


def _scaling(old: Old, coordinates: np.ndarray, landmarks: np.ndarray | None) -> Any:
    part = old._scaling
    coordinates = coordinates.astype(np.float64)
    if hasattr(part, "axes"):
        return _record("linear-embedding", coordinates=coordinates, **vars(part))
    fields = vars(part) | {"residual": getattr(old, "landmark_residual_", None)}
    fields["offset"] = part.offset + fields.pop("column_means") @ part.projection
    return _record("kernel-embedding", coordinates=coordinates, landmarks=landmarks, **fields)


def _measuring(old: Old) -> dict[str, Any]:
    part = old._reference
    metric = old._reference.metric
    fields = {"name": metric.name, "parameters": metric.parameters}
    fields["sparse_is_graph"] = part.sparse_is_graph
    reference = _record("reference", rows=rows_of(part.table), columns=part.columns)
    return {"metric": _record("metric", **fields), "reference": reference}


def _dissimilarities(old: Old) -> Any:
    table = rows_of(old._table) if old._reference.metric.is_precomputed else None
    return _record("dissimilarities", table=table, **_measuring(old))


def _neighborhood(old: Old, is_linked: bool = True) -> Any:
    fields = {"index": old._kept, "inverse": old._position, "n_pieces": old.n_pieces_}
    if is_linked:
        fields |= {"n_neighbors": old.n_neighbors_, "radius": old._radius}
        fields |= {"reach": old._usual_reach}
        fields |= {"recall": None if old.neighbor_search_ == "exact" else old.neighbor_recall_}
    return _record("neighborhood", **fields, **_measuring(old) if is_linked else {})


def _standardized(old: Old, is_linked: bool = True) -> dict[str, Any]:
    fields = {"coordinates": old._vertices, "offset": old._center * old._factors}
    fields |= {"embedding": old.embedding_, "landmarks": _landmarks(old)}
    return fields | {"neighborhood": _neighborhood(old, is_linked)}


def _pca(old: Old) -> dict[str, Any]:
    standardize = old.scale_ is not None
    gaussian = vars(old._gaussian).copy()
    unit = 1.0 if standardize else old._axes.centering.scale[0]
    fields = {"axes": gaussian.pop("axes"), "n_rows": old.n_samples_, "seen": old._summary}
    fields |= {"whiten": bool(np.any(old._factors != unit)), "standardize": standardize}
    return fields | {"gaussian": _record("principal-gaussian", **gaussian)}


def _classical_mds(old: Old) -> dict[str, Any]:
    scaling = _scaling(old, old.embedding_, _landmarks(old))
    return {"scaling": scaling, "dissimilarities": _dissimilarities(old)}


def _mds(old: Old) -> dict[str, Any]:
    fields = {"points": (old._points - old._center / old._unit) * old._signs, "unit": old._unit}
    fields |= {"is_sammon": old._is_sammon, "monotone": old._monotone, "embedding": old.embedding_}
    fields |= {"stress": old.stress_, "n_iter": old.n_iter_, "landmarks": _landmarks(old)}
    return fields | {"dissimilarities": _dissimilarities(old)}


def _kernel_pca(old: Old) -> dict[str, Any]:
    landmarks = _landmarks(old)
    inverse = None
    if hasattr(old, "dual_coef_"):
        fields = {"points": old.X_transformed_fit_, "coefficients": old.dual_coef_}
        inverse = _record("inverse-map", mean=old._mean, **fields)
    columns = landmarks if old.X_fit_ is None else None
    reference = _record("reference", rows=rows_of(old.X_fit_), columns=columns)
    scaling = _scaling(old, old.eigenvectors_ * np.sqrt(old.eigenvalues_), landmarks)
    return {"scaling": scaling, "kernel": old._kernel, "reference": reference, "inverse": inverse}


def _isomap(old: Old) -> dict[str, Any]:
    scaling = _scaling(old, old._vertices, old._sources)
    return {"neighborhood": _neighborhood(old), "graph": graph_of(old._graph), "scaling": scaling}


def _lle(old: Old) -> dict[str, Any]:
    fields = {"reconstruction_error": old.reconstruction_error_, "ltsa_share": old.ltsa_share_}
    return _standardized(old) | fields | {"reg": old._reg}


def _laplacian(old: Old) -> dict[str, Any]:
    fields = {"eigenvalues": old.eigenvalues_, "weights": graph_of(old._weights)}
    return _standardized(old, old._kernel is not None) | fields | {"kernel": old._kernel}


def _ica(old: Old) -> dict[str, Any]:
    fields = {"centering": old._centering, "unmixing": old._unmixing, "mixing": old._mixing}
    return fields | {"whitening": getattr(old, "whitening_", None), "n_iter": old.n_iter_}


def _autoencoder(old: Old) -> dict[str, Any]:
    fields = {"output": _record("output-layer", **vars(old._head))}
    for name in ("encoder", "decoder"):
        coder = dict(vars(getattr(old, f"_{name}")))
        weights, biases = zip(*coder.pop("layers"), strict=True)
        fields[name] = _record("mlp", weights=weights, biases=biases, **coder)
    return fields | {"signs": old._signs, "losses": old.loss_curve_}


RECORDS = {"pca": _pca, "classical-mds": _classical_mds, "mds": _mds, "kernel-pca": _kernel_pca}
RECORDS |= {"isomap": _isomap, "lle": _lle, "laplacian": _laplacian}
RECORDS |= {"ica": _ica, "autoencoder": _autoencoder}
