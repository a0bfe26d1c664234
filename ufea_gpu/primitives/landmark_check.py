"""Check Nyström's eigenpairs against true rows of the matrix, and try harder if they fall short."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..backends import spans
from .distances.base import panel_height
from .embeddings import GramEmbedding
from .kernel_matrices import Tiles
from .landmarks import OF_ALL_PAIRS
from .rows import Rows

PROBES = 200
MOST_RESIDUAL = 0.03
MORE_LANDMARKS = 4000
EXACT_UP_TO = 50_000  # rows, when landmarks will not do

# Of some rows against listed rows, in squares of a unit.
Entries: TypeAlias = Callable[[Rows, np.ndarray, float], Tiles]


def embed_until_accurate(
    embed: Callable[[int | None], tuple[GramEmbedding, np.ndarray]],
    entries: Entries,
    rows: Rows,
    n_landmarks: Any,
    wanted: int | float | None,
) -> tuple[GramEmbedding, np.ndarray, float | None]:
    """Call ``embed`` with a count of landmarks. "auto" goes on to more, and then to all rows."""
    counts, is_auto = [OF_ALL_PAIRS.count(n_landmarks, len(rows), wanted)], n_landmarks == "auto"
    if is_auto and counts[0]:
        counts += [MORE_LANDMARKS] if counts[0] < MORE_LANDMARKS else []
        counts += [None] if len(rows) <= EXACT_UP_TO else []
    for count in counts:
        embedding, coordinates = embed(count)
        if count is None:
            return embedding, coordinates, None
        residual = _residual(embedding, coordinates / embedding.unit, entries, rows)
        if residual <= MOST_RESIDUAL or not is_auto:
            return embedding, coordinates, residual
    warnings.warn(
        f"{count:,} landmarks leave the eigenpairs off by {residual:.0%}: the rows vary in too "
        "many directions, or the kernel is too narrow. Reduce X with PCA first, lower gamma, or "
        "pass n_landmarks=None for the slow exact method.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return embedding, coordinates, residual


def _residual(embedding: GramEmbedding, axes: np.ndarray, entries: Entries, rows: Rows) -> float:
    """Estimate the size of ``gram @ axes - axes * values``, as a share of the latter."""
    backend, wanted = rows.backend, axes * embedding.values
    # An axis may live on few rows, so rows are probed more often the more of it they hold.
    chances = np.sum(wanted**2, axis=1) / np.sum(wanted**2) / 2 + 0.5 / len(rows)
    order = np.argsort(chances)
    probes = order[np.searchsorted(np.cumsum(chances[order]), (np.arange(PROBES) + 0.5) / PROBES)]

    products = backend.full((PROBES, axes.shape[1]), 0.0)
    for span, chunk in rows.chunks():
        tiles, own = entries(chunk, probes, embedding.unit), backend.asarray(axes[span])
        for part in spans(len(chunk), panel_height(backend, PROBES, chunk.row_entries)):
            products += tiles(part, slice(0, PROBES)).T @ own[part]
    misfit, weights = backend.to_host(products) - wanted[probes], 1 / (PROBES * chances[probes])
    misfit -= np.average(misfit, axis=0, weights=weights)  # which centring would remove
    return float(np.sqrt(weights @ np.sum(misfit**2, axis=1) / np.sum(wanted**2)))
