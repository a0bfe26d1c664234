"""A check of a solution that does not rest on its contrast, which has local optima and blind spots.

Third and fourth cumulants give the best angle for each pair of sources in closed form (Comon, 1994;
Blaschke and Wiskott, 2004). Outliers sway them, so the sources' entropies have the last word
(Learned-Miller and Fisher, 2003).
"""

import math
from typing import NamedTuple

import numpy as np

from ...backends import HOST, Array, Backend, to_host
from ...data import Rows
from .contrasts import summed_over_tiles

ANGLES = np.linspace(-math.pi / 4, math.pi / 4, 180, endpoint=False)
LEAST_ANGLE = 0.005  # radians, which is about half their spacing
JARQUE_BERA_GAIN = 20  # that statistic is n / 6 times the contrast, and about 2 by chance
LIGHT_KURTOSIS = 1.3  # a little under that of two Laplace sources mixed half and half
LIGHT_GAIN = 0.1  # of a pair's contrast
HEAVY_GAIN = 1.0  # sources mixed half and half gain 3
FINEST_SPACING = 0.01  # deviations; tied values would have no entropy at all


class Turns(NamedTuple):
    """Angles by which to turn some pairs of sources, no two of which share one."""

    firsts: np.ndarray
    seconds: np.ndarray
    angles: np.ndarray
    gains: np.ndarray  # in each pair's contrast
    contrasts: np.ndarray  # before the turn
    kurtoses: np.ndarray  # the greater of each pair's

    def show_mixing(self, n_rows: int) -> bool:
        """Say if a turn gains more than chance, or the outliers of heavy tails, can explain."""
        least_share = np.where(self.kurtoses < LIGHT_KURTOSIS, LIGHT_GAIN, HEAVY_GAIN)
        is_large = self.gains > least_share * self.contrasts
        is_significant = n_rows * self.gains / 6 > JARQUE_BERA_GAIN
        return bool((is_large & is_significant).any())

    def applied(self, rotation: np.ndarray) -> np.ndarray:
        cosines = np.cos(self.angles)[:, None]
        sines = np.sin(self.angles)[:, None]
        turned = rotation.copy()
        turned[self.firsts] = cosines * rotation[self.firsts] + sines * rotation[self.seconds]
        turned[self.seconds] = cosines * rotation[self.seconds] - sines * rotation[self.firsts]
        return turned


def moment_sums(rotation: np.ndarray, white: Rows) -> np.ndarray:
    """Sum ``y_i^2 y_j``, ``y_i^3 y_j`` and ``y_i^2 y_j^2`` over white rows."""

    def sums(backend: Backend, sources: Array, rows: Array) -> np.ndarray:
        squares = sources * sources
        products = squares @ sources.T, (squares * sources) @ sources.T, squares @ squares.T
        return np.array([to_host(product) for product in products])

    return summed_over_tiles(sums, rotation, white)


def best_turns(moments: np.ndarray) -> Turns:
    """Pair off the sources, by how much a turn raises ``skewness^2 + kurtosis^2 / 4``."""
    firsts, seconds = np.triu_indices(moments.shape[1], 1)
    waves = _contrast_waves(moments, firsts, seconds)
    phases = np.exp(1j * np.outer([4, 8], ANGLES)) - 1
    gains = np.empty(len(waves))
    angles = np.empty(len(waves))
    for span in HOST.row_spans(len(waves), len(ANGLES)):
        curves = np.c_[waves[span].real, waves[span].imag] @ np.r_[phases.real, -phases.imag]
        gains[span] = curves.max(axis=1)
        angles[span] = ANGLES[curves.argmax(axis=1)]

    chosen = []
    is_taken = np.zeros(moments.shape[1], bool)
    order = np.argsort(-gains, kind="stable")
    for pair in order[np.abs(angles[order]) > LEAST_ANGLE].tolist():
        if not (is_taken[firsts[pair]] or is_taken[seconds[pair]]):
            is_taken[[firsts[pair], seconds[pair]]] = True
            chosen.append(pair)
    pairs = np.array([firsts[chosen], seconds[chosen]])
    kurtoses = moments[1].diagonal() - 3
    contrasts = moments[0].diagonal() ** 2 + kurtoses**2 / 4
    return Turns(
        firsts=pairs[0],
        seconds=pairs[1],
        angles=angles[chosen],
        gains=gains[chosen],
        contrasts=contrasts[pairs].sum(axis=0),
        kurtoses=kurtoses[pairs].max(axis=0),
    )


def _contrast_waves(moments: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Give a and b of each pair's contrast at an angle t: ``c + Re(a e^(4it) + b e^(8it))``."""
    third, fourth, square = moments
    angles = np.arange(10) * math.pi / 10  # five to each period, which settle two harmonics
    c = np.cos(angles)
    s = np.sin(angles)
    cubic = np.c_[third[i, i], 3 * third[i, j], 3 * third[j, i], third[j, j]]
    quartic = np.c_[
        fourth[i, i], 4 * fourth[i, j], 6 * square[i, j], 4 * fourth[j, i], fourth[j, j]
    ]
    skewness = cubic @ np.array([c ** (3 - power) * s**power for power in range(4)])
    kurtosis = quartic @ np.array([c ** (4 - power) * s**power for power in range(5)]) - 3
    of_one = skewness**2 + kurtosis**2 / 4
    return np.fft.rfft(of_one[:, :5] + of_one[:, 5:], axis=1)[:, 1:] * (2 / 5)


def total_entropy(rotation: np.ndarray, white: np.ndarray) -> float:
    """Sum the sources' entropies, which up to a constant is their mutual information.

    Each is estimated from the spacings of its sorted values (Vasicek, 1976).
    """
    rising = np.sort(rotation @ white.T, axis=1)
    span = max(1, math.isqrt(len(white)) // 2)
    return float(np.log(rising[:, span:] - rising[:, :-span] + FINEST_SPACING).mean(axis=1).sum())
