"""What classical MDS and MDS share: a metric on all pairs of the training rows."""

import zlib
from collections.abc import Sized
from dataclasses import field, replace
from typing import Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backends import HOST, Array, to_host
from ..data import Record, Rows
from ..data.inputs import rows_on, send_rows
from ..data.parameters import check_count
from ..primitives.pairwise import Metric, Pairwise, ReferenceRows, Table
from .landmark_reducer import LandmarkReducer
from .state import Fitted


class Dissimilarities(Record, kind="dissimilarities"):
    """A metric, and the training rows or landmarks that it was applied to."""

    metric: Metric
    reference: ReferenceRows
    # A precomputed table is as large as all else together, so it is shared, and kept off a GPU.
    table: Rows | None = field(default=None, metadata={"host": True})
    checksum: int | None = None  # of a shared table, which its owner may edit

    @classmethod
    def of(cls, rows: Rows, metric: Metric, landmarks: Array | None) -> Self:
        reference = ReferenceRows.of(rows, landmarks, metric.is_precomputed)
        if not metric.is_precomputed:
            return cls(metric, reference)
        if landmarks is None:
            shared = rows_on(HOST, rows.host())
            return cls(metric, reference, shared, _checksum(shared))
        table = Table(rows, symmetric=True, of_distances=True).take(landmarks, landmarks).dense()
        return cls(metric, reference, rows_on(HOST, to_host(table)))

    def to_rows(self, rows: Rows) -> Pairwise:
        """Measure new rows against the training rows."""
        return self.reference.distances(self.metric, rows)

    def among_training_rows(self) -> Pairwise:
        """Measure the training rows again, on the host."""
        if (rows := self.reference.rows if self.table is None else self.table) is None:
            raise AttributeError(
                "This model holds no training rows. They are left out for Dask, and from the file "
                "of a Euclidean model or of one whose table was edited after the fit."
            )
        if self._is_edited:
            raise ValueError(
                "The table of distances was edited after the fit, and this is computed from it. "
                "Fit again, and edit a copy."
            )
        return self.metric.among(send_rows(rows.host(), HOST, allow_nan=True))

    def for_file(self) -> Self:
        """Leave out a table that is no longer the one that was fitted."""
        return replace(self, table=None, checksum=None) if self._is_edited else self

    @property
    def _is_edited(self) -> bool:
        return self.checksum is not None and self.checksum != _checksum(cast(Rows, self.table))


def _checksum(table: Rows) -> int:
    """Hash the sums of each row's bits, which takes no longer than reading them."""

    def row_sums(span: slice) -> np.ndarray:
        values = table.host(span)
        bits = values.view(f"u{values.itemsize}")
        return bits.sum(axis=1, dtype=bits.dtype)

    return zlib.crc32(np.concatenate(HOST.map_rows(row_sums, *table.shape)).tobytes())


class DistanceReducer(LandmarkReducer):
    """A reducer whose record has ``dissimilarities`` and an ``embedding``."""

    n_components: int
    embedding_ = Fitted[np.ndarray]("embedding", like_input=True)

    def _checked_components(self, rows: Sized) -> int:
        why = f"the table has {len(rows)} rows"
        return check_count("n_components", self.n_components, 1, len(rows), why)

    @property
    def dissimilarity_matrix_(self) -> np.ndarray:
        """The distances of the training rows, or of the landmarks, computed on request."""
        check_is_fitted(self)
        with self._state.backend.activate():
            distances = self._state.fit.dissimilarities.among_training_rows()
        size = distances.shape[0]
        purpose = f"A table of {size:,} x {size:,} distances"
        HOST.require_memory(8 * size**2, purpose, "Use fewer rows.")
        return distances.dense()
