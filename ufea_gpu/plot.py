"""Pictures of embeddings and comparisons. Each draws on ``ax``, or else on a new figure."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from .backends import to_host
from .data.inputs import Request
from .data.pairwise_input import as_square
from .preparation import host_table
from .primitives.pairwise import Metric

if TYPE_CHECKING:
    from .comparison import Comparison

__all__ = ["embedding", "score_against_k", "scores", "scree", "shepard", "side_by_side"]

COLORS = colormaps["tab10"](range(10))
MARKERS = "os^DvPX<>*"
MOST_CLASSES = 20
SHEPARD_ROWS = 200
SCORE_NAMES = {"accuracy": "Accuracy", "r2": "R²", "trustworthiness": "Trustworthiness"}


def embedding(
    Y: Any, labels: Any = None, ax: Axes | None = None, *, shares: Any = None, names: Any = None
) -> Axes:
    """Scatter the first two axes of ``Y``, coloured by class or by amount.

    ``shares`` of the variance, such as ``explained_variance_ratio_``, go in the axes' titles.
    ``names`` are written beside the points.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = embedding([[0, 1], [1, 0], [2, 2]], ["ill", "well", "ill"], Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['ill', 'well']
    """
    ax = _axes(ax)
    _explain_colors(*_scatter(ax, Y, labels), ax, [ax])
    titles = ["Axis 1", "Axis 2"]
    for axis, share in enumerate([] if shares is None else shares[:2]):
        titles[axis] += f" ({share:.1%} of the variance)"
    ax.set(xlabel=titles[0], ylabel=titles[1])
    if names is not None:
        style: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "parse_math": False}
        for name, *point in zip(names, *_two_axes(Y), strict=True):
            ax.annotate(str(name), (point[0], point[1]), (3, 3), **style)
    return ax


def side_by_side(embeddings: Mapping[str, Any], labels: Any = None, ax: Any = None) -> np.ndarray:
    """Draw several embeddings of the same rows, with one legend. Return their axes.

    ``ax`` is an array of at least as many axes as there are embeddings; spare ones are hidden.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> Y = np.random.default_rng(0).normal(size=(50, 2))
    >>> axes = side_by_side({"a": Y, "b": Y**2}, ax=Figure().subplots(1, 2))
    >>> [ax.get_title() for ax in axes]
    ['a', 'b']
    """
    if not (count := len(embeddings)):
        raise ValueError("embeddings is empty. Pass a dict of name to coordinates.")
    if ax is None:
        across = count if count <= 4 else math.ceil(math.sqrt(count))
        down = math.ceil(count / across)
        ax = _new_figure((2.8 * across + 1, 2.8 * down)).subplots(down, across)
    if len(axes := np.ravel(ax)) < count:
        raise ValueError(f"There are {count} embeddings, but ax holds only {len(axes)} axes.")
    for panel, (name, Y) in zip(axes, embeddings.items(), strict=False):
        key = _scatter(panel, Y, labels)
        panel.set(xticks=[], yticks=[])
        panel.set_title(str(name), parse_math=False)
    for spare in axes[count:]:
        spare.set_axis_off()
    _explain_colors(*key, axes[0].figure, list(axes))
    return axes[:count]


def scree(model: Any, ax: Axes | None = None) -> Axes:
    """Plot each axis's share of the variance, or else its eigenvalue.

    ``model`` is a fitted reducer, the result of `suggest_n_components`, or eigenvalues.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from ufea_gpu import PCA
    >>> scree(PCA().fit(np.eye(4)), Figure().subplots()).get_ylabel()
    'Share of variance'
    """
    shares = getattr(model, "explained_variance_ratio_", getattr(model, "variance_shares", None))
    values = getattr(model, "eigenvalues_", model) if shares is None else shares
    if np.ndim(values) != 1:
        raise ValueError(
            "scree needs eigenvalues, or a fitted model that has eigenvalues_ or "
            f"explained_variance_ratio_, not {type(model).__name__}."
        )
    ax = _axes(ax)
    numbers = np.arange(1, len(values) + 1)
    ax.bar(numbers, values, color=COLORS[0], label="Each axis")
    ax.set(xlabel="Axis", ylabel="Eigenvalue" if shares is None else "Share of variance")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(0.3, len(values) + 0.7)
    if shares is not None:
        ax.plot(numbers, np.cumsum(shares), ".-", color=COLORS[1], label="Running total")
        ax.yaxis.set_major_formatter(_percent)
        ax.legend(frameon=False, loc="center right")
    return ax


def shepard(X: Any, Y: Any, ax: Axes | None = None, *, metric: Any = "euclidean") -> Axes:
    """Plot the distances in ``Y`` against those in ``X``, for all pairs of up to 200 rows.

    ``metric`` measures ``X``, as for the reducers. The line is the best fit through the origin.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = shepard([[0, 0], [3, 4]], [[0], [4]], Figure().subplots())
    >>> ax.collections[0].get_offsets().tolist()
    [[5.0, 4.0]]
    """
    X = host_table(as_square(X) if metric == "precomputed" else X)
    Y = host_table(Y)
    if X.shape[0] != Y.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but Y has {Y.shape[0]}. They must match.")
    rows = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:SHEPARD_ROWS])
    pairs = np.triu_indices(len(rows), 1)
    before = _distances_among(X, rows, metric)[pairs]
    after = _distances_among(Y, rows, "euclidean")[pairs]
    ax = _axes(ax)
    is_many = len(before) > 1000
    ax.scatter(before, after, 3 if is_many else 12, alpha=0.2 if is_many else 0.8, linewidths=0)
    if squares := np.nansum(before**2):
        ax.axline((0, 0), slope=np.nansum(before * after) / squares, color="0.2", linewidth=1)
    ax.set(xlabel="Original distance", ylabel="Distance in the embedding")
    return ax


def score_against_k(result: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's score against the number of dimensions, from `compare`.

    These are the scores that chose the settings; `scores` shows the held-out ones.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from ufea_gpu import compare
    >>> X = np.random.default_rng(0).normal(size=(50, 5))
    >>> result = compare(X, methods="pca", n_components=[2, 3], progress=False)
    >>> score_against_k(result, Figure().subplots()).get_xticks().tolist()
    [2, 3]
    """
    ax = _axes(ax)
    score = result.score_name
    lines = {}
    reduced = result.curves[result.curves.method != "none"]
    styles = zip(cycle(COLORS), cycle(MARKERS))
    for (name, curve), (color, marker) in zip(
        reduced.groupby("method", sort=False), styles, strict=False
    ):
        (lines[name],) = ax.plot(curve.n_components, curve[score], color=color, marker=marker)
    for level in result.curves[score][result.curves.method == "none"]:
        lines["no reduction"] = ax.axhline(level, color="0.3", linestyle="--", zorder=1)
    counts = sorted(set(reduced.n_components))
    ax.set_xscale("log")
    ax.set_xticks(counts, [str(count) for count in counts])
    ax.minorticks_off()
    ax.set(xlabel="Dimensions", ylabel=SCORE_NAMES[score] + " in validation" * bool(result.task))
    if score == "accuracy":
        ax.yaxis.set_major_formatter(_percent)
    _legend(ax, lines, below=3)
    return ax


def scores(result: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's score from `compare` with its 95% interval, best at the top.

    Chance is marked if it is near enough to matter.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from ufea_gpu import compare
    >>> X = np.random.default_rng(0).normal(size=(50, 5))
    >>> scores(compare(X, methods="pca", progress=False), Figure().subplots()).get_xlabel()
    'Trustworthiness, with 95% interval'
    """
    ax = _axes(ax)
    score = result.score_name
    key = {}
    table = result.table.dropna(subset=score)
    for name, chosen, color, fill in [
        ("best reducer, tied or above", table.tied, COLORS[0], COLORS[0]),
        ("behind", ~table.tied, "0.45", "white"),
    ]:
        if chosen.any():
            middle = table[score][chosen]
            half = table.margin[chosen]
            low = np.maximum(middle - half, -np.inf if score == "r2" else 0)
            ax.hlines(np.flatnonzero(chosen), low, np.minimum(middle + half, 1), color=color)
            (key[name],) = ax.plot(middle, np.flatnonzero(chosen), "o", color=color, mfc=fill)
    low, high = ax.get_xlim()
    if result.chance is not None and result.chance > low - (high - low) / 2:
        key["chance"] = ax.axvline(result.chance, color="0.3", linestyle=":")
    names = ["no reduction" if name == "none" else name for name in table.index]
    ax.set_yticks(range(len(table)), names, parse_math=False)
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{SCORE_NAMES[score]}, with 95% interval")
    if score == "accuracy":
        ax.xaxis.set_major_formatter(_percent)
    _legend(ax, key, below=3)
    return ax


def _distances_among(table: Any, sample: np.ndarray, metric: Any) -> np.ndarray:
    """Measure some rows against each other. A distance that a table does not hold is NaN."""
    if metric != "precomputed":
        with Request("numpy").open(table) as rows:
            return Metric.fit(metric, None, rows).among(rows.take(sample)).dense()
    part = table[sample][:, sample]
    if not sparse.issparse(part):
        return part
    stored = part.tocoo()
    distances = np.full(part.shape, np.nan)
    distances[stored.col, stored.row] = stored.data
    distances[stored.row, stored.col] = stored.data
    return distances


def _two_axes(Y: Any) -> tuple[np.ndarray, np.ndarray]:
    points = host_table(Y)
    return points[:, 0], points[:, 1] if points.shape[1] > 1 else np.zeros(len(points))


def _scatter(ax: Axes, Y: Any, labels: Any) -> tuple[dict[str, Any], Any]:
    """Draw the points. Return the classes' legend entries, or else what a colour bar needs."""
    across, up = _two_axes(Y)
    style: dict[str, Any] = {"s": np.clip(5000 / len(across), 2, 28), "linewidths": 0}
    style |= {"alpha": 0.8, "rasterized": len(across) > 2000}
    style["snap"] = False  # snapped to pixels, a small marker with thin arms has no area
    if labels is None:
        ax.scatter(across, up, color=COLORS[0], **style)
        return {}, None
    on_device = hasattr(labels, "device") and not isinstance(labels, np.ndarray)
    values = pd.Series(to_host(labels) if on_device else labels).infer_objects()
    if len(values) != len(across):
        raise ValueError(f"There are {len(across)} rows, but {len(values)} labels.")
    is_numeric = values.dtype.kind in "iuf"
    if is_numeric and (values.nunique() > MOST_CLASSES or (values.dropna() % 1).any()):
        shades = colormaps["viridis"].with_extremes(bad="0.7")
        amounts = values.to_numpy(float, na_value=np.nan)
        return {}, ax.scatter(across, up, c=amounts, cmap=shades, plotnonfinite=True, **style)
    codes, classes = pd.factorize(values, sort=True)
    shown = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_CLASSES])
    key = {}
    for place, code in enumerate(shown):
        name = f"{classes[code]:.0f}" if is_numeric else str(classes[code])
        own = codes == code
        color = COLORS[place % 10]
        marker = MARKERS[(place + place // 10) % 10]
        key[name] = ax.scatter(across[own], up[own], color=color, marker=marker, **style)
        key[name].set_zorder(2 - own.mean())  # or large classes would hide small ones
    if (rest := ~np.isin(codes, shown)).any():
        name = "(others)" if len(classes) > len(shown) else "(no label)"
        key[name] = ax.scatter(across[rest], up[rest], color="0.75", zorder=0.5, **style)
    return key, None


def _explain_colors(key: dict[str, Any], amounts: Any, owner: Any, axes: list[Axes]) -> None:
    if amounts is not None:
        axes[0].figure.colorbar(amounts, ax=axes, aspect=30)
    elif key:
        for handle in _legend(owner, key).legend_handles:
            handle.set_sizes([36])


def _legend(owner: Any, key: dict[str, Any], below: int = 0) -> Any:
    """Put a legend beside its owner, or in so many columns below it, with its names as given."""
    place: dict[str, Any] = {"loc": "outside right upper"}
    if below:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "ncols": below}
        place |= {"fontsize": "small", "columnspacing": 1}
    elif isinstance(owner, Axes):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = owner.legend(list(key.values()), ["?"] * len(key), frameon=False, **place)
    for text, name in zip(legend.get_texts(), key, strict=True):
        text.set(text=name, parse_math=False)  # as a label, a leading "_" would hide the entry
    return legend


def _percent(share: float, _: float) -> str:
    return f"{round(100 * share, 6):g}%"


def _axes(ax: Axes | None) -> Axes:
    return _new_figure((6.4, 4.2)).subplots() if ax is None else ax


def _new_figure(size: tuple[float, float]) -> Any:
    from matplotlib import pyplot  # only now: it picks a window system

    return pyplot.figure(figsize=size, layout="constrained")
