"""Exact nearest neighbours, by bound and re-rank.

A quick search proposes candidates and proves how far every other row must be. Queries that this
leaves uncertified go to a more careful search, and at last to direct differences.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from ...backends import Array, Candidates, ops_for, spans
from ...backends.csr import Entries
from ...data import ALL, Index
from ...plan import Choice, costs
from ...plan.decisions import choose_search, searches_to_try
from ...progress import note
from ..graph import Graph
from ..pairwise import Euclidean, Pairwise, StoredDistances
from ..pairwise.distances import DirectDistances
from .candidates import (
    TIE_RTOL,
    filtered_search,
    scanned_search,
    search_problem,
    tensor_core_search,
)
from .sketch import leading_directions, sketched_search
from .tree import quick_tree, tree_search

SPARE_FOR_TIES = 100  # candidates in a second search; a row with more ties is scanned in ties.py
WIDER_FILTER = 4  # times as many rows as were asked for, lie under the limits of a second screen
UNLUCKY_SHARE = 1 / 16  # if more queries than this fail a screen, float16 is too coarse for them

# Of some queries, a count of candidates, and how far each is known to have to look, or None.
# One that is neither the first nor the last may decline them.
Searcher: TypeAlias = Callable[[Index, int, Array], Candidates | None]


def nearest(
    distances: Pairwise,
    k: int,
    index: Index = ALL,
    groups: Array | None = None,
    without_self: bool = False,
    tie_rtol: float = TIE_RTOL,
) -> Graph:
    """Link each query to its k nearest rows, nearest first, and to listed ties of the k-th.

    ``break_ties`` makes that graph independent of the rows' order. ``index`` limits the search to
    some queries; with ``groups``, a query looks only at rows outside its own group. In a symmetric
    matrix a query counts among its own k, but ``without_self`` that link is left out.
    """
    if isinstance(distances, StoredDistances):
        note(Choice("search", "given", "The neighbours are read from a sparse table."))
        graph = _nearest_stored(distances, k, index, groups, tie_rtol)
        return graph.without_loops() if without_self else graph
    backend = distances.backend
    n_queries, n_rows = distances.shape
    certify = ops_for(backend).certify_neighbors
    everyone = backend.arange(0, n_queries)
    batches: list[tuple[Index, Array]] = [(index, None)]  # each with its queries' reaches
    found: list[Entries] = []
    searchers = _searchers(distances, k, groups, index is ALL, tie_rtol)
    for step, search in enumerate(searchers):
        count = min(n_rows, k + (SPARE_FOR_TIES if step else costs.SPARE_CANDIDATES))
        is_last = count == n_rows or step == len(searchers) - 1
        uncertified = []
        for batch, known_reaches in batches:
            if (candidates := search(batch, count, known_reaches)) is None:
                uncertified.append((batch, known_reaches))
                continue
            candidates = candidates._replace(bound=None) if is_last else candidates
            queries = everyone[batch]
            own = queries if without_self else None
            edges, pending, reaches = certify(candidates, k, tie_rtol, own, n_rows)
            if batch is ALL and not len(pending):
                return Graph.of(backend, edges)
            found.append((queries[edges.rows], edges.indices, edges.data))
            uncertified.append((queries[pending], reaches[pending]))
        pending, reaches = map(backend.concat, zip(*uncertified, strict=True))
        parts = spans(len(pending), costs.UNCERTIFIED_BATCH)
        if not (batches := [(pending[span], reaches[span]) for span in parts]):
            break
    entries = tuple(map(backend.concat, zip(*found, strict=True)))
    return Graph.from_entries(backend, entries, distances.shape)


def _nearest_stored(
    distances: StoredDistances, k: int, index: Index, groups: Array, tie_rtol: float
) -> Graph:
    backend = distances.backend
    stored = distances.graph.astype("float64")
    is_asked = backend.full(stored.shape[0], False, "bool")
    is_asked[index] = True
    is_other = True if groups is None else groups[stored.rows] != groups[stored.columns]
    stored = stored.select(is_asked[stored.rows] & is_other)
    rows = stored.rows
    order = backend.lexsort(stored.indices, stored.data, rows)
    graph = Graph(backend, stored.indptr, stored.indices[order], stored.data[order], stored.shape)
    if not graph.nnz:
        return graph
    return graph.select(graph.data <= graph.kth_lengths(k)[rows] * (1 + tie_rtol))


def _searchers(
    distances: Pairwise, k: int, groups: Array | None, is_whole: bool, tie_rtol: float
) -> list[Searcher]:
    """List the searches from quickest to surest, and note the first.

    The first lists few spare candidates. So a search may stand twice, to list more for ties.
    """
    budget = distances.backend.budget
    problem = search_problem(distances, k)
    choice = choose_search(problem, budget, allows_tree=groups is None)
    scan = partial(scanned_search, distances, groups)
    if not isinstance(distances, Euclidean):
        note(choice)
        return [scan, scan]

    by_float64 = partial(filtered_search, distances, "float64", groups)
    by_differences = partial(scanned_search, DirectDistances(distances), groups)
    tree = quick_tree(distances, k) if groups is None else None
    if tree is not None:
        by_tree = partial(tree_search, distances, tree)
        if tree.basis is None:
            note(choice)
            return [by_tree, by_tree, by_differences]
        note(Choice("search", "tree", f"The rows lie near {tree.basis.shape[1]} principal axes."))
        return [by_tree, by_tree, by_float64, by_differences]
    if choice.value == "scan":
        note(choice)
        return [scan, scan]

    first: list[Searcher] = []
    basis = leading_directions(distances) if is_whole and groups is None else None
    if basis is not None:
        reason = f"{basis.shape[1]} directions hold nearly all the variance."
        choice = Choice("search", "sketch", reason)
        first.append(partial(sketched_search, distances, basis, k, tie_rtol))
    if groups is None and "tensor-cores" in searches_to_try(problem, budget):
        tiles = distances.half_tiles("MINIMA", "FILTER")
        if tiles and tiles.has_float16_filter(distances.shape[1], k):
            reason = "Float16 products propose, and differences re-rank."
            choice = Choice("search", "tensor-cores", reason)
            first.append(partial(tensor_core_search, distances, tiles, k))
            if tiles.has_float16_filter(distances.shape[1], WIDER_FILTER * k):
                first.append(partial(_tensor_core_search_again, distances, tiles, WIDER_FILTER * k))
    note(choice)
    by_float32 = partial(filtered_search, distances, distances.product_dtype("float32"), groups)
    return [*first, by_float32, by_float64, by_differences]


def _tensor_core_search_again(
    distances: Euclidean, tiles: Any, k: int, index: Array, count: int, reach: Array
) -> Candidates | None:
    """Raise the limits of the few queries that had ties, or an unlucky sample."""
    n_asked = min(distances.shape[0], costs.UNCERTIFIED_BATCH)
    if len(index) > max(1, UNLUCKY_SHARE * n_asked):
        return None
    return tensor_core_search(distances, tiles, k, index, count, reach)
