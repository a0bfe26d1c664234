"""Reduce text before and after it is counted. These chain with ``CountVectorizer``."""

from .chi_square import ChiSquareSelector
from .sentences import SentenceSelector
from .synthesis import TermSynthesizer

__all__ = ["ChiSquareSelector", "SentenceSelector", "TermSynthesizer"]
