"""The ``graph`` argument of a fit: nearest neighbours that the user has computed already."""

from ..backends import Array, Csr, SparseArray, spans
from ..data import Rows, SparseRows
from ..data.inputs import read_rows
from ..primitives.pairwise import Pairwise, StoredDistances, check_not_negative

BLOCK_ROWS = 256  # links that are checked at once, as the diagonal of a square block of distances
LENGTH_RTOL = 0.01  # loose, since other libraries' distances lose digits to cancellation


def read_graph(graph: SparseArray, rows: Rows) -> StoredDistances:
    """Check that ``graph`` has the form of a k-nearest-neighbour graph of ``rows``.

    Return its distances in float64, without the link from each row to itself.
    """
    backend = rows.backend
    stored = read_rows(graph, backend, "graph")
    if not isinstance(stored, SparseRows) or stored.shape != (len(rows), len(rows)):
        raise ValueError(
            f"graph must be a sparse {len(rows):,} x {len(rows):,} matrix of distances, such as "
            "KNeighborsTransformer's fit_transform gives for these rows."
        )
    links = stored.values.without_loops()
    check_not_negative(stored, "distance")

    degrees = links.degrees
    least_degree = int(degrees.min())
    median_degree = backend.median(backend.asarray(degrees, "float64"))
    if least_degree == 0 or least_degree < median_degree / 2:
        raise ValueError(
            f"graph must hold about equally many neighbours of each row, but row "
            f"{int(degrees.argmin())} has {least_degree}. Make it by a count, not by a radius."
        )

    links = links.with_data(abs(links.data))  # rounding may have left a length just below zero
    return StoredDistances(links.astype("float64"), symmetric=True, numbers=rows.numbers)


def check_lengths(known: StoredDistances, distances: Pairwise) -> None:
    """Compare the last link of each row of ``known`` with its true length in ``distances``.

    A graph of other rows, or under another metric, would otherwise go unnoticed.
    """
    backend = known.backend
    last_links = known.graph.indptr[1:] - 1
    neighbors = known.graph.columns[last_links]
    stored_lengths = known.graph.data[last_links]

    diagonals = []
    for span in spans(len(last_links), BLOCK_ROWS):
        block = distances.take(span, neighbors[span]).dense()
        diagonals.append(backend.copy(block.diagonal()))  # a view would keep the block alive
    true_lengths = backend.xp.concat(diagonals)

    tolerances = LENGTH_RTOL * (true_lengths + true_lengths.mean())
    if backend.any(abs(stored_lengths - true_lengths) > tolerances):
        raise ValueError(
            "graph does not hold the distances between these rows. Make it from the same rows, in "
            "the same order and under the same metric, with mode='distance'."
        )


def among_vertices(known: StoredDistances, index: Array, inverse: Array) -> StoredDistances:
    """Turn a graph on all rows into one on the distinct rows, by merging duplicates.

    Vertex v is row ``index[v]``, and row i is a duplicate of vertex ``inverse[i]``.
    """
    n_vertices = len(index)
    to_rows = known.graph.take(index)
    entries = (to_rows.rows, inverse[to_rows.columns], to_rows.data)
    to_vertices = Csr.merged(known.backend, entries, (n_vertices, n_vertices), least=True)
    return StoredDistances(to_vertices.without_loops(), symmetric=True, numbers=index)
