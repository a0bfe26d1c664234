"""From each method's scores to the table, with the uncertainty of every difference."""

from collections import Counter
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..messages import Message
from .fitting import Log
from .methods import NO_REDUCTION, Method
from .search import Outcome
from .study import QUALITY, Logs

SCORE_ATOL = 1e-12  # scores that differ by less are equal


def margin(values: Any, overlap: float, tail: float = 0.025) -> float:
    """Find half the width of an interval for a mean, by default of 95%. NaN for one value.

    Splits share training rows, so their scores are correlated. Nadeau and Bengio's correction
    adds ``overlap``, the number of test rows over that of training rows, to the usual 1 / n.
    """
    if (count := len(values)) < 2:
        return np.nan
    error = np.sqrt(np.var(values, ddof=1) * (1 / count + overlap))
    return float(stats.t.isf(tail, count - 1) * error)


def make_table(
    names: list[str],
    outcomes: dict[str, Outcome],
    facts: dict[str, dict[str, Any]],
    logs: Logs,
    overlap: float,
) -> pd.DataFrame:
    """Give each method a row, best first. Of equal ones, that with fewer axes comes first."""
    score, *others = next(iter(outcomes.values())).measures.columns
    means = {name: round(outcome.measures[score].mean(), 12) for name, outcome in outcomes.items()}
    order = sorted(outcomes, key=lambda name: (-means[name], facts[name]["n_components"]))
    scores = {name: outcomes[name].measures[score] for name in order}
    tied = ties(scores, overlap)
    rows = {}
    for name in order:
        measures = outcomes[name].measures
        behind = scores[order[0]] - scores[name]
        rows[name] = facts[name] | {
            **measures.mean(),
            **measures.std().add_suffix("_std"),
            "predictor": outcomes[name].setting.predictor,
            "margin": margin(measures[score], overlap),
            "rank": 1 + sum(mean > means[name] for mean in means.values()),
            "difference": max(behind.mean(), 0.0),
            "difference_margin": margin(behind, overlap),
            "tied": name in tied,
        }
    for name in names:
        error, warnings = problems(logs[name], name in outcomes)
        row = rows.setdefault(name, {"tied": False})
        row |= {
            "seconds": logs[name].seconds,
            "error": error and str(error),
            "warnings": warnings and str(warnings),
        }

    columns = [score, f"{score}_std", "margin", "rank", "difference", "difference_margin", "tied"]
    columns += ["n_components", "n_neighbors", *["predictor"] * (score != "trustworthiness")]
    columns += [f"{name}{suffix}" for name in others for suffix in ("", "_std")]
    columns += [name for name in QUALITY if name != score]
    columns += ["seconds", "backend", "warnings", "error"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"), columns)
    return table.astype(dict.fromkeys(["rank", "n_components", "n_neighbors"], "Int64"))


def ties(scores: dict[str, pd.Series], overlap: float) -> list[str]:
    """List the methods that are not behind the best reducer, given scores by split, best first.

    This is a step-down test: going down the ranking, the ties end at the first method that is
    behind by more than its paired margin. So none passes a method with a higher score. Nor can
    its own scatter buy it a tie: no margin counts for more than the median one, or than that of
    the best reducer's score if that is wider.
    """
    best = next(name for name in scores if name != NO_REDUCTION)
    gaps = {name: scores[best] - own for name, own in scores.items()}
    margins = {name: margin(gaps[name], overlap) for name in scores if name != best}
    widest = max(margin(scores[best], overlap), median_low(margins.values() or [0.0]))
    first_gap_behind = np.inf
    for name, own_margin in margins.items():
        if gaps[name].mean() > min(own_margin, widest) + SCORE_ATOL:
            first_gap_behind = gaps[name].mean()
            break
    return [name for name in scores if gaps[name].mean() < first_gap_behind - SCORE_ATOL]


def tied_reducers(table: pd.DataFrame) -> list[str]:
    """List the best reducer, and then those that tie with it."""
    names = [name for name in table.index[table.tied] if name != NO_REDUCTION]
    is_one_split = table.margin.isna().all()  # which shows no ties
    return names[:1] if is_one_split else names


def is_clearly_ahead(table: pd.DataFrame, name: str, other: str) -> bool:
    """Say if a method is first, and leads another by more than their difference's margin."""
    is_first = table.index[0] == name
    return is_first and table.difference[other] > table.difference_margin[other] + SCORE_ATOL


def make_curves(
    methods: dict[str, Method], outcomes: dict[str, Outcome], table: pd.DataFrame
) -> pd.DataFrame:
    """List each method's score at each number of components, with its best neighbours."""
    score = table.columns[0]
    rows = []
    for name in table.index.intersection(list(outcomes), sort=False):
        for place, value in outcomes[name].curve.dropna().items():
            count, reach, _ = methods[name].grid[place]
            rows.append((name, count or table.n_components[name], reach, value))
    curves = pd.DataFrame(rows, columns=["method", "n_components", "n_neighbors", score])
    best = curves.groupby(["method", "n_components"], sort=False, dropna=False)[score].idxmax()
    return curves.loc[best].astype({"n_neighbors": "Int64"}).reset_index(drop=True)


def problems(log: Log, has_result: bool) -> tuple[str | None, str | None]:
    """Say why a method has no result, if so, and what its fits warned of."""
    if not has_result:
        return next(iter(log.errors), "No result."), _digest(log.warnings)
    return None, _digest(log.warnings + ["Some fits failed. " + text for text in log.errors])


def _digest(messages: list[str]) -> str | None:
    """Give the commonest message of each kind, and how many there were of that kind."""
    kinds: dict[str, Counter[str]] = {}
    for text in messages:
        kinds.setdefault("".join(filter(str.isalpha, text))[:40], Counter())[text] += 1
    parts = [
        part for k in kinds.values() for part in (" ", k.most_common(1)[0][0], f" ({k.total()}x)")
    ]
    return Message(*parts[1:]) or None
