"""The numba search takes near sources together and far ones singly. The lengths are the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph

from tests.primitives.samples import in_chunks
from ufea_gpu.backends import HOST, Csr, spans
from ufea_gpu.backends.cpu import compiled
from ufea_gpu.backends.cpu.paths import WIDEST_GROUP
from ufea_gpu.primitives.graph import Graph

pytestmark = pytest.mark.parametrize("ops", ["numba-numpy"], indirect=True)

SIZE = 600
LENGTHS = {
    "even": lambda rng, n: np.ones(n),
    "uniform": lambda rng, n: rng.random(n),
    "some-zero": lambda rng, n: rng.random(n) * (rng.random(n) < 0.5),
    "all-zero": lambda rng, n: np.zeros(n),
    "wide-range": lambda rng, n: 10 ** rng.uniform(-20, 20, n),
    "some-infinite": lambda rng, n: np.where(rng.random(n) < 0.01, np.inf, rng.random(n)),
    "tiny": lambda rng, n: 1e-300 * rng.random(n),
}


def band(rng, lengths, steps, cut=None):
    """Link each vertex to those a few steps on, but never across the cut."""
    rows = np.repeat(np.arange(SIZE), len(steps))
    columns = rows + np.tile(steps, SIZE)
    kept = (columns >= 0) & (columns < SIZE) & ((rows < (cut or 0)) == (columns < (cut or 0)))
    return sparse.csr_array((lengths(rng, kept.sum()), (rows[kept], columns[kept])), (SIZE, SIZE))


def assert_as_dijkstra(ops, graph, sources, n_targets=SIZE):
    found = ops.shortest_paths(Csr.of(ops.backend, graph), np.array(sources), n_targets)
    assert_array_equal(found, csgraph.dijkstra(graph, indices=sources)[:, :n_targets], strict=True)


@pytest.mark.parametrize("cut", [None, 250], ids=["whole", "two-pieces"])
@pytest.mark.parametrize("steps", [(1, 2, 3), (-3, -1, 1, 2)], ids=["one-way", "both-ways"])
@pytest.mark.parametrize("name", LENGTHS)
def test_near_and_far_apart_sources(ops, rng, name, steps, cut):
    graph = band(rng, LENGTHS[name], steps, cut)
    hops = csgraph.dijkstra(graph, indices=0, unweighted=True)
    assert hops[np.isfinite(hops)].max() > 2 * WIDEST_GROUP
    for sources in ([0], range(17), [SIZE - 1, 0, 300, SIZE - 1], rng.integers(SIZE, size=47)):
        assert_as_dijkstra(ops, graph, list(sources))


@pytest.mark.parametrize("n_targets", [1, 128, 129, SIZE - 1])
def test_fewer_targets_on_several_threads(ops, rng, monkeypatch, n_targets):
    monkeypatch.setattr(compiled, "in_parallel", in_chunks(3))
    graph = band(rng, LENGTHS["uniform"], (-2, -1, 1, 2))
    assert_as_dijkstra(ops, graph, rng.permutation(SIZE)[:81], n_targets)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("height", [16, 100, SIZE])
@pytest.mark.parametrize("name", LENGTHS)
def test_panels_that_build_on_later_ones(ops, rng, name, height, is_shuffled):
    one_way = band(rng, LENGTHS[name], (1, 2, 5), cut=250).tocoo()
    numbers = rng.permutation(SIZE) if is_shuffled else np.arange(SIZE)
    edges = numbers[one_way.row], numbers[one_way.col], one_way.data
    graph = Graph.from_entries(HOST, tuple(edges), (SIZE, SIZE)).symmetrized()
    expected, panels = csgraph.dijkstra(graph.to_scipy()), list(spans(SIZE, height))
    for span, found in zip(panels, ops.lower_paths(graph, panels, "float64"), strict=True):
        assert_allclose(found, expected[span, : span.stop], rtol=1e-13, strict=True)
