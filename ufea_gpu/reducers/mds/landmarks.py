"""Landmark MDS: fit a subset of the rows, place the others against it, and estimate the error."""

import math
from dataclasses import replace

from ...backends import ops_for
from ...plan import costs
from ...progress import stage, trial
from ..approximations.accuracy import disparity, is_accurate
from ..approximations.landmarks import Landmarks
from .fit import MdsFit
from .ordinal import OrdinalStress
from .stress_problem import StressProblem


def fit_on_landmarks(problem: StressProblem, landmarks: Landmarks) -> MdsFit:
    """Fit on the user's number of landmarks, or for "auto" on the fewest that prove accurate.

    If no number of landmarks is accurate, "auto" fits all rows.
    """

    def approximate(count: int) -> MdsFit:
        if landmarks.is_auto:
            return _fit_and_estimate_error(problem, landmarks, count)
        (chosen,) = landmarks.spread(count)
        return _extended_to_all_rows(problem, problem.fit(chosen))

    def exact() -> MdsFit:
        return problem.fit().oriented(problem.rows)

    return landmarks.solve(approximate, exact)


def _fit_and_estimate_error(problem: StressProblem, landmarks: Landmarks, count: int) -> MdsFit:
    """Fit ``count`` landmarks, and estimate the Procrustes disparity from the exact result.

    The estimate is the sum of two checks. If the first already exceeds the limit, the fit is
    returned at once, without an embedding.
    """
    chosen, held_out = landmarks.spread(count, n_sets=2)
    fit = problem.fit(chosen)

    # First check: place a second set of rows against the landmarks, and also fit it by itself.
    with stage("check of the landmarks"), trial():
        placed = fit.transform_all(problem.rows.take(held_out))
        # Stress has many minima. If the exact method is out of reach, the nearest one will do.
        warm_start = None if landmarks.can_be_exact else placed
        refitted = problem.fit(held_out, warm_start)
    fit = fit.with_more_error(disparity(refitted.points, placed) / 2)  # each set has half the error
    if not is_accurate(fit):
        return fit

    # Second check: see how far points move when they are re-optimised against all rows.
    fit = _extended_to_all_rows(problem, fit)
    all_as_anchors = replace(fit, points=fit.embedding / fit.unit)
    error = all_as_anchors.out_of_sample_map.reoptimization_error(problem.distances / fit.unit)
    return fit.with_more_error(error)


def _extended_to_all_rows(problem: StressProblem, fit: MdsFit) -> MdsFit:
    """Embed all rows by a fit of landmarks, and estimate ``stress_`` from a random sample."""
    backend = problem.rows.backend
    fit = fit.oriented(problem.rows)

    n_rows = len(fit.embedding)
    shuffled = backend.xp.argsort(ops_for(backend).noise(n_rows, 1)[:, 0])
    sample = shuffled[: costs.STRESS_SAMPLE_ROWS]
    targets = problem.distances.take(sample, sample) / fit.unit
    stress = problem.metric_stress(targets, targets.dtype)
    if not problem.settings.is_metric:
        stress = OrdinalStress(stress)

    points = fit.embedding[sample] / fit.unit
    value = float(stress(points)[0])
    sampling_factor = math.comb(n_rows, 2) / math.comb(len(sample), 2)
    reported = problem.reported_stress(value, stress, points, fit.unit, sampling_factor)
    return replace(fit, stress=reported)
