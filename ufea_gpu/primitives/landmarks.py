"""Landmarks: when they are used, which rows they are, and the embedding that they span."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ..backends import HOST, Array
from .distinct import distinct_rows, sort_keys
from .eigen import count_for_share, solve
from .embeddings import GramEmbedding, count_positive, count_with_empty_axes, means_of, padded
from .operators import DenseOperator, TriangularOperator
from .orientation import Priority, axis_signs
from .parameters import check_count
from .rows import MOST_KEPT_ENTRIES, Rows, evenly_spaced

Placement: TypeAlias = Callable[[GramEmbedding], Iterable[Array]]  # of all rows, in chunks

USE_LANDMARKS = "Pass n_landmarks='auto', or a number of landmarks."
LANDMARKS_PER_AXIS = 100
MOST_FOR_AXES = 5000
DISTINCT_SHARE = 0.25  # of landmarks that are picked by frequency
# A feature counts if its eigenvalue is above these shares of the last wanted one's, and of the
# most negative one's size. Below the second, a feature is noise that the extension magnifies.
FAINT, NOISE = 1e-3, 0.3


@dataclass
class LandmarkRule:
    """What ``n_landmarks="auto"`` means for a method."""

    exact_up_to: float
    usual_count: int

    def count(self, n_landmarks: Any, n_rows: int, n_components: Any) -> int | None:
        """Settle the number of landmarks; None means the exact method."""
        k = n_components if isinstance(n_components, int) else 1
        if isinstance(n_landmarks, str) and n_landmarks == "auto":
            wanted = max(self.usual_count, min(LANDMARKS_PER_AXIS * k, MOST_FOR_AXES), 2 * k)
            return wanted if n_rows > max(self.exact_up_to, wanted) else None
        if n_landmarks is None:
            return None
        why = "more than n_components; or 'auto', or None for the exact method"
        count = check_count("n_landmarks", n_landmarks, k + 1, why=why)
        return count if count < n_rows else None


OF_ALL_PAIRS = LandmarkRule(20_000, 1000)
OF_STRESS = LandmarkRule(20_000, 2000)
OF_GEODESICS = LandmarkRule(20_000, 500)  # each costs a search, and they are spread more evenly
OF_SPARSE_PROBLEMS = LandmarkRule(100_000, 100_000)
ONLY_ON_REQUEST = LandmarkRule(np.inf, 1000)


def choose_landmarks(
    rows: Rows, count: int, is_pairwise: bool, by_frequency: bool = False
) -> np.ndarray:
    """Pick rows evenly along one direction, whatever their order; distinct ones by default."""
    if not by_frequency:
        return evenly_spaced(distinct_rows(rows, is_pairwise).kept, count)
    order = np.argsort(sort_keys(rows, is_pairwise), kind="stable")
    chosen, fewest = evenly_spaced(order, count), max(2, int(DISTINCT_SHARE * count))
    if len(distinct_rows(rows.take(chosen)).kept) >= fewest:
        return chosen
    # Copies of a few rows would leave the others too little to be placed by.
    rare = choose_landmarks(rows, fewest, is_pairwise)
    return np.r_[rare, evenly_spaced(order[~np.isin(order, rare)], count - len(rare))]


def in_chunks(extend: Callable[[GramEmbedding, Rows], Array], rows: Rows) -> Placement:
    return lambda embedding: (
        extend(embedding, chunk) for _, chunk in rows.chunks(len(embedding.values))
    )


def embed_by_landmarks(
    gram: TriangularOperator,
    place: Placement,
    wanted: int | float | None,
    unit: float,
    priority: Priority | None = None,
    precision: str = "float64",
    most_features: int | None = None,
) -> tuple[GramEmbedding, np.ndarray]:
    """Do as ``GramEmbedding.fit`` does, from the landmarks' matrix (Nyström's method).

    The landmarks give many more features than are wanted, ``place`` yields those of all rows a
    chunk at a time, and the axes are their principal ones. Taking the landmarks' own top axes
    would be tens of times less accurate.
    """
    backend = gram.backend
    features = _features(gram, wanted, unit, precision, most_features)
    n_rows, sums, products = 0, 0.0, 0.0
    kept: list[Array] = []
    for chunk in place(features):
        chunk /= unit
        n_rows, sums = n_rows + len(chunk), sums + backend.xp.sum(chunk, axis=0)
        products = products + chunk.T @ chunk
        kept = [*kept, chunk] if n_rows * chunk.shape[1] <= MOST_KEPT_ENTRIES else []
    center = backend.asarray(sums) / n_rows
    scatter = DenseOperator(backend, products - n_rows * center[:, None] * center)
    found = solve(scatter, min(wanted, scatter.size) if isinstance(wanted, int) else scatter.size)

    n_axes = len(found.values)
    if isinstance(wanted, float):
        trace = float(backend.xp.sum(gram.diagonal())) - features.column_means.sum()
        total = max(trace * (n_rows - 1) / (gram.size - 1), found.values.sum())
        n_axes = min(n_axes, count_for_share(found.values, wanted, total))
    count = count_with_empty_axes(wanted, n_axes)
    HOST.require_memory(24 * n_rows * count, f"{count:,} axes", "Ask for fewer components.")
    rotation = padded(backend.to_host(found.vectors[:, :n_axes]), count)
    embedding = _rotated(replace(features, offset=backend.to_host(center)), rotation)

    turn = backend.asarray(rotation * unit)
    chunks = ((chunk - center) @ turn for chunk in kept) if kept else place(embedding)
    coordinates = np.concatenate([backend.to_host(chunk) for chunk in chunks])
    signs, values = axis_signs(coordinates, priority), padded(found.values[:n_axes], count)
    return replace(_rotated(embedding, np.diag(signs)), values=values), coordinates * signs


def _features(
    gram: TriangularOperator,
    wanted: int | float | None,
    unit: float,
    precision: str,
    most: int | None,
) -> GramEmbedding:
    backend = gram.backend
    found = solve(gram, gram.size - 1, excluded=backend.full(gram.size, 1.0))
    count = count_with_empty_axes(None, count_positive(found, precision))
    k = min(wanted, count) if isinstance(wanted, int) else 0
    floor = max(FAINT * found.values[k - 1] if k else 0, -NOISE * found.values[-1])
    count = min(count, most or count, max(k, 1, int(np.count_nonzero(found.values > floor))))
    values, vectors = found.values[:count], backend.to_host(found.vectors[:, :count])
    return GramEmbedding(values, vectors / np.sqrt(values), np.zeros(count), means_of(gram), unit)


def _rotated(embedding: GramEmbedding, rotation: np.ndarray) -> GramEmbedding:
    return replace(
        embedding,
        values=embedding.values @ rotation**2,
        projection=embedding.projection @ rotation,
        offset=embedding.offset @ rotation,
    )
