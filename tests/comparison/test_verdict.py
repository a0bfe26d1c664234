"""Ties and the verdict, on made-up scores of which the truth is known."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ufea_gpu.comparison.fitting import Log
from ufea_gpu.comparison.methods import Setting
from ufea_gpu.comparison.ranking import make_table, tied_reducers
from ufea_gpu.comparison.search import Outcome
from ufea_gpu.comparison.wording import verdict

N_SPLITS = 15
OVERLAP = 0.25


def judged(scores, dimensions):
    """Give the table, the chosen reducer and the verdict for accuracies by split."""
    outcomes = {
        name: Outcome(pd.DataFrame({"accuracy": own}), pd.Series(), Setting())
        for name, own in scores.items()
    }
    facts = {name: {"n_components": dimensions[name]} for name in scores}
    table = make_table(list(scores), outcomes, facts, defaultdict(Log), OVERLAP)
    tied = tied_reducers(table)
    chosen = min(tied, key=dimensions.get)
    return table, chosen, verdict(table, tied, chosen, 0.5, True, False)


def scatter(rng, deviation):
    return deviation * stats.zscore(rng.normal(size=N_SPLITS))


def half_width(values):
    """Nadeau and Bengio's interval, from SciPy's for independent values."""
    plain = np.ptp(stats.ttest_1samp(values, 0).confidence_interval()) / 2
    return plain * np.sqrt(1 + N_SPLITS * OVERLAP)


def leads(first, second):
    return np.mean(first - second) > half_width(first - second)


def random_study(seed):
    rng = np.random.default_rng(seed)
    names = [*"abcde"[: rng.integers(1, 6)], "none"]
    difficulty = scatter(rng, rng.choice([0.005, 0.03]))
    scores = {
        name: rng.integers(80, 88) / 100
        + difficulty
        + scatter(rng, rng.choice([0.002, 0.02, 0.06]))
        for name in names
    }
    return scores, {name: int(rng.integers(2, 6)) for name in names}


def is_true(sentence, scores, dimensions, table, chosen):
    means = {name: own.mean() for name, own in scores.items()}
    reducers = [name for name in table.index if name != "none"]
    top = reducers[0]
    is_highest = means[top] == pytest.approx(max(means[name] for name in reducers))

    def describes(name, figure, count):
        return figure == f"{means[name]:.1%}" and int(count) == dimensions[name]

    if found := re.match(r"The highest .*any reducer was (\S+), from (\w) with (\d)", sentence):
        figure, name, count = found.groups()
        is_top = is_highest and means[name] == pytest.approx(means[top])
        return is_top and describes(name, figure, count)
    if found := re.match(r"The simplest .* is (\w) with (\d) .* was (\S+%)", sentence):
        name, count, figure = found.groups()
        return name == chosen and describes(name, figure, count)
    if found := re.match(r"(\w+) is tied with (.*):", sentence):
        subject = chosen if found[1] == "It" else found[1]
        rivals = re.split(", | and ", found[2])
        is_complete = [subject, *rivals] == [name for name in reducers if table.tied[name]]
        return is_complete and not any(leads(scores[subject], scores[name]) for name in rivals)
    if found := re.match(r"It is clearly ahead of the next reducer, (\w)", sentence):
        return found[1] == reducers[1] and leads(scores[chosen], scores[found[1]])
    if sentence.startswith("Guessing"):
        return "50.0%" in sentence
    claims = {
        "Using all the columns": leads(scores["none"], scores[top]),
        "Reducing helps": leads(scores[top], scores["none"]),
        "No clear gain": not leads(scores[top], scores["none"]),
    }
    holds = any(sentence.startswith(opening) and claims[opening] for opening in claims)
    return holds and f"{means['none']:.1%}" in sentence


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_ties_follow_the_scores_and_every_sentence_is_true(first_seed):
    for seed in range(first_seed, first_seed + 100):
        scores, dimensions = random_study(seed)
        table, chosen, text = judged(scores, dimensions)
        top = table.index.drop("none")[0]
        assert table.tied[top], seed
        assert table.tied[chosen], seed
        lowest_tied = table.accuracy[table.tied].min()
        assert (table.accuracy[~table.tied] < lowest_tied - 1e-9).all(), seed
        for sentence in re.split(r"(?<=\.) ", text):
            assert is_true(sentence, scores, dimensions, table, chosen), (seed, sentence)


def test_a_steady_reducer_just_below_no_reduction_is_the_best():
    """The scatter is about that of the Palmer penguins' sex."""
    rng = np.random.default_rng(0)
    difficulty = scatter(rng, 0.025)
    scores = {
        "none": 0.935 + difficulty,
        "pca": 0.913 + difficulty + scatter(rng, 0.005),
        "ica": 0.912 + difficulty + scatter(rng, 0.025),
        "isomap": 0.878 + difficulty + scatter(rng, 0.075),
    }
    table, chosen, text = judged(scores, {"none": 5, "pca": 3, "ica": 4, "isomap": 2})
    assert chosen == "pca"
    assert list(table.index[~table.tied]) == ["isomap"]
    assert text.startswith("The highest accuracy of any reducer was 91.3%, from pca with 3")
    assert "with no reduction, is better: 93.5%" in text


@pytest.mark.parametrize("deviation", [0.001, 0.03, 0.1])
def test_no_scatter_gets_a_poor_runner_up_chosen(deviation):
    rng = np.random.default_rng(0)
    good = 0.9 + scatter(rng, 0.02)
    scores = {
        "none": good + scatter(rng, 0.02),
        "good": good,
        "poor": good - 0.04 + scatter(rng, deviation),
    }
    table, chosen, _ = judged(scores, {"none": 9, "good": 4, "poor": 2})
    assert (chosen, table.tied["poor"]) == ("good", False)
