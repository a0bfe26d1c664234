"""Term synthesis: make one term of two words that often stand together."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Self

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils.validation import check_is_fitted

from ..data.parameters import check_count
from .documents import DocumentTransformer, as_documents, check_language, split_sentences

Pair = tuple[str, str]
_INSIDE_WORDS = "-'\N{RIGHT SINGLE QUOTATION MARK}"
_INSIDE_NUMBERS = ".,:"


class TermSynthesizer(DocumentTransformer):
    """Merge frequent pairs of words into single terms, such as ``new_york``.

    Two words are a pair if they are in one sentence with only white space between them. Letter
    case does not count. Where pairs overlap, the one further left wins.

    Parameters
    ----------
    min_count : int
        The threshold θ: how often a pair must occur in the training documents.
    stop_words : "auto", "english", collection of str, or None
        Words that are never merged. They stay in the text. "auto" is "english" if that is the
        ``language``, and otherwise None.
    language : str
        The code of the language whose abbreviations to expect.

    Attributes
    ----------
    pair_counts_ : dict
        From each learned pair of lower-case words to its count, the most frequent first.

    Examples
    --------
    >>> merger = TermSynthesizer(min_count=2).fit(["New York sleeps.", "Leaving NEW YORK"])
    >>> merger.pair_counts_
    {('new', 'york'): 2}
    >>> merger.transform(["New York is new. York is old."])
    ['new_york is new. York is old.']
    """

    def __init__(
        self, min_count: int = 5, *, stop_words: Any = "auto", language: str = "en"
    ) -> None:
        self.min_count = min_count
        self.stop_words = stop_words
        self.language = language

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Count the pairs, overlapping ones included. ``y`` is not used."""
        check_language(self.language)
        least = check_count("min_count", self.min_count)
        unmerged = self._stop_set()
        counts = Counter(
            pair
            for document in as_documents(X)
            for sentence in split_sentences(document, self.language)
            for _, pair in _pairs(_word_pattern().split(sentence))
        )
        self.pair_counts_ = {
            pair: count
            for pair, count in counts.most_common()
            if count >= least and unmerged.isdisjoint(pair)
        }
        return self

    def transform(self, X: Iterable[str]) -> list[str]:
        """Replace the learned pairs with their terms, and leave all other text as it is."""
        check_is_fitted(self)
        return [
            "".join(map(self._merged, split_sentences(document, self.language)))
            for document in as_documents(X)
        ]

    def _merged(self, sentence: str) -> str:
        parts = _word_pattern().split(sentence)
        for place, pair in _pairs(parts):
            is_taken = not parts[place]
            if not is_taken and pair in self.pair_counts_:
                parts[place : place + 3] = _term(pair), "", ""
        return "".join(parts)

    def _stop_set(self) -> frozenset[str]:
        words = () if self.stop_words is None else self.stop_words
        if isinstance(words, str) and words == "auto":
            is_english = self.language.partition("-")[0] == "en"
            words = "english" if is_english else ()
        if isinstance(words, str) and words == "english":
            return ENGLISH_STOP_WORDS
        if isinstance(words, str) or not isinstance(words, Iterable):
            raise ValueError(
                f"stop_words must be 'auto', 'english', a list or None, not {words!r}."
            )
        return frozenset(_plain(str(word)) for word in words)


def _pairs(parts: list[str]) -> Iterator[tuple[int, Pair]]:
    """Find the adjacent words and their places, in parts that are gaps and words by turns."""
    words = [_plain(word) for word in parts[1::2]]
    for number, gap in enumerate(parts[2:-1:2]):
        if gap.isspace():
            yield 2 * number + 1, (words[number], words[number + 1])


def _plain(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower())


def _term(pair: Pair) -> str:
    r"""Spell a pair with ``\w`` alone, as the default tokeniser cuts at anything else."""
    joined = re.sub(f"[{_INSIDE_WORDS}{_INSIDE_NUMBERS}]", "_", "_".join(pair))
    return re.sub(r"\W", "", joined)


@cache
def _word_pattern() -> re.Pattern[str]:
    # Python's \w lacks the combining marks, such as the vowels of Indian scripts.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    run = rf"[\w{marks}]+"
    link = rf"[{_INSIDE_WORDS}]|(?<=\d)[{_INSIDE_NUMBERS}](?=\d)"
    return re.compile(f"({run}(?:(?:{link}){run})*)")
