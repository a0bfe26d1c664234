"""Choosing the reader for a file."""

import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa

from . import EXAMPLES
from .binary import read_numpy, read_parquet
from .delimited import read_delimited
from .table import ReadingOptions, Table, table_from_frame
from .workbook import read_workbook

READERS = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".npy": read_numpy,
    ".npz": read_numpy,
}
UNREADABLE = {".xls", ".ods", ".gz", ".zip", ".json", ".mat", ".pkl", ".rds", ".h5", ".ufea"}
DAMAGE = (BadZipFile, EOFError, KeyError, ParseError, pa.ArrowException, zlib.error)


def read_table(source: str | Path, options: ReadingOptions | None = None) -> Table:
    """Read a file by its extension, as text if that says nothing, or else a built-in example."""
    path = Path(source)
    suffix = path.suffix.lower()
    if str(source) in EXAMPLES and not path.is_file():
        if options and options.transpose:
            raise ValueError("An example has its samples in rows, and cannot be transposed.")
        return _read_example(str(source))
    if not path.exists():
        raise ValueError(f"There is no such file. The examples are {', '.join(EXAMPLES)}.")
    if suffix in UNREADABLE:
        raise ValueError(f"{suffix} files are not read. Save the table as CSV, xlsx or Parquet.")
    try:
        return READERS.get(suffix, read_delimited)(path, options or ReadingOptions())
    except DAMAGE as error:
        raise ValueError(f"The file is damaged, or is not really {suffix} ({error}).") from error


def _read_example(name: str) -> Table:
    from sklearn import datasets  # slow to import, and no file needs it

    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")(as_frame=True)
    labels = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    table = table_from_frame(bunch.data.assign(**{EXAMPLES[name]: labels}))
    return replace(table, label_column=bunch.data.shape[1], is_array=True)
