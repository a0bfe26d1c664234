"""The grids and distributions of a search, in our parameters."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from .parameters import EQUIVALENTS, Parameters, UnsupportedError, translated
from .pipelines import ranking_steps, steps_by_prefix

PROBE_DRAWS = 20  # from a distribution, to see which of our parameters it moves


@dataclass(frozen=True, eq=False)
class TranslatedDistribution:
    """Draws a value of their parameter, and gives that of ours, such as ``sigma`` for ``gamma``."""

    step: Any
    their_name: str
    our_name: str
    distribution: Any

    def rvs(self, random_state: Any = None) -> Any:
        drawn = self.distribution.rvs(random_state=random_state)
        return _setting(self.step, {self.their_name: drawn})[self.our_name]


def translated_grids(template: Any, grid: Mapping[str, Any]) -> list[Parameters]:
    """Translate a search's grid. One that varies a step and its parameters is split by step."""
    tuned = [key for key in grid if any(other.startswith(f"{key}__") for other in grid)]
    for key in tuned:
        if len(grid[key]) > 1:
            split = [{**grid, key: [step]} for step in grid[key]]
            return [part for one in split for part in translated_grids(template, one)]

    swapped_in = {key: clone(grid[key][0], safe=False) for key in tuned}
    probe = clone(template).set_params(**swapped_in)
    untuned = [key for key in grid if key not in tuned]
    for key in untuned:
        _check_whole_steps(grid[key])
    replaced = tuple(f"{key}__" for key in untuned)
    ranking = ranking_steps(probe)

    rest = dict(grid)
    alternatives = []
    for prefix, step in steps_by_prefix(probe).items():
        if type(step) not in EQUIVALENTS or prefix.startswith(replaced):
            continue
        own = {key.removeprefix(prefix): rest.pop(key) for key in grid if key.startswith(prefix)}
        if step in ranking:
            own.pop("mode", None)
        parts = _step_grids(step, own)
        alternatives.append([{prefix + name: part[name] for name in part} for part in parts])
    return [dict(ChainMap(rest, *parts)) for parts in product(*alternatives)]


def _check_whole_steps(values: Any) -> None:
    """Check the reducers among a parameter's values, which are fitted as they stand."""
    for value in values if isinstance(values, list | tuple) else []:
        if hasattr(value, "get_params") and not isinstance(value, type):
            for step in steps_by_prefix(value).values():
                if type(step) in EQUIVALENTS:
                    translated(step)


def _setting(step: Any, point: Parameters, is_template: bool = False) -> Parameters:
    """Give all our parameters for their step at one point of a grid."""
    defaults = EQUIVALENTS[type(step)].ours().get_params()
    return defaults | translated(clone(step).set_params(**point), is_template)


def _step_grids(step: Any, grid: Parameters) -> list[Parameters]:
    """Translate each combination of one step's values, as their meanings depend on each other."""
    drawn = {name: values for name, values in grid.items() if hasattr(values, "rvs")}
    listed = {name: values for name, values in grid.items() if name not in drawn}
    points = list(ParameterGrid(listed))
    settings = [_candidates(step, point, drawn) for point in points]

    # A list that means the same here stays whole. Other changes need a grid for each point.
    pairs = list(zip(points, settings, strict=True))
    kept = {
        name: values
        for name, values in listed.items()
        if all(name in setting and setting[name] is point[name] for point, setting in pairs)
    }
    for name, distribution in drawn.items():
        if all(setting.get(name) is distribution for setting in settings):
            kept[name] = distribution
    template = _setting(step, {}, is_template=True)
    changed = [
        name
        for name in sorted(template.keys() - kept.keys())
        if any(repr(setting[name]) != repr(template[name]) for setting in settings)
    ]
    if not changed:
        return [kept]
    grids = [{name: _choices(setting[name]) for name in [*kept, *changed]} for setting in settings]
    return list({repr(grid): grid for grid in grids}.values())


def _candidates(step: Any, point: Parameters, drawn: Parameters) -> Parameters:
    """Give our parameters at a point, with a distribution for each that a draw moves."""
    samples = {name: drawn[name].rvs(PROBE_DRAWS, random_state=0) for name in drawn}
    lowest = point | {name: min(values) for name, values in samples.items()}
    at_lowest = _setting(step, lowest)
    setting = dict(at_lowest)
    for name, distribution in drawn.items():
        highest = max(samples[name])
        at_highest = _setting(step, lowest | {name: highest})
        moved = [key for key in at_lowest if repr(at_lowest[key]) != repr(at_highest[key])]
        if name in at_highest and at_highest[name] is highest:
            setting[name] = distribution
        elif len(moved) == 1:
            fixed = clone(step).set_params(**lowest)
            setting[moved[0]] = TranslatedDistribution(fixed, name, moved[0], distribution)
        elif moved:
            raise UnsupportedError(name, distribution, "List its values instead.")
    return setting


def _choices(value: Any) -> Any:
    return value if hasattr(value, "rvs") else [value]
