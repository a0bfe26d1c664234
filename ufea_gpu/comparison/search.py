"""Choosing each method's setting and scoring it, with the jobs spread by joblib."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm import tqdm

from .calibration import Calibration
from .fitting import Log
from .methods import Setting
from .splits import Split
from .study import Logs, Study


class Outcome(NamedTuple):
    """A method's result."""

    measures: pd.DataFrame  # a row for each split; without labels, for each row of X
    curve: pd.Series  # the mean score of each setting, by its place in the grid
    setting: Setting  # the best of those


Report = Callable[[str, Outcome | None], None]  # takes a method's name, as its trials end


@dataclass
class Runner:
    """Runs stages of jobs, and gathers their logs by method."""

    n_jobs: int | None
    shows_bars: bool | None  # None: if standard error is a terminal
    logs: Logs = field(default_factory=lambda: defaultdict(Log))

    def bar(self, stage: str, total: int, jobs: Any = None) -> tqdm:
        is_off = None if self.shows_bars is None else not self.shows_bars
        return tqdm(jobs, stage, total, leave=False, disable=is_off)

    def run(
        self,
        stage: str,
        job: Callable[..., tuple[Any, Logs]],
        inputs: list[tuple],
        on_result: Callable[[int, Any], None] | None = None,
    ) -> list:
        """Give the jobs' results in order. ``on_result`` gets each as it comes, with its place."""
        streams = get_active_backend()[0].supports_return_generator
        parallel = Parallel(self.n_jobs, return_as="generator" if streams else "list")
        results: list = []
        with warnings.catch_warnings():  # jobs in threads can leave each other's filters behind
            done = parallel(delayed(job)(*arguments) for arguments in inputs)
            for result, logs in self.bar(stage, len(inputs), done):
                if on_result:
                    on_result(len(results), result)
                results.append(result)
                for name, log in logs.items():
                    self.logs[name].add(log)
        return results


def search_with_labels(
    study: Study, splits: list[Split], runner: Runner, report: Report | None
) -> dict[str, Outcome]:
    """Try all methods on each prepared fold; or to report on each, one method after another."""
    if report is None:
        return _cross_validate(study, splits, runner)
    outcomes: dict[str, Outcome] = {}
    for name, method in study.methods.items():
        alone = replace(study, methods={name: method})
        outcomes |= _cross_validate(alone, splits, runner)
        report(name, outcomes.get(name))
    return outcomes


def _cross_validate(study: Study, splits: list[Split], runner: Runner) -> dict[str, Outcome]:
    """Cross-validate, choosing each split's settings on its training rows alone."""
    assert study.target is not None
    inner = _inner_scores(study, splits, runner)
    choices = [
        {
            name: [study.methods[name].grid[place]]
            for name, scores in inner.items()
            if (place := _best(scores[number])) is not None
        }
        for number in range(len(splits))
    ]
    inputs = [(s.train, s.test, chosen) for s, chosen in zip(splits, choices, strict=True)]
    measures = defaultdict(list)
    for split, found in zip(splits, runner.run("Testing", study.predict, inputs), strict=True):
        for (name, _), predicted in found.items():
            measures[name].append(study.target.measures(split.test, predicted))

    outcomes = {}
    for name, rows in measures.items():
        curve = inner[name].mean(axis=0)
        if len(rows) == len(splits) and (place := _best(curve)) is not None:
            setting = study.methods[name].grid[place]
            outcomes[name] = Outcome(pd.DataFrame(rows), pd.Series(curve), setting)
    return outcomes


def calibrate(
    study: Study, name: str, setting: Setting, splits: list[Split], runner: Runner
) -> Calibration | None:
    """Test one setting on splits in turn, until each row has been held out about once."""
    assert study.target is not None
    count = np.searchsorted(np.cumsum([len(split.test) for split in splits]), study.X.shape[0]) + 1
    inputs = [(name, setting, split.train, split.test) for split in splits[:count]]
    if not (found := list(filter(None, runner.run("Calibrating", study.try_out, inputs)))):
        return None
    margins, outcomes = map(np.concatenate, zip(*found, strict=True))
    if study.target.has_classes:
        return Calibration.of_classes(margins, outcomes)
    return Calibration.of_amounts(outcomes)


def search_without_labels(
    study: Study, runner: Runner, report: Report | None
) -> dict[str, Outcome]:
    """Give each method its most trustworthy setting."""
    names = list(study.methods)
    outcomes = {}

    def choose_setting(number: int, scores: dict[Setting, np.ndarray]) -> None:
        name = names[number]
        grid = study.methods[name].grid
        curve = np.array([np.mean(scores.get(setting, np.nan)) for setting in grid])
        if (place := _best(curve)) is not None:
            measures = pd.DataFrame({"trustworthiness": scores[grid[place]]})
            outcomes[name] = Outcome(measures, pd.Series(curve), grid[place])
        if report:
            report(name, outcomes.get(name))

    runner.run("Choosing settings", study.trust, [(name,) for name in names], choose_setting)
    return outcomes


def _inner_scores(study: Study, splits: list[Split], runner: Runner) -> dict[str, np.ndarray]:
    """Score each method by split and setting; NaN if a fit failed. Equal fits are made once."""
    assert study.target is not None
    uses = defaultdict(list)
    for number, split in enumerate(splits):
        for train, validation in split.inner:
            uses[train.tobytes()].append((number, train, validation))
    grids = {name: method.grid for name, method in study.methods.items()}
    inputs = [
        (users[0][1], np.unique(np.concatenate([rows for *_, rows in users])), grids)
        for users in uses.values()
    ]
    found = runner.run("Choosing settings", study.predict, inputs)

    scores = {name: np.zeros((len(splits), len(grid))) for name, grid in grids.items()}
    for users, (_, held_out, _), predictions in zip(uses.values(), inputs, found, strict=True):
        for number, _, validation in users:
            own = np.searchsorted(held_out, validation)
            for name, grid in grids.items():
                scores[name][number] += [
                    study.target.score(validation, predictions[name, setting][own])
                    if (name, setting) in predictions
                    else np.nan
                    for setting in grid
                ]
    counts = np.array([[len(split.inner)] for split in splits])
    return {name: totals / counts for name, totals in scores.items()}


def _best(scores: np.ndarray) -> int | None:
    """Find the highest score; of those equal to rounding, the first, which is the simplest."""
    return None if np.isnan(scores).all() else int(np.nanargmax(scores.round(12)))
