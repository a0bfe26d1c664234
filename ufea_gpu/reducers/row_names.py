"""Use the IDs of a scikit-bio ``DistanceMatrix`` as the index of pandas output."""

from collections.abc import Callable
from functools import wraps
from typing import Any


class KeepsRowNames:
    """A mixin that labels the rows that ``transform`` and ``fit_transform`` return.

    scikit-learn's ``set_output`` copies an index only from pandas input. List this class before
    ``TransformerMixin``, so that its wrapper runs after ``set_output`` has made the DataFrame.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("transform", "fit_transform"):
            if name in vars(cls):
                setattr(cls, name, _with_ids(vars(cls)[name]))


def _with_ids(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``method`` so that a DataFrame made from a ``DistanceMatrix`` is indexed by its IDs."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        result = method(self, X, *args, **options)
        # Both types are recognised by an attribute, so that neither library has to be imported.
        if hasattr(X, "redundant_form") and hasattr(result, "iloc"):
            result.index = list(X.ids)
        return result

    return wrapper
