"""Attributes of n x n cost are computed only when they are named."""

import pytest
from sklearn.utils import estimator_html_repr

from tests.reducers.support import cloud
from ufea_gpu import MDS, ClassicalMDS, Isomap


@pytest.mark.parametrize(
    ("reducer", "name"),
    [
        (ClassicalMDS, "goodness_of_fit_"),
        (ClassicalMDS, "dissimilarity_matrix_"),
        (MDS, "dissimilarity_matrix_"),
        (Isomap, "dist_matrix_"),
    ],
)
def test_showing_a_model_in_a_notebook_computes_nothing(monkeypatch, reducer, name):
    model, reads = reducer().fit(cloud(30)), []
    monkeypatch.setattr(reducer, name, property(reads.append))
    assert "embedding_" in estimator_html_repr(model)
    assert not reads
