"""The result in plain sentences."""

from collections.abc import Container, Iterable

import pandas as pd

from .methods import NO_REDUCTION
from .predictors import PREDICTORS
from .ranking import SCORE_ATOL, is_clearly_ahead, problems
from .search import Outcome
from .splits import Split
from .study import Logs, Study

SCORES = {"accuracy": "accuracy", "r2": "R²", "trustworthiness": "trustworthiness"}
NEARLY = 0.05  # of a score; a wider margin of error makes no larger loss small


def verdict(
    table: pd.DataFrame,
    tied: list[str],
    best: str,
    chance: float | None,
    beats_chance: bool,
    could_grow: bool,
) -> str:
    """Say which method is chosen from those that tie, and how sure that is."""
    score = table.columns[0]
    row = table.loc[best]
    axes = _axes(table, best)
    figure = _figure(score, row[score])
    top = tied[0]
    sentences = [
        f"The highest {SCORES[score]} of any reducer was {figure}, from {best} with {axes}."
    ]
    if table[score][top] > row[score] + SCORE_ATOL:
        sentences = [
            f"The simplest of the best reducers is {best} with {axes}, whose {SCORES[score]} was "
            f"{figure}. The highest of any reducer was {_figure(score, table[score][top])}, from "
            f"{top} with {_axes(table, top)}."
        ]
    if pd.isna(row.margin):
        sentences.append("A single split cannot show whether any difference is real.")
    elif chance is not None and not beats_chance:
        guess = "the commonest class" if score == "accuracy" else "the average"
        sentences.insert(
            0,
            f"No method clearly beats chance: always answering {guess} scores "
            f"{_figure(score, chance)}.",
        )
        sentences.append("Do not choose a method on this evidence.")
    else:
        sentences += _standing(table, tied, best)
        if chance is not None:
            sentences.append(f"Guessing would score {_figure(score, chance)}.")
            if could_grow:
                sentences.append(
                    f"{best} was not tried with more than {axes}, and might do better."
                )
    if failed := list(table.index[table.error.notna()]):
        sentences.append(f"No result came from {_listed(failed)}; the table says why.")
    return " ".join(sentences)


def fewer_dimensions(table: pd.DataFrame, curves: pd.DataFrame, best: str) -> str:
    """Point to fewer dimensions if their inner score was within the margin of error."""
    score = table.columns[0]
    own = curves[curves.method == best]
    near = own[own[score] >= own[score].max() - min(table.margin[best], NEARLY)]
    if (
        not len(near)
        or (row := near.loc[near.n_components.idxmin()]).n_components >= table.n_components[best]
    ):
        return ""
    return (
        f" In validation, {best} did nearly as well with {row.n_components}: "
        f"{_figure(score, row[score])} against {_figure(score, own[score].max())}."
    )


def remarks(logs: Logs, names: Iterable[str], outcomes: Container[str]) -> list[str]:
    """List each method's failure, and then each method's warnings."""
    found = {name: problems(logs[name], name in outcomes) for name in names}
    return [f"{name} failed: " + error for name, (error, _) in found.items() if error] + [
        f"{name}, at some of the settings tried: " + text
        for name, (_, text) in found.items()
        if text
    ]


def protocol(
    study: Study, splits: list[Split], n_rows: int, has_groups: bool, has_copies: bool
) -> str:
    """Say how the scores were measured."""
    used = study.X.shape[0]
    target = study.target
    rows = f"{used:,} rows" if used == n_rows else f"a random {used:,} of the {n_rows:,} rows"
    transformation = study.preparation.transformation
    steps = [f"the {transformation} transformation"] if transformation else []
    steps += ["standardised columns"] * study.preparation.standardize
    if (metric := getattr(study.metric, "__name__", study.metric)) != "euclidean":
        steps.append(f"the {metric} metric for the methods that can take it")
    rows += f", with {_listed(steps)}" if steps else ""
    if target is None:
        return (
            f"Each method was fitted on {rows}, and ranked by trustworthiness: how far rows that "
            "end up close together were close to begin with (1 is perfect, about 0.5 is random)."
        )
    predictor = "a linear model or an RBF support vector machine, whichever did better in training,"
    if isinstance(target.predictor, str):
        predictor = PREDICTORS[target.predictor]
    elif target.predictor is not None:
        predictor = type(target.predictor).__name__
    text = (
        f"Scores are those of {predictor} on held-out rows, averaged over {len(splits)} "
        f"split{'s' * (len(splits) > 1)} of {rows}. Every step was fitted, and its settings were "
        "chosen, on the training rows alone."
    )
    text += " Rows of one group were never on both sides of a split." * has_groups
    text += " Copies of a row were never on both sides of a split." * has_copies
    if target.positive is not None:
        is_float = isinstance(target.positive, float)
        text += f" The class {target.positive:{'.0f' * is_float}} counts as positive."
    return text


def progress_line(name: str, outcome: Outcome | None, number: int, total: int) -> str:
    """Say how a method did, as soon as its trials end."""
    label = "no reduction" if name == NO_REDUCTION else name
    if outcome is None:
        return f"Tried {label} ({number} of {total}): no result."
    score = outcome.measures.columns[0]
    figure = _figure(score, outcome.measures[score].mean())
    return f"Tried {label} ({number} of {total}): {SCORES[score]} {figure}."


def grouped_by(what: str, way_out: str) -> str:
    return (
        f" The {what} repeats, so rows that share it are kept on one side of every split; if they "
        f"are unrelated, pass {way_out}."
    )


def _standing(table: pd.DataFrame, tied: list[str], best: str) -> list[str]:
    """Set the reducer with the highest score against the others, and against no reduction."""
    top, *rivals = tied
    scored = table.index[table.error.isna()]
    others = [name for name in scored if name not in (top, NO_REDUCTION)]
    sentences = []
    if rivals:
        sentences.append(
            f"{'It' if best == top else top} is tied with {_listed(rivals)}: the "
            "differences are too small to tell apart on this data."
        )
    elif others and is_clearly_ahead(table, top, others[0]):
        sentences.append(f"It is clearly ahead of the next reducer, {others[0]}.")
    if NO_REDUCTION in scored:
        sentences.append(_against_no_reduction(table, top))
    return sentences


def _against_no_reduction(table: pd.DataFrame, top: str) -> str:
    score = table.columns[0]
    figure = _figure(score, table[score][NO_REDUCTION])
    if is_clearly_ahead(table, NO_REDUCTION, top):
        return f"Using all the columns, with no reduction, is better: {figure}."
    if is_clearly_ahead(table, top, NO_REDUCTION):
        return f"Reducing helps: using all the columns scores only {figure}."
    return f"No clear gain comes from reducing: using all the columns scores {figure}."


def _axes(table: pd.DataFrame, name: str) -> str:
    return f"{(count := table.n_components[name])} dimension{'s' * int(count != 1)}"


def _figure(score: str, value: float) -> str:
    return f"{value:.1%}" if score == "accuracy" else f"{value:.3f}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
