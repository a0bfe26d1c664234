"""The steps within an estimator, and those whose meaning depends on the next one."""

from itertools import pairwise
from typing import Any

from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import Pipeline


def steps_by_prefix(estimator: Any) -> dict[str, Any]:
    """List an estimator and all that it holds, by what their parameters' names start with."""
    held = {f"{key}__": value for key, value in estimator.get_params().items()}
    return {"": estimator} | held


def ranking_steps(estimator: Any) -> list[Any]:
    """Find the neighbour graphs of which the next step reads only each row's order.

    scikit-learn takes that order from where the entries are stored, so a graph of ones will do.
    Here it comes from the distances, so such a step must give those.
    """
    pipelines = [step for step in steps_by_prefix(estimator).values() if isinstance(step, Pipeline)]
    found = []
    for pipeline in pipelines:
        active = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
        for step, following in pairwise(active):
            if type(step) is KNeighborsTransformer and _reads_only_ranks(following):
                found.append(step)
    return found


def _reads_only_ranks(step: Any) -> bool:
    return type(step) is SpectralEmbedding and step.affinity == "precomputed_nearest_neighbors"
