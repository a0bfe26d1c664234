"""The labels: what kind they are, what predicts them, and how predictions are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import is_cupy_array, is_torch_array
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import r2_score

from ..backends import to_host
from ..data.parameters import check_option
from ..messages import named
from .predictors import PREDICTORS

CLASSIFICATION = "classification"
REGRESSION = "regression"
MOST_NUMBERED_CLASSES = 20
FEWEST_IN_CLASS = 3  # one to test on, one to choose the settings by, and one to train on


@dataclass
class Target:
    """Checked labels. ``positive`` is set if there are two classes."""

    values: np.ndarray
    task: str
    predictor: Any
    positive: Any = None

    @property
    def has_classes(self) -> bool:
        return self.task == CLASSIFICATION

    @property
    def score_name(self) -> str:
        return "accuracy" if self.has_classes else "r2"

    def score(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        true = self.values[rows]
        return float(np.mean(true == predicted) if self.has_classes else r2_score(true, predicted))

    def measures(self, rows: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        """Score the predictions for some rows in every way that the table shows."""
        true = self.values[rows]
        measures = {self.score_name: self.score(rows, predicted)}
        if not self.has_classes:
            errors = np.abs(true - predicted)
            return measures | {"rmse": np.sqrt(np.mean(errors**2)), "mae": errors.mean()}
        classes = np.unique(self.values) if self.positive is None else [self.positive]
        actual = true[:, None] == classes
        called = predicted[:, None] == classes
        hits = np.sum(actual & called, axis=0)
        alarms = np.sum(~actual & called, axis=0)
        misses = np.sum(actual & ~called, axis=0)
        rest = np.sum(~actual & ~called, axis=0)
        return measures | {
            "precision": _mean_share(hits, alarms),
            "sensitivity": _mean_share(hits, misses),
            "false_positive_rate": _mean_share(alarms, rest),
            "false_negative_rate": _mean_share(misses, hits),
            "false_discovery_rate": _mean_share(alarms, hits),
            "negative_predictive_value": _mean_share(rest, misses),
            "f1": _mean_share(2 * hits, alarms + misses),
        }

    def chance(self, train: np.ndarray, test: np.ndarray) -> float:
        """Score always answering the training rows' commonest class, or their mean."""
        known = pd.Series(self.values[train])
        return self.score(
            test, np.full(len(test), known.mode()[0] if self.has_classes else known.mean())
        )


def read_target(y: Any, n_rows: int, task: str, predictor: Any, positive: Any) -> Target:
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION))
    values = read_column(y, n_rows, "y")
    if task == "auto":
        task = _task_of(predictor) or _guess_task(y, values)
    if predictor is not None and (_task_of(predictor) or task) != task:
        raise ValueError(f"task is {task!r}, but the predictor is for {_task_of(predictor)}.")
    classes, counts = np.unique(values, return_counts=True)
    names = classes.tolist()
    if len(names) < 2:
        raise ValueError(f"Every label is {names[0]!r}, so there is nothing to predict.")
    if positive is not None and (task == REGRESSION or len(names) > 2 or positive not in names):
        found = f"are {names}" if len(names) == 2 else f"have {len(names)} values"
        raise ValueError(
            named("positive") + f" must be one of two classes, but the labels {found}."
        )
    if task == REGRESSION:
        if values.dtype.kind not in "biuf":
            raise ValueError(f"Regression needs numbers, but one label is {names[-1]!r}.")
        return Target(values.astype(np.float64), task, predictor)
    if counts.min() < FEWEST_IN_CLASS:
        raise ValueError(
            f"The class {names[counts.argmin()]!r} has only {counts.min()} of the rows, and each "
            f"class needs {FEWEST_IN_CLASS}. Drop it or merge it with another. If the labels are "
            "amounts, pass " + named("task", "regression") + "."
        )
    if values.dtype.kind == "f" and np.any(classes % 1):  # scikit-learn refuses these as classes
        raise ValueError("Classes must be whole numbers or text. Pass labels such as 0.5 as text.")
    if len(names) == 2 and positive is None:
        positive = names[int(counts[1] <= counts[0])]
    return Target(values, task, predictor, positive)


def read_column(column: Any, n_rows: int, name: str) -> np.ndarray:
    """Return one number or one text for each row, in an array that holds no Python objects."""
    if is_torch_array(column) or is_cupy_array(column):
        column = to_host(column)
    cells = np.asarray(column, dtype=None if isinstance(column, np.ndarray) else object)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one value for each of the {n_rows} rows of X, but its shape is "
            f"{cells.shape}."
        )
    series = pd.Series(cells.ravel()).infer_objects()
    if len(gaps := np.flatnonzero(series.isna() | series.isin([np.inf, -np.inf]))):
        raise ValueError(
            f"{name} is missing or infinite in {len(gaps)} of the rows, first in row {gaps[0]} "
            "(counted from 0). Drop those rows."
        )
    values = series.to_numpy()
    return values if values.dtype.kind in "biuf" else values.astype(str)


def check_same_order(X: Any, column: Any, name: str) -> None:
    """Rows are paired by position, which is surely wrong if pandas has them in two orders."""
    if not (isinstance(X, pd.DataFrame) and isinstance(column, pd.Series | pd.DataFrame)):
        return
    if not X.index.equals(column.index) and set(X.index) == set(column.index):
        raise ValueError(
            f"{name} has the rows of X in another order. Pass {name}.loc[X.index] to pair them by "
            f"name, or {name}.to_numpy() to pair them by position."
        )


def _task_of(predictor: Any) -> str | None:
    if predictor is None or (isinstance(predictor, str) and predictor in PREDICTORS):
        return CLASSIFICATION if predictor == "logistic" else None
    if isinstance(predictor, type) or not hasattr(predictor, "predict"):
        raise ValueError(
            "predictor must be an estimator such as SVC(), or one of "
            f"{', '.join(map(repr, PREDICTORS))}, not {predictor!r}."
        )
    if is_classifier(predictor):
        return CLASSIFICATION
    return REGRESSION if is_regressor(predictor) else None


def _guess_task(y: Any, values: np.ndarray) -> str:
    """Take numbers as classes if they are whole, and either few or all repeated often."""
    if values.dtype.kind not in "iuf" or isinstance(getattr(y, "dtype", 0), pd.CategoricalDtype):
        return CLASSIFICATION
    distinct, counts = np.unique(values, return_counts=True)
    are_codes = len(distinct) <= MOST_NUMBERED_CLASSES or counts.min() >= 5
    return CLASSIFICATION if are_codes and not np.any(distinct % 1) else REGRESSION


def _mean_share(part: np.ndarray, others: np.ndarray) -> float:
    """Average over the classes for which the share is defined."""
    totals = part + others
    return float(np.mean(part[totals > 0] / totals[totals > 0])) if totals.any() else np.nan
