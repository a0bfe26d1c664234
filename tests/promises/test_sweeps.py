"""Small wide data over the whole range of settings: a sound result within each method's limits."""

import warnings

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph

from ufea_gpu import EmptyAxesWarning, SplitGraphWarning

from .catalogue import EVERY, GRAPH, assert_sound, fewest_neighbors, make, most_components

# Their matrices have negative eigenvalues, whose axes stay empty.
INDEFINITE = ["manhattan-mds", "isomap"]


def check(variant, X, new, k, n_neighbors=None):
    options = {"n_neighbors": n_neighbors} if n_neighbors else {}
    if variant == "kernel-pca":
        options["gamma"] = "scale"
    model = make(variant, k=k, **options)
    most = most_components(variant, *X.shape)
    fewest = fewest_neighbors(variant, k)
    if k > most:
        with pytest.raises(ValueError, match=f"n_components must be an integer from 1 to {most} "):
            model.fit(X)
    elif n_neighbors and n_neighbors < fewest:
        with pytest.raises(ValueError, match=f"n_neighbors must be an integer from {fewest} to"):
            model.fit(X)
    else:
        check_fit(variant, model, X, new, n_neighbors)


def is_split(variant, graph):
    """Standard LLE has a null vector for each group of rows that no link leads out of."""
    if variant != "lle":
        return connected_components(graph)[0] > 1
    n_groups, groups = connected_components(graph, connection="strong")
    sources, targets = (groups[ends] for ends in graph.nonzero())
    return n_groups - len(set(sources[sources != targets])) > 1


def check_fit(variant, model, X, new, n_neighbors):
    with warnings.catch_warnings(record=True, action="always") as caught:
        Y = model.fit_transform(X)
        placed = model.transform(new)
    assert Y.shape == (len(X), model.n_components)
    assert np.abs(placed).max() < 100 * np.abs(Y).max()

    n_filled = np.count_nonzero(Y.any(axis=0))
    if variant not in INDEFINITE:
        assert n_filled == model.n_components
    assert_sound(Y[:, :n_filled], n_filled)

    expected = set()
    if n_filled < model.n_components:
        expected.add(EmptyAxesWarning)
    if n_neighbors and is_split(variant, kneighbors_graph(X, n_neighbors)):
        expected.add(SplitGraphWarning)
    if variant == "ica" and model.n_iter_ == model.max_iter:
        expected.add(ConvergenceWarning)
    assert {warning.category for warning in caught} == expected


@pytest.mark.parametrize("variant", EVERY)
def test_ecg200_from_2_to_96_components(variant, data_dir):
    train = np.loadtxt(data_dir / "ecg200/ECG200_TRAIN.txt")[:, 1:]
    test = np.loadtxt(data_dir / "ecg200/ECG200_TEST.txt")[:10, 1:]
    for k in (2, 3, 12, 48, 95, 96, 101):
        for n_neighbors in (2, 3, 4, 6, None) if variant in GRAPH else [None]:
            check(variant, train, test, k, n_neighbors)


@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize("name", ["leukemia_golub", "colon_alon", "srbct_khan"])
def test_gene_sets(variant, name, data_dir):
    X = np.load(data_dir / f"genes/{name}.npz")["X"]
    train, test = X[5:], X[:5]
    for k in (2, 6, len(train) - 1, len(train) + 1):
        for n_neighbors in (2, None) if variant in GRAPH else [None]:
            check(variant, train, test, k, n_neighbors)
