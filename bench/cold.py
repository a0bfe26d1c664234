"""What a new process pays: ``python -m bench.cold``. Every figure is a whole process's time."""

from __future__ import annotations

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ufea_gpu

from .datasets import mnist

N_ROWS = 3000
# Ours, and scikit-learn's.
JOBS = {
    "pca": ("PCA(10)", "decomposition", "PCA(10)"),
    "classical-mds": ("ClassicalMDS()", "manifold", "ClassicalMDS()"),
    "mds": ("MDS()", "manifold", "MDS(init='classical_mds')"),
    "kernel-pca": ("KernelPCA(2, kernel='rbf')", "decomposition", "KernelPCA(2, kernel='rbf')"),
    "isomap": ("Isomap()", "manifold", "Isomap(n_neighbors=10)"),
    "lle": ("LocallyLinearEmbedding()", "manifold", "LocallyLinearEmbedding(n_neighbors=10)"),
    "laplacian": ("LaplacianEigenmaps()", "manifold", "SpectralEmbedding(n_neighbors=11)"),
    "ica": ("FastICA(10)", "decomposition", "FastICA(10, random_state=0)"),
}


def seconds(code: str, cache: Path, repeats: int = 5) -> float:
    """Take the median of some runs, or stop after one that is slow."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < 15:
        started = time.perf_counter()
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
        subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True, env=environment)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main(folder: Path) -> None:
    # pip compiles what it installs, scikit-learn included; a bare checkout may have no bytecode.
    compileall.compile_dir(Path(ufea_gpu.__file__).parent, quiet=1)
    data = mnist(N_ROWS, 0)
    np.save(folder / "X.npy", data.X)
    ours, theirs = (
        seconds(f"import {modules}", folder, 9)
        for modules in ("ufea_gpu", "sklearn.decomposition, sklearn.manifold")
    )
    print(f"import: {ours:.2f} s; scikit-learn's reducers {theirs:.2f} s\n")
    print(
        f"{data.name}, {N_ROWS:,} rows\n{'':<15}{'first ever':>12}{'cached':>9}{'scikit-learn':>14}"
    )
    run = f".fit_transform(numpy.load({str(folder / 'X.npy')!r}))"
    for name, (our_call, module, their_call) in JOBS.items():
        code, cache = f"import numpy, ufea_gpu; ufea_gpu.{our_call}{run}", folder / name
        first, later = seconds(code, cache, 1), seconds(code, cache)
        peer = seconds(f"import numpy, sklearn.{module}; sklearn.{module}.{their_call}{run}", cache)
        print(f"{name:<15}{first:12.2f}{later:9.2f}{peer:14.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
