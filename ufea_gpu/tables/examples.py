"""The data sets that come with scikit-learn."""

from __future__ import annotations

from dataclasses import replace

from sklearn import datasets

from .table import Table, table_from_frame

# Each has a loader, and a name for its label.
EXAMPLES = {
    "wine": (datasets.load_wine, "cultivar"),
    "iris": (datasets.load_iris, "species"),
    "breast-cancer": (datasets.load_breast_cancer, "diagnosis"),
    "digits": (datasets.load_digits, "digit"),
    "diabetes": (datasets.load_diabetes, "progression"),
}


def read_example(name: str) -> Table:
    load, label = EXAMPLES[name]
    bunch = load(as_frame=True)
    labels = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    table = table_from_frame(bunch.data.assign(**{label: labels}))
    return replace(table, label_column=bunch.data.shape[1], is_array=True)
