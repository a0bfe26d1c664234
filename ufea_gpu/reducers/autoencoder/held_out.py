"""Which rows count as one when some are held out. A copy on the other side would reward memory."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from ...backends import Array, to_host
from ...data import DenseRows, Rows
from ...data.centered import CenteredRows, Centering
from ...data.distinct import unique_rows
from ...primitives.neighbors import first_neighbors
from ...primitives.pairwise import Euclidean

MOST_HELD_OUT = 10_000
MOST_SEARCHED = 20_000  # distinct rows; a network of the usual size cannot learn more by heart
SKETCH_COLUMNS = 32
MOST_REPLICATES = 32
REPLICATE_GAP = 10  # times the mean spacing; one of 20,000 spacings is so wide by chance


def copy_groups(rows: Rows, centering: Centering) -> np.ndarray:
    """Number the rows so that copies, and replicates that differ by little noise, share a number.

    The numbers rise in the order in which the groups first appear.
    """
    index, inverse = unique_rows(rows)
    groups = to_host(inverse)
    if MOST_REPLICATES < len(index) <= MOST_SEARCHED:
        groups = _replicates(rows.take(index), centering)[groups]
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[groups]


def split(groups: np.ndarray, share: float, generator: Any) -> tuple[np.ndarray, np.ndarray]:
    """Draw a share of the groups. List the others' rows, and one row of each that is drawn."""
    firsts = np.unique(groups, return_index=True)[1]
    count = min(max(1, round(share * len(firsts))), len(firsts) - 1, MOST_HELD_OUT)
    drawn = generator.choice(len(firsts), count, replace=False)
    return np.flatnonzero(~np.isin(groups, drawn)), firsts[drawn]


def _replicates(rows: Rows, centering: Centering) -> np.ndarray:
    """Group each row with the neighbours before a wide gap in its distances.

    Among scattered rows, the spacings ``j log(d[j + 1] / d[j])`` are all exponential, with one over
    the dimension as their mean (Levina and Bickel, 2004).
    """
    sketch = DenseRows(rows.backend, CenteredRows(rows, centering) @ _directions(rows, centering))
    graph = first_neighbors(Euclidean(sketch, sketch), MOST_REPLICATES).to_scipy()
    lengths = graph.data.reshape(-1, MOST_REPLICATES).clip(np.finfo(float).tiny)
    ranks = np.arange(1, MOST_REPLICATES + 1)
    spacings = ranks[:-1] * np.diff(np.log(lengths), axis=1)
    widest = spacings.max(axis=1)
    usual = (spacings.sum(axis=1) - widest) / (spacings.shape[1] - 1)
    n_replicates = np.where(widest > REPLICATE_GAP * usual, ranks[spacings.argmax(axis=1)], 0)
    graph.data = (ranks <= n_replicates[:, None]).ravel()
    graph.eliminate_zeros()
    groups = csgraph.connected_components(graph, directed=False)[1]
    is_chain = np.bincount(groups)[groups] > MOST_REPLICATES  # as the rows of a lattice make
    return np.where(is_chain, -1 - np.arange(len(groups)), groups)


def _directions(rows: Rows, centering: Centering) -> Array:
    """Draw a projection of the varying columns that about keeps the distances."""
    varying = centering.varying
    draws = np.random.default_rng(0).normal(size=(len(varying), SKETCH_COLUMNS))
    basis = np.linalg.qr(draws)[0]
    directions = np.zeros((rows.shape[1], basis.shape[1]))
    directions[varying] = basis
    return rows.backend.asarray(directions)
