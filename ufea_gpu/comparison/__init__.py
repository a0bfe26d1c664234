"""Which reducer, and how many dimensions: one call that measures it without leaks."""

from .model import BestModel
from .procedure import compare
from .result import Comparison

__all__ = ["BestModel", "Comparison", "compare"]
