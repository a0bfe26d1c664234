"""scikit-learn's reducers, pipelines and searches, with ours in their place."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .parameters import EQUIVALENTS, translated
from .pipelines import ranking_steps
from .searches import translated_grids

GRID_PARAMETERS = ("param_grid", "param_distributions")


def from_sklearn(estimator: BaseEstimator) -> BaseEstimator:
    """Give the unfitted equivalent of a scikit-learn reducer, or of a pipeline or search of them.

    Solver switches are dropped, and other parameters are translated, in a search's grid too. One
    that cannot be honoured raises a ``ValueError`` that names it. The argument is left as it is.

    Examples
    --------
    >>> from sklearn.manifold import Isomap
    >>> from_sklearn(Isomap(eigen_solver="arpack", p=1))
    Isomap(metric='minkowski', metric_params={'p': 1}, n_neighbors=5)
    """
    found: list[Any] = []
    converted = _converted(clone(estimator), found, is_template=False)
    if not found:
        names = ", ".join(kind.__name__ for kind in EQUIVALENTS)
        raise ValueError(f"{type(estimator).__name__} is not, and does not hold, any of {names}.")
    return converted


def _converted(value: Any, found: list, is_template: bool) -> Any:
    """Replace the reducers within any parameter's value, and list them."""
    if type(value) in EQUIVALENTS:
        found.append(value)
        ours = EQUIVALENTS[type(value)].ours(**translated(value, is_template))
        output = getattr(value, "_sklearn_output_config", {})
        return ours.set_output(**output) if output else ours
    if type(value) in (list, tuple):
        return type(value)(_converted(item, found, is_template) for item in value)
    if type(value) is dict:
        return {key: _converted(item, found, is_template) for key, item in value.items()}
    if not isinstance(value, BaseEstimator) or isinstance(value, FrozenEstimator):
        return value

    if isinstance(value, Pipeline):
        for step in ranking_steps(value):
            step.set_params(mode="distance")
    parameters = value.get_params(deep=False)
    for name in parameters.keys() & GRID_PARAMETERS:
        parameters[name] = _converted_grids(value.estimator, parameters[name])
        is_template = True
    return value.set_params(**_converted(parameters, found, is_template))


def _converted_grids(template: Any, theirs: Any) -> Any:
    grids = [theirs] if isinstance(theirs, Mapping) else theirs
    ours = [part for grid in grids for part in translated_grids(template, grid)]
    return ours[0] if len(ours) == 1 else ours
