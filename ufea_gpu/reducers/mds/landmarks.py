"""Landmark MDS: fit some rows, place the others against them, and estimate the error of that."""

import math
from dataclasses import replace

from ...backends import ops_for
from ...plan import costs
from ...progress import stage, trial
from ..approximations.accuracy import disparity, is_accurate
from ..approximations.landmarks import Landmarks
from .fit import MdsFit
from .ordinal import OrdinalStress
from .scaling import Scaling


def fit_on_landmarks(scaling: Scaling, landmarks: Landmarks, count: int) -> MdsFit:
    """Fit so many landmarks. Those of "auto" are checked against as many others, then against all.

    A fit that fails the first check is returned with its error, and with no other row placed.
    """
    rows = scaling.rows
    if not landmarks.is_auto:
        (chosen,) = landmarks.spread(count)
        return _with_stress_of_all_rows(scaling, scaling.fit(chosen).oriented(rows))

    chosen, others = landmarks.spread(count, n_sets=2)
    fit = scaling.fit(chosen)
    with stage("check of the landmarks"), trial():
        placed = fit.transform_all(rows.take(others))
        # Stress has many minima. If the exact method is out of reach, the nearest one will do.
        refitted = scaling.fit(others, warm_start=None if landmarks.can_be_exact else placed)
    fit = fit.with_more_error(disparity(refitted.points, placed) / 2)  # since both sets err
    if not is_accurate(fit):
        return fit

    fit = _with_stress_of_all_rows(scaling, fit.oriented(rows))
    against_all = replace(fit, points=fit.embedding / fit.unit).out_of_sample_map
    return fit.with_more_error(against_all.unsettled_share(scaling.distances / fit.unit))


def _with_stress_of_all_rows(scaling: Scaling, fit: MdsFit) -> MdsFit:
    """Estimate ``stress_`` from the pairs within a random sample of all the rows."""
    backend = scaling.rows.backend
    n_rows = len(fit.embedding)
    shuffled = backend.xp.argsort(ops_for(backend).noise(n_rows, 1)[:, 0])
    sample = shuffled[: costs.STRESS_SAMPLE_ROWS]
    targets = scaling.distances.take(sample, sample) / fit.unit
    stress = scaling.metric_stress(targets, targets.dtype)
    if not scaling.settings.is_metric:
        stress = OrdinalStress(stress)
    points = fit.embedding[sample] / fit.unit
    value = float(stress(points)[0])
    pairs_per_pair = math.comb(n_rows, 2) / math.comb(len(sample), 2)
    reported = scaling.reported_stress(value, stress, points, fit.unit, pairs_per_pair)
    return replace(fit, stress=reported)
