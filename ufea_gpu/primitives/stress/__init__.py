"""The stress of a configuration of points, and its minimisation."""

from .minimize import Objective, Solution, minimize_stress, rescaled
from .monotone import MonotoneMap, OrdinalStress
from .objective import Stress, pair_weights
from .placement import Placer

__all__ = [
    "MonotoneMap",
    "Objective",
    "OrdinalStress",
    "Placer",
    "Solution",
    "Stress",
    "minimize_stress",
    "pair_weights",
    "rescaled",
]
