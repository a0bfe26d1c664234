"""Validation of parameters. Each error names the parameter and its valid values."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..messages import named


def check_count(name: str, value: Any, low: int = 1, high: int | None = None, why: str = "") -> int:
    """Require an integer from ``low`` to ``high``, inclusive. ``why`` explains the limits."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if is_integer and low <= value and (high is None or value <= high):
        return int(value)

    limits = f"of at least {low}" if high is None else f"from {low} to {high}"
    if why:
        limits += f" ({why})"
    raise ValueError(named(name) + f" must be an integer {limits}, not {value!r}.")


def check_number(name: str, value: Any, low: float = -math.inf, *, above: bool = False) -> float:
    """Require a finite number of at least ``low``, or with ``above`` strictly greater than it."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if is_number:
        is_in_range = value > low if above else value >= low
        if is_in_range:
            return float(value)

    if low == -math.inf:
        limit = ""
    elif above:
        limit = f" above {low:g}"
    else:
        limit = f" of at least {low:g}"
    raise ValueError(named(name) + f" must be a finite number{limit}, not {value!r}.")


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Require one of ``options``, which are strings, booleans or None."""
    # The type is checked first, since 1 == True, and ``in`` can fail on an array or a list.
    if isinstance(value, str | bool | np.bool_ | None) and value in options:
        return
    listed = ", ".join(repr(option) for option in options)
    raise ValueError(named(name) + f" must be one of {listed}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Require True or False."""
    check_option(name, value, (True, False))


def check_count_or_share(name: str, value: Any, high: int, why: str) -> int | float | None:
    """Require None, an integer from 1 to ``high``, or a fraction strictly between 0 and 1."""
    if value is None:
        return None
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    return check_count(name, value, 1, high, f"{why}; or a share between 0 and 1")


def check_random_state(value: Any) -> None:
    """Require None, a non-negative integer, or a NumPy ``Generator`` or ``RandomState``."""
    if not isinstance(value, np.random.RandomState | np.random.Generator | None):
        check_count("random_state", value, 0, why="or None, or a NumPy generator")


def random_generator(random_state: Any) -> np.random.Generator:
    """Turn a ``random_state`` into a generator. None means seed 0, so that fits are repeatable."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state or 0)
