"""What Isomap, LLE and Laplacian eigenmaps share: a connected graph on the distinct rows."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import csgraph

from ..backends import Array, Backend, backend_of, ops_for
from ..data import Record, Rows, SparseRows, evenly_spaced
from ..data.distinct import unique_rows
from ..data.parameters import check_count
from ..messages import named
from ..primitives.eigen.orientation import axis_signs
from ..primitives.graph import Graph
from ..primitives.neighbors import Neighbors, Search, find_neighbors
from ..primitives.neighbors.components import join_components
from ..primitives.neighbors.ties import TieRule
from ..primitives.pairwise import Metric, MetricName, Pairwise, ReferenceRows, StoredDistances
from ..progress import stage, warn
from .continuity import LipschitzBound
from .given_graph import among_vertices, check_lengths
from .state import Fit

DEFAULT_NEIGHBORS = 10
COINCIDENT_RTOL = 1e-13  # of a usual distance: training rows this near are copies
SUSPECT_RTOL = 1e-6  # of the usual reach: with no shorter link, no copies are looked for


class SplitGraphWarning(UserWarning):
    """The neighbour graph had several connected components, which were joined."""


class Neighborhood(Record, kind="neighborhood"):
    """The vertices of a fitted graph, and how a new row is linked to them."""

    index: Array  # vertex v is training row index[v]
    inverse: Array  # training row, or landmark, i is at vertex inverse[i]
    n_pieces: int
    metric: Metric | None = None  # None, as the rest is, for a graph of given affinities
    reference: ReferenceRows | None = None
    n_neighbors: int | None = None
    radius: float | None = None
    recall: float | None = None  # None if the search was exact
    reach: float = 0.0  # the median distance to a vertex's farthest neighbour
    ties: TieRule | None = None  # without a rule, a new row keeps the ties that its search lists

    @property
    def rows(self) -> Any:
        """The vertices' rows, unless the input was precomputed."""
        return self.reference and self.reference.rows

    def links(self, rows: Rows) -> Graph:
        """Link new rows to their neighbours among the vertices, nearest first."""
        metric = cast(Metric, self.metric)
        reference = cast(ReferenceRows, self.reference)
        search = Search(self.n_neighbors or 1, self.radius, ties=self.ties)
        links = find_neighbors(reference.distances(metric, rows), search).graph
        if metric.is_precomputed and len(alone := rows.backend.flatnonzero(links.degrees == 0)):
            raise ValueError(
                f"Row {int(rows.numbers[alone][0])} of the sparse table stores no distance to any "
                "training row."
            )
        return links

    def renumbered(self, order: Array) -> Self:
        """Make vertex ``order[i]`` the i-th."""
        reference = cast(ReferenceRows, self.reference)
        ties = cast(TieRule, self.ties)
        return replace(
            self,
            index=self.index[order],
            inverse=backend_of(order).inverse_permutation(order)[self.inverse],
            reference=reference.take(order),
            ties=replace(ties, keys=ties.keys[order]),
        )


@dataclass(frozen=True)
class Vertices:
    """The distinct rows, before they are linked. A request that they cannot meet is refused."""

    rows: Rows
    metric: Metric
    among_rows: Pairwise
    index: Array
    inverse: Array
    n_neighbors: int | float | None  # as the user gave it
    request: Search  # whose number of neighbours is not settled yet
    fewest_neighbors: int = 1
    landmarks: Array | None = None

    @classmethod
    def distinct(
        cls,
        rows: Rows,
        metric: MetricName,
        parameters: dict | None,
        n_neighbors: Any,
        request: Search,
    ) -> Self:
        measure = Metric.fit(metric, parameters, rows, sparse_is_graph=True)
        distances = measure.among(rows)
        compared = rows
        if isinstance(distances, StoredDistances):  # which knows each pair from both its rows
            compared = SparseRows(rows.backend, distances.graph)
        index, inverse = unique_rows(compared, measure.is_precomputed)
        if request.known is not None:
            check_lengths(request.known, distances)
        return cls(rows, measure, distances, index, inverse, n_neighbors, request)

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def distances(self) -> Pairwise:
        return self.among_rows.take(self.index, self.index)

    @cached_property
    def search(self) -> Search:
        """The request, with its number of neighbours settled."""
        k = self.n_neighbors
        fewest = self.fewest_neighbors
        known = self.request.known
        if isinstance(k, float) and 0 < k <= 1:  # a share of the rows, the row itself included
            k = min(max(int(k * len(self.rows)) - 1, fewest), len(self) - 1)
        if known is not None:
            stored = int(known.graph.degrees.min())
            k = min(stored, len(self) - 1) if k is None else k
            check_count("n_neighbors", k, fewest, stored, f"a row of graph has {stored} neighbours")
        if k is None and isinstance(self.distances, StoredDistances):  # a given graph counts whole
            most_stored = int(self.rows.values.without_loops().degrees.max())
            k = max(min(most_stored, len(self) - 1), fewest)
        k = min(max(DEFAULT_NEIGHBORS, fewest), len(self) - 1) if k is None else k
        why = f"for this method and n_components, on {len(self)} distinct rows"
        k = check_count("n_neighbors", k, fewest, len(self) - 1, why)
        if known is not None and self.landmarks is None:
            known = among_vertices(known, self.index, self.inverse)
            if int(known.graph.degrees.min()) >= k:  # or else copies have taken others' places
                return self.request._replace(n_neighbors=k, known=known)
        return self.request._replace(n_neighbors=k, known=None)

    @property
    def has_default_count(self) -> bool:
        """Whether the user has left the choice of neighbours open."""
        request = self.request
        is_given = request.known is not None or isinstance(self.distances, StoredDistances)
        return self.n_neighbors is None and request.radius is None and not is_given

    def checked_components(self, n_components: Any, most: int, why: str = "") -> int:
        why = f"the table has {len(self)} distinct rows{why}"
        return check_count("n_components", n_components, 1, most, why)

    def subsampled(self, count: int) -> Self:
        """Keep only so many landmarks as vertices."""
        if isinstance(self.among_rows, StoredDistances):
            raise ValueError("A sparse graph lacks distances for landmarks. Pass n_landmarks=None.")
        index = self.index[evenly_spaced(self.rows.backend, len(self), count)]
        inverse = self.rows.backend.arange(0, len(index))
        return replace(self, index=index, inverse=inverse, landmarks=index)

    @stage("graph")
    def connect(self, neighbors: Neighbors, directed: bool = False) -> tuple[Neighborhood, Graph]:
        """Merge coincident vertices and join the components. Each row stays nearest first."""
        search = self.search
        graph = neighbors.graph
        ties = cast(TieRule, neighbors.ties)
        reach = graph.backend.median(_farthest(graph))
        merged = self._without_coincident(graph, reach)
        if merged is not None:
            return merged.connect(find_neighbors(merged.distances, merged.search), directed)
        joined, n_pieces = join_components(graph, self.distances, directed, ties)
        remedy = "radius" if search.radius else "n_neighbors"
        warn_of_components(n_pieces, "their shortest links", named(remedy))
        neighborhood = Neighborhood(
            index=self.index,
            inverse=self.inverse,
            n_pieces=n_pieces,
            metric=self.metric,
            reference=ReferenceRows.of(self.rows, self.index, self.metric.is_precomputed),
            n_neighbors=None if search.radius else search.n_neighbors,
            radius=search.radius,
            recall=neighbors.recall,
            reach=reach,
            ties=ties,
        )
        return neighborhood, joined

    def _without_coincident(self, graph: Graph, reach: float) -> Self | None:
        """Merge rows that differ but are no distance apart, such as parallel ones under cosine."""
        if not graph.nnz or float(graph.data.min()) > SUSPECT_RTOL * reach > 0:
            return None
        backend = graph.backend
        middle = len(self) // 2
        sample = self.distances.tile(slice(middle, middle + 1), slice(0, len(self)))[0]
        usual = backend.median(sample[sample < math.inf])
        links = graph.select(graph.data <= COINCIDENT_RTOL * usual)
        if not links.nnz:
            return None
        n_groups, group = csgraph.connected_components(links.to_scipy(), directed=False)
        if n_groups == 1:
            raise ValueError(
                "The table has no variance under this metric: all its distances are zero."
            )
        firsts = backend.asarray(np.unique(group, return_index=True)[1], "int64")
        inverse = backend.asarray(group, "int64")[self.inverse]
        return replace(self, index=self.index[firsts], inverse=inverse)


def _farthest(graph: Graph) -> Array:
    """Give the last length of each row, which is its longest; zero if it has none."""
    backend = graph.backend
    if int(graph.degrees.min()) > 0:
        return graph.data[graph.indptr[1:] - 1]
    return backend.xp.where(graph.degrees > 0, graph.row_maxima(), 0.0)


def warn_of_components(count: int, joined_by: str, remedy: str) -> None:
    if count > 1:
        warn(
            f"The neighbour graph falls into {count} pieces, which were joined by {joined_by}. The "
            "first axes may do no more than tell the pieces apart. Raise "
            + remedy
            + ", or fit each piece by itself.",
            SplitGraphWarning,
        )


class StandardizedFit(Fit):
    """Axes on the vertices of a graph, centred and of unit variance over the distinct rows."""

    neighborhood: Neighborhood
    landmarks: Array | None
    coordinates: Array  # of the vertices
    offset: Array = field(default=None, kw_only=True)  # what centring took from them
    embedding: Array = field(default=None, kw_only=True)  # of the training rows

    @property
    def n_components(self) -> int:
        return self.coordinates.shape[1]

    @property
    def working_entries(self) -> int:
        return (self.neighborhood.n_neighbors or 1) * (100 + 4 * self.n_components)

    @cached_property
    def bound(self) -> LipschitzBound:
        """The bound on new rows, which does not depend on how the axes are scaled."""
        backend = backend_of(self.coordinates)
        centered = self.coordinates - backend.column_means(self.coordinates)
        scales = _deviations(backend, centered)
        metric = cast(Metric, self.neighborhood.metric)
        reach = self.neighborhood.reach
        return LipschitzBound(self.coordinates, metric, scales, 1 / reach if reach else 1.0)

    def standardized(self, rows: Rows) -> Self:
        """Standardise raw eigenvectors; with landmarks, over all rows once those are placed."""
        backend = rows.backend
        axes = self.coordinates
        if self.landmarks is not None:
            with stage("other rows"):
                axes = replace(self, offset=0.0).transform_all(rows)
        center = backend.column_means(axes)
        axes = axes - center
        factors = axis_signs(backend, axes) / _deviations(backend, axes)
        embedding = axes * factors
        if self.landmarks is None:
            coordinates = embedding
            embedding = embedding[self.neighborhood.inverse]
        else:
            coordinates = (self.coordinates - center) * factors
        return replace(self, coordinates=coordinates, offset=center * factors, embedding=embedding)


def _deviations(backend: Backend, centered: Array) -> Array:
    """Find the standard deviation of each centred column."""
    return backend.asarray(ops_for(backend).column_lengths(centered) / math.sqrt(len(centered)))
