"""One tiny fitted model for every storable class and every layout of its state."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.promises.catalogue import EVERY, make, noisy_roll

TRAINING, NEW = noisy_roll(20), noisy_roll(4, seed=5)
DOCUMENTS = [
    "Rates rise. The central bank acts. Prices fall.",
    "The central bank waits. Prices rise again.",
    "A late goal. The home team wins. Fans sing.",
    "The home team loses. Fans leave.",
]


def distances(rows):
    return cdist(rows, TRAINING)


def similarities(rows):
    return np.exp(-(distances(rows) ** 2))


def frame(rows):
    return pd.DataFrame(rows, columns=["höhe", "b", "c"])


def reducer(variant, form=np.asarray, **options):
    return make(variant, **options).fit(form(TRAINING)), form(NEW)


def scaled_pipeline():
    steps = make_pipeline(StandardScaler(), "passthrough", make("pca"))
    return steps.set_output(transform="pandas").fit(frame(TRAINING)), frame(NEW)


def text_pipeline():
    steps = CountVectorizer(stop_words=["the"], max_features=12), TfidfTransformer(), make("pca")
    return make_pipeline(*steps).fit(DOCUMENTS), ["The central bank wins. Fans sing.", ""]


# Each gives a fitted model and new input for it.
EXAMPLES = {
    **{variant: partial(reducer, variant) for variant in EVERY},
    "sparse-cosine-isomap": partial(reducer, "isomap", sparse.csr_array, metric="cosine"),
    "precomputed-isomap": partial(reducer, "isomap", distances, metric="precomputed"),
    "precomputed-laplacian": partial(reducer, "laplacian", similarities, affinity="precomputed"),
    "mahalanobis-mds": partial(reducer, "mds", metric="mahalanobis"),
    "invertible-kernel-pca": partial(reducer, "kernel-pca", fit_inverse_transform=True),
    "seeded-ica": lambda: reducer("ica", frame, random_state=np.random.default_rng(1)),
    "scaled-pipeline": scaled_pipeline,
    "text-pipeline": text_pipeline,
}


@cache
def example(name):
    """Fit an example once for all the tests, none of which may change it."""
    return EXAMPLES[name]()


def output_of(model, new):
    output = model.transform(new)
    return output.toarray() if sparse.issparse(output) else np.asarray(output)
