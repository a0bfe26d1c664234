"""Eight unsupervised reducers on shared CPU and CUDA primitives."""

from . import primitives
from .backends import BackendUnavailableError
from .primitives.embeddings import EmptyAxesWarning
from .reducers import (
    MDS,
    PCA,
    REDUCERS,
    Autoencoder,
    ClassicalMDS,
    FastICA,
    Isomap,
    KernelPCA,
    LaplacianEigenmaps,
    LocallyLinearEmbedding,
)
from .reducers.graph_base import SplitGraphWarning

__version__ = "0.1.0"

__all__ = [
    "MDS",
    "PCA",
    "REDUCERS",
    "Autoencoder",
    "BackendUnavailableError",
    "ClassicalMDS",
    "EmptyAxesWarning",
    "FastICA",
    "Isomap",
    "KernelPCA",
    "LaplacianEigenmaps",
    "LocallyLinearEmbedding",
    "SplitGraphWarning",
    "primitives",
]
