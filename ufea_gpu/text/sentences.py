"""Sentence selection: keep how a document opens and closes."""

from collections.abc import Iterable
from typing import Any, Self

from ..data.parameters import check_count
from .documents import DocumentTransformer, as_documents, check_language, split_sentences

LEAD_SENTENCES = 3


class SentenceSelector(DocumentTransformer):
    r"""Keep the first and last sentences of each document.

    A blank line ends a sentence. So does the end of the first line, unless the next line goes on
    in lower case: a headline is a sentence, with or without a full stop.

    Parameters
    ----------
    first, last : int, optional
        How many sentences to keep at each end. No sentence is kept twice. With neither, the first
        three and the last one are kept. With one of them, the other is 1. ``first=1, last=1`` is
        the rule of Ashiru et al.
    language : str
        The code of the language whose abbreviations to expect.

    Examples
    --------
    >>> story = "Rates rise\nThe bank acted. Shares fell. Bonds held. Dr. Lee expects 3.5% by May."
    >>> SentenceSelector().fit_transform([story, ""])
    ['Rates rise\n\nThe bank acted.\n\nShares fell.\n\nDr. Lee expects 3.5% by May.', '']
    >>> SentenceSelector(first=1, last=1).fit_transform([story])
    ['Rates rise\n\nDr. Lee expects 3.5% by May.']
    """

    def __init__(
        self, first: int | None = None, last: int | None = None, *, language: str = "en"
    ) -> None:
        self.first = first
        self.last = last
        self.language = language

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        check_language(self.language)
        self._checked_counts()
        return self

    def transform(self, X: Iterable[str]) -> list[str]:
        """Shorten each document. Blank lines part the kept sentences, so they stay apart."""
        check_language(self.language)
        first, last = self._checked_counts()
        return [self._shortened(document, first, last) for document in as_documents(X)]

    def _shortened(self, document: str, first: int, last: int) -> str:
        pieces = map(str.strip, split_sentences(document, self.language))
        # A row of stars or a stray quotation mark is no sentence.
        sentences = [piece for piece in pieces if any(map(str.isalnum, piece))]
        last_from = max(first, len(sentences) - last)
        return "\n\n".join(sentences[:first] + sentences[last_from:])

    def _checked_counts(self) -> tuple[int, int]:
        if self.first is None and self.last is None:
            return LEAD_SENTENCES, 1
        first = 1 if self.first is None else check_count("first", self.first, 0)
        last = 1 if self.last is None else check_count("last", self.last, 0)
        if first == last == 0:
            raise ValueError("first and last are both 0, which keeps nothing. Raise one of them.")
        return first, last

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
