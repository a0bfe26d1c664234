"""On a GPU the heavy work stays there, and the host waits for it only a few times."""

import numpy as np
import pytest

from .catalogue import EXACT, gauss, make

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ITERATING = ["mds", "sammon", "nonmetric", "ica"]


def _waits(machine):
    return machine.downloads + machine.scalar_reads


@pytest.mark.parametrize("variant", EXACT)
def test_a_fit_moves_little_and_seldom_waits(variant, stand_in):
    import cupy

    X = cupy.asarray(gauss(700, 40))
    stand_in.reset()
    make(variant, **{"max_iter": 2} if variant in ITERATING else {}).fit_transform(X)
    assert _waits(stand_in) < 150
    assert stand_in.uploads < 80
    # The model's copy of the rows, graphs and coordinates: far less than one n x n matrix.
    assert stand_in.bytes_downloaded < 0.3 * 8 * 700**2


@pytest.mark.parametrize(("variant", "most"), [("mds", 3), ("nonmetric", 40), ("ica", 1)])
def test_waits_for_each_iteration(variant, most, stand_in):
    counts = []
    for max_iter in (2, 6):
        stand_in.reset()
        make(variant, max_iter=max_iter).set_params(backend="cupy").fit(gauss(200, 40))
        counts.append(_waits(stand_in))
    assert 0 < np.diff(counts) <= 4 * most


def test_polynomial_filtering_never_waits(stand_in):
    make("lle").set_params(backend="cupy").fit(gauss(700, 40))
    assert stand_in.launches > 5 * _waits(stand_in)


@pytest.mark.parametrize("variant", ["pca", "kernel-pca", "ica"])
def test_host_rows_are_uploaded_once(variant, stand_in):
    X = gauss(400, 200) * np.logspace(0, -3, 200)
    make(variant).set_params(backend="cupy").fit_transform(X)
    assert X.nbytes <= stand_in.bytes_uploaded < 1.2 * X.nbytes
