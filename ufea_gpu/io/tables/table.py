"""A table in memory, the same whatever file it came from."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from .numbers import parse_numbers, trim


@dataclass(frozen=True)
class ReadingOptions:
    """What the user says about a file. ``None`` leaves the choice to the reader."""

    transpose: bool | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    expected_names: frozenset[str] = frozenset()  # a row that holds one of these is the header
    skip_rows: int = 0
    skip_footer: int | None = None
    ignore: tuple[str, ...] = ()  # when transposing, these two may name the file's columns too
    use: tuple[str, ...] = ()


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
    annotations: list[int] = field(default_factory=list)  # columns that only describe the rows
    matrix: Any = None  # sparse features, whose columns follow those of ``numbers``
    parts: dict[str, list[int]] = field(default_factory=dict)  # of a name for several, or none
    is_transposed: bool = False

    def __post_init__(self) -> None:
        if not (len(self.numbers) and self.header):
            raise ValueError("The table has no rows of data.")
        self.names = unique_names(name or f"column_{j}" for j, name in enumerate(self.header))

    @property
    def has_names(self) -> bool:
        given = {*self.id_columns, *self.annotations, self.label_column}
        return any(name for j, name in enumerate(self.header) if j not in given)

    def values(self, columns: list[int]) -> Any:
        """Give those columns' numbers, which are sparse if the table's are."""
        if self.matrix is None:
            return np.take(self.numbers, columns, axis=1)
        dense = sparse.csr_array(self.numbers.astype(self.matrix.dtype))
        return sparse.hstack([dense, self.matrix], format="csr")[:, columns]

    def restricted_to(self, rows: np.ndarray) -> "Table":
        return replace(
            self,
            numbers=self.numbers[rows],
            is_word=self.is_word[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
            text=lambda column: self.text(column).take(rows),
            row_place=lambda row: self.row_place(rows[row]),
        )

    def words(self, column: int) -> np.ndarray:
        return trim(self.text(column)).to_numpy(zero_copy_only=False)

    def find_all(self, names: Iterable[str]) -> list[int]:
        """Find columns as ``find`` does, but let a name stand for all that bear it."""
        found = []
        for name in names:
            bearers = [j for j, title in enumerate(self.header) if name and title == name]
            found += self.parts[name] if name in self.parts else bearers or [self.find(name)]
        return found

    def describe_cell(self, row: int, column: int) -> str:
        cell = self.text(column)[row].as_py()
        return f"{self.row_place(row)}, {self.names[column]!r} holds {cell[:60]!r}"

    def find(self, column: str) -> int:
        """Return the position of a column given by name or, failing that, by position."""
        if (count := self.header.count(column)) > 1:
            raise ValueError(f"{count} columns are named {column!r}. Give a position, from 0.")
        if column in self.names:
            return self.names.index(column)
        if column in self.parts:
            what = "holds lists" if self.parts[column] else "is a column of a transposed file"
            raise ValueError(f"{column!r} {what}, so it does not give each sample one value.")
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


def with_annotations(table: Table, extra: Table) -> Table:
    """Add columns that describe the rows: after those that there are, but before sparse ones."""
    start = table.numbers.shape[1]
    count = len(extra.header)

    def text(column: int) -> pa.Array:
        if start <= column < start + count:
            return extra.text(column - start)
        return table.text(column - count * (column >= start))

    return replace(
        table,
        header=[*table.header[:start], *extra.header, *table.header[start:]],
        numbers=np.hstack([table.numbers, extra.numbers]),
        is_word=np.hstack([table.is_word, extra.is_word]),
        text=text,
        annotations=[*table.annotations, *range(start, start + count)],
    )


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats as pandas does, so that a DataFrame of the same file matches.

    >>> unique_names(["a", "a", "a.1", "b"])
    ['a', 'a.2', 'a.1', 'b']
    """
    names = list(names)
    taken = set(names)
    repeats = Counter[str]()
    unique = []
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
