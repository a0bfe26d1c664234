"""Rows that are totals or other statistics of the rest, whatever they are called."""

import warnings
from typing import NamedTuple

import numpy as np

MOST_SUMMARIES = 10  # at one end of a table
MOST_CELLS = 20_000
FEWEST_COLUMNS = 8  # that are examined
BY_CHANCE = 1e-3  # a record must be less likely than this to match as well
CHANCE_OF_TOTAL = 0.02  # in one column
FEWEST_LEVELS = 6  # with fewer, as in a factorial design, a record may well be the mean


class Match(NamedTuple):
    """How some rows compare with the statistics of the others."""

    has_summary: bool  # one of them is a total or a mean, at least in part
    are_summaries: bool
    n_columns: int = 0  # in which the best of them matches


def summary_rows(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """List statistics at either end, and totals anywhere. Count last rows that hold some and more.

    >>> summary_rows(np.array([[1.5, 20], [2.25, 70], [0.5, 10], [4.25, 100]]))
    (array([3]), 0)
    """
    columns = np.flatnonzero(np.isfinite(numbers[-50:]).any(axis=0))
    step = max(1, len(columns) // max(FEWEST_COLUMNS, MOST_CELLS // len(numbers)))
    if not (numbers := numbers[:, columns[::step]]).size:
        return columns, 0
    with warnings.catch_warnings(action="ignore"):  # about empty columns, which match nothing
        subtotals = _subtotals(numbers)
        rest, numbers = (
            np.delete(a, subtotals, axis=0) for a in (np.arange(len(numbers)), numbers)
        )
        places = np.arange(len(rest))
        depths = range(1, min(MOST_SUMMARIES, len(rest) // 2) + 1)
        at_end = {depth: _match(numbers, places[-depth:]) for depth in depths}
        matching = [(found.n_columns, d) for d, found in at_end.items() if found.are_summaries]
        if depth := max(matching, default=(0, 0))[1]:
            return np.union1d(subtotals, rest[-depth:]), 0
        for rows in (places[:2], places[:1], places[[np.nansum(abs(numbers), axis=1).argmax()]]):
            if _match(numbers, rows).are_summaries:
                return np.union1d(subtotals, rest[rows]), 0
    return subtotals, next((depth for depth in depths if at_end[depth].has_summary), 0)


def _subtotals(numbers: np.ndarray) -> np.ndarray:
    """List the rows that each add up those since the last, if there are several."""
    few = np.nan_to_num(numbers[:, np.argsort(-np.nansum(abs(numbers), axis=0))[:5]])
    found = [-1]
    while len(part := few[(start := found[-1] + 1) :]) > 2:
        is_sum = np.isclose(2 * part, part.cumsum(axis=0), rtol=1e-6) & (part != 0)
        places = 2 + np.flatnonzero(is_sum[2:].mean(axis=1) > 0.7)[:1]
        if not (
            len(places) and _match(numbers[start : start + places[0] + 1], places).are_summaries
        ):
            break
        found.append(start + int(places[0]))
    return np.array(found[1:] if len(found) > 2 else [], int)


def _match(numbers: np.ndarray, rows: np.ndarray) -> Match:
    body = np.delete(numbers, rows, axis=0)
    cells = numbers[rows]
    if len(body) < 2:
        return Match(False, False)
    count = (~np.isnan(body)).sum(axis=0)
    total = np.nansum(body, axis=0)
    spread = np.nanstd(body, axis=0)
    low = np.fmin.reduce(body)
    high = np.fmax.reduce(body)
    # A total may have been taken before its terms were rounded, unless they are counts.
    first = body[:50]
    own_rounding = _rounding(cells)
    terms_rounding = _rounding(first).min(axis=0, initial=0.5, where=~np.isnan(first))
    terms_rounding[terms_rounding == 0.5] = 0
    slack = own_rounding + 2 * terms_rounding / np.sqrt(count)
    is_total = abs(cells - total) <= own_rounding + 2 * terms_rounding * np.sqrt(count)
    is_mean = np.fmin(abs(cells - total / count), abs(cells - total / len(body))) <= slack

    # A small count can equal a rounded mean, and a total of few values can be one of them.
    n_levels = 1 + (np.diff(np.sort(first, axis=0), axis=0) > 0).sum(axis=0)
    is_telling = is_mean & (10 * slack < spread)
    is_telling &= (n_levels >= np.minimum(FEWEST_LEVELS, count)) | ~(cells == first[:, None]).any(
        0
    ) & (cells % 1 != 0)
    is_beyond = is_total & ((cells > high) | (cells < low))
    chances = np.select([is_beyond, is_telling], [CHANCE_OF_TOTAL, slack / spread], 1).prod(axis=1)
    is_filled = ~np.isnan(cells) & ((spread > 0) | (cells != low))  # or it could match anything
    is_known = is_filled & (is_total | (is_mean & (3 * slack < spread)))
    n_filled = is_filled.sum(axis=1)
    n_known = is_known.sum(axis=1)
    needed = n_filled - n_filled // 4  # an ID or a ratio has no total
    if not np.any((chances < BY_CHANCE) & (n_known >= needed)):
        n_clear = (is_total & (cells > 3 * high) & (high > 0)).sum(axis=1)
        return Match(bool(np.any(n_clear >= np.maximum(2, n_filled / 3))), False)

    deviation = spread * np.sqrt(count / (count - 1))
    others = [low, high, count, (body > 0).sum(axis=0), spread, deviation, deviation**2]
    others += [deviation / np.sqrt(count), *np.nanquantile(body, [0.25, 0.5, 0.75], axis=0)]
    n_matches = np.max(
        [n_known, *((is_filled & (abs(cells - value) <= slack)).sum(axis=1) for value in others)], 0
    )
    # The row next to the records must be no record, though one may be the least in every column.
    inner = 0 if rows[0] else -1
    is_apart = not (body == cells[inner]).all(axis=1).any() and np.nansum(abs(cells[inner])) > 0
    return Match(True, bool(is_apart and np.all(n_matches >= needed)), int(n_known.max()))


def _rounding(values: np.ndarray) -> np.ndarray:
    """Give half a unit in the last decimal place of each value."""
    result = 1e-7 * abs(values)
    for places in range(7, -1, -1):
        result[np.round(values, places) == values] = 0.5 * 10.0**-places
    return result


def count_doubtful_rows(numbers: np.ndarray, is_word: np.ndarray, follows_gap: np.ndarray) -> int:
    """Count last rows that match no statistic, but do not look like records either."""
    is_filled = is_word | ~np.isnan(numbers)
    n_filled = is_filled.sum(axis=1)
    n_rows = len(numbers)
    for depth in range(min(MOST_SUMMARIES, n_rows // 3), 0, -1):
        is_nameless = is_word[:-depth, 0].all() and not is_filled[-depth:, 0].any()
        is_sparse = n_filled[-depth:].max() < n_filled[:-depth].min()
        if is_sparse and (follows_gap[-depth] or (is_nameless and depth > 1)):
            return depth
    last = numbers[-1]
    sums = np.nansum(abs(numbers[:-1]), axis=0)
    is_compared = ~np.isnan(last) & (sums > 0)
    is_like_total = (
        is_compared.sum() > 1
        and (abs(last / np.where(is_compared, sums, 1) - 1)[is_compared] < 0.5).all()
    )
    return int(n_rows > MOST_SUMMARIES and is_like_total)
