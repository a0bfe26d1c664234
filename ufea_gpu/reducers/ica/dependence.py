"""A test for sources that are still mixed, which is independent of FastICA's contrast.

That contrast has local optima, and is blind to some skewed sources. Here the contrast is the sum
over sources of ``skewness^2 + kurtosis^2 / 4``, with the excess kurtosis. For the Givens rotation
of a pair of sources, it is a closed-form function of the angle (Comon, 1994; Blaschke and Wiskott,
2004). Cumulants are sensitive to outliers, so solutions are finally compared by their sources'
entropies (Learned-Miller and Fisher, 2003).
"""

import math
from typing import NamedTuple

import numpy as np

from ...backends import HOST, Array, Backend, to_host
from ...data import Rows
from .contrasts import sum_over_tiles

ANGLES = np.linspace(-math.pi / 4, math.pi / 4, 180, endpoint=False)  # one period of the contrast
MIN_ANGLE = 0.005  # radians; about half the spacing of ANGLES, so it leaves out only zero

# The Jarque-Bera statistic is n / 6 times the contrast, and about 2 for a Gaussian source. A
# rotation is significant if it raises that statistic by more than this.
MIN_JARQUE_BERA_GAIN = 20
# It must also raise the pair's contrast by a share of itself, which is larger for heavy tails.
HEAVY_TAILED_KURTOSIS = 1.3  # a little under that of an equal mixture of two Laplace sources
MIN_LIGHT_TAILED_GAIN = 0.1
MIN_HEAVY_TAILED_GAIN = 1.0  # unmixing an equal mixture of two such sources gains 3

SPACING_OFFSET = 0.01  # in standard deviations; without it, tied values have an entropy of -inf


class GivensRotations(NamedTuple):
    """Rotations of disjoint pairs of sources. Each field has an entry for each pair."""

    firsts: np.ndarray  # the number of the pair's first source
    seconds: np.ndarray
    angles: np.ndarray
    gains: np.ndarray  # by how much the rotation raises the pair's contrast
    contrasts: np.ndarray  # the pair's contrast before the rotation
    kurtoses: np.ndarray  # the greater excess kurtosis of the two sources

    def indicate_mixing(self, n_rows: int) -> bool:
        """Say if any rotation gains more than chance or outliers explain in ``n_rows`` rows."""
        is_light_tailed = self.kurtoses < HEAVY_TAILED_KURTOSIS
        min_share = np.where(is_light_tailed, MIN_LIGHT_TAILED_GAIN, MIN_HEAVY_TAILED_GAIN)
        is_large = self.gains > min_share * self.contrasts
        is_significant = n_rows * self.gains / 6 > MIN_JARQUE_BERA_GAIN
        return bool((is_large & is_significant).any())

    def apply(self, unmixing: np.ndarray) -> np.ndarray:
        """Return a copy of the ``unmixing`` matrix in which each pair of rows is rotated."""
        cosines = np.cos(self.angles)[:, None]
        sines = np.sin(self.angles)[:, None]
        first_rows = unmixing[self.firsts]
        second_rows = unmixing[self.seconds]

        rotated = unmixing.copy()
        rotated[self.firsts] = cosines * first_rows + sines * second_rows
        rotated[self.seconds] = cosines * second_rows - sines * first_rows
        return rotated


def moment_sums(rotation: np.ndarray, white: Rows) -> np.ndarray:
    """Sum ``y_i^2 y_j``, ``y_i^3 y_j`` and ``y_i^2 y_j^2`` over the ``white`` rows x.

    The k sources are ``y = rotation @ x``, and the result has the shape (3, k, k).
    """

    def tile_sums(backend: Backend, sources: Array, rows: Array) -> np.ndarray:
        squares = sources * sources
        m21 = squares @ sources.T
        m31 = (squares * sources) @ sources.T
        m22 = squares @ squares.T
        return np.array([to_host(m21), to_host(m31), to_host(m22)])

    return sum_over_tiles(tile_sums, rotation, white)


def best_rotations(moments: np.ndarray) -> GivensRotations:
    """Find each pair's best angle, and choose disjoint pairs greedily by their gain in contrast.

    ``moments`` are the means over all rows of what `moment_sums` adds up.
    """
    m21, m31, _ = moments
    n_sources = len(m21)
    firsts, seconds = np.triu_indices(n_sources, 1)
    angles, gains = _best_angles(_contrast_harmonics(moments, firsts, seconds))

    by_gain = np.argsort(-gains, kind="stable")
    candidates = by_gain[np.abs(angles[by_gain]) > MIN_ANGLE]
    chosen = []
    is_paired = np.zeros(n_sources, bool)
    for pair in candidates.tolist():
        if not (is_paired[firsts[pair]] or is_paired[seconds[pair]]):
            is_paired[[firsts[pair], seconds[pair]]] = True
            chosen.append(pair)
    firsts = firsts[chosen]
    seconds = seconds[chosen]

    skewnesses = m21.diagonal()
    kurtoses = m31.diagonal() - 3
    contrasts = skewnesses**2 + kurtoses**2 / 4
    return GivensRotations(
        firsts=firsts,
        seconds=seconds,
        angles=angles[chosen],
        gains=gains[chosen],
        contrasts=contrasts[firsts] + contrasts[seconds],
        kurtoses=np.maximum(kurtoses[firsts], kurtoses[seconds]),
    )


def _contrast_harmonics(moments: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the Fourier coefficients [a, b] of the contrast of each pair of sources (i, j).

    After a rotation by the angle t, that contrast is ``const + Re(a e^(4it) + b e^(8it))``.
    """
    m21, m31, m22 = moments
    # Five samples of the period pi / 2 determine two harmonics. They are for the first source of a
    # pair, and five more, a right angle further on, are for the second.
    angles = np.arange(10) * math.pi / 10
    cos = np.cos(angles)
    sin = np.sin(angles)

    # The moments of y_i cos t + y_j sin t, by the binomial theorem.
    cubic_terms = np.c_[m21[i, i], 3 * m21[i, j], 3 * m21[j, i], m21[j, j]]
    quartic_terms = np.c_[m31[i, i], 4 * m31[i, j], 6 * m22[i, j], 4 * m31[j, i], m31[j, j]]
    cubic_powers = np.array([cos ** (3 - power) * sin**power for power in range(4)])
    quartic_powers = np.array([cos ** (4 - power) * sin**power for power in range(5)])
    skewness = cubic_terms @ cubic_powers
    kurtosis = quartic_terms @ quartic_powers - 3

    source_contrasts = skewness**2 + kurtosis**2 / 4
    pair_contrasts = source_contrasts[:, :5] + source_contrasts[:, 5:]
    return np.fft.rfft(pair_contrasts, axis=1)[:, 1:] * (2 / 5)


def _best_angles(harmonics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's best of the `ANGLES`, and its contrast there minus that at angle 0."""
    phases = np.exp(1j * np.outer([4, 8], ANGLES)) - 1
    real_phases = np.r_[phases.real, -phases.imag]  # since Re(a z) = Re a Re z - Im a Im z

    angles = np.empty(len(harmonics))
    gains = np.empty(len(harmonics))
    for span in HOST.row_spans(len(harmonics), len(ANGLES)):
        gain_by_angle = np.c_[harmonics[span].real, harmonics[span].imag] @ real_phases
        angles[span] = ANGLES[gain_by_angle.argmax(axis=1)]
        gains[span] = gain_by_angle.max(axis=1)
    return angles, gains


def total_entropy(rotation: np.ndarray, white: np.ndarray) -> float:
    """Estimate the mutual information of the sources ``rotation @ white.T``, up to a constant.

    For white rows it is the sum of the sources' entropies. Each entropy is the mean logarithm of
    the m-spacings of the source's sorted values, with m about ``sqrt(n) / 2`` (Vasicek, 1976).
    """
    ordered = np.sort(rotation @ white.T, axis=1)
    m = max(1, math.isqrt(len(white)) // 2)
    entropies = np.log(ordered[:, m:] - ordered[:, :-m] + SPACING_OFFSET).mean(axis=1)
    return float(entropies.sum())
