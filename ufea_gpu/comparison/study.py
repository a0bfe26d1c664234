"""The jobs of a comparison. Each is independent of the others, so it can run anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone

from .. import metrics
from ..backends import select_backend
from ..preparation import Preparation
from ..reducers import Reducer
from .fitting import Fold, Log, as_array
from .methods import Method, Setting
from .model import BestModel
from .predictors import fitted_predictor, margins
from .targets import Target

QUALITY_NEIGHBORS = 5
QUALITY = ("trustworthiness", "continuity", "neighbor_recall", "stress", "residual_variance")

Logs: TypeAlias = dict[str, Log]


@dataclass
class Study:
    """The rows that are compared on, and all that a job needs to know."""

    X: Any
    target: Target | None
    methods: dict[str, Method]
    preparation: Preparation  # unfitted
    metric: Any
    backend: str
    device: Any

    def restricted_to(self, rows: np.ndarray) -> Study:
        target = self.target and replace(self.target, values=self.target.values[rows])
        return replace(self, X=self.X[rows], target=target)

    def affordable_jobs(self, n_jobs: int | None, n_rows: int) -> int | None:
        """Limit the processes to what a GPU has memory for, as each opens a context of its own."""
        if (wanted := effective_n_jobs(n_jobs)) == 1:
            return n_jobs
        shape = n_rows, self.X.shape[1]
        reducers = [method.estimator for method in self.methods.values()]
        problems = [reducer._problem(shape) for reducer in reducers if isinstance(reducer, Reducer)]
        # In time, each process would start the GPU for any job that a running one speeds up.
        select = partial(select_backend, self.backend, self.device, counts_start=False)
        backends = [select(), *(select(problem=problem) for problem in problems)]
        most = min(backend.budget.most_processes for backend in backends)
        return n_jobs if wanted <= most else int(most)

    def predict(
        self, train: np.ndarray, held_out: np.ndarray, settings: dict[str, list[Setting]]
    ) -> tuple[dict[tuple[str, Setting], np.ndarray], Logs]:
        """Fit every step on the training rows, and predict the held-out rows' labels."""
        fold = self._fold(train, held_out)
        predictions = {}
        logs = {name: Log() for name in settings}
        for name, log in logs.items():
            reductions = list(dict.fromkeys(setting.of_reducer for setting in settings[name]))
            for reduction, fitted, placed in fold.embed(self.methods[name], reductions, log):
                for setting in (s for s in settings[name] if s.of_reducer == reduction):
                    with log.watch():
                        predictor = self._predictor(setting, fitted, fold.labels)
                        predictions[name, setting] = np.ravel(predictor.predict(placed))
        return predictions, logs

    def try_out(
        self, name: str, setting: Setting, train: np.ndarray, held_out: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray] | None, Logs]:
        """Give each held-out row's margin and whether its class is right, or else its error."""
        assert self.target is not None
        fold = self._fold(train, held_out)
        true = self.target.values[held_out]
        found = None
        for _, fitted, placed in fold.embed(self.methods[name], [setting.of_reducer], Log()):
            with Log().watch():
                predictor = self._predictor(setting, fitted, fold.labels)
                predicted = np.ravel(predictor.predict(placed))
                if self.target.has_classes:
                    found = margins(predictor, placed), predicted == true
                else:
                    found = predicted, predicted - true
        return found, {}

    def _predictor(self, setting: Setting, coordinates: Any, labels: Any) -> Any:
        assert self.target is not None
        chosen = setting.predictor or self.target.predictor
        return fitted_predictor(chosen, self.target.has_classes, coordinates, labels)

    def trust(self, name: str) -> tuple[dict[Setting, np.ndarray], Logs]:
        """Find each row's trustworthiness under each of a method's settings."""
        fold = self._fold()
        method = self.methods[name]
        log = Log()
        scores = {}
        for setting, fitted, _ in fold.embed(method, method.grid, log):
            with log.watch():
                scores[setting] = metrics.trustworthiness_by_row(
                    fold.train, fitted, self._n_neighbors, self.metric, self.backend, self.device
                )
        return scores, {name: log}

    def describe(
        self, name: str, setting: Setting, everything: Any
    ) -> tuple[tuple[dict[str, Any], np.ndarray | None], Logs]:
        """Score the chosen setting's quality, and place ``everything`` in two dimensions."""
        log = Log()
        facts = {}
        picture = None
        with log.watch():
            model = self.fit(name, setting)
            rows = model.preparation.transform(self.X)
            facts = self._quality(rows, model.coordinates)
            facts["n_components"] = model.coordinates.shape[1]
            facts["backend"] = getattr(model.reducer, "backend_", None)
            facts["n_neighbors"] = getattr(model.reducer, "n_neighbors_", setting.n_neighbors)
            if (setting.n_components or 0) > 2 or (setting.n_components == 1 < rows.shape[1]):
                with Log().watch():  # failing that, the chosen fit's first axes will do
                    model = self.fit(name, setting._replace(n_components=2))
            is_sample = everything.shape[0] > rows.shape[0]
            picture = (model.transform(everything) if is_sample else model.coordinates)[:, :2]
            picture = np.pad(picture, [(0, 0), (0, 2 - picture.shape[1])])
        return (facts, picture), {name: log}

    def fit(self, name: str, setting: Setting) -> BestModel:
        """Fit one setting on all the rows."""
        labels = None if self.target is None else self.target.values
        preparation = clone(self.preparation)
        rows = preparation.fit_transform(self.X)
        reducer = self.methods[name].build(setting, rows)
        coordinates = as_array(reducer.fit_transform(rows, labels))
        return BestModel(preparation, reducer, coordinates)

    @property
    def _n_neighbors(self) -> int:
        return min(QUALITY_NEIGHBORS, (self.X.shape[0] - 1) // 2)

    def _quality(self, rows: Any, coordinates: np.ndarray) -> dict[str, Any]:
        where = {"metric": self.metric, "backend": self.backend, "device": self.device}
        local = where | {"n_neighbors": self._n_neighbors}
        return {
            name: getattr(metrics, name)(rows, coordinates, **options)
            for name, options in zip(QUALITY, [local] * 3 + [where] * 2, strict=True)
        }

    def _fold(self, train: Any = slice(None), held_out: np.ndarray | None = None) -> Fold:
        preparation = clone(self.preparation)
        fitted = preparation.fit_transform(self.X[train])
        labels = None if self.target is None else self.target.values[train]
        placed = None if held_out is None else preparation.transform(self.X[held_out])
        return Fold(fitted, labels, placed, self.backend, self.device)
