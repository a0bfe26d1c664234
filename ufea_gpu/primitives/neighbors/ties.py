"""Rows that are as near as the last neighbour: how they are recognised, and which are kept."""

import math
import sys
from typing import Self

import numpy as np

from ...backends import Array, spans, to_host
from ...backends.csr import Entries
from ...data import Record
from ...messages import named
from ..graph import Graph
from ..pairwise import Pairwise, StoredDistances
from .candidates import TIE_RTOL
from .exact import SPARE_FOR_TIES

# The lowest bin holds all that is below the rounding of float32: the nearest of very many rounded
# ties lie closer together than that.
GAP_DECADES = np.array([TIE_RTOL, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3])
DENSITY_RTOL = 1e-3  # beyond any rounding, so that it is the same for every type
SAMPLED_LENGTHS = 2**15
BYTES_PER_EDGE = 100  # while a graph is sorted and made symmetric


class TieRule(Record, kind="tie-rule"):
    """When two distances are equal, and which of equally near rows come first."""

    rtol: float
    keys: Array  # the row with the lower key comes first; rows with equal keys stay together
    key_rtol: float

    @classmethod
    def by_density(cls, graph: Graph, k: int, rtol: float) -> Self:
        """Prefer the rows that are nearest to their own k neighbours, in sum.

        That depends on the distances alone, and so not on the order of the rows or columns.
        """
        if int(graph.degrees.max()) > k:
            ends = graph.indptr[:-1] + k
            graph = graph.select(graph.backend.arange(0, graph.nnz) < ends[graph.rows])
        return cls(rtol, graph.row_sums(), DENSITY_RTOL)

    @classmethod
    def by_number(cls, distances: Pairwise) -> Self:
        """Prefer the first rows."""
        backend = distances.backend
        numbers = backend.asarray(backend.arange(0, distances.shape[1]), "float64")
        return cls(TIE_RTOL, numbers, 0.0)


def tie_tolerance(graph: Graph, k: int) -> float:
    """Find by what share rounding has parted the equal lengths in a graph's sorted rows.

    Under a continuous distribution, small gaps between successive lengths are ten times as common
    in each higher decade. Rounded ties, such as those of scores in float32, make a heap in one
    decade instead. The tolerance is the top of the decade above the heap.
    """
    backend = graph.backend
    xp = backend.xp
    lengths = backend.at_least(graph.data[:SAMPLED_LENGTHS], sys.float_info.min)
    means = (lengths[1:] + lengths[:-1]) / 2
    gaps = xp.sort((lengths[1:] - lengths[:-1]) / means, stable=False)
    counts = np.diff(to_host(xp.searchsorted(gaps, backend.asarray(GAP_DECADES))))
    # The k lengths of one far outlier are nearly equal too, and make no heap.
    heaps = np.flatnonzero(counts[:-1] > counts[1:] + k)
    return float(GAP_DECADES[heaps[-1] + 2]) if len(heaps) else TIE_RTOL


def break_ties(
    graph: Graph, distances: Pairwise, k: int, ties: TieRule, groups: Array | None = None
) -> Graph:
    """Cut each row of ``nearest``'s graph down to k links, or as near to k as the keys allow."""
    backend = graph.backend
    longest = int(graph.degrees.max())
    if longest <= k:
        return graph
    reaches = graph.kth_lengths(k)
    settled = _among_listed(graph, reaches, k, ties)
    full_list = k + SPARE_FOR_TIES
    if longest < full_list or isinstance(distances, StoredDistances):
        return settled

    # A full list may lack some of the tied rows. Copies, at no distance, were listed in order.
    is_full = (graph.degrees >= full_list) & (reaches > 0)
    queries = backend.flatnonzero(is_full)
    settled = settled.select(~is_full[settled.rows])
    found = []
    n_edges = 0
    for span in spans(len(queries), backend.budget.panel_height(graph.shape[1], distances.depth)):
        found.append(_among_all(distances, queries[span], reaches, k, ties, groups))
        n_edges += len(found[-1][0])
        backend.require_memory(
            BYTES_PER_EDGE * (n_edges * len(queries) // span.stop),
            f"A graph in which {len(queries):,} rows each have so many equally near neighbours",
            f"Use a {named('metric')} or columns that tell the rows apart.",
        )
    return Graph.nearest_first(backend, settled.joined(*found), graph.shape)


def _among_listed(graph: Graph, reaches: Array, k: int, ties: TieRule) -> Graph:
    """Choose among the tied rows that the graph holds."""
    backend = graph.backend
    rows = graph.rows
    is_tied = graph.data >= reaches[rows] * (1 - ties.rtol)
    keys = ties.keys[graph.columns]
    tied = graph.with_data(keys).select(is_tied)
    rising_keys = tied.data[backend.lexsort(tied.data, tied.rows)]
    surplus = backend.at_least(graph.degrees - k, 0)
    last_keys = rising_keys[tied.indptr[1:] - 1 - surplus]
    return graph.select(~is_tied | (keys <= last_keys[rows] * (1 + ties.key_rtol)))


def _among_all(
    distances: Pairwise, queries: Array, reaches: Array, k: int, ties: TieRule, groups: Array | None
) -> Entries:
    """Choose some queries' neighbours from their distances to every row."""
    backend = distances.backend
    xp = backend.xp
    lengths = distances.tile(queries, slice(0, distances.shape[1]))
    reach = reaches[queries][:, None]
    is_near = lengths <= reach * (1 + ties.rtol)
    if groups is not None:
        is_near &= groups[queries][:, None] != groups
    if distances.symmetric:
        is_near[backend.arange(0, len(queries)), queries] = False
    keys = xp.where(lengths < reach * (1 - ties.rtol), 0.0, ties.keys)
    keys = xp.where(is_near, keys, math.inf)
    first_keys = xp.take_along_axis(keys, backend.argsmallest(keys, k), axis=1)
    last_keys = xp.max(first_keys, axis=1, keepdims=True)
    rows, columns = xp.nonzero(is_near & (keys <= last_keys * (1 + ties.key_rtol)))
    return queries[rows], columns, lengths[rows, columns]
