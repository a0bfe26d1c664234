"""A neighbour graph that the user has made already, for the rows of a fit."""

from typing import Any

from ..backends import Array, Csr, spans
from ..data import Rows, SparseRows
from ..data.inputs import read_rows
from ..primitives.pairwise import Pairwise, StoredDistances, check_not_negative

BLOCK = 256  # rows that are measured at once
LENGTH_RTOL = 0.01  # other libraries' distances lose digits to cancellation


def read_graph(graph: Any, rows: Rows) -> StoredDistances:
    """Check its form, and drop each row's link to itself."""
    stored = read_rows(graph, rows.backend, "graph")
    if not isinstance(stored, SparseRows) or stored.shape != (len(rows), len(rows)):
        raise ValueError(
            f"graph must be a sparse {len(rows):,} x {len(rows):,} matrix of distances, such as "
            "KNeighborsTransformer's fit_transform gives for these rows."
        )
    links = stored.values.select(stored.values.rows != stored.values.indices)
    check_not_negative(stored, "distance")
    if 2 * (fewest := int(links.degrees.min())) < max(1, rows.backend.median(links.degrees + 0.0)):
        raise ValueError(
            f"graph must hold about equally many neighbours of each row, but row "
            f"{int(links.degrees.argmin())} has {fewest}. Make it by a count, not by a radius."
        )
    return StoredDistances(links.with_data(abs(links.data)).astype("float64"), True, rows.numbers)


def check_lengths(known: StoredDistances, distances: Pairwise) -> None:
    """Measure a link of each row, as a graph of other rows or another metric would pass unseen."""
    backend = known.backend
    last = known.graph.indptr[1:] - 1
    ends = known.graph.columns[last]
    lengths = known.graph.data[last]
    blocks = (distances.take(span, ends[span]).dense() for span in spans(len(last), BLOCK))
    true = backend.xp.concat([backend.copy(block.diagonal()) for block in blocks])
    if distances.backend.any(abs(lengths - true) > LENGTH_RTOL * (true + true.mean())):
        raise ValueError(
            "graph does not hold the distances between these rows. Make it from the same rows, in "
            "the same order and under the same metric, with mode='distance'."
        )


def among_vertices(known: StoredDistances, index: Array, inverse: Array) -> StoredDistances:
    """Merge the copies of each row."""
    own = known.graph.take(index)
    size = len(index)
    entries = own.rows, inverse[own.columns], own.data
    links = Csr.merged(known.backend, entries, (size, size), least=True)
    return StoredDistances(links.select(links.rows != links.indices), True, index)
