"""The split into training and validation rows, which keeps duplicates and replicates together.

If a validation row had a near copy among the training rows, memorising would lower its loss.
"""

import numpy as np
from scipy.sparse import csgraph

from ...backends import Array, to_host
from ...data import DenseRows, Rows
from ...data.centered import CenteredRows, Centering
from ...data.distinct import unique_rows
from ...primitives.neighbors import exactly_k_neighbors
from ...primitives.pairwise import Euclidean

MAX_VALIDATION_ROWS = 10_000
MAX_SEARCHED_ROWS = 20_000  # a network of the usual size cannot memorise more distinct rows
PROJECTED_COLUMNS = 32  # of the random projection in which replicates are searched for
MAX_REPLICATES = 32  # the rows in one group
REPLICATE_GAP = 10  # times the mean spacing; by chance, about 1 in 20,000 spacings is that wide


def replicate_groups(rows: Rows, centering: Centering) -> np.ndarray:
    """Label each row, so that duplicates and replicates that differ by little noise share a label.

    The labels count from 0, in the order in which the groups first appear.
    """
    index, inverse = unique_rows(rows)
    labels = to_host(inverse)
    if MAX_REPLICATES < len(index) <= MAX_SEARCHED_ROWS:
        labels = _near_duplicate_labels(rows.take(index), centering)[labels]

    _, first_rows, groups = np.unique(labels, return_index=True, return_inverse=True)
    rank_by_appearance = np.argsort(np.argsort(first_rows))
    return rank_by_appearance[groups]


def split_by_group(
    groups: np.ndarray, share: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out a random ``share`` of the groups, given each row's label in ``groups``.

    Return the numbers of all rows of the other groups, and of one row of each held-out group.
    """
    _, first_rows = np.unique(groups, return_index=True)
    n_groups = len(first_rows)
    n_held_out = max(1, round(share * n_groups))
    n_held_out = min(n_held_out, n_groups - 1, MAX_VALIDATION_ROWS)

    held_out = generator.choice(n_groups, n_held_out, replace=False)
    training_rows = np.flatnonzero(~np.isin(groups, held_out))
    return training_rows, first_rows[held_out]


def _near_duplicate_labels(rows: Rows, centering: Centering) -> np.ndarray:
    """Label distinct ``rows`` by the connected components of the links to their replicates."""
    projected = CenteredRows(rows, centering) @ _random_projection(rows, centering)
    points = DenseRows(rows.backend, projected)
    graph = exactly_k_neighbors(Euclidean(points, points), MAX_REPLICATES).to_scipy()

    distances = graph.data.reshape(-1, MAX_REPLICATES)
    graph.data = _is_replicate(distances).ravel()
    graph.eliminate_zeros()
    _, labels = csgraph.connected_components(graph, directed=False)

    # A larger component is a chain, as on a lattice. Each of its rows gets a label of its own.
    is_in_chain = np.bincount(labels)[labels] > MAX_REPLICATES
    own_labels = -1 - np.arange(len(labels))
    return np.where(is_in_chain, own_labels, labels)


def _is_replicate(distances: np.ndarray) -> np.ndarray:
    """Mark the neighbours that come before a wide gap in each row's sorted ``distances`` d.

    Among scattered rows, the spacings ``j log(d[j + 1] / d[j])`` are all exponential, with one over
    the dimension as their mean (Levina and Bickel, 2004). A row's widest spacing is a gap if it is
    over `REPLICATE_GAP` times the mean of its others.
    """
    ranks = np.arange(1, distances.shape[1] + 1)
    log_distances = np.log(distances.clip(np.finfo(float).tiny))
    spacings = ranks[:-1] * np.diff(log_distances, axis=1)

    widest = spacings.max(axis=1)
    mean_of_others = (spacings.sum(axis=1) - widest) / (spacings.shape[1] - 1)
    has_gap = widest > REPLICATE_GAP * mean_of_others
    n_replicates = np.where(has_gap, ranks[spacings.argmax(axis=1)], 0)
    return ranks <= n_replicates[:, None]


def _random_projection(rows: Rows, centering: Centering) -> Array:
    """Return up to `PROJECTED_COLUMNS` orthonormal random directions, as columns of a matrix.

    They are zero at the constant columns. Projecting on them roughly keeps ratios of distances.
    """
    varying = centering.varying
    draws = np.random.default_rng(0).normal(size=(len(varying), PROJECTED_COLUMNS))
    basis = np.linalg.qr(draws).Q
    directions = np.zeros((rows.shape[1], basis.shape[1]))
    directions[varying] = basis
    return rows.backend.asarray(directions)
