"""The five building blocks of the reducers.

Plain arrays give arrays of the same library. The reducers pass the lazy types instead (``Rows``,
``Pairwise``, ``Graph``, ``Operator``), and get those back, on the backend.
"""

from .eigen import Eigenpairs, eigenpairs
from .neighbors import knn_graph
from .operators import double_center
from .pairwise import kernel_matrix
from .paths import shortest_paths

__all__ = ["double_center", "eigenpairs", "kernel_matrix", "knn_graph", "shortest_paths"]
__all__ += ["Eigenpairs"]
