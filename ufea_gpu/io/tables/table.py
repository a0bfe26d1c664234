"""A table in memory, the same whatever file it came from."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from .numbers import parse_numbers


@dataclass(frozen=True)
class ReadingOptions:
    """What the user says about a file. ``None`` leaves the choice to the reader."""

    transpose: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    expected_names: frozenset[str] = frozenset()  # a row that holds one of these is the header


@dataclass
class Table:
    """Every cell as a number where it is one, and as it was written."""

    header: list[str]  # as written; empty for a column with no name
    numbers: np.ndarray  # NaN where a cell is missing or a word
    is_word: np.ndarray
    text: Callable[[int], pa.Array]  # a column's cells
    row_place: Callable[[int], str]  # where the user finds a row
    id_columns: list[int] = field(default_factory=list)  # those that the file marks as such
    label_column: int | None = None
    is_array: bool = False  # an array holds only features, so no column is taken for an ID
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.numbers.size:
            raise ValueError("The table has no rows of data.")
        self.names = unique_names(name or f"column_{j}" for j, name in enumerate(self.header))

    @property
    def has_names(self) -> bool:
        given = {*self.id_columns, self.label_column}
        return any(name for j, name in enumerate(self.header) if j not in given)

    def describe_cell(self, row: int, column: int) -> str:
        cell = self.text(column)[row].as_py()
        return f"{self.row_place(row)}, {self.names[column]!r} holds {cell[:60]!r}"

    def find(self, column: str) -> int:
        """Return the position of a column given by name or, failing that, by position."""
        if (count := self.header.count(column)) > 1:
            raise ValueError(f"{count} columns are named {column!r}. Give a position, from 0.")
        if column in self.names:
            return self.names.index(column)
        width = len(self.names)
        if column.removeprefix("-").isdecimal() and -width <= int(column) < width:
            return int(column) % width
        close = get_close_matches(column, self.names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(self.names)}."
        raise ValueError(
            f"There is no column {column!r}. {hint} Positions run from 0 to {width - 1}."
        )


def table_from_frame(frame: pd.DataFrame, decimal: str | None = None) -> Table:
    """Numeric columns are taken as they are, and the others are read as a file's cells would be."""
    n_rows = len(frame)
    is_unnamed = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    header = ["" if is_unnamed else str(name).strip() for name in frame.columns]

    def text(column: int) -> pa.Array:
        cells = frame.iloc[:, column].astype("string").fillna("")
        return pa.array(cells.to_numpy(object), pa.large_string())

    is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    numbers = np.empty(frame.shape)
    numbers[:, is_numeric] = frame.iloc[:, is_numeric].to_numpy(float, na_value=np.nan)
    numbers[:, ~is_numeric] = np.nan
    is_word = np.isinf(numbers)
    numbers[is_word] = np.nan
    if others := np.flatnonzero(~is_numeric).tolist():
        values, words = parse_numbers(
            pa.concat_arrays([text(j) for j in others]),
            decimal,
            lambda i: f"row {i % n_rows + 1}, {header[others[i // n_rows]]!r}",
        )
        numbers[:, others] = values.reshape(len(others), n_rows).T
        is_word[:, others] = words.reshape(len(others), n_rows).T
    return Table(header, numbers, is_word, text, lambda row: f"row {row + 1}")


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats as pandas does, so that a DataFrame of the same file matches.

    >>> unique_names(["a", "a", "a.1", "b"])
    ['a', 'a.2', 'a.1', 'b']
    """
    names = list(names)
    taken, repeats, unique = set(names), Counter[str](), []
    for name in names:
        candidate = name
        while repeats[name] and candidate in taken:
            candidate = f"{name}.{repeats[name]}"
            repeats[name] += candidate in taken
        repeats[name] += 1
        taken.add(candidate)
        unique.append(candidate)
    return unique


def listed(items: Iterable[object], most: int = 6, show: Callable[[object], str] = repr) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
