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

    def _training_rows(self, rows: Rows, metric: Metric, landmarks: np.ndarray | None) -> Rows:
        """Narrow the rows, or a precomputed table both ways, to the landmarks if there are any."""
        self._keep_landmarks(landmarks)
        if landmarks is None:
            return rows
        if not metric.is_precomputed:
            return rows.take(landmarks)
        table = metric.among_some(rows, landmarks).matrix()
        return send_rows(table, rows.backend, allow_nan=True)

    def _keep_reference(self, rows: Rows, training: Rows, metric: Metric) -> None:
        kept = np.arange(len(rows)) if self.landmark_indices_ is None else self.landmark_indices_
        self._reference = metric.reference(rows, kept)
        # A precomputed table is as large as all else together, so it is shared, not copied.
        self._table = training.host() if metric.is_precomputed else self._reference.table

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
