"""The building blocks that the reducers share. Arrays in, arrays of the same library out."""

from .centering import double_center
from .eigen import Eigenpairs, eigenpairs
from .kernel_matrices import kernel_matrix
from .neighbors import knn_graph
from .paths import shortest_paths

__all__ = [
    "Eigenpairs",
    "double_center",
    "eigenpairs",
    "kernel_matrix",
    "knn_graph",
    "shortest_paths",
]
