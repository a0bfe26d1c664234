"""What classical MDS and MDS share: a metric on all pairs of the training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backends import HOST
from ..primitives.distances import Distances, Metric
from ..primitives.inputs import send_rows
from ..primitives.parameters import check_count
from ..primitives.rows import Rows
from .base import Reducer
from .on_request import OnRequestMixin


class DistanceReducer(OnRequestMixin, Reducer):
    metric: Any
    metric_params: dict | None

    def _settle_metric(self, rows: Rows) -> Metric:
        why = f"X has {len(rows)} rows"
        self.n_components_ = check_count("n_components", self.n_components, 1, len(rows), why)
        return Metric(self.metric, self.metric_params, rows)

    def _keep_training_rows(self, rows: Rows, metric: Metric, landmarks: np.ndarray | None) -> Rows:
        """Keep the rows that others are measured against, and return them or their own table."""
        self._keep_landmarks(landmarks)
        kept = np.arange(len(rows)) if landmarks is None else landmarks
        self._reference = metric.reference(rows, kept)
        if landmarks is not None and metric.is_precomputed:
            table = metric.among(rows).subset(landmarks).matrix()
            rows = send_rows(table, rows.backend, allow_nan=True)
        elif landmarks is not None:
            rows = rows.take(landmarks)
        # A precomputed table is as large as all else together, so it is shared, not copied.
        self._table = rows.host() if metric.is_precomputed else self._reference.table
        return rows

    def _training_distances(self) -> Distances:
        check_is_fitted(self)
        return self._reference.metric.among(send_rows(self._table, HOST, allow_nan=True))

    @property
    def dissimilarity_matrix_(self) -> np.ndarray:
        """The distances of the training rows, or of the landmarks, computed on request."""
        distances = self._training_distances()
        size = distances.shape[0]
        HOST.require_memory(
            8 * size**2, f"A table of {size:,} x {size:,} distances", "Use fewer rows."
        )
        return distances.matrix()
