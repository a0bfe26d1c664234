"""The only classes that a file can hold. A file gives a stored name, never an import."""

from __future__ import annotations

from pkgutil import resolve_name

# A stored name never changes, wherever its class moves. Each is imported when first met.
STORABLE = {
    "pca": "ufea_gpu.reducers:PCA",
    "classical-mds": "ufea_gpu.reducers:ClassicalMDS",
    "mds": "ufea_gpu.reducers:MDS",
    "kernel-pca": "ufea_gpu.reducers:KernelPCA",
    "isomap": "ufea_gpu.reducers:Isomap",
    "lle": "ufea_gpu.reducers:LocallyLinearEmbedding",
    "laplacian": "ufea_gpu.reducers:LaplacianEigenmaps",
    "ica": "ufea_gpu.reducers:FastICA",
    "autoencoder": "ufea_gpu.reducers:Autoencoder",
    "chi-square-selector": "ufea_gpu.text:ChiSquareSelector",
    "sentence-selector": "ufea_gpu.text:SentenceSelector",
    "term-synthesizer": "ufea_gpu.text:TermSynthesizer",
    "best-model": "ufea_gpu.comparison.model:BestModel",
    "preparation": "ufea_gpu.preparation:Preparation",
    "table-model": "ufea_gpu.tables.model:TableModel",
    # What the reducers hold
    "centering": "ufea_gpu.primitives.centered_rows:Centering",
    "coder": "ufea_gpu.reducers.autoencoder_layers:Coder",
    "cosine": "ufea_gpu.primitives.distances.geometric:Cosine",
    "euclidean": "ufea_gpu.primitives.distances.geometric:Euclidean",
    "gram-embedding": "ufea_gpu.primitives.embeddings:GramEmbedding",
    "head": "ufea_gpu.reducers.autoencoder_layers:Head",
    "heat-kernel": "ufea_gpu.primitives.affinities:HeatKernel",
    "kernel": "ufea_gpu.primitives.kernel_matrices:Kernel",
    "linear-embedding": "ufea_gpu.primitives.embeddings:LinearEmbedding",
    "manhattan": "ufea_gpu.primitives.distances.geometric:Manhattan",
    "metric": "ufea_gpu.primitives.distances:Metric",
    "monotone-map": "ufea_gpu.primitives.stress.monotone:MonotoneMap",
    "principal-axes": "ufea_gpu.primitives.principal_axes:PrincipalAxes",
    "principal-gaussian": "ufea_gpu.primitives.likelihood:PrincipalGaussian",
    "reference": "ufea_gpu.primitives.distances:Reference",
    "summary": "ufea_gpu.primitives.summary:Summary",
    # scikit-learn's, whose whole state is in their public attributes
    "count-vectorizer": "sklearn.feature_extraction.text:CountVectorizer",
    "pipeline": "sklearn.pipeline:Pipeline",
    "standard-scaler": "sklearn.preprocessing:StandardScaler",
    "tfidf-transformer": "sklearn.feature_extraction.text:TfidfTransformer",
}


def stored_name(cls: type) -> str | None:
    """Name a storable class. A subclass has code of its own, so it does not count."""
    for name, place in STORABLE.items():
        if place.endswith(f":{cls.__name__}") and resolve_name(place) is cls:
            return name
    return None


def stored_class(name: str) -> type:
    if name not in STORABLE:
        raise ValueError(f"it names the class {name!r}, which this version does not know")
    return resolve_name(STORABLE[name])
