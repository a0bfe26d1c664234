"""Table 4 and the pictures of the 2025 preprint that compares MDS, Isomap and LLE.

Run ``python -m bench.papers.classical_methods --picture grid.png``.
"""

from __future__ import annotations

import argparse
import warnings
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, make_swiss_roll
from sklearn.manifold import TSNE

import ufea_gpu as ufea
from ufea_gpu.plot import side_by_side

from . import data

ERRORS = ("stress_", "reconstruction_error_", "reconstruction_error")


def cases() -> dict[str, tuple[data.Labelled, int, int]]:
    """List each data set with its neighbours for Isomap and for LLE, which the paper omits."""
    return {
        "Swiss roll": (make_swiss_roll(1000, random_state=42), 10, 12),
        "Iris": (load_iris(return_X_y=True), 30, 50),
        "Auto MPG": (data.auto_mpg(), 50, 100),
        "MNIST": (data.mnist(1000), 10, 12),
    }


def methods(X: Any, for_isomap: int, for_lle: int) -> dict[str, Any]:
    def lle(method: str) -> Any:
        return ufea.LocallyLinearEmbedding(n_neighbors=for_lle, method=method)

    return {
        "Classical MDS": ufea.ClassicalMDS(),
        "Metric MDS": ufea.MDS(),
        "Non-metric MDS": ufea.MDS(metric_mds=False),
        "Sammon": ufea.MDS(weights="sammon"),
        "Kernel PCA": ufea.KernelPCA(2, kernel="rbf", gamma=1 / X.var(axis=0).sum()),
        "Isomap": ufea.Isomap(n_neighbors=for_isomap),
        "Standard LLE": lle("standard"),
        "Hessian LLE": lle("hessian"),
        "Modified LLE": lle("modified"),
        "LTSA": lle("ltsa"),
        "Laplacian": ufea.LaplacianEigenmaps(n_neighbors=for_isomap),
        "t-SNE": TSNE(random_state=0),
    }


def own_error(model: Any) -> float | None:
    """Read what the method itself minimises. These cannot be compared between methods."""
    error = next((getattr(model, name) for name in ERRORS if hasattr(model, name)), None)
    return error() if callable(error) else error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="write the grid of embeddings to this file")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ufea.SplitGraphWarning)  # one species of iris stands apart
    figure, rows = Figure(figsize=(11, 14), layout="constrained"), []
    sets = cases()
    for part, name in zip(figure.subfigures(len(sets), squeeze=False).flat, sets, strict=True):
        (X, y), *neighbors = sets[name]
        models = methods(X, *neighbors)
        embeddings = {method: model.fit_transform(X) for method, model in models.items()}
        for method, Y in embeddings.items():
            rows.append(
                (name, method, own_error(models[method]), ufea.metrics.trustworthiness(X, Y))
            )
        part.suptitle(name, fontweight="bold")
        side_by_side(embeddings, y, part.subplots(2, 6))

    table = pd.DataFrame(rows, columns=["data", "method", "error", "trustworthiness"])
    for column in ("error", "trustworthiness"):
        wide = table.pivot_table(column, "method", "data", sort=False)
        print(f"\n{column}", wide.to_string(float_format="{:.3g}".format), sep="\n")
    if options.picture:
        figure.savefig(options.picture, dpi=80)


if __name__ == "__main__":
    main()
