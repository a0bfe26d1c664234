"""Chi-square statistics of 2 x 2 tables of documents, from sparse counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..plan import DEFAULT_PLAN


class ClassCounts(NamedTuple):
    """What the documents of one class hold. Terms that none of them has are left out."""

    size: int
    terms: np.ndarray
    documents: np.ndarray  # how many have each term
    occurrences: np.ndarray | None


def count_class(X: sparse.csr_array, rows: np.ndarray, with_occurrences: bool) -> ClassCounts:
    documents = np.zeros(X.shape[1], np.min_scalar_type(len(rows)))
    occurrences = np.zeros(X.shape[1]) if with_occurrences else None
    n_entries = np.sum(X.indptr[rows + 1] - X.indptr[rows])
    for some in np.array_split(rows, n_entries // DEFAULT_PLAN.cpu_tile_entries + 1):
        block = X[some]
        block.sum_duplicates()
        block.eliminate_zeros()
        np.add.at(documents, block.indices, documents.dtype.type(1))
        if occurrences is not None:
            occurrences += np.bincount(block.indices, block.data, X.shape[1])
    terms = np.flatnonzero(documents).astype(X.indices.dtype)
    occurrences = None if occurrences is None else occurrences[terms]
    return ClassCounts(len(rows), terms, documents[terms], occurrences)


def signed_statistics(classes: list[ClassCounts], n_terms: int) -> Iterator[np.ndarray]:
    """Give each class's statistic for all terms, negative where the class avoids the term."""
    n = sum(counts.size for counts in classes)
    frequency = np.zeros(n_terms)
    for counts in classes:
        frequency[counts.terms] += counts.documents
    spread = frequency * (n - frequency)
    spread[spread == 0] = np.inf  # a term in all documents or none says nothing

    for counts in classes:
        # With cells A, B, C and D, the statistic is n (AD - BC)² over the four margins.
        excess = frequency * -counts.size
        excess[counts.terms] += float(n) * counts.documents  # now AD - BC
        excess *= np.abs(excess)
        excess /= spread
        excess *= n / (counts.size * (n - counts.size))
        yield excess


class Redundancy:
    """Finds the terms that occur in much the same documents as a given one."""

    def __init__(self, X: sparse.csr_array, limit: float) -> None:
        self._limit = limit  # 0 or more, so only terms that share a document can pass it
        self._by_document = (X.copy() > 0).astype(np.int32)  # comparing sorts X in place
        self._by_term = self._by_document.T.tocsr()
        self._frequency = np.diff(self._by_term.indptr).astype(float)

    def terms_like(self, term: int) -> np.ndarray:
        """List the terms whose presence has a correlation (phi) with this one's above the limit."""
        n = self._by_document.shape[0]
        both = self._by_term[[term]] @ self._by_document
        own = self._frequency[term]
        others = self._frequency[both.indices]
        excess = float(n) * both.data - own * others
        spread = np.sqrt(own * (n - own) * others * (n - others))
        return both.indices[excess > self._limit * spread]
