"""The configurations from which MDS descends: classical, given, random, and step-across."""

import math
from typing import NamedTuple, cast

from ...backends import Array
from ...data import ALL, DenseRows, Rows
from ...data.distinct import all_rows_equal, unique_rows
from ...data.inputs import read_rows
from ...data.parameters import check_option, random_generator
from ...primitives.neighbors import Search, find_neighbors
from ...primitives.neighbors.components import join_components
from ...primitives.neighbors.ties import TieRule
from ...primitives.operators import DoubleCentered
from ...primitives.pairwise import Metric, Pairwise, Table
from ...primitives.paths import find_geodesics
from ...progress import recording, stage, trial
from ..kernel_embedding import KernelEmbedding, LinearEmbedding
from .settings import Seed, Settings
from .stress import PackedStress, Stress

MAX_AUTO_STARTS = 20  # as in vegan's metaMDS
MAX_AUTO_STARTS_ROWS = 60  # beyond, the number of starts falls as 1 / n^2, for the same total work
EXACT_FIT = 1e-28  # a start with no more stress than this share of `Stress.total` is the solution
PATH_NEIGHBORS = 30  # of each row, in the graph whose shortest paths replace some distances

# The step-across start is made if enough entries of the matrix equal the greatest dissimilarity.
SATURATED_RTOL = 1e-6
MIN_SATURATED_SHARE = 0.01
MIN_SATURATED_ENTRIES = 4  # two pairs, since one pair always has it


class Start(NamedTuple):
    points: Array
    is_rough: bool  # True if it is random or the user's, and so may be far from a minimum


class Initializer:
    """Makes the starts for the ``landmarks``, or with None for all rows.

    A ``warm_start``, which is a configuration of the landmarks, takes the place of ``init``.
    """

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        settings: Settings,
        landmarks: Array | None,
        warm_start: Array | None,
    ) -> None:
        index = ALL if landmarks is None else landmarks
        self._settings = settings
        self._rows = None if metric.is_precomputed else rows.take(index)
        # Non-metric stress has many local minima, so the classical start alone does not suffice.
        self._explores = (
            not settings.is_metric and settings.has_classical_init and warm_start is None
        )

        self._first_points = None  # set if the first start needs no matrix of distances
        if warm_start is not None:
            self._first_points = warm_start
        elif not isinstance(settings.init, str):
            self._first_points = _checked_init(settings.init, rows, settings.n_components)[index]
        else:
            check_option("init", settings.init, ("classical_mds", "random"))
            if settings.has_classical_init and metric.is_euclidean and self._rows is not None:
                # This classical start is PCA. It runs before the n x n matrix takes the memory.
                with trial():  # never accepted: its choices and warnings are not the fit's
                    pca = LinearEmbedding.fit(self._rows, settings.n_components)
                self._first_points = pca.coordinates

    @stage("starts")
    def starts(self, stress: Stress, unit: float) -> list[Start]:
        """List the starts, that of ``init`` first. Like the targets, they are in ``unit``."""
        settings = self._settings
        k = settings.n_components
        distances = _complete_distances(stress)  # which also checks that the known pairs connect

        starts = []
        if self._first_points is not None:
            is_rough = not settings.has_classical_init
            starts.append(Start(self._first_points / unit, is_rough=is_rough))
        elif settings.has_classical_init:
            starts.append(Start(_classical_scaling(distances, k), is_rough=False))
        n_random = self._n_init(distances.shape[0]) - len(starts)

        # These two variants of the classical start do not count towards n_init.
        if settings.has_classical_init:
            perturbed = self._with_empty_axes_perturbed(stress, starts[0].points)
            if perturbed is not None:
                starts.append(Start(perturbed, is_rough=False))
        if self._explores and settings.n_init != 1:
            step_across = _step_across_distances(stress.targets, distances)
            if step_across is not None:
                points = stress.rescaled(_classical_scaling(step_across, k))
                starts.append(Start(points, is_rough=False))

        if n_random:
            for points in self._gaussian_configurations(stress, n_random, settings.random_state):
                starts.append(Start(stress.rescaled(points), is_rough=True))
        return starts

    def _n_init(self, n_rows: int) -> int:
        """Return the setting ``n_init``, with "auto" resolved to a number."""
        if self._settings.n_init != "auto":
            return int(self._settings.n_init)
        if not self._explores:
            return 1
        affordable = MAX_AUTO_STARTS * MAX_AUTO_STARTS_ROWS**2 // n_rows**2
        return max(1, min(MAX_AUTO_STARTS, affordable))

    def _gaussian_configurations(self, stress: Stress, count: int, seed: Seed) -> list[Array]:
        """Draw ``count`` standard normal configurations, in which duplicate rows share a point.

        The draws follow the sorted distinct rows, so shuffling the input only shuffles the result.
        """
        if self._rows is None:
            index, inverse = unique_rows(
                DenseRows(stress.backend, stress.targets), is_pairwise=True
            )
        else:
            index, inverse = unique_rows(self._rows, is_pairwise=False)
        shape = (count, len(index), self._settings.n_components)
        draws = stress.backend.asarray(random_generator(seed).normal(size=shape))
        return [draw[inverse] for draw in draws]

    def _with_empty_axes_perturbed(self, stress: Stress, points: Array) -> Array | None:
        """Add noise on the axes where all points are zero, since the gradient is zero there too.

        The noise is about the size of the distances' root mean square error. Return None if no
        axis is empty, or if the points fit exactly.
        """
        is_empty = stress.ops.column_norms(points) == 0
        if not is_empty.any():
            return None
        value = float(stress(points)[0])
        if value <= EXACT_FIT * stress.total:
            return None

        deviation = math.sqrt(value / float(stress.row_weights.sum()))
        (noise,) = self._gaussian_configurations(stress, count=1, seed=None)
        return points + noise * stress.backend.asarray(deviation * is_empty)


def _checked_init(init: Array, rows: Rows, k: int) -> Array:
    """Return a copy of the user's start, which must be (n, k) and not a single point."""
    start = read_rows(init, rows.backend, "init")
    if start.shape != (len(rows), k):
        raise ValueError(f"init must have the shape {(len(rows), k)}, not {start.shape}.")
    if all_rows_equal(start):
        raise ValueError("init puts every row at the same point, from which none can move.")
    return start.copied()


def _classical_scaling(distances: Pairwise, k: int) -> Array:
    """Return the ``k`` axes of classical MDS, from the top eigenpairs of ``-H D^2 H / 2``."""
    gram = DoubleCentered(-0.5 * distances**2)
    gram.inner.store("float64")  # since a descent magnifies any rounding that differs by backend
    with trial():  # holds back the warning of empty axes, which the descent may fill
        return KernelEmbedding.from_top_eigenpairs(gram, k, 1.0).coordinates


def _complete_distances(stress: Stress) -> Pairwise:
    """Return the targets, with each pair of weight 0 filled in by a path through known pairs."""
    if isinstance(stress, PackedStress):
        return stress.distances
    backend = stress.backend
    xp = backend.xp
    n_rows = len(stress.targets)
    if stress.weights is None or int(backend.count(stress.weights != 0)) == n_rows * (n_rows - 1):
        return Table(DenseRows(backend, stress.targets), symmetric=True)

    matrix = xp.where(stress.weights > 0, stress.targets, math.inf)
    distances = Table(DenseRows(backend, matrix), symmetric=True, of_distances=True)
    for span, paths in _shortest_paths(distances, bridges=distances).panels():
        matrix[span] = xp.where(
            xp.isinf(matrix[span]), xp.astype(paths, matrix.dtype), matrix[span]
        )
    return distances  # a view of the matrix, which is now filled


def _step_across_distances(targets: Array, distances: Pairwise) -> Pairwise | None:
    """Return shortest paths that avoid the greatest dissimilarity, or None if few pairs have it.

    Sites with no species in common are all equally far apart, which bends a long gradient into a
    horseshoe. Paths through other sites straighten it (Williamson, 1978; De'ath, 1999).
    """
    backend = distances.backend
    ceiling = float(targets.max()) * (1 - SATURATED_RTOL)
    n_saturated = int(backend.count(targets >= ceiling))
    if n_saturated < max(MIN_SATURATED_SHARE * math.prod(distances.shape), MIN_SATURATED_ENTRIES):
        return None

    def drop_saturated(tile: Array) -> None:
        tile[...] = backend.xp.where(tile >= ceiling, math.inf, tile)

    return _shortest_paths(distances.map(drop_saturated), bridges=distances)


def _shortest_paths(edges: Pairwise, bridges: Pairwise) -> Pairwise:
    """Return the geodesics in the nearest-neighbour graph of the finite ``edges``.

    If that graph is disconnected, its components are joined by the shortest of the ``bridges``.
    """
    search = Search(min(PATH_NEIGHBORS, edges.shape[0] - 1))
    with recording():  # keeps this search out of the fit's route_
        graph, ties, _ = find_neighbors(edges, search)
        connected, _ = join_components(graph, bridges, directed=False, ties=cast(TieRule, ties))
    return find_geodesics(connected, edges.dtype)
