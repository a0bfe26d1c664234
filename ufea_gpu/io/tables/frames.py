"""Files of named columns that know their types: Parquet and ARFF."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.io import arff

from .delimited import opened
from .grid import find_grid
from .layout import table_from_grid
from .table import ReadingOptions, Table, table_from_frame

LONGEST_KEY = 64  # bytes; a longer value, such as a picture, is carried only as its size


def read_parquet(path: Path, options: ReadingOptions) -> Table:
    stored = pq.read_table(path).flatten()
    vectors = {}
    for place, name in enumerate(stored.column_names):
        column = stored.column(place)
        if name not in options.ignore and (matrix := _as_matrix(name, column)) is not None:
            vectors[name] = pd.DataFrame(matrix).add_prefix(f"{name}_")
        elif pa.types.is_nested(column.type) or "binary" in str(column.type):
            cells = pa.array(map(_as_text, column.to_pylist()), pa.large_string())
            stored = stored.set_column(place, name, cells)
    frame = stored.drop_columns(list(vectors)).to_pandas(integer_object_nulls=True)  # exact IDs
    has_row_names = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    n_levels = frame.index.nlevels if has_row_names else 0
    frame = frame.reset_index(drop=not has_row_names, allow_duplicates=True)
    parts = {}
    for name, block in vectors.items():
        parts[name] = list(range(frame.shape[1], frame.shape[1] + block.shape[1]))
        frame = pd.concat([frame, block], axis=1)
    if options.transpose:
        return _transposed(frame, options)
    table = table_from_frame(frame, options.decimal)
    return replace(table, id_columns=list(range(n_levels)), parts=parts)


def _as_matrix(name: str, column: pa.ChunkedArray) -> np.ndarray | None:
    """Give a column of equally long lists of numbers a row for each, and NaN for a null."""
    item = column.type.value_type if "list" in str(column.type).partition("<")[0] else pa.null()
    if not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return None
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    if len(lengths) > 1 and pa.types.is_floating(item):
        raise ValueError(
            f"The lists in {name!r} have from {min(lengths):,} to {max(lengths):,} numbers. "
            "Make them equally long, or pass --ignore."
        )
    if len(lengths) != 1 or not lengths[0]:
        return None
    matrix = np.full((len(column), lengths[0]), np.nan)
    matrix[column.is_valid().to_numpy()] = pc.list_flatten(column).to_numpy().reshape(-1, *lengths)
    return matrix


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return f"0x{value.hex()}" if len(value) <= LONGEST_KEY else f"{len(value):,} bytes"
    return None if value is None else str(value)


def read_arff(path: Path, options: ReadingOptions) -> Table:
    with opened(path, options) as file:
        try:
            rows, declared = arff.loadarff(file)
        except (arff.ArffError, NotImplementedError, StopIteration, ValueError) as error:
            raise ValueError(
                f"SciPy cannot read this ARFF file ({str(error) or 'it has no @data line'}). It "
                "takes dense rows of numbers, dates and ASCII categories. Save others as CSV."
            ) from error
    frame = pd.DataFrame(rows).apply(
        lambda cells: cells.str.decode("ascii") if cells.dtype == object else cells
    )
    if options.transpose:
        return _transposed(frame, options)
    # Of categories, only yes or no can be a feature, and the last attribute is by custom the class.
    levels = [len(declared[name][1] or ()) * (declared[name][0] == "nominal") for name in declared]
    categories = [j for j, count in enumerate(levels) if count > 2 * (j < len(levels) - 1)]
    return replace(table_from_frame(frame, "."), annotations=categories)


def _transposed(frame: pd.DataFrame, options: ReadingOptions) -> Table:
    rows = [list(map(str, frame.columns)), *frame.astype("string").fillna("").values.tolist()]
    return table_from_grid(find_grid(rows, "row"), replace(options, header=True, decimal="."))
