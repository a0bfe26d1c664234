"""The winner of a comparison, ready for new rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..preparation import Preparation
from .fitting import as_array
from .targets import new_predictor

# Kept outside the models, whose state must stay plain enough to save without pickle.
_FITTED_SVMS: WeakKeyDictionary[BestModel, Any] = WeakKeyDictionary()


@dataclass(eq=False)
class BestModel:
    """A fitted preparation and reducer, and with labels a predictor on their coordinates.

    Attributes
    ----------
    preparation : Preparation
    reducer : transformer
    coordinates : ndarray
        Those of the rows that the model was fitted on.
    labels : ndarray or None
    task : "classification", "regression" or None
    predictor : estimator or None
        The user's own, fitted. None stands for the default SVM, which is fitted from
        ``coordinates`` and ``labels`` when it is first needed.
    """

    preparation: Preparation
    reducer: Any
    coordinates: np.ndarray = field(repr=False)
    labels: np.ndarray | None = field(default=None, repr=False)
    task: str | None = None
    predictor: Any = None

    def transform(self, X: Any) -> np.ndarray:
        """Prepare rows as the training rows were, and return their coordinates."""
        return as_array(self.reducer.transform(self.preparation.transform(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the rows' labels."""
        if self.task is None:
            raise ValueError("This model cannot predict: it was chosen without labels.")
        if self.predictor is not None:
            return self.predictor.predict(self.transform(X))
        if self not in _FITTED_SVMS:
            _FITTED_SVMS[self] = new_predictor(self.task, None).fit(self.coordinates, self.labels)
        return _FITTED_SVMS[self].predict(self.transform(X))
