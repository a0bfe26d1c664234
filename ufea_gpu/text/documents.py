"""What the steps from text to text share: checked documents, and their sentences."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import sentencex
from sklearn.base import BaseEstimator
from sklearn.utils import TransformerTags

_FIRST_LINE = re.compile(r"\s*+[^\n]*+\n\s*+(?=(.))")
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")
_BLANK_LINES = re.compile(r"(\n\s*\n)")


class DocumentTransformer(BaseEstimator, ABC):
    """Turns strings into strings. Like the vectorisers, it has no ``set_output``."""

    @abstractmethod
    def fit(self, X: Iterable[str], y: Any = None) -> Self: ...

    @abstractmethod
    def transform(self, X: Iterable[str]) -> list[str]: ...

    def fit_transform(self, X: Iterable[str], y: Any = None) -> list[str]:
        """Fit and transform, reading ``X`` only once. ``y`` is not used."""
        documents = as_documents(X)
        return self.fit(documents).transform(documents)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the one column of text, so that a whole pipeline can name its terms."""
        return np.array(["text"], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def as_documents(X: Any) -> list[str]:
    is_listing = isinstance(X, Iterable) and not isinstance(X, str | bytes | Mapping)
    if not is_listing or getattr(X, "ndim", 1) != 1:
        raise ValueError(
            f"X must be a list of strings, one for each document, not a {type(X).__name__}. Put "
            "a single document in a list, or pass one column of a table."
        )
    documents = list(X)
    for number, document in enumerate(documents):
        if not isinstance(document, str):
            raise ValueError(
                f"Document {number} (counted from 0) is {document!r:.40}, not a string. Replace "
                "missing documents with '', and decode bytes."
            )
    return documents


def split_sentences(document: str, language: str) -> list[str]:
    """Cut a document into pieces that join to give it back. Some may be only white space."""
    # sentencex alone would miss a headline above one line break, and blank lines with spaces.
    first_line = _FIRST_LINE.match(document)
    cut = first_line.end() if first_line and not first_line[1].islower() else 0
    parts = [document[:cut], *_BLANK_LINES.split(document[cut:])]
    # It takes every space to be one byte long, and panics on the others.
    plain = (_WIDE_SPACE.sub(" ", part) for part in parts)
    ends = accumulate(len(piece) for part in plain for piece in sentencex.segment(language, part))
    return [document[start:end] for start, end in pairwise([0, *ends])]


def check_language(language: Any) -> None:
    if not (isinstance(language, str) and re.fullmatch(r"[a-z]{2,3}(-[a-z-]+)?", language)):
        raise ValueError(f"language must be a code such as 'en' or 'de', not {language!r}.")
