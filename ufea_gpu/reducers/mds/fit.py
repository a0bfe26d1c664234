"""What MDS leaves behind, and how that places rows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...backends import Array, ops_for, spans, to_host
from ...data import Rows
from ...data.distinct import sort_keys
from ...primitives.eigen.orientation import axis_signs
from ...primitives.pairwise.sparse_tables import filled_queries
from ...progress import stage
from ..dissimilarities import Dissimilarities
from ..state import Fit
from .ordinal import MonotoneMap
from .placement import OutOfSampleMap


class MdsFit(Fit, kind="mds-fit"):
    dissimilarities: Dissimilarities
    landmarks: Array | None
    points: Array  # the configuration of the training rows or the landmarks, in the unit
    unit: float
    is_sammon: bool
    monotone: MonotoneMap | None
    stress: float
    n_iter: int
    embedding: Array = None

    @property
    def n_components(self) -> int:
        return self.points.shape[1]

    def oriented(self, rows: Rows) -> MdsFit:
        """Place any rows that are no landmarks, centre all, and settle the axes' signs.

        Non-metric axes are first turned to their principal directions.
        """
        embedding = self.points * self.unit
        if self.landmarks is not None:
            with stage("other rows"):
                embedding = self.transform_all(rows)
        backend = rows.backend
        center = backend.column_means(embedding)
        points = self.points - center / self.unit
        embedding = embedding - center
        if self.monotone is not None:
            scatter = to_host((embedding / self.unit).T @ (embedding / self.unit))
            rotation = backend.asarray(np.linalg.eigh(-scatter)[1])
            points = points @ rotation
            embedding = embedding @ rotation
        signs = axis_signs(backend, embedding, partial(sort_keys, rows))
        return replace(self, points=points * signs, embedding=embedding * signs)

    @cached_property
    def out_of_sample_map(self) -> OutOfSampleMap:
        return OutOfSampleMap(
            self.points, self.is_sammon, self.monotone, self.dissimilarities.metric
        )

    def transform(self, rows: Rows) -> Array:
        if self.dissimilarities.metric.is_precomputed:
            rows = filled_queries(rows, self.embedding)
        backend = rows.backend
        distances = self.dissimilarities.to_rows(rows) / self.unit
        placed = backend.empty((len(rows), self.n_components))
        work = math.prod(distances.shape) * self.n_components
        ops = ops_for(backend, "stress", max(distances.shape), work)
        # Each step of a descent has a fixed cost, which tall tiles share out.
        width = max(distances.shape[1], self.n_components**2)
        for span in spans(len(rows), max(16, backend.budget.tile_entries // width)):
            placed[span] = self.out_of_sample_map.place(
                ops, distances.whole_rows(span), rows.take(span)
            )
        return placed * self.unit

    def for_file(self) -> MdsFit:
        return replace(self, dissimilarities=self.dissimilarities.for_file())
