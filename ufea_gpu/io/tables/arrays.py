"""Files that hold a matrix, dense or sparse: NumPy's, MATLAB's, Matrix Market and h5ad."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.io
from numpy.lib.format import read_array
from scipy import sparse

from .delimited import opened
from .table import ReadingOptions, Table, listed, table_from_frame, with_annotations

LABEL_ARRAYS = ["y", "Y", "label", "labels", "target", "gnd"]


def read_numpy(path: Path, options: ReadingOptions) -> Table:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return _table(_array(lambda: read_array(file, allow_pickle=False)), options)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return _table(sparse.load_npz(path), options)
            return _chosen_array(arrays, options)


def read_matlab(path: Path, options: ReadingOptions) -> Table:
    try:
        stored = scipy.io.loadmat(path, squeeze_me=True, spmatrix=False)
    except (scipy.io.matlab.MatReadError, NotImplementedError, OSError, TypeError, ValueError) as e:
        raise ValueError(
            f"The file is damaged, or of version 7.3 ({e}). In MATLAB, save it with '-v7'."
        ) from e
    return _chosen_array({name: stored[name] for name in stored if name[0] != "_"}, options)


def read_matrix_market(path: Path, options: ReadingOptions) -> Table:
    """With Cell Ranger's lists of features and barcodes beside it, the columns are cells."""
    X = scipy.io.mmread(str(path), spmatrix=False)
    genes = _names_beside(path, options, "features") or _names_beside(path, options, "genes")
    cells = _names_beside(path, options, "barcodes")
    if not (genes and cells and "matrix" in path.name):
        return _table(X, options)
    if (len(genes), len(cells)) != X.shape:
        raise ValueError(
            f"The matrix is {X.shape[0]:,} x {X.shape[1]:,}, but the files beside it list "
            f"{len(genes):,} features and {len(cells):,} barcodes. They must have no header."
        )
    return _table(X, replace(options, transpose=options.transpose is not False), genes, cells)


def _names_beside(path: Path, options: ReadingOptions, kind: str) -> list[str]:
    for ending in ("tsv", "tsv.gz"):
        if (
            other := path.with_name(f"{path.name.rpartition('matrix')[0]}{kind}.{ending}")
        ).exists():
            with opened(other, options) as lines:
                return [line.split("\t")[0].strip() for line in lines if line.strip()]
    return []


def read_anndata(path: Path, options: ReadingOptions) -> Table:
    try:
        import anndata
    except ImportError:
        raise ValueError("h5ad files need anndata: pip install anndata.") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # about older layouts, and repeated names
            data = anndata.read_h5ad(path)
    except (OSError, TypeError) as error:
        raise ValueError(f"The file is damaged, or is not really .h5ad ({error}).") from error
    tables = {
        name: (X, data.var_names) for name, X in [("X", data.X), *data.layers.items()] if name
    }
    tables |= {} if data.raw is None else {"raw": (data.raw.X, data.raw.var_names)}
    tables |= {name: (X, ()) for name, X in data.obsm.items()}
    X, genes = tables.get(options.sheet or "X", (None, ()))
    if X is None:
        raise ValueError(f"Choose one of the arrays with --sheet: {listed(tables, 20)}.")
    table = _table(X if sparse.issparse(X) else np.asarray(X), options, data.obs_names, genes)
    described = data.var if options.transpose else data.obs
    if described.shape[1] and len(described) == len(table.numbers):
        return with_annotations(table, table_from_frame(described, "."))
    return table


def _chosen_array(arrays: Mapping[str, Any], options: ReadingOptions) -> Table:
    """Read the one table, with its labels: X has y, and X_test has y_test."""

    def member(key: str) -> Any:
        return _array(lambda: arrays[key])

    if (name := options.sheet) is None:
        tables = [key for key in arrays if key in ("X", "x", "data")]
        tables = tables or [key for key in arrays if np.ndim(member(key)) == 2]
        name = tables[0] if len(tables) == 1 else ""
    if name not in arrays:
        raise ValueError(f"Choose one of the arrays with --sheet: {listed(arrays, 20)}.")
    table = _table(member(name), options)
    _, underscore, part = name.partition("_")
    keys = (label + underscore + part for label in LABEL_ARRAYS)
    if not (key := next((key for key in keys if key in arrays and key != name), "")):
        return table
    labels = member(key)
    n_rows, width = table.numbers.shape
    if sparse.issparse(labels) or np.shape(labels) not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"The table has {n_rows:,} rows, but the labels in {key!r} have the shape "
            f"{np.shape(labels)}. If the samples are in columns, pass --transpose."
        )
    labels = labels.ravel().astype(str) if labels.dtype.kind in "SO" else labels.ravel()
    extra = table_from_frame(pd.DataFrame({key: labels}), ".")
    return replace(with_annotations(table, extra), label_column=width)


def _table(
    X: Any, options: ReadingOptions, row_names: Sequence = (), column_names: Sequence = ()
) -> Table:
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return table_from_frame(pd.DataFrame(X), options.decimal)
    if np.ndim(X) != 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"The array holds {getattr(X, 'dtype', 'one value')} in the shape {np.shape(X)}, but a "
            "table needs real numbers in rows and columns."
        )
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)  # an index out of range would crash the process
    if options.transpose:
        X, row_names, column_names = X.T, column_names, row_names
    table = (
        _sparse_table(X) if sparse.issparse(X) else table_from_frame(pd.DataFrame(X, copy=False))
    )
    header = list(map(str, column_names)) or table.header
    table = replace(table, header=header, is_array=True, is_transposed=bool(options.transpose))
    if not len(row_names):
        return table
    names = table_from_frame(pd.DataFrame({"sample": list(row_names)}), ".")
    return replace(with_annotations(table, names), id_columns=[table.numbers.shape[1]])


def _sparse_table(X: Any) -> Table:
    matrix = sparse.csr_array(X, dtype=np.float32 if X.dtype == np.float32 else float)

    def text(column: int) -> pa.Array:
        return pa.array(matrix[:, [column]].toarray()[:, 0]).cast(pa.large_string())

    none = np.empty((X.shape[0], 0))
    header = [""] * X.shape[1]
    return Table(header, none, none > 0, text, lambda row: f"row {row + 1}", matrix=matrix)


def _array(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except ValueError as error:
        raise ValueError(
            "The file is damaged, or holds Python objects, which are not safe to load. Save "
            f"numbers as floats and labels with .astype(str). NumPy says: {error}"
        ) from error
