"""How many dimensions a table needs, judged without labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .data.distinct import unique_rows
from .data.inputs import Request
from .data.parameters import check_number
from .preparation import Preparation, plain_arrays
from .primitives.neighbors import exactly_k_neighbors
from .primitives.pairwise import Euclidean
from .reducers import PCA

SCREE_LENGTH = 100
NEIGHBORS = 10


@dataclass(eq=False)
class Suggestion:
    """Three answers from `suggest_n_components`. They measure different things, so they differ.

    Attributes
    ----------
    variance : int
        The fewest principal axes that hold the given share of the variance.
    elbow : int
        The principal axes that come before the bend in the scree plot.
    intrinsic : float
        The dimension of the surface that the rows lie on, however it is curved.
    variance_shares : ndarray
        Those of the first principal axes, up to 100. ``plot.scree`` draws them.
    """

    variance: int
    elbow: int
    intrinsic: float
    variance_shares: np.ndarray = field(repr=False)


@plain_arrays()
def suggest_n_components(
    X: Any,
    *,
    variance: float = 0.95,
    standardize: bool = False,
    backend: str = "auto",
    device: Any = None,
) -> Suggestion:
    """Suggest a number of components by variance share, scree elbow and intrinsic dimension.

    With labels, `compare` measures which number predicts best, which is better evidence.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n, d)
        NaN gets its column's median.
    variance : float
        The share of the variance to keep, between 0 and 1.
    standardize : bool
        Give the columns mean 0 and variance 1. Do so if their units differ.
    backend, device
        Where to compute, as for the reducers.

    Returns
    -------
    Suggestion

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> found = suggest_n_components(make_swiss_roll(1000, random_state=0)[0])
    >>> found.variance, round(found.intrinsic)
    (3, 2)
    """
    if not check_number("variance", variance, 0, above=True) < 1:
        raise ValueError(f"variance must be a share below 1, such as 0.95, not {variance!r}.")
    table = Preparation(standardize).fit_transform(X)
    intrinsic = _intrinsic_dimension(table, backend, device)
    count = min(table.shape[0] - 1, table.shape[1], SCREE_LENGTH)
    shares = PCA(count, backend=backend, device=device).fit(table).explained_variance_ratio_
    needed = int(np.searchsorted(np.cumsum(shares), variance, side="right")) + 1
    if needed > count:
        needed = PCA(variance, backend=backend, device=device).fit(table).n_components_
    return Suggestion(needed, _elbow(shares), intrinsic, shares)


def _elbow(shares: np.ndarray) -> int:
    """Count the axes before the one farthest below the line from the first to the last.

    A zero is put last, so that a scree with no bend keeps all its axes.
    """
    curve = np.append(shares, 0)
    return int(np.argmax((np.linspace(curve[0], 0, len(curve)) - curve)[1:])) + 1


def _intrinsic_dimension(table: Any, backend: str, device: Any) -> float:
    """Use Levina and Bickel's maximum likelihood estimate, pooled over the distinct rows."""
    with Request(backend, device).open(table) as rows:
        kept = unique_rows(rows).index
        if len(kept) < 3:
            raise ValueError(f"A suggestion needs at least 3 distinct rows, but X has {len(kept)}.")
        k = min(NEIGHBORS, len(kept) - 1)
        graph = exactly_k_neighbors(Euclidean(rows, rows).take(kept, kept), k).to_scipy()
    lengths = graph.data.reshape(-1, k)
    growth = np.log(lengths[:, -1:] / lengths[:, :-1]).mean()
    return float(1 / max(growth, 1 / min(len(kept) - 1, table.shape[1])))
