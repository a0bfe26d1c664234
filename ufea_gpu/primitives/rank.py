"""Whitening: how many directions the rows vary in, whatever the units of their columns."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgejsv

from ..backends import HOST, backend_of, to_host
from ..data import Rows
from ..data.parameters import check_count
from ..messages import message_of, named
from ..progress import warn
from .eigen.orientation import axis_signs
from .svd import PrincipalAxes, centered_svd
from .tsqr import TsqrFactor

RESOLVED_RTOL = 1e-8
LEAST_GAP = 100  # the ratio of the singular values on the two sides of a noise floor's edge
GAP_OVER_USUAL = 10  # a spectrum that falls steadily has no such edge
# How high a floor may lie, as a share of the first singular value. An ill-conditioned mixture has
# one low value by chance, but hardly several.
HIGHEST_FLOOR = 3e-3
HIGHEST_SINGLE_FLOOR = 1e-5
# Columns with a constant sum, as shares and average-referenced channels have, show it by their last
# direction itself. That needs far less of a gap.
SUM_COSINE = 0.999
LEAST_SUM_GAP = 5
HIGHEST_SUM_FLOOR = 0.02


class RankError(ValueError):
    """More whitened axes were asked for than the rows vary in."""


class RankWarning(UserWarning):
    """Directions that vary no more than the rounding of the rows were left out."""


def axes_to_whiten(
    rows: Rows | TsqrFactor, n_components: Any, standardize: bool = False
) -> PrincipalAxes:
    """Find a number of principal axes, or a share of the variance, or with None the rank.

    The first ``rank`` of the result are to be whitened.
    """
    if isinstance(n_components, Real) and 0 < float(n_components) < 1:
        return centered_svd(rows, float(n_components), standardize)[0]
    count = _count_or_none(n_components)
    axes = centered_svd(rows, count and min(count, *rows.shape), standardize)[0]
    if standardize:
        return _cut(axes, n_components)
    is_whole = (
        axes.rank == count if n_components is not None else _is_well_conditioned(axes, len(rows))
    )
    if is_whole and _is_resolved(axes):
        return axes
    standardized = centered_svd(rows, None, standardize=True)[0]
    kept = _cut(standardized, n_components)
    if axes.rank == kept.rank == standardized.rank and _is_resolved(axes):
        return axes
    n_real = kept.rank if count is None else standardized.rank
    return replace(_in_own_units(standardized, axes, n_real), rank=kept.rank)


def _count_or_none(n_components: Any) -> int | None:
    is_integer = isinstance(n_components, Integral) and not isinstance(n_components, bool)
    return int(n_components) if is_integer and n_components >= 1 else None


def _is_resolved(axes: PrincipalAxes) -> bool:
    """Say if the usual SVD, whose errors go by the first axis, has enough digits for the last."""
    sizes = to_host(axes.singular_values)
    return bool(sizes[axes.rank - 1] > RESOLVED_RTOL * sizes[0])


def _is_well_conditioned(axes: PrincipalAxes, n_rows: int) -> bool:
    """Say if the standardised columns' least singular value is surely above any floor."""
    columns = axes.centering.on_host
    n_varying = len(axes.centering.varying)
    if axes.rank < min(n_varying, n_rows - 1):
        return False
    least = float(axes.singular_values[axes.rank - 1]) / (columns.deviation / columns.scale).max()
    return bool(least > HIGHEST_SUM_FLOOR * np.sqrt(n_rows * n_varying))


def _cut(standardized: PrincipalAxes, n_components: Any) -> PrincipalAxes:
    """Check a count against the rank. For None, leave out a noise floor."""
    rank = standardized.rank
    if n_components is not None:
        why = "the rank of X once centred; other directions have no variance"
        try:
            return replace(
                standardized, rank=check_count("n_components", n_components, 1, rank, why)
            )
        except ValueError as error:
            raise RankError(message_of(error)) from None
    sizes = to_host(standardized.singular_values)[:rank]
    n_kept = _above_noise_floor(sizes)
    if n_kept == rank and _ends_in_a_sum(standardized, sizes):
        n_kept -= 1
    if n_kept < rank:
        warn(
            f"{rank - n_kept} of the {rank} directions of X were left out as rounding: with the "
            f"columns standardised, they spread at most {sizes[n_kept] / sizes[0]:.1g} times as "
            "far as the first. To keep them, pass " + named("n_components", rank) + ".",
            RankWarning,
        )
    return replace(standardized, rank=n_kept)


def _above_noise_floor(sizes: np.ndarray) -> int:
    """Count the singular values above the last wide gap that has only tiny ones below it."""
    gaps = sizes[:-1] / sizes[1:]
    for place in np.flatnonzero(gaps >= LEAST_GAP)[::-1]:
        floor = sizes[place + 1 :]
        highest = HIGHEST_SINGLE_FLOOR if len(floor) == 1 else HIGHEST_FLOOR
        usual_gap = np.median(np.delete(gaps, place)) if len(gaps) > 1 else 1.0
        if floor[0] < highest * sizes[0] and gaps[place] > GAP_OVER_USUAL * usual_gap:
            return int(place) + 1
    return len(sizes)


def _ends_in_a_sum(standardized: PrincipalAxes, sizes: np.ndarray) -> bool:
    """Say if the last direction is the sum of three or more columns, and all but constant."""
    if len(sizes) < 3 or sizes[-1] > min(sizes[-2] / LEAST_SUM_GAP, HIGHEST_SUM_FLOOR * sizes[0]):
        return False
    direction = to_host(standardized.components[len(sizes) - 1])
    scale = standardized.centering.on_host.scale
    leading = np.abs(direction).argmax()
    of_sum = scale / scale[leading] * direction[leading]  # were every column in it
    is_summed = np.abs(direction - of_sum) < np.abs(of_sum) / 2
    cosine = direction[is_summed] @ of_sum[is_summed] / np.linalg.norm(of_sum[is_summed])
    return bool(np.count_nonzero(is_summed) >= 3 and cosine > SUM_COSINE)


def _in_own_units(standardized: PrincipalAxes, plain: PrincipalAxes, n_real: int) -> PrincipalAxes:
    """Find the plain axes again from the standardised ones, with the real directions first.

    Those are the ones that spread the most beside the columns which they combine.
    """
    host = standardized.to(HOST)
    units = host.centering.scale / plain.centering.on_host.scale
    factor = host.singular_values[:, None] * host.components * units
    factor[:, host.centering.deviation == 0] = 0.0
    sizes, vectors = _jacobi_svd(factor)
    spreads = sizes / np.linalg.norm(vectors * units[:, None], axis=0)
    by_spread = np.argsort(-spreads, kind="stable")
    order = np.r_[np.sort(by_spread[:n_real]), np.sort(by_spread[n_real:])]
    components = (vectors * axis_signs(HOST, vectors)).T
    backend = backend_of(plain.components)
    return replace(
        plain,
        components=backend.contiguous(backend.asarray(components[order])),
        singular_values=backend.asarray(sizes[order]),
    )


def _jacobi_svd(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find singular values and right vectors, however the columns' sizes differ.

    LAPACK's routine (Drmač and Veselić, 2008) takes no more columns than rows.
    """
    if len(factor) < factor.shape[1]:
        sizes, vectors, _, scaling, *_ = dgejsv(factor.T, joba=2, jobv=3, jobr=0, jobp=0)
    else:
        sizes, _, vectors, scaling, *_ = dgejsv(factor, joba=2, jobu=3, jobr=0, jobp=0)
    return sizes * (scaling[0] / scaling[1]), vectors
