"""Chi-square selection: keep the terms whose presence says most about the class."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_X_y
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.parameters import check_count, check_flag, check_number, check_option
from .contingency import Redundancy, count_class, signed_statistics


class ChiSquareSelector(SelectorMixin, BaseEstimator):
    """Keep the ``k`` terms most associated with a class. It needs labels.

    For each term and class, documents are counted in a 2 x 2 table: with the term or without, in
    the class or not. The classes then take turns to pick the terms with their largest statistics.

    Parameters
    ----------
    k : int or "all"
        How many terms to keep, if there are that many. Of equal terms the earlier is kept.
    class_shares : "proportional", "equal" or None
        Each class's share of the terms: as its share of the documents, or the same for all. None
        keeps the highest ``scores_``, which one distinctive class may fill.
    weight_by_frequency : bool
        Multiply each statistic by the term's mean count in the documents of that class.
    max_correlation : float or None
        Pass over a term if its presence correlates more than this with that of a chosen term.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in_,)
        Each term's largest statistic over the classes.
    classes_ : ndarray
    support_ : ndarray of bool
        Which terms were chosen.

    Examples
    --------
    >>> counts = [[2, 1, 0], [1, 1, 1], [0, 1, 3], [0, 1, 1]]
    >>> selector = ChiSquareSelector(k=2).fit(counts, ["sport", "sport", "money", "money"])
    >>> selector.scores_.round(2)
    array([4.  , 0.  , 1.33])
    >>> selector.get_feature_names_out(["goal", "the", "bank"])
    array(['goal', 'bank'], dtype=object)
    """

    def __init__(
        self,
        k: int | str = 1000,
        *,
        class_shares: str | None = "proportional",
        weight_by_frequency: bool = False,
        max_correlation: float | None = None,
    ) -> None:
        self.k = k
        self.class_shares = class_shares
        self.weight_by_frequency = weight_by_frequency
        self.max_correlation = max_correlation

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score and choose terms, from counts with a row for each document and their labels."""
        self._check_parameters()
        counts, labels = _checked_counts_and_labels(X, y)
        validate_data(self, X, skip_check_array=True)
        self.classes_, membership, sizes = np.unique(
            labels, return_inverse=True, return_counts=True
        )
        members = np.split(np.argsort(membership, kind="stable"), np.cumsum(sizes)[:-1])
        n_terms = counts.shape[1]
        k = n_terms if self.k == "all" else min(int(self.k), n_terms)
        depth = k if self.max_correlation is None else n_terms  # the most that a ranking may need
        self.scores_, favourites = self._score(counts, members, depth)

        shares = sizes if self.class_shares == "proportional" else np.ones(len(sizes))
        is_open = np.ones(n_terms, bool)
        candidates = chain(_in_turns(favourites, shares, is_open), _ranked(self.scores_, depth))
        chosen = list(islice(self._picks(counts, candidates, is_open), k))
        self.support_ = np.zeros(n_terms, bool)
        self.support_[chosen] = True
        return self

    def _score(
        self, X: sparse.csr_array, members: list[np.ndarray], depth: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Score all terms and, if classes have shares, rank the terms that each one favours."""
        classes = [count_class(X, rows, self.weight_by_frequency) for rows in members]
        scores = np.zeros(X.shape[1])
        favourites = []
        for counts, signed in zip(classes, signed_statistics(classes, len(scores)), strict=True):
            if counts.occurrences is not None:
                mean_counts = np.zeros(len(scores))
                mean_counts[counts.terms] = counts.occurrences / counts.size
                signed *= mean_counts
            if self.class_shares:
                favoured = counts.terms[signed[counts.terms] > 0]
                favourites.append(favoured[_ranked(signed[favoured], depth)])
            np.maximum(scores, np.abs(signed, out=signed), out=scores)
        return scores, favourites

    def _picks(
        self, X: sparse.csr_array, candidates: Iterator[int], is_open: np.ndarray
    ) -> Iterator[int]:
        """Take each candidate that is still open, and close it and those redundant with it."""
        limit = self.max_correlation
        redundancy = None if limit is None else Redundancy(X, limit)
        for term in candidates:
            if is_open[term]:
                yield term
                is_open[term] = False
                if redundancy:
                    is_open[redundancy.terms_like(term)] = False

    def _check_parameters(self) -> None:
        if self.k != "all":
            check_count("k", self.k, why="or 'all'")
        check_flag("weight_by_frequency", self.weight_by_frequency)
        check_option("class_shares", self.class_shares, ("proportional", "equal", None))
        limit = self.max_correlation
        if limit is not None and not check_number("max_correlation", limit, 0) < 1:
            raise ValueError(f"max_correlation must be below 1, or None, not {limit!r}.")

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _checked_counts_and_labels(X: Any, y: Any) -> tuple[sparse.csr_array, np.ndarray]:
    if y is None:
        raise ValueError(
            "ChiSquareSelector requires y to be passed, but the target y is None. It needs each "
            "document's class label; without labels, use CountVectorizer(max_features=k) or PCA."
        )
    X, y = check_X_y(X, y, accept_sparse="csr", estimator="ChiSquareSelector")
    check_classification_targets(y)
    if np.all(y == y[0]):
        raise ValueError("ChiSquareSelector needs labels of at least 2 classes, but y has 1 class.")
    X = sparse.csr_array(X)
    if X.data.min(initial=0) < 0:
        entry = np.argmax(X.data < 0)
        raise ValueError(
            "Negative values in data: ChiSquareSelector needs counts, but row "
            f"{np.searchsorted(X.indptr, entry, 'right') - 1}, column {X.indices[entry]} (counted "
            f"from 0) is {X.data[entry]:g}. Select terms before centring or reducing them."
        )
    return X, y


def _ranked(scores: np.ndarray, depth: int) -> np.ndarray:
    """List the places of the highest scores, best first, without sorting all the rest."""
    least = np.partition(scores, -depth)[-depth] if depth < len(scores) else -np.inf
    contenders = np.flatnonzero(scores >= least)
    return contenders[np.argsort(-scores[contenders], kind="stable")[:depth]]


def _in_turns(rankings: list[np.ndarray], shares: np.ndarray, is_open: np.ndarray) -> Iterator[int]:
    """Let the class furthest behind its share name its best open term (Sainte-Laguë's rule)."""
    remaining = [(term for term in ranking if is_open[term]) for ranking in rankings]
    queue = sorted((0.5 / shares[number], number, 0) for number in range(len(rankings)))
    while queue:
        _, number, n_taken = heapq.heappop(queue)
        if (term := next(remaining[number], None)) is not None:
            yield term
            heapq.heappush(queue, ((n_taken + 1.5) / shares[number], number, n_taken + 1))
