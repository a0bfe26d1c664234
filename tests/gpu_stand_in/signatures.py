"""Checks a call against the signature that it has in the installed CuPy."""

import inspect
import re
from functools import cache

import cupy

# These take **kwargs and refuse all others only when they run.
UFUNC_KEYWORDS = {"out", "dtype", "casting"}
EINSUM_KEYWORDS = {"dtype", "optimize"}


def check_call(real, n_positional, keywords):
    """Raise the TypeError that ``real`` would raise for arguments of this form."""
    _check_call(real, n_positional, tuple(keywords))


@cache
def _check_call(real, n_positional, keywords):
    if isinstance(real, cupy.ufunc) or real is cupy.einsum:
        allowed = EINSUM_KEYWORDS if real is cupy.einsum else UFUNC_KEYWORDS
        if unknown := set(keywords) - allowed:
            raise TypeError(f"CuPy's {real.__name__} takes no {sorted(unknown)}")
        return
    try:
        _signature(real).bind(*[None] * n_positional, **dict.fromkeys(keywords))
    except TypeError as error:
        raise TypeError(f"CuPy's {real.__name__}: {error}") from None


def _signature(real):
    if isinstance(real, type):
        return _documented_signature(real)
    try:
        return inspect.signature(real)
    except ValueError:
        return _documented_signature(real)


def _documented_signature(real):
    """Read the signature that Cython puts first in a docstring, less its C types."""
    listed = re.match(r"[\w.]+\((.*)\)", real.__doc__).group(1)
    parameters, kind = [], inspect.Parameter.POSITIONAL_OR_KEYWORD
    for item in filter(None, listed.split(", ")):
        declaration, has_default, _ = item.partition("=")
        name = declaration.split()[-1]
        if name.startswith("**"):
            parameters.append(inspect.Parameter(name[2:], inspect.Parameter.VAR_KEYWORD))
        elif name.startswith("*"):
            if name != "*":
                parameters.append(inspect.Parameter(name[1:], inspect.Parameter.VAR_POSITIONAL))
            kind = inspect.Parameter.KEYWORD_ONLY
        elif name != "/":
            default = None if has_default else inspect.Parameter.empty
            parameters.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(parameters)
