"""How far to trust a prediction, learnt from predictions for held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

COVERAGE = 0.95


@dataclass(frozen=True)
class Calibration:
    """A class is right by ``expit(slope * margin + offset)``, and an amount to within ``error``."""

    slope: float = 0.0
    offset: float = 0.0
    error: float = 0.0

    @classmethod
    def of_classes(cls, margins: np.ndarray, is_right: np.ndarray) -> Self:
        """Fit Platt's sigmoid (1999), which at no margin gives at most an even chance."""
        n_right = is_right.sum()
        unit = float(abs(margins).mean()) or 1.0
        targets = np.where(is_right, (n_right + 1) / (n_right + 2), 0.0)

        def loss(line: np.ndarray) -> float:
            odds = line[0] * margins / unit + line[1]
            return -np.mean(targets * log_expit(odds) + (1 - targets) * log_expit(-odds))

        slope, offset = minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, 0)]).x
        return cls(float(slope / unit), float(offset))

    @classmethod
    def of_amounts(cls, errors: np.ndarray) -> Self:
        """Take the conformal quantile of the errors' sizes."""
        level = min(1.0, COVERAGE * (1 + 1 / len(errors)))
        return cls(error=float(np.quantile(abs(errors), level, method="inverted_cdf")))

    def confidence(self, margins: np.ndarray) -> np.ndarray:
        return expit(self.slope * margins + self.offset)

    def interval(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, None] + [-self.error, self.error]
