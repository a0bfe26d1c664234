"""Telling a table's columns apart: features, the label, and those that are only carried along."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .identifiers import find_identifiers, has_leading_zeros
from .numbers import LOGICAL, QUANTITY, is_missing, matches, trim
from .table import Table, counted, listed, unique_names

STRAY_SHARE = 0.2  # a column with this share of numbers is numeric, and its words are mistakes
UNLIKE_SCALES = 100


@dataclass
class Dataset:
    table: Table
    features: list[int]
    set_aside: dict[int, str]  # each with the reason
    label: int | None = None

    @cached_property
    def X(self) -> np.ndarray:
        """The features, with NaN in the missing cells."""
        return np.take(self.table.numbers, self.features, axis=1)

    @property
    def _is_measured(self) -> np.ndarray:
        return ~np.isnan(self.X).all(axis=1)

    @property
    def feature_names(self) -> list[str]:
        return [self.table.names[j] for j in self.features]

    @property
    def label_name(self) -> str | None:
        return None if self.label is None else self.table.names[self.label]

    def categories(self, column: int) -> np.ndarray:
        """Return a column of labels or groups: as numbers if it holds only those, else as text."""
        numbers = self.table.numbers[:, column]
        is_code = has_leading_zeros(self.table, column) or (abs(numbers) >= 2**53).any()
        is_logical = matches(trim(self.table.text(column)), LOGICAL).any()
        if self.table.is_word[:, column].any() or is_code or is_logical:
            return self.words(column)
        return numbers.astype(np.int64) if (numbers == np.floor(numbers)).all() else numbers

    def words(self, column: int) -> np.ndarray:
        return trim(self.table.text(column)).to_numpy(zero_copy_only=False)

    def lacks(self, column: int) -> np.ndarray:
        """Return which cells of a column are empty, or say that they are."""
        return is_missing(trim(self.table.text(column)))

    def restricted_to(self, rows: np.ndarray) -> Dataset:
        whole = self.table
        table = replace(
            whole,
            numbers=whole.numbers[rows],
            is_word=whole.is_word[rows],
            text=lambda column: whole.text(column).take(rows),
            row_place=lambda row: whole.row_place(rows[row]),
        )
        return replace(self, table=table)

    def measured_rows(self) -> Dataset:
        """Leave out the rows with no feature at all, whose results would be those of medians."""
        if self._is_measured.all():
            return self
        if not self._is_measured.any():
            raise ValueError("No row holds a measurement.")
        places = [self.table.row_place(row) for row in np.flatnonzero(~self._is_measured).tolist()]
        rest = self.restricted_to(np.flatnonzero(self._is_measured))
        rest.table.notes = [*self.table.notes, f"No measurements in {listed(places, 3, str)}."]
        return rest

    def beside(self, results: dict[str, np.ndarray]) -> pd.DataFrame:
        """Return the other columns, as they were written, and the measured rows' results."""
        rows = np.flatnonzero(self._is_measured)
        # Nullable types, so that a gap does not turn the class 1 into 1.0.
        placed = [
            pd.Series(v if v.dtype.kind == "f" else pd.array(v), rows) for v in results.values()
        ]
        carried = {
            name: self.table.text(j).to_pandas()
            for j, name in enumerate(self.table.names)
            if (j in self.set_aside or j == self.label) and not self._is_padding(j)
        }
        names = unique_names([*carried, *results])
        columns = dict(zip(names, [*carried.values(), *placed], strict=True))
        return pd.DataFrame(columns, pd.RangeIndex(len(self.X)))

    def describe(self, are_gaps_filled: bool = True) -> list[str]:
        """Say what was read, a sentence a line."""
        lines = [f"{counted(len(self.X), 'row')}, {counted(len(self.features), 'feature')}."]
        if self.label is not None:
            lines.append(f"Label: {self.label_name!r}, {self._describe_label(self.label)}.")
        names, reasons = self.table.names, sorted(self.set_aside.items())
        if aside := [f"{names[j]!r} ({why})" for j, why in reasons if not self._is_padding(j)]:
            lines.append(f"Set aside: {listed(aside, 12, str)}.")
        if n_gaps := int(np.isnan(self.X).sum()):
            fate = "filled with the training rows' medians" if are_gaps_filled else "left missing"
            lines.append(f"{counted(n_gaps, 'missing cell')} {fate}.")
        if repeated := [name for name, n in Counter(self.table.header).items() if name and n > 1]:
            lines.append(f"Repeated names were numbered in order: {listed(repeated)}.")
        return lines + self.table.notes

    def warn_of_scales(self, is_scaled: bool) -> list[str]:
        """Point out features in unlike units, as the widest would drown the others."""
        ranges = np.fmax.reduce(self.X) - np.fmin.reduce(self.X)
        varying = ranges[ranges > 0]
        if (
            is_scaled
            or not len(varying)
            or varying.max() < UNLIKE_SCALES * np.quantile(varying, 0.25)
        ):
            return []
        widest = self.feature_names[np.nanargmax(ranges)]
        return [
            f"{widest!r} varies far more than other features. If units differ, use --standardize."
        ]

    def _describe_label(self, column: int) -> str:
        counts = pd.Series(self.categories(column)).value_counts(dropna=False)
        if len(counts) > 10:
            return f"with {len(counts):,} distinct values"
        return "with " + ", ".join(f"{n:,} of {value!r}" for value, n in counts.items())

    def _is_padding(self, column: int) -> bool:
        """Whether a column has no name and no cells, as a delimiter at each line's end leaves."""
        return not self.table.header[column] and bool(self.lacks(column).all())


def choose_columns(
    table: Table, label: str | None = None, ignore: Sequence[str] = (), use: Sequence[str] = ()
) -> Dataset:
    """Take as features the numeric columns, less the label, IDs and ``ignore``, plus ``use``."""
    label_column = table.label_column if label is None else table.find(label)
    n_numbers, n_words = (~np.isnan(table.numbers)).sum(axis=0), table.is_word.sum(axis=0)
    set_aside = dict.fromkeys(np.flatnonzero(n_numbers + n_words == 0).tolist(), "empty")
    for j in np.flatnonzero(n_words).tolist():
        if matches(trim(table.text(j)), QUANTITY).sum() < STRAY_SHARE * (n_numbers + n_words)[j]:
            set_aside[j] = "text"
    set_aside = find_identifiers(table) | set_aside
    if table.label_column is not None:
        set_aside[table.label_column] = "the file's own label"
    for column in use:
        set_aside.pop(table.find(column), None)
    set_aside |= {table.find(column): "as asked" for column in ignore}
    if label_column is not None:
        set_aside.pop(label_column, None)

    features = [j for j in range(len(table.names)) if j not in set_aside and j != label_column]
    if not features:
        raise ValueError(
            f"No column holds measurements: {table.describe_cell(0, 0)}. Check --delimiter and "
            "--encoding, or name a column with --use."
        )
    require_numbers(table, features, "Correct or empty it, or set the column aside with --ignore.")
    return Dataset(table, features, set_aside, label_column)


def require_numbers(table: Table, columns: list[int], way_out: str) -> None:
    is_word = table.is_word[:, columns]
    if n_words := int(is_word.sum()):
        row, column = divmod(int(is_word.argmax()), len(columns))
        others = f" ({counted(n_words - 1, 'more cell')} like it)" if n_words > 1 else ""
        cell = table.describe_cell(row, columns[column])
        raise ValueError(f"{cell}, which is not a number{others}. {way_out}")
