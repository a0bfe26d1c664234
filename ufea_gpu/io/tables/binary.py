"""Files that know their types: NumPy's and Parquet."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.lib.format import read_array

from .grid import find_grid
from .layout import table_from_grid
from .table import ReadingOptions, Table, listed, table_from_frame

LABEL_ARRAYS = ["y", "Y", "label", "labels", "target"]


def read_parquet(path: Path, options: ReadingOptions) -> Table:
    frame = pq.read_table(path).to_pandas(integer_object_nulls=True)  # long IDs stay exact
    has_row_names = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    n_levels = frame.index.nlevels if has_row_names else 0
    frame = frame.reset_index(drop=not has_row_names, allow_duplicates=True)
    if options.transpose:
        rows = [list(map(str, frame.columns)), *frame.astype("string").fillna("").values.tolist()]
        return table_from_grid(find_grid(rows, "row"), replace(options, header=True, decimal="."))
    return replace(table_from_frame(frame, options.decimal), id_columns=list(range(n_levels)))


def read_numpy(path: Path, options: ReadingOptions) -> Table:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            X, label_name, labels = _array(lambda: read_array(file, allow_pickle=False)), "", None
        else:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                X, label_name, labels = _choose_arrays(arrays, options.sheet)
    if X.dtype.names and X.ndim == 1:
        return table_from_frame(pd.DataFrame(X), options.decimal)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"The array holds {X.dtype} in the shape {X.shape}, but a table needs real numbers in "
            "rows and columns."
        )
    frame = pd.DataFrame(X.T if options.transpose else X, dtype=float, copy=False)
    if labels is None:
        return replace(table_from_frame(frame), is_array=True)
    if labels.shape not in [(len(frame),), (len(frame), 1)]:
        raise ValueError(
            f"The table has {len(frame):,} rows, but the labels in {label_name!r} have the shape "
            f"{labels.shape}. If the samples are in columns, pass --transpose."
        )
    width = frame.shape[1]
    frame[label_name] = labels.ravel().astype(str if labels.dtype.kind == "S" else labels.dtype)
    header = [""] * width + [label_name]
    return replace(table_from_frame(frame, "."), header=header, label_column=width, is_array=True)


def _choose_arrays(
    arrays: np.lib.npyio.NpzFile, name: str | None
) -> tuple[np.ndarray, str, np.ndarray | None]:
    """Return the table, and the name and values of its labels: X has y, and X_test has y_test."""

    def member(key: str) -> np.ndarray:
        return _array(lambda: arrays[key])

    if name is None:
        tables = [key for key in arrays if key in ("X", "x", "data")]
        tables = tables or [key for key in arrays if member(key).ndim == 2]
        name = tables[0] if len(tables) == 1 else None
    if name not in arrays.files:
        raise ValueError(f"Choose one of the arrays with --sheet: {listed(arrays, 20)}.")
    _, underscore, part = name.partition("_")
    for label in LABEL_ARRAYS:
        if (key := label + underscore + part) in arrays and key != name:
            return member(name), key, member(key)
    return member(name), "", None


def _array(read: Callable[[], np.ndarray]) -> np.ndarray:
    try:
        return np.asarray(read())
    except ValueError as error:
        raise ValueError(
            "The file is damaged, or holds Python objects, which are not safe to load. Save "
            f"numbers as floats and labels with .astype(str). NumPy says: {error}"
        ) from error
