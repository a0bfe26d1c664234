"""How faithful coordinates are to their rows, computed in tiles with no n x n matrix."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backends import to_host
from .data.inputs import Request, read_rows
from .data.pairwise_input import as_square
from .data.parameters import check_count
from .primitives.neighbors import TIE_RTOL, exactly_k_neighbors
from .primitives.pairwise import Euclidean, Metric, Pairwise

__all__ = ["continuity", "neighbor_recall", "residual_variance", "stress", "trustworthiness"]


def trustworthiness(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    metric: Any = "euclidean",
    backend: str = "auto",
    device: Any = None,
) -> float:
    """Score how far the neighbours in ``Y`` are true neighbours: 1 at best, about 0.5 by chance.

    Parameters
    ----------
    X : array of shape (n, d), or (n, n) if ``metric="precomputed"``
    Y : array of shape (n, k)
        The rows' coordinates, which are measured by Euclidean distance.
    n_neighbors : int
        Fewer than half the rows. Of equally near rows, the first count as nearer.
    metric : str or callable
        How to measure ``X``, as for the reducers.
    backend, device
        Where to compute, as for the reducers.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X = make_swiss_roll(300, random_state=0)[0]
    >>> trustworthiness(X, X), round(trustworthiness(X, X[:, :2]), 2)
    (1.0, 0.8)
    """
    return float(trustworthiness_by_row(X, Y, n_neighbors, metric, backend, device).mean())


def continuity(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    metric: Any = "euclidean",
    backend: str = "auto",
    device: Any = None,
) -> float:
    """Score how far true neighbours stay near in ``Y``: 1 at best, about 0.5 by chance.

    The parameters are those of `trustworthiness`.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X = make_swiss_roll(300, random_state=0)[0]
    >>> round(continuity(X, X[:, :2]), 2)
    0.98
    """
    with _both_distances(X, Y, metric, backend, device) as (original, embedded):
        return float(_rank_scores(original, embedded, n_neighbors).mean())


def neighbor_recall(
    X: Any,
    Y: Any,
    *,
    n_neighbors: int = 5,
    metric: Any = "euclidean",
    backend: str = "auto",
    device: Any = None,
) -> float:
    """Find the share of each row's nearest neighbours that are still among them in ``Y``.

    The parameters are those of `trustworthiness`, but ``n_neighbors`` may be up to n - 1.

    Examples
    --------
    >>> neighbor_recall([[0], [1], [3], [7]], [[0], [1], [6], [7]], n_neighbors=1)
    0.75
    """
    with _both_distances(X, Y, metric, backend, device) as (original, embedded):
        n = original.shape[0]
        k = check_count("n_neighbors", n_neighbors, 1, n - 1, f"X has {n} rows")
        listed = np.sort(np.hstack([_nearest(original, k), _nearest(embedded, k)]), axis=1)
    return float(np.sum(np.diff(listed, axis=1) == 0) / (n * k))


def stress(
    X: Any, Y: Any, *, metric: Any = "euclidean", backend: str = "auto", device: Any = None
) -> float:
    """Measure the misfit of all distances, from 0 at best to 1.

    This is the root of the squared misfits over the squared distances in ``X``, once ``Y`` is
    scaled to fit best. So methods whose axes have different units can be compared.
    The parameters are those of `trustworthiness`.

    Examples
    --------
    >>> round(stress([[0, 0], [3, 0], [0, 4]], [[0], [3], [0]]), 3)
    0.6
    """
    products = _pair_products(X, Y, metric, backend, device)
    return math.sqrt(_unexplained(products[1:, 1:]))


def residual_variance(
    X: Any, Y: Any, *, metric: Any = "euclidean", backend: str = "auto", device: Any = None
) -> float:
    """Find one minus the squared correlation of the distances in ``X`` and in ``Y``.

    The parameters are those of `trustworthiness`. For Isomap's own version, pass its
    ``dist_matrix_`` with ``metric="precomputed"``.

    Examples
    --------
    >>> round(residual_variance([[0, 0], [3, 0], [0, 4]], [[0], [3], [0]]), 3)
    1.0
    """
    products = _pair_products(X, Y, metric, backend, device)
    count = products[0, 0]
    sums = products[0, 1:]
    return _unexplained(products[1:, 1:] - np.outer(sums, sums) / count)


def trustworthiness_by_row(
    X: Any, Y: Any, n_neighbors: int, metric: Any, backend: str, device: Any
) -> np.ndarray:
    """Return the rows' own scores, whose mean is the trustworthiness."""
    with _both_distances(X, Y, metric, backend, device) as (original, embedded):
        return _rank_scores(embedded, original, n_neighbors)


@contextmanager
def _both_distances(
    X: Any, Y: Any, metric: Any, backend: str, device: Any
) -> Iterator[tuple[Pairwise, Pairwise]]:
    X = as_square(X) if metric == "precomputed" else X
    with Request(backend, device).open(X) as rows:
        points = read_rows(Y, rows.backend, "Y")
        if len(points) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but Y has {len(points)}. They must match.")
        if len(rows) < 3:
            raise ValueError(f"A quality score needs at least 3 rows, but X has {len(rows)}.")
        yield Metric.fit(metric, None, rows).among(rows), Euclidean(points, points)


def _nearest(distances: Pairwise, k: int) -> np.ndarray:
    return to_host(exactly_k_neighbors(distances, k).indices).reshape(-1, k)


def _rank_scores(near: Pairwise, ranked: Pairwise, n_neighbors: int) -> np.ndarray:
    """Penalise each row's neighbours under one distance by their ranks under the other."""
    backend = ranked.backend
    n = ranked.shape[0]
    k = check_count("n_neighbors", n_neighbors, 1, (n - 1) // 2, f"under half of {n} rows")
    neighbors = backend.asarray(_nearest(near, k), "int64")
    columns = backend.arange(0, n)
    ranks = backend.empty((n, k), "int64")
    for span, tile in ranked.panels():
        row = backend.arange(0, tile.shape[0])
        tile[row, columns[span]] = -1.0  # a row comes before all its neighbours
        for place in range(k):
            neighbor = neighbors[span, place]
            length = tile[row, neighbor][:, None]
            wins_tie = (columns < neighbor[:, None]) & (tile <= length * (1 + TIE_RTOL))
            ranks[span, place] = backend.count((tile < length * (1 - TIE_RTOL)) | wins_tie, axis=1)
    excess = np.maximum(to_host(ranks) - k, 0).sum(axis=1)
    return 1 - 2 * excess / (k * (2 * n - 3 * k - 1))


def _pair_products(X: Any, Y: Any, metric: Any, backend: str, device: Any) -> np.ndarray:
    """Sum the outer products of ``(1, distance in X, distance in Y)`` over pairs of rows."""
    with _both_distances(X, Y, metric, backend, device) as both:
        home = both[0].backend
        xp = both[0].backend.xp
        n = both[0].shape[0]
        units = [distances.unit() for distances in both]
        totals = home.full(5, 0.0)
        for span in both[0].panel_spans():
            x, y = (
                xp.tril(distances.tile(span, slice(0, span.stop)), k=span.start - 1) / unit
                for distances, unit in zip(both, units, strict=True)
            )
            totals += xp.stack([xp.sum(term) for term in (x, y, x * x, x * y, y * y)])
        x, y, xx, xy, yy = to_host(totals)
    if not xx > 0:
        raise ValueError("X has no variance: all its distances are zero.")
    return np.array([[n * (n - 1) / 2, x, y], [x, xx, xy], [y, xy, yy]])


def _unexplained(products: np.ndarray) -> float:
    (xx, xy), (_, yy) = products
    return max(0.0, float(1 - xy / xx * xy / yy)) if min(xx, yy) > 0 else 1.0
