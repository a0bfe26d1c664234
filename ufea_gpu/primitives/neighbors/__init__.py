"""Neighbour graphs."""

from typing import NamedTuple

from ...data.parameters import check_option
from ...plan import Choice, Fallback
from ...progress import note, stage
from ..graph import Graph
from ..pairwise import Pairwise, StoredDistances
from .approximate import LEAST_RECALL, approximately_nearest, can_approximate, should_approximate
from .exact import TIE_RTOL, nearest
from .radius import within_radius
from .ties import TieRule, break_ties, tie_tolerance


class Search(NamedTuple):
    """Which rows are neighbours, and how they are found."""

    n_neighbors: int = 1
    radius: float | None = None  # if given, all rows within it instead
    method: str = "exact"  # or "approximate", or "auto" for the plan's choice
    effort: int = 0  # each step makes an approximate search wider, and changes its seed
    known: StoredDistances | None = None  # a graph that holds the neighbours already
    ties: TieRule | None = None  # if None, a search among the rows themselves derives a rule


class Neighbors(NamedTuple):
    """What a search found."""

    graph: Graph  # a row for each query, nearest first
    ties: TieRule | None  # the rule that chose among equally near rows; None if all were kept
    recall: float | None = None  # the share of the true neighbours; None if the search was exact


@stage("neighbours")
def find_neighbors(distances: Pairwise, search: Search) -> Neighbors:
    """Link each query to its neighbours. A row is not its own, and a new row has at least one."""
    _check_method(distances, search)
    k = search.n_neighbors
    if search.known is not None:
        distances = search.known
    elif approximate := _approximate_neighbors(distances, search):
        return approximate
    if isinstance(distances, StoredDistances) and distances.symmetric:
        distances = distances.with_diagonal()

    ties = search.ties
    graph = _with_ties(distances, search, ties.rtol if ties else TIE_RTOL)
    if ties is None and distances.symmetric:
        rtol = tie_tolerance(graph, k)
        if rtol > TIE_RTOL:  # rounding has parted ties, so the first search may have missed some
            graph = _with_ties(distances, search, rtol)
        ties = TieRule.by_density(graph, k, rtol)

    has_k_each = graph.nnz == k * graph.shape[0] and not isinstance(distances, StoredDistances)
    if ties is not None and search.radius is None and not has_k_each:
        graph = break_ties(graph, distances, k, ties)
    return Neighbors(graph, ties)


def first_neighbors(distances: Pairwise, k: int) -> Graph:
    """Link each row to exactly k neighbours, nearest first; of those that tie, to the first."""
    graph = find_neighbors(distances, Search(k, ties=TieRule.by_number(distances))).graph
    fewest = int(graph.degrees.min())
    if fewest < k:
        raise ValueError(
            f"n_neighbors={k}, but row {int(graph.degrees.argmin())} of the sparse table stores "
            f"only {fewest} neighbours. Store more, or ask for fewer."
        )
    return graph


def _check_method(distances: Pairwise, search: Search) -> None:
    check_option("neighbor_search", search.method, ("auto", "exact", "approximate"))
    is_possible = search.radius is None and can_approximate(distances)
    if search.method == "approximate" and not is_possible:
        raise ValueError(
            "neighbor_search='approximate' needs dense rows, n_neighbors in place of a radius, and "
            "the Euclidean, cosine or Manhattan metric. Use 'auto'."
        )


def _approximate_neighbors(distances: Pairwise, search: Search) -> Neighbors | None:
    """Search approximately, if that is wanted and reaches the least recall."""
    k = search.n_neighbors
    if search.radius is not None or search.method == "exact":
        return None
    if search.method == "approximate":
        reason = "It was asked for."
    elif should_approximate(distances, k + 1):
        reason = "An exact search of so many rows would take longer."
    else:
        return None
    note(Choice("search", "approximate", reason))
    found = approximately_nearest(distances, k, search.effort)
    if found is None:
        note(Fallback("search", "approximate", f"Its recall stayed below {LEAST_RECALL}."))
        return None
    graph, recall = found
    return Neighbors(graph, TieRule.by_density(graph, k, TIE_RTOL), recall)


def _with_ties(distances: Pairwise, search: Search, tie_rtol: float) -> Graph:
    """Search exactly, and keep the rows that tie with a query's last neighbour."""
    is_among_rows = distances.symmetric
    if search.radius is None:
        count = search.n_neighbors + 1 if is_among_rows else search.n_neighbors
        return nearest(distances, count, without_self=is_among_rows, tie_rtol=tie_rtol)
    graph = within_radius(distances, search.radius, tie_rtol)
    return graph.without_loops() if is_among_rows else graph
