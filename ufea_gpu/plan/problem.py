"""The facts about a job from which its route is chosen."""

from enum import StrEnum
from typing import NamedTuple


class Task(StrEnum):
    """The computation that dominates a job."""

    LINEAR = "linear"  # principal axes: PCA, ICA, and the methods below where they equal PCA
    KERNEL = "kernel"  # top eigenpairs of an n x n matrix: kernel PCA, classical MDS
    GEODESICS = "geodesics"  # the same, of a neighbour graph's path lengths: Isomap
    GRAPH = "graph"  # bottom eigenpairs of a sparse matrix: LLE, Laplacian eigenmaps
    STRESS = "stress"  # a descent over all pairs: metric MDS
    ORDINAL_STRESS = "ordinal stress"  # the same, with isotonic regression: non-metric MDS
    NETWORK = "network"  # training by minibatches: the autoencoder
    PAIRS = "pairs"  # one visit to each pair of rows: knn_graph, kernel_matrix
    ONE_PASS = "one pass"  # one reading of a table: double_center
    MANY_PASSES = "many passes"  # an iteration on a given matrix: eigenpairs, shortest_paths


class Problem(NamedTuple):
    """A job, described by its sizes. `choose_route` says how it would run.

    Parameters
    ----------
    task : {"linear", "kernel", "geodesics", "graph", "stress", "ordinal stress", "network"}
        "linear" is PCA, ICA, Euclidean classical MDS, and linear or cosine kernel PCA. "kernel" is
        any other kernel PCA or classical MDS, and "geodesics" is Isomap. "graph" is LLE and
        Laplacian eigenmaps. The stresses are metric and non-metric MDS, and "network" is the
        autoencoder.
    n_rows, n_columns, n_components, n_neighbors : int
    dtype : {"float64", "float32"}
    metric : {"euclidean", "cosine", "manhattan", "precomputed", "other"}
    stored_per_row : int, optional
        How many values a typical row of a sparse table stores. None means dense.
    is_weighted : bool
        Whether the pairs of a stress have weights.
    n_training_rows : int
        For new rows, the number of training rows that they are compared with. 0 means a fit.
    """

    task: Task | str
    n_rows: int
    n_columns: int
    n_components: int = 2
    n_neighbors: int = 10
    dtype: str = "float64"
    metric: str = "euclidean"
    stored_per_row: int | None = None
    is_weighted: bool = False
    n_training_rows: int = 0

    @property
    def n_compared_rows(self) -> int:
        """How many rows each row is compared with."""
        return self.n_training_rows or self.n_rows

    @property
    def row_entries(self) -> int:
        """How many values a typical row stores."""
        return self.n_columns if self.stored_per_row is None else self.stored_per_row

    @property
    def is_sparse(self) -> bool:
        return self.stored_per_row is not None

    @property
    def is_stress(self) -> bool:
        return self.task in (Task.STRESS, Task.ORDINAL_STRESS)

    @property
    def has_product_form(self) -> bool:
        """Whether the distances follow from inner products, as ``|x|^2 - 2 x.y + |y|^2`` does."""
        return self.metric in ("euclidean", "cosine")

    @property
    def can_pack_stress(self) -> bool:
        """Whether a float32 lower triangle of the distances is all that the stress needs."""
        return self.task == Task.STRESS and not self.is_weighted and self.metric != "precomputed"
