"""Text formats that describe their own layout. Each is turned into the rows of a plain table."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Rows(NamedTuple):
    cells: list[list[str]]  # for each line of the file; empty for one that is no part of the table
    has_header: bool = True
    n_annotations: int | None = None  # if features are in rows, the rows that describe the samples
    has_label_last: bool = False
    left_out: tuple[str, ...] = ()  # the names of columns


def dialect_of(head: list[str]) -> Callable[[Iterable[str]], Rows] | None:
    """Recognise a format by its first lines."""
    lines = [line.strip() for line in head if line.strip()] or [""]
    if lines[0].lstrip('"').startswith(("!Series_", "!Sample_", "!series_matrix")):
        return _geo_series_matrix
    if lines[0] in ("#1.2", "#1.3"):
        return _gct
    if any(line.lower().startswith("@problemname") for line in lines):
        return _time_series
    is_counted = len(lines) > 2 and lines[0].isdecimal() and len(lines[2].split()) > 1
    return _phylip if is_counted and len(lines[1].split()) in (1, 2, int(lines[0]) + 1) else None


def _tab_separated(lines: Iterable[str]) -> list[list[str]]:
    """Split at every tab, as these formats do not escape their quotation marks."""
    rows = (line.rstrip("\r\n").split("\t") if line.strip() else [] for line in lines)
    return [[cell.strip('"') for cell in row] for row in rows]


def _geo_series_matrix(lines: Iterable[str]) -> Rows:
    cells = _tab_separated(lines)
    about = dict[str, list[str]]()
    for name, *values in filter(None, cells):
        if name in ("!Sample_title", "!Sample_source_name_ch1"):
            about[name.removeprefix("!Sample_")] = values
        elif name.startswith("!Sample_characteristics"):
            for sample, (key, _, value) in enumerate(cell.partition(":") for cell in values):
                if key:  # samples need not list their characteristics in one order
                    row = about.setdefault(key if value else "characteristics", [""] * len(values))
                    row[sample] = value.strip() or key
    table = [place for place, row in enumerate(cells) if row and not row[0].startswith("!")]
    if len(table) < 2:
        raise ValueError("This series matrix has no values. They are in the supplementary files.")
    described = [["", *cells[table[0]][1:]], *([name, *values] for name, values in about.items())]
    skipped: list[list[str]] = [[]] * (table[1] - len(described))
    return Rows([*skipped, *described, *cells[table[1] : table[-1] + 1]], True, len(about))


def _gct(lines: Iterable[str]) -> Rows:
    _, sizes, header, *body = filter(None, _tab_separated(lines))
    counts = [int(size) for size in sizes if size.strip()]
    n_genes, n_samples, n_descriptions, n_annotations = [*counts, 1, 0][:4]
    start = 1 + n_descriptions
    if (len(body), len(header)) != (n_annotations + n_genes, start + n_samples):
        raise ValueError(
            f"line 2 announces {n_genes:,} rows and {n_samples:,} samples, but there are "
            f"{len(body) - n_annotations:,} and {len(header) - start:,}."
        )
    cells = [[], [], ["", *header[start:]], *([row[0], *row[start:]] for row in body)]
    return Rows(cells, True, n_annotations, left_out=tuple(header[1:start]))


def _time_series(lines: Iterable[str]) -> Rows:
    """Read the ``.ts`` files of the UCR and UEA archives. A case's channels go side by side."""
    lines = [line.strip() for line in lines]
    tags = {" ".join(line.lower().split()[:2]) for line in lines if line.startswith("@")}
    if "@timestamps true" in tags:
        raise ValueError("Series with time stamps are not read. Resample them to equal steps.")
    cells = [[] if line[:1] in "@#%" else re.split("[,:]", line) for line in lines]
    return Rows(cells, False, None, bool(tags & {"@classlabel true", "@targetlabel true"}))


def _phylip(lines: Iterable[str]) -> Rows:
    """Read a square table of distances, or its lower triangle."""
    (count,), *body = (line.split() for line in lines if line.strip())
    if len(body) != int(count):
        raise ValueError(
            f"line 1 announces {count} rows of distances, but there are {len(body):,}. If it is a "
            "title, pass --skip-rows 1."
        )
    padded = (row + [""] * (len(body) + 1 - len(row)) for row in body)
    return Rows([["", *(row[0] for row in body)], *padded])
