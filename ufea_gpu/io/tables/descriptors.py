"""In a file with its features in rows, telling the samples from columns about the features."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .grid import Grid
from .identifiers import names_a_column_of_ids
from .numbers import QUANTITY, STRAY_SHARE, is_missing, matches, plain_values, trim
from .table import ReadingOptions, listed

ROWS_EXAMINED = 1000
FEWEST_ROWS = 12  # to compare columns by
UNLIKE_SIZES = 10


class Samples(NamedTuple):
    columns: np.ndarray
    feature_names: list[str]
    corner: str  # what to call the samples' names; empty if they have none
    titles: list[str]  # of the file's columns that the options may name
    notes: list[str]


def find_samples(body: Grid, titles: list[str], options: ReadingOptions) -> Samples:
    """Leave out text and ``--ignore``, and ask about a numeric column that is unlike the rest."""
    index = body.index[:: -(-len(body.index) // ROWS_EXAMINED)]
    cells = trim(body.take(index))
    width = index.shape[1]
    n_numbers, n_missing = (
        flags.reshape(index.shape).sum(axis=0)
        for flags in (matches(cells, QUANTITY), is_missing(cells))
    )
    names = np.array(titles or [""] * width, object)
    is_text = n_numbers < STRAY_SHARE * (len(index) - n_missing)
    is_text &= 2 * n_missing < len(index)

    def describes(j: int) -> bool:
        is_id = names_a_column_of_ids(names[j]) and (not j or names[j].lower().endswith("id"))
        is_id |= bool(titles) and not j and names[0] in ("", *options.ignore)
        return is_id or is_text[j] or not n_numbers[j]

    n_leading = 1 if body.is_declared else len(list(takewhile(describes, range(width))))
    is_text[:n_leading] = True
    if body.is_declared:
        is_text[n_leading:] = False
    is_padding = matches(body.take(body.index[:, n_missing == len(index)]), r"\s*")
    is_out = is_text | np.isin(names, options.ignore)
    is_out[n_missing == len(index)] |= is_padding.reshape(len(body.index), -1).all(axis=0)
    is_used = np.isin(names, options.use)
    if not len(columns := np.flatnonzero(~is_out | is_used)):
        raise ValueError("No column holds a sample's numbers. Check --delimiter and --transpose.")

    if titles and not body.is_declared:
        values = plain_values(cells).reshape(index.shape)[:, columns]
        is_odd = _stands_apart(columns, is_text) | _at_an_edge(_is_unlike_the_rest(values))
        if odd := names[columns[is_odd & ~is_used[columns]]].tolist():
            raise ValueError(
                f"{listed(odd)} may describe the features, as a length or a position does, or may "
                f"be a sample. Pass --ignore {odd[0]} or --use {odd[0]}"
                + ", and so on" * (len(odd) > 1)
                + "."
            )
    first = trim(body.take(body.index[:, 0])).to_pylist() if n_leading else [""] * len(body.index)
    corner = titles and (titles[0] if titles[0] in options.expected_names else "sample")
    skipped = dict.fromkeys(name for name in np.delete(names, [0, *columns]) if name)
    notes = [f"Skipped the columns that are no samples: {listed(skipped)}."] if skipped else []
    named = [
        name
        for name in titles
        if name and (name in skipped or name in options.ignore + options.use)
    ]
    return Samples(columns, first, corner or "", named, notes)


def _stands_apart(columns: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """Mark a short run of numbers that text parts from the others, unless all alternate so."""
    _, run, lengths = np.unique(is_text.cumsum()[columns], return_inverse=True, return_counts=True)
    is_regular = len(lengths) != 2 and lengths.min() == lengths.max()
    return (run != len(lengths) - 1 - lengths[::-1].argmax()) & (not is_regular)


def _is_unlike_the_rest(values: np.ndarray) -> np.ndarray:
    """Samples are of one size, and if most rank the features alike, all do."""
    values = np.nan_to_num(values[np.isfinite(values).mean(axis=1) > 0.5])
    if len(values) < FEWEST_ROWS or values.shape[1] < 3:
        return np.zeros(values.shape[1], bool)
    with np.errstate(all="ignore"):
        sizes = np.log(abs(values).mean(axis=0))
        apart = abs(sizes - np.median(sizes))
        ranks = rankdata(values, axis=0)
        ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
        typical = np.median(np.nan_to_num(ranks), axis=1)
        misfit = 1 - typical @ ranks / len(ranks) / typical.std()
    is_other_size = np.isfinite(apart) & (apart > max(np.log(UNLIKE_SIZES), 6 * np.median(apart)))
    return is_other_size | (misfit > max(0.5, 5 * np.median(np.nan_to_num(misfit))))


def _at_an_edge(flags: np.ndarray) -> np.ndarray:
    return np.logical_and.accumulate(flags) | np.logical_and.accumulate(flags[::-1])[::-1]
