"""A comparison's table as people read it, in the terminal and in the report."""

from typing import Any

import pandas as pd

from ..comparison import Comparison
from ..comparison.wording import SCORES
from .wording import for_the_command


def scoreboard(result: Comparison) -> pd.DataFrame:
    """Return the main columns as text, for the methods that gave a result."""
    table = result.table[result.table.error.isna()]
    score = result.score_name
    style = ".1%" if score == "accuracy" else ".3f"
    standing = table.tied.map({True: "tied", False: "behind"}).mask(table["rank"] == 1, "best")
    if standing[result.best_name_] != "best":
        standing[result.best_name_] = "chosen"
    columns = pd.DataFrame(
        {
            SCORES[score]: shown(table[score], style),
            "±": shown(table.margin, style),
            "standing": standing,
            "k": shown(table.n_components, ",.0f"),
            "neighbours": shown(table.n_neighbors, ".0f"),
            "neighbours kept": shown(table.neighbor_recall, ".0%"),
            "seconds": shown(table.seconds, ".1f"),
            "backend": shown(table.backend, ""),
        }
    )
    if result.task and table.predictor.notna().any():
        columns["predictor"] = shown(table.predictor, "")
    return columns.rename(index={"none": "no reduction"})


def remarks(result: Comparison) -> list[str]:
    """List each method's failure or warnings."""
    return list(map(for_the_command, result.remarks))


def shown(column: pd.Series, style: str) -> pd.Series:
    def show(value: Any) -> str:
        return "-" if pd.isna(value) else format(value, style)

    return column.astype(object).map(show)
