"""What the plots draw, read back from bare figures."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris

from ufea_gpu import PCA, Isomap, compare, plot, suggest_n_components

POINTS = np.random.default_rng(0).normal(size=(60, 3))


@pytest.fixture
def ax():
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=20)  # bad text fails only when it is drawn


@pytest.fixture(scope="module")
def result():
    X, y = load_iris(return_X_y=True)
    methods = {"_$\\bad$": "pca", "ica": "ica"}
    return compare(X, y, methods=methods, n_components=[1, 3], cv=3, progress=False)


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_each_class_gets_its_points_and_its_name_as_text(ax):
    labels = np.array(["_hidden", "$\\bad$", None] * 20)
    plot.embedding(POINTS, labels, ax)
    assert texts(ax.get_legend()) == ["$\\bad$", "_hidden", "(no label)"]
    for drawn, first in zip(ax.collections, (1, 0, 2), strict=True):
        np.testing.assert_array_equal(drawn.get_offsets(), POINTS[first::3, :2])


def test_whole_numbers_are_classes(ax):
    plot.embedding(POINTS[:, :1], pd.Series([-1.0, 1.0] * 30, index=range(100, 160)), ax)
    assert texts(ax.get_legend()) == ["-1", "1"]


def test_amounts_get_a_colour_bar(ax):
    plot.embedding(POINTS, POINTS[:, 2], ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), POINTS[:, 2])
    assert ax.collections[0].colorbar is not None


def test_many_classes_lose_no_points(ax):
    plot.embedding(POINTS, [f"id {i}" for i in range(60)], ax)
    assert texts(ax.get_legend())[20:] == ["(others)"]
    assert sum(len(drawn.get_offsets()) for drawn in ax.collections) == 60


def test_takes_any_backends_arrays(ax, backend):
    plot.embedding(backend.asarray(POINTS), backend.asarray(np.arange(60) % 2), ax)
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), POINTS[1::2, :2])


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_side_by_side_has_one_legend(layout):
    figure = Figure(layout=layout)
    axes = figure.subplots(2, 2)
    used = plot.side_by_side(dict.fromkeys(["$\\bad$", "b", "c"], POINTS), ["x", "_y"] * 30, axes)
    figure.savefig(io.BytesIO(), dpi=20)
    assert [panel.get_title() for panel in used] == ["$\\bad$", "b", "c"]
    assert [texts(legend) for legend in figure.legends] == [["_y", "x"]]
    assert not axes[1, 1].axison


def test_scree_reads_each_kind_of_model():
    pca, isomap = PCA().fit(POINTS), Isomap().fit(POINTS)
    for model, expected in [
        (pca, pca.explained_variance_ratio_),
        (suggest_n_components(POINTS), pca.explained_variance_ratio_),
        (isomap, isomap.eigenvalues_),
        ([3, 1], [3, 1]),
    ]:
        bars = plot.scree(model, Figure().subplots()).patches
        np.testing.assert_allclose([bar.get_height() for bar in bars], expected)


@pytest.mark.parametrize("metric", ["cityblock", "precomputed"])
def test_shepard_draws_every_pair(ax, metric):
    before = pdist(POINTS, "cityblock")
    X = squareform(before) if metric == "precomputed" else POINTS
    plot.shepard(X, POINTS[:, :2], ax, metric=metric)
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, [before, pdist(POINTS[:, :2])])


def test_shepard_draws_only_the_pairs_that_a_graph_stores(ax):
    lower = np.tril(squareform(pdist(POINTS)))
    plot.shepard(sparse.csr_array(lower * (lower < 1)), POINTS, ax, metric="precomputed")
    near = pdist(POINTS)[pdist(POINTS) < 1]
    drawn = np.ma.compress_rows(ax.collections[0].get_offsets())
    np.testing.assert_allclose(drawn.T, [near, near])


def test_score_against_k_draws_the_curves(ax, result):
    plot.score_against_k(result, ax)
    curves = result.curves.set_index("method")
    *names, last = texts(ax.get_legend())
    assert (sorted(names), last) == (["_$\\bad$", "ica"], "no reduction")
    for name, line in zip(names, ax.lines, strict=False):
        expected = curves.loc[name, ["n_components", "accuracy"]]
        np.testing.assert_allclose(line.get_xydata(), expected.to_numpy(float))
    assert ax.lines[-1].get_ydata()[0] == curves.accuracy["none"]


def test_scores_draws_each_interval_beside_its_name(ax, result):
    plot.scores(result, ax)
    names = [label.get_text().replace("no reduction", "none") for label in ax.get_yticklabels()]
    segments = [segment for lines in ax.collections for segment in lines.get_segments()]
    assert len(segments) == 3
    for (low, place), (high, _) in segments:
        row = result.table.loc[names[int(place)]]
        expected = row.accuracy - row.margin, min(row.accuracy + row.margin, 1)
        assert (low, high) == pytest.approx(expected)


def test_pyplot_is_imported_only_for_a_new_figure():
    script = (
        "import sys, matplotlib.figure as f; from ufea_gpu import plot; Y = [[0, 1], [1, 0]];"
        "plot.embedding(Y, ax=f.Figure().subplots());"
        "assert 'matplotlib.pyplot' not in sys.modules;"
        "import matplotlib; matplotlib.use('agg');"
        "assert len(plot.side_by_side(dict.fromkeys('abcde', Y))[0].figure.axes) == 6"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_refusals(ax):
    with pytest.raises(ValueError, match="60 rows, but 2 labels"):
        plot.embedding(POINTS, [0, 1], ax)
    with pytest.raises(ValueError, match="2 embeddings, but ax holds only 1"):
        plot.side_by_side({"a": POINTS, "b": POINTS}, ax=ax)
    with pytest.raises(ValueError, match="fitted model"):
        plot.scree(PCA(), ax)


@pytest.mark.parametrize(("n_rows", "dpi"), [(200, 100), (2000, 50), (2000, 100), (9000, 72)])
def test_every_class_leaves_ink(n_rows, dpi):
    labels = np.arange(n_rows) % 20
    Y = np.c_[labels, np.zeros(n_rows)] + np.random.default_rng(0).uniform(-0.3, 0.3, (n_rows, 2))
    canvas = FigureCanvasAgg(Figure(dpi=dpi))
    ax = plot.embedding(Y, labels, canvas.figure.subplots())
    ax.set_axis_off()
    canvas.draw()
    ink = (255 - np.asarray(canvas.buffer_rgba())[..., :3].min(axis=2)).sum(axis=0)
    edges = ax.transData.transform(np.c_[np.arange(21) - 0.5, np.zeros(21)])[:, 0].astype(int)
    by_class = np.add.reduceat(ink, edges)[:-1]
    assert by_class.min() > 0.15 * by_class.max()
