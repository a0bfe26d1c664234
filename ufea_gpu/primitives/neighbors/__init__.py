"""Neighbour graphs."""

from typing import Any, NamedTuple

from ...backends.selection import sparse_like
from ...data.inputs import Request, read_rows
from ...data.pairwise_input import as_square
from ...data.parameters import check_count, check_option
from ...plan import Plan
from ...progress import stage
from ..graph import Graph
from ..pairwise import Metric, Pairwise, StoredDistances, check_square
from .approximate import approximately_nearest, can_approximate, should_approximate
from .exact import TIE_RTOL, nearest
from .radius import within_radius
from .ties import TieRule, break_ties, tie_tolerance


class Search(NamedTuple):
    """Which rows are neighbours, and how they are found."""

    n_neighbors: Any
    radius: float | None = None  # if given, all within it instead
    method: str = "exact"  # or "approximate", or "auto" for the plan's choice
    effort: int = 0  # each step makes an approximate search wider, and starts it elsewhere
    known: StoredDistances | None = None  # a graph that holds the neighbours already
    ties: TieRule | None = None  # if None, rows among themselves find their own rule


class NeighborGraph(Graph):
    """Each row's neighbours, and the share of the true ones among them if the search can miss."""

    recall: float | None = None
    ties: TieRule  # the rule that chose among equally near rows


def knn_graph(
    X: Any,
    n_neighbors: int | Search = 10,
    *,
    queries: Any = None,
    metric: Any = "euclidean",
    metric_params: dict | None = None,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Any:
    """Find each row's exact nearest neighbours, without an n x n matrix.

    Parameters
    ----------
    X : array of shape (n, d), or (n, n) if ``metric="precomputed"``
    n_neighbors : int
        A row is not its own neighbour. Of equally near rows, the first are taken.
    queries : array of shape (m, d), or (m, n) if precomputed, optional
        Find these rows' neighbours in ``X`` instead.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    backend, device, plan
        Where and how to compute, as for the reducers.

    Returns
    -------
    sparse matrix of shape (n or m, n)
        Row i holds the distances to its neighbours, zeros included. If ``X`` is on the host, it is
        SciPy's ``csr_array``, nearest first. On a GPU it stays there, as CuPy's ``csr_matrix`` in
        the same order, or as torch's sparse COO tensor.

    Examples
    --------
    >>> graph = knn_graph([[0.0], [1.0], [3.0]], 1)
    >>> graph.indices.tolist(), graph.data.tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    if isinstance(n_neighbors, Search):
        return _search(X, n_neighbors)
    X = as_square(X) if metric == "precomputed" else X
    with Request(backend, device, plan).open(X) as rows:
        measure = Metric.fit(metric, metric_params, rows, sparse_is_graph=True)
        own = queries is None
        k = check_count("n_neighbors", n_neighbors, 1, len(rows) - own, f"X has {len(rows)} rows")
        new = rows if own else read_rows(queries, rows.backend, "queries")
        if new.shape[1] != rows.shape[1]:
            raise ValueError(f"queries has {new.shape[1]} columns, but X has {rows.shape[1]}.")
        if measure.is_precomputed:
            check_square(rows, "distances")
        graph = first_neighbors(measure.between(new, rows), k).astype(rows.dtype)
    return sparse_like(graph, X)


def first_neighbors(distances: Pairwise, k: int) -> Graph:
    """Link each row to exactly k neighbours, nearest first; of those that tie, to the first."""
    graph = _search(distances, Search(k, ties=TieRule.by_number(distances)))
    if (fewest := int(graph.degrees.min())) < k:
        raise ValueError(
            f"n_neighbors={k}, but row {int(graph.degrees.argmin())} of the sparse table stores "
            f"only {fewest} neighbours. Store more, or ask for fewer."
        )
    return graph


@stage("neighbours")
def _search(distances: Pairwise, search: Search) -> NeighborGraph:
    """Link each query to its neighbours. A row is not its own, and a new row has at least one."""
    check_option("neighbor_search", search.method, ("auto", "exact", "approximate"))
    is_forced = search.method == "approximate"
    if is_forced and (search.radius is not None or not can_approximate(distances)):
        raise ValueError(
            "neighbor_search='approximate' needs dense rows, n_neighbors in place of a radius, and "
            "the Euclidean, cosine or Manhattan metric. Use 'auto'."
        )
    dtype = distances.dtype
    if search.known is not None:
        distances = search.known
        search = search._replace(method="exact")
    if isinstance(distances, StoredDistances) and distances.symmetric:
        distances = distances.with_diagonal()
    k = search.n_neighbors or 1

    if found := _approximate(distances, search):
        graph, recall = found
        ties = TieRule.by_density(graph, k, TIE_RTOL)
    else:
        graph, ties = _exact(distances, search)
        recall = None
    result = NeighborGraph.of(distances.backend, graph)
    result.recall = recall
    result.dtype = dtype
    result.ties = ties
    return result


def _approximate(distances: Pairwise, search: Search) -> tuple[Graph, float] | None:
    """Give an approximate graph and its recall, if one is wanted and can be had."""
    if search.radius is not None or search.method == "exact":
        return None
    if search.method == "auto" and not should_approximate(distances, search.n_neighbors + 1):
        return None
    return approximately_nearest(distances, search.n_neighbors, search.effort)


def _exact(distances: Pairwise, search: Search) -> tuple[Graph, Any]:
    """Give the exact graph, and the rule for its ties."""
    k = search.n_neighbors or 1
    ties = search.ties
    graph = _with_ties(distances, search, ties.rtol if ties else TIE_RTOL)
    if ties is None and distances.symmetric:
        rtol = tie_tolerance(graph, k)
        if rtol > TIE_RTOL:
            graph = _with_ties(distances, search, rtol)
        ties = TieRule.by_density(graph, k, rtol)
    has_k_each = graph.nnz == k * graph.shape[0] and not isinstance(distances, StoredDistances)
    if ties is None or search.radius is not None or has_k_each:
        return graph, ties
    return break_ties(graph, distances, k, ties), ties


def _with_ties(distances: Pairwise, search: Search, tie_rtol: float) -> Graph:
    is_own = distances.symmetric
    if search.radius is None:
        count = search.n_neighbors + 1 if is_own else search.n_neighbors
        return nearest(distances, count, without_self=is_own, tie_rtol=tie_rtol)
    graph = within_radius(distances, search.radius, tie_rtol)
    return graph.without_loops() if is_own else graph
