"""Each public primitive on the CPU against its floor: ``pytest bench``."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytest
from scipy.sparse import csgraph

from ufea_gpu import primitives

from .datasets import mnist, swiss_roll

N = 6000


@pytest.fixture(scope="module")
def X() -> np.ndarray:
    return mnist(N, 0).X


@pytest.fixture(scope="module")
def kernel(X: np.ndarray) -> np.ndarray:
    return primitives.kernel_matrix(X, kernel="rbf", backend="numpy")


def test_knn_graph(against_floor: Any, X: np.ndarray) -> None:
    """The floor is half of all float32 products."""
    graph = against_floor(lambda: primitives.knn_graph(X, backend="numpy"), N * X.size, "float32")
    assert graph.data[0] == pytest.approx(np.linalg.norm(X[1:] - X[0], axis=1).min())


def test_kernel_matrix(against_floor: Any, X: np.ndarray) -> None:
    """The floor is half of all float64 products."""
    found = against_floor(
        lambda: primitives.kernel_matrix(X, kernel="rbf", backend="numpy"), N * X.size
    )
    assert found[0, 1] == pytest.approx(np.exp(-np.mean((X[0] - X[1]) ** 2)))


def test_shortest_paths(against_floor: Any) -> None:
    """The floor is writing the result to new memory, which reads it first."""
    graph = primitives.knn_graph(swiss_roll(N, 0).X)
    found = against_floor(
        lambda: primitives.shortest_paths(graph, backend="numpy"), n_bytes=16 * N**2
    )
    np.testing.assert_allclose(found[7], csgraph.dijkstra(graph, directed=False, indices=7))


def test_double_center(against_floor: Any, kernel: np.ndarray) -> None:
    """The floor is two reads and a write."""
    out = np.empty_like(kernel)
    against_floor(lambda: primitives.double_center(kernel, out=out), n_bytes=3 * kernel.nbytes)
    assert np.abs(out.mean(axis=0)).max() < 1e-12


def test_eigenpairs(against_floor: Any, kernel: np.ndarray) -> None:
    """The floor is one read to check the matrix, and ten of its lower triangle to solve."""
    found = against_floor(
        lambda: primitives.eigenpairs(kernel, 5, backend="numpy"), n_bytes=6 * kernel.nbytes
    )
    np.testing.assert_allclose(kernel @ found.vectors, found.vectors * found.values, atol=1e-6)
