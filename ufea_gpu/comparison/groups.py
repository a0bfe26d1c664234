"""Which rows must stay on one side of every split: a subject's, and copies of each other."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from ..backends import HOST
from ..data.distinct import unique_rows
from ..data.inputs import rows_on
from .targets import FEWEST_IN_CLASS, Target

# Rows are equal by chance if they take few values, and the columns alone explain most matches.
FEWEST_ALIKE = 8
CHANCE_SHARE = 0.25
MANY_SUBJECTS = 10
GAP = 0.7390851332151607  # stands for NaN, so that equal gaps match


class Candidate(NamedTuple):
    """A column that is no feature, with a number for each of its values."""

    name: str
    codes: np.ndarray
    is_id: bool  # by its name or its place

    @classmethod
    def of(cls, name: Any, values: Any, is_missing: np.ndarray, is_id: bool) -> Self:
        """Each row that has no value is a subject of its own."""
        codes = np.where(is_missing, -1 - np.arange(len(values)), pd.factorize(values)[0])
        return cls(name, codes, is_id)


def index_levels(X: Any) -> list[Candidate]:
    """List the named levels of a DataFrame's index."""
    index = X.index if isinstance(X, pd.DataFrame) else pd.Index([])
    levels = (index.get_level_values(place) for place in range(index.nlevels))
    return [Candidate.of(v.name, v, v.isna(), True) for v in levels if v.name is not None]


def subjects_among(candidates: list[Candidate], target: Target) -> Candidate | None:
    """Find the column that says which rows come from one subject, if any repeats.

    One whose values each have one label comes first, and then one with many values, such as the
    patient before the visit. One that holds its groups whole, as patients do samples, replaces it.
    """
    ranked: list[tuple] = []
    n_labels = _count(target.values)
    for candidate in candidates:
        count = _count(candidate.codes)
        has_one_label = _count(candidate.codes, target.values) == count
        is_the_label = target.has_classes and has_one_label and count == n_labels
        fewest = FEWEST_IN_CLASS * n_labels if target.has_classes else MANY_SUBJECTS
        is_telling = candidate.is_id or (has_one_label and count >= fewest)
        if is_telling and not is_the_label and FEWEST_IN_CLASS <= count < len(target.values):
            ranked.append((not has_one_label, -count, len(ranked), candidate))
    chosen = None
    for *_, candidate in sorted(ranked):
        holds_it = chosen and _count(chosen.codes, candidate.codes) == _count(chosen.codes)
        if chosen is None or (holds_it and _count(candidate.codes) >= MANY_SUBJECTS):
            chosen = candidate
    return chosen


def _count(*columns: np.ndarray) -> int:
    """Count the distinct combinations of values."""
    return len(pd.MultiIndex.from_arrays(columns).unique())


def copies_of(table: Any) -> np.ndarray | None:
    """Number the rows so that copies share a number; None if there are no copies."""
    table = table.copy()
    np.nan_to_num(table.data if sparse.issparse(table) else table, copy=False, nan=GAP)
    with HOST.activate():
        index, inverse = unique_rows(rows_on(HOST, table))
    if len(index) == len(inverse):
        return None
    if FEWEST_ALIKE * len(index) <= len(inverse):
        counts = np.bincount(inverse)
        distinct = table[index]
        distinct = (
            distinct[:, np.unique(distinct.indices)].toarray()
            if sparse.issparse(table)
            else distinct
        )
        by_column = (np.bincount(pd.factorize(column)[0], counts) for column in distinct.T)
        if np.prod(list(map(_chance_of_match, by_column))) >= CHANCE_SHARE * _chance_of_match(
            counts
        ):
            return None
    return inverse


def _chance_of_match(counts: np.ndarray) -> float:
    return float(np.sum((counts / counts.sum()) ** 2))


def joined(groups: np.ndarray | None, copies: np.ndarray | None) -> np.ndarray | None:
    """Merge the groups that share copies of a row."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    first = pd.factorize(groups)[0]
    second = copies + len(first)
    size = 2 * len(first)
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return csgraph.connected_components(links, directed=False)[1][first]
