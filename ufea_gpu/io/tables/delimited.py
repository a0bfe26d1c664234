"""CSV, TSV and whitespace-separated text, which may be gzipped."""

import csv
import gzip
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from .dialects import Rows, dialect_of
from .grid import find_grid, whole_grid
from .layout import table_from_grid
from .numbers import NUMBER, matches, trim
from .table import ReadingOptions, Table

WHITESPACE = " "
DELIMITERS = ["\t", ";", "|", ",", WHITESPACE]  # the earlier wins a tie
LINES_EXAMINED = 120


@contextmanager
def opened(path: Path, options: ReadingOptions) -> Iterator[IO[str]]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=options.encoding, newline="") as file:
            yield file
    except (UnicodeError, LookupError) as error:
        if isinstance(error, IndexError | KeyError):
            raise
        raise ValueError(
            f"The file cannot be read as {options.encoding.removesuffix('-sig')} text ({error}). "
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error


def read_text(path: Path, options: ReadingOptions) -> Table:
    with opened(path, options) as file:
        lines = chain(("" for _ in islice(file, options.skip_rows)), file)
        head = list(islice(lines, options.skip_rows + LINES_EXAMINED))
        if head and head[0].startswith("%%MatrixMarket"):
            raise ValueError("This is a Matrix Market file. Give it a name that ends in .mtx.")
        if dialect := dialect_of(head):
            return _table_of_dialect(dialect(chain(head, lines)), options)
        delimiter = options.delimiter or _choose_delimiter(head)
        grid = find_grid(_split(chain(head, lines), delimiter), "line", options)
    return table_from_grid(grid, options, delimiter)


def _table_of_dialect(rows: Rows, options: ReadingOptions) -> Table:
    count = rows.n_annotations or 0
    is_transposed = options.transpose
    if rows.n_annotations is not None and is_transposed is None:
        is_transposed = True
    if count and not is_transposed:
        first = next(place for place, row in enumerate(rows.cells) if row) + 1
        rows.cells[first : first + count] = [[]] * count
        count = 0
    known = replace(options, header=rows.has_header, transpose=is_transposed, decimal=".")
    table = table_from_grid(whole_grid(rows.cells), known)
    label = len(table.header) - 1 if rows.has_label_last and not is_transposed else None
    parts = {name: list[int]() for name in rows.left_out} | table.parts
    return replace(table, annotations=list(range(1, count + 1)), label_column=label, parts=parts)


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
    scores = {}
    clean = {}
    for delimiter in DELIMITERS:
        rows = [next(_reader([line], delimiter, strict=False), []) for line in beginnings]
        rows = [row for row in rows if len(row) > 1]
        cells = trim(pa.array(chain.from_iterable(rows), pa.string()))
        is_number = matches(cells, NUMBER)
        # The wrong delimiter leaves runs of numbers in a cell. Between tabs, those may be lists.
        gap = r"\s+" if delimiter == "\t" else r"[\s;|,]+"
        n_runs = (matches(cells, f"{NUMBER}(?:{gap}{NUMBER})+") & ~is_number).sum()
        is_common = 2 * len(rows) > sum(1 for line in beginnings if line.strip())
        scores[delimiter] = is_number.sum() - n_runs, is_common
        if delimiter != WHITESPACE and is_common and is_number.any() and not n_runs:
            is_regular = Counter(map(len, rows)).most_common(1)[0][1] > 0.8 * len(rows)
            clean[delimiter] = is_regular, scores[delimiter]
    return max(clean, key=clean.__getitem__) if clean else max(scores, key=scores.__getitem__)
