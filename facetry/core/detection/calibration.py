"""Margins to probabilities, by Platt scaling."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from facetry.core.types import Floats, Mask

# The slope and offset to stay near where there are few detections, or none is wrong.
PRIOR_MEAN = np.array([8.0, 0.0])
# Weak enough for a few dozen detections to overrule the prior.
PRIOR_PRECISION = np.array([0.1, 0.3])
# Steps are at most 1 long, and no slope comes near this.
NEWTON_STEPS = 50


@dataclass(frozen=True)
class Calibration:
    """P(correct) = σ(slope · margin + offset) (Platt, 1999)."""

    slope: float = 1.0
    offset: float = 0.0

    @classmethod
    def fit(cls, margins: Floats, correct: Mask) -> Self:
        """From margins (n) and whether each is correct (n): logistic regression with a Gaussian prior, by Newton."""
        design = np.column_stack([margins, np.ones(len(margins))])
        parameters = PRIOR_MEAN
        for _ in range(NEWTON_STEPS):
            probabilities = expit(design @ parameters)
            gradient = (probabilities - correct) @ design + PRIOR_PRECISION * (parameters - PRIOR_MEAN)
            hessian = design.T * (probabilities * (1 - probabilities)) @ design + np.diag(PRIOR_PRECISION)
            step = np.linalg.solve(hessian, gradient)
            parameters = parameters - step / max(1, np.abs(step).max())
        slope, offset = parameters.tolist()
        return cls(max(slope, 1.0), offset)

    def check(self) -> None:
        if self.slope < 1:
            raise ValueError("a calibration's slope is out of range")

    def __call__(self, margins: Floats) -> Floats:
        return np.asarray(expit(self.slope * margins.astype(np.float64) + self.offset))

    def margin_at(self, score: float) -> float:
        return (float(logit(score)) - self.offset) / self.slope


UNCALIBRATED = Calibration()
