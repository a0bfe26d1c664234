"""The IDs of a scikit-bio ``DistanceMatrix``, as the index of pandas output."""

from collections.abc import Callable
from functools import wraps
from typing import Any


class KeepsRowNames:
    """Goes before ``TransformerMixin``, whose ``set_output`` knows only pandas' own row names."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("transform", "fit_transform"):
            if name in vars(cls):
                setattr(cls, name, _with_ids(vars(cls)[name]))


def _with_ids(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def named(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        result = method(self, X, *args, **options)
        if hasattr(X, "redundant_form") and hasattr(result, "iloc"):
            result.index = list(X.ids)
        return result

    return named
