"""Shortest paths by rounds of relaxation, in a table with a row for each vertex; and components.

A warp carries many sources. They share its work where they lie close together.
"""

from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from ...plan import costs
from ..base import Array, dtype_name, spans, to_host
from ..csr import Csr
from .kernel_ops import KernelOps, or_portable
from .launch import C_TYPES, PACK_BYTES, THREADS, WARP, c_type, round_up, threads_to_loop

RUN = 4  # the vertices of a warp, as in relax.cu
KERNELS = ("start_paths", "seed_paths", "relax", "transpose")


class Settled(NamedTuple):
    """Row panels of the paths among all vertices, which are known from vertex ``n_open`` on."""

    addresses: Array
    stops: Array
    n_open: int
    first_source: int


class PathSearch:
    """The searches of one graph. Each adds the lengths in the type of its result."""

    def __init__(self, ops: KernelOps, graph: Csr) -> None:
        self._ops = ops
        self._backend = ops.backend
        self._graph = graph

    def is_sound(self, dtype: str) -> bool:
        return self._ops.are_sound(*(f"{name}<{C_TYPES[dtype]}>" for name in KERNELS))

    def from_links(self, links: Csr, n_targets: int, dtype: str) -> Array:
        """Measure from sources that each lead into the graph by their row of float64 links."""
        backend = self._backend
        n_sources = links.shape[0]
        lengths = backend.empty((n_sources, n_targets), dtype)
        group = WARP * PACK_BYTES // np.dtype(dtype).itemsize
        affordable = max(1, backend.budget.tile_entries // self._graph.shape[0])
        for span in spans(n_sources, affordable // group * group or affordable):
            self._search(links, span, None, lengths[span])
        return lengths

    def lower_panels(self, panels: list[slice], dtype: str) -> list[Array]:
        """Go from the last panel to the first. By symmetry, each need search no later vertex.

        With the hubs last, what is left of the graph soon falls apart.
        """
        backend = self._backend
        found = [backend.empty((span.stop - span.start, span.stop), dtype) for span in panels]
        addresses = self._ops.address_table(found)
        stops = backend.asarray(np.array([span.stop for span in panels], np.int64))
        size = self._graph.shape[0]
        links = _links_of(self._graph, backend.arange(0, size))
        for span, panel in zip(panels[::-1], found[::-1], strict=True):
            self._search(links, span, Settled(addresses, stops, span.stop, span.start), panel)
        return found

    def _search(self, links: Csr, sources: slice, settled: Settled | None, result: Array) -> None:
        """Write the paths from some sources to the first vertices, a row for each source."""
        backend = self._backend
        launch = self._ops.launch
        graph = self._graph
        dtype = dtype_name(result)
        T = c_type(result)
        n_sources, n_targets = result.shape
        n_vertices = graph.shape[0]
        n_open = settled.n_open if settled else n_vertices
        each = PACK_BYTES // result.dtype.itemsize  # sources to a thread
        width = round_up(n_sources, each)
        n_groups = ceil(width / (WARP * each))
        table = backend.empty((n_vertices, width), dtype)
        changed = backend.empty((n_groups, n_vertices), "int32")
        due = backend.empty((n_groups, n_vertices), "int32")
        last_busy = backend.empty(n_groups, "int32")
        state = n_open, n_vertices, width, changed, due, last_busy, table

        known = (None, None, 0, 0)
        if settled:
            known = settled.addresses, settled.stops, len(settled.stops), settled.first_source
        launch(f"start_paths<{T}>", WARP * n_groups * n_vertices, *known, n_sources, *state)
        seeds = links.indptr[sources.start :], links.indices, links.data, n_sources
        launch(f"seed_paths<{T}>", WARP * n_sources, *seeds, n_vertices, width, changed, table)

        incoming = graph.T.astype(dtype)
        edges = incoming.indptr, incoming.indices, incoming.data, graph.indptr, graph.indices
        for number in count(1):
            launch(
                f"relax<{T}>", WARP * ceil(n_open / RUN), *edges, *state, number, layers=n_groups
            )
            if number % costs.GPU_STEPS_PER_WAIT == 0 and to_host(last_busy).max() < number:
                break

        n_tiles = ceil(n_targets / WARP) * ceil(n_sources / WARP)
        launch(f"transpose<{T}>", THREADS * n_tiles, table, n_targets, n_sources, width, result)


def _links_of(graph: Csr, sources: Array) -> Csr:
    """Link each source to its own vertex, at no distance."""
    backend = graph.backend
    indptr = backend.arange(0, len(sources) + 1)
    lengths = backend.full(len(sources), 0.0)
    return Csr(backend, indptr, sources, lengths, (len(sources), graph.shape[0]))


class CudaPathOps(KernelOps):
    @or_portable
    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        return PathSearch(self, graph).from_links(_links_of(graph, sources), n_targets, dtype)

    @or_portable
    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        return PathSearch(self, graph).lower_panels(panels, dtype)

    def path_search(self, graph: Csr) -> PathSearch | None:
        search = PathSearch(self, graph)
        return search if all(map(search.is_sound, C_TYPES)) else None

    @or_portable
    def kd_order(self, coordinates: Array, depth: int) -> Array:
        backend = self.backend
        coordinates = backend.contiguous(coordinates)
        n_axes, n_points = coordinates.shape
        order: Array = None
        within: Array = None
        for level in range(depth + 1):  # the last only applies the sort of the one before
            cell_size = n_points >> level
            keys = backend.empty((2**level, cell_size))
            last_order = order
            order = backend.empty(n_points, "int64")
            n_threads = threads_to_loop(cell_size, 512)
            args = coordinates, n_axes, n_points, cell_size, last_order, within, order, keys
            self.launch("cell_keys", n_threads * len(keys), *args, block=n_threads)
            if level < depth:
                within = backend.contiguous(backend.xp.argsort(keys, axis=1, stable=True))
        return order

    @or_portable
    def count_components(self, graph: Csr) -> int:
        n_vertices = graph.shape[0]
        parents = self.backend.arange(0, n_vertices)
        n_joins = self.backend.full(1, 0, "int32")
        args = graph.indptr, graph.indices, n_vertices, graph.nnz, parents, n_joins
        self.launch("union_find", graph.nnz, *args)
        return n_vertices - int(n_joins[0])
