"""From the options to a table."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..io.tables.dataset import Dataset
from ..io.tables.model import TableModel
from ..io.tables.reading import read_table
from ..io.tables.table import ReadingOptions, Table
from .arguments import DECIMAL_MARKS, DELIMITERS


@contextmanager
def reading(options: Namespace, names: Iterable[str | None] = ()) -> Iterator[Table]:
    """Give the table, and put the file's name before whatever turns out to be wrong with it."""
    choices = ReadingOptions(
        transpose=bool(options.transpose),
        header=options.header,
        delimiter=DELIMITERS.get(options.delimiter),
        decimal=DECIMAL_MARKS.get(options.decimal),
        encoding=options.encoding or ReadingOptions.encoding,
        sheet=options.sheet,
        expected_names=frozenset(name for name in [*names, *options.ignore] if name),
    )
    try:
        yield read_table(options.file, choices)
    except ValueError as error:
        raise ValueError(f"{options.file}: {error}") from error


def say_what_was_read(options: Namespace, lines: list[str]) -> None:
    print(f"Read {options.file}: " + "\n  ".join(lines), flush=True)


def model_to_save(
    options: Namespace, dataset: Dataset, model: Any, preparation: Any = None
) -> TableModel:
    table, is_turned = dataset.table, bool(options.transpose)
    names = dataset.feature_names, table.has_names, table.names, dataset.label_name
    return TableModel(model, *names, is_turned, preparation)
