"""Sentence selection: keep how a document opens and closes."""

from collections.abc import Iterable
from typing import Any, Self

from ..data.parameters import check_count
from .documents import DocumentTransformer, as_documents, check_language, split_sentences


class SentenceSelector(DocumentTransformer):
    r"""Keep the first and last sentences of each document.

    A blank line ends a sentence. So does the end of the first line, unless the next line goes on
    in lower case: a headline is a sentence, with or without a full stop.

    Parameters
    ----------
    first, last : int
        How many sentences to keep at each end. None is kept twice.
    language : str
        The code of the language whose abbreviations to expect.

    Examples
    --------
    >>> story = "Rates rise\nThe bank acted. Dr. Lee expects 3.5% by May."
    >>> SentenceSelector().fit_transform([story, "One sentence.", ""])
    ['Rates rise\n\nDr. Lee expects 3.5% by May.', 'One sentence.', '']
    """

    def __init__(self, first: int = 1, last: int = 1, *, language: str = "en") -> None:
        self.first = first
        self.last = last
        self.language = language

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        self._check_parameters()
        return self

    def transform(self, X: Iterable[str]) -> list[str]:
        """Shorten each document. Blank lines part the kept sentences, so they stay apart."""
        self._check_parameters()
        return [self._shortened(document) for document in as_documents(X)]

    def _shortened(self, document: str) -> str:
        pieces = map(str.strip, split_sentences(document, self.language))
        # A row of stars or a stray quotation mark is no sentence.
        sentences = [piece for piece in pieces if any(map(str.isalnum, piece))]
        last_from = max(self.first, len(sentences) - self.last)
        return "\n\n".join(sentences[: self.first] + sentences[last_from:])

    def _check_parameters(self) -> None:
        check_language(self.language)
        if not check_count("first", self.first, 0) + check_count("last", self.last, 0):
            raise ValueError("first and last are both 0, which keeps nothing. Raise one of them.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
