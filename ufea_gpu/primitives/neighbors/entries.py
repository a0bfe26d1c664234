"""Neighbour graphs as CSR matrices that keep zero lengths, and the order within each row."""

from __future__ import annotations

import numpy as np
from scipy import sparse

TIE = 1e-10  # distances that differ by less than this share are equal


def graph_from_entries(
    owners: np.ndarray, columns: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    order = np.argsort(owners, kind="stable")
    indptr = np.bincount(owners + 1, minlength=shape[0] + 1).cumsum()
    narrow = np.int32 if len(owners) < 2**31 else np.int64  # csgraph takes only int32
    return sparse.csr_array(
        (lengths[order], columns[order].astype(narrow), indptr.astype(narrow)), shape
    )


def row_of_each_entry(graph: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
