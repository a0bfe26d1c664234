"""CSV, TSV and whitespace-separated text."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from .grid import find_grid
from .layout import table_from_grid
from .numbers import NUMBER, matches, trim
from .table import ReadingOptions, Table

WHITESPACE = " "
DELIMITERS = ["\t", ";", "|", ",", WHITESPACE]  # the earlier wins a tie
RUN_OF_NUMBERS = rf"{NUMBER}(?:[\s;|,]+{NUMBER})+"  # what the wrong delimiter leaves in a cell
LINES_EXAMINED = 120


def read_delimited(path: Path, options: ReadingOptions) -> Table:
    try:
        with path.open(encoding=options.encoding, newline="") as file:
            head = list(islice(file, LINES_EXAMINED))
            delimiter = options.delimiter or _choose_delimiter(head)
            grid = find_grid(_split(chain(head, file), delimiter), "line")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file cannot be read as {options.encoding.removesuffix('-sig')} text ({error}). "
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    # Semicolons come from countries where 1.234 is over a thousand.
    return table_from_grid(grid, options, doubt_points=delimiter == ";")


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[list[str]]:
    if delimiter == WHITESPACE:
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    n_rows = 0
    try:
        for row in _reader(lines, delimiter, strict=True):
            n_rows += 1
            yield row
    except csv.Error as error:
        raise ValueError(
            f"line {n_rows + 1} cannot be split into cells ({error}). Check its quotation marks."
        ) from error


def _choose_delimiter(lines: list[str]) -> str:
    """Choose the one that cuts out the most numbers. Spaces also occur in text, so come last."""
    beginnings = [line[:2000] for line in lines]
    scores, clean = {}, []
    for delimiter in DELIMITERS:
        rows = [next(_reader([line], delimiter, strict=False), []) for line in beginnings]
        rows = [row for row in rows if len(row) > 1]
        cells = trim(pa.array(chain.from_iterable(rows), pa.string()))
        is_number = matches(cells, NUMBER)
        n_runs = (matches(cells, RUN_OF_NUMBERS) & ~is_number).sum()
        scores[delimiter] = is_number.sum() - n_runs
        is_common = 2 * len(rows) > sum(1 for line in beginnings if line.strip())
        if delimiter != WHITESPACE and is_common and is_number.any() and not n_runs:
            clean.append(delimiter)
    return max(clean or DELIMITERS, key=scores.__getitem__)
