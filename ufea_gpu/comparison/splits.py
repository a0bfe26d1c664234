"""Which rows train, which choose the settings, and which test."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.model_selection import check_cv as as_splitter

from ..data.parameters import check_count
from .groups import joined
from .targets import FEWEST_IN_CLASS, Target

FOLDS = 5
FEW_ROWS = 500  # up to here, the folds are drawn three times; beyond, twice


class Split(NamedTuple):
    """Row numbers. ``inner`` lists the (train, validation) pairs that choose the settings."""

    train: np.ndarray
    test: np.ndarray
    inner: list[tuple[np.ndarray, np.ndarray]]

    def within(self, sample: np.ndarray) -> Split:
        """Number the rows by their places in a sorted sample."""
        place = sample.searchsorted
        inner = [(place(train), place(validation)) for train, validation in self.inner]
        return Split(place(self.train), place(self.test), inner)


def sample_rows(
    n_rows: int, max_rows: int | None, target: Target | None, rng: np.random.Generator
) -> np.ndarray:
    """Draw about ``max_rows`` rows, with the classes in proportion and none of them lost."""
    if max_rows is None or n_rows <= check_count("max_rows", max_rows, 10, why="or None"):
        return np.arange(n_rows)
    strata = target.values if target and target.has_classes else np.zeros(n_rows)
    members = [rng.permutation(np.flatnonzero(strata == name)) for name in np.unique(strata)]
    kept = [rows[: max(FOLDS, round(len(rows) * max_rows / n_rows))] for rows in members]
    return np.sort(np.concatenate(kept))


def make_splits(
    cv: Any,
    rows: np.ndarray,
    target: Target,
    groups: np.ndarray | None,
    copies: np.ndarray | None,
    rng: np.random.Generator,
) -> list[Split]:
    """Split some of the rows, and split each training set again. Groups and copies stay whole."""
    given = groups
    groups = joined(groups, copies)

    def deal(among: np.ndarray, n_folds: int) -> list[np.ndarray]:
        return _folds(among, n_folds, target, groups, int(rng.integers(2**31)))

    def nest(train: np.ndarray, test: np.ndarray, inner: list[np.ndarray] | None) -> Split:
        inner = inner or deal(train, _most_folds(train, target, groups, FOLDS - 1))
        return Split(train, test, [(np.setdiff1d(train, fold), fold) for fold in inner])

    splits = []
    if cv is None or isinstance(cv, Integral):
        wanted = FOLDS if cv is None else check_count("cv", cv, 2)
        n_folds = _most_folds(rows, target, groups, wanted)
        for _ in range(3 if len(rows) <= FEW_ROWS else 2):
            folds = deal(rows, n_folds)
            for test in folds:
                # With the other folds as inner folds, each inner fit serves two splits.
                others = [fold for fold in folds if fold is not test]
                inner = others if 2 <= len(others) < FOLDS else None
                splits.append(nest(np.setdiff1d(rows, test), test, inner))
    else:
        for train, test in _users_splits(cv, rows, target, given):
            unseen = train if copies is None else train[~np.isin(copies[train], copies[test])]
            splits.append(nest(unseen, test, None))
    _check_usable(splits, target)
    return splits


def _users_splits(
    cv: Any, rows: np.ndarray, target: Target, groups: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    numbers = np.arange(len(target.values))
    pairs = []
    for parts in as_splitter(cv).split(numbers[:, None], target.values, groups):
        train, test = (np.intersect1d(numbers[part], rows) for part in parts)
        owners = numbers if groups is None else groups
        if len(shared := np.intersect1d(owners[train], owners[test])):
            raise ValueError(
                f"cv puts {'row' if groups is None else 'group'} {shared[0]} on both sides of a "
                "split, which would inflate the scores. Pass splits that keep them apart"
                + ("." if groups is None else ", as GroupKFold does.")
            )
        if len(train) and len(test):
            pairs.append((train, test))
    if not pairs:
        raise ValueError("cv gives no split with both training rows and test rows.")
    return pairs


def _most_folds(rows: np.ndarray, target: Target, groups: np.ndarray | None, wanted: int) -> int:
    """Lower the number of folds until each can hold every class, and a group of its own."""
    most = min(wanted, len(rows) // 2)
    if target.has_classes:
        counts = np.unique(target.values[rows], return_counts=True)[1]
        most = min(most, max(counts.min(), 2))
    if groups is not None:
        most = min(most, len(np.unique(groups[rows])))
    if most < 2:
        raise ValueError(
            "There are too few rows or groups to train, choose the settings and test on separate "
            f"ones. Cross-validation needs at least {FEWEST_IN_CLASS} groups and a dozen rows. "
            "Copies of a row count as one group."
        )
    return int(most)


def _folds(
    rows: np.ndarray, n_folds: int, target: Target, groups: np.ndarray | None, seed: int
) -> list[np.ndarray]:
    labels = target.values[rows]
    stratify = target.has_classes and np.unique(labels, return_counts=True)[1].min() >= n_folds
    plain, grouped = (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
    splitter = (plain if groups is None else grouped)(n_folds, shuffle=True, random_state=seed)
    pairs = splitter.split(rows, labels, None if groups is None else groups[rows])
    return [rows[test] for _, test in pairs if len(test)]


def _check_usable(splits: list[Split], target: Target) -> None:
    for split in splits:
        for train, test in [(split.train, split.test), *split.inner]:
            if target.has_classes and len(np.unique(target.values[train])) < 2:
                raise ValueError(
                    "A split leaves only one class to train on. Each class needs rows in at "
                    f"least {FEWEST_IN_CLASS} groups or folds."
                )
            if not target.has_classes and len(test) < 2:
                raise ValueError("R² needs at least 2 rows in each fold. Use fewer, larger folds.")
