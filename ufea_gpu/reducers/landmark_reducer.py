"""The base of the reducers that take ``n_landmarks``."""

import numpy as np

from ..data import Rows, SparseRows
from ..plan import Task
from .approximations.landmarks import Landmarks, Wanted
from .base import Reducer
from .state import Fitted


class LandmarkReducer(Reducer):
    """A reducer that may fit on landmarks. A sample of a Dask array counts as landmarks too."""

    n_landmarks: int | str | None
    _keeps_training_rows = True
    _landmarks = Fitted[np.ndarray | None]("landmarks")

    def _planned_landmarks(
        self, task: Task, rows: Rows, wanted: Wanted, n_distinct: int | None = None
    ) -> Landmarks:
        """Turn ``n_landmarks`` into the counts to try, for ``wanted`` components.

        A graph method passes ``n_distinct``, since it fits only the distinct rows.
        """
        problem = self._problem(rows.shape)._replace(
            task=task,
            n_rows=n_distinct or len(rows),
            n_components=wanted if isinstance(wanted, int) else 1,
            dtype=rows.dtype,
            stored_per_row=rows.row_entries if isinstance(rows, SparseRows) else None,
            is_weighted=getattr(self, "weights", None) is not None,
        )
        return Landmarks.planned(self.n_landmarks, problem, rows)

    @Fitted
    def landmark_indices_(self) -> np.ndarray | None:
        if self.sample_indices_ is None:
            return self._landmarks
        if self._landmarks is None:
            return self.sample_indices_
        return self.sample_indices_[self._landmarks]

    @Fitted
    def n_landmarks_(self) -> int | None:
        return None if self.landmark_indices_ is None else len(self.landmark_indices_)
