"""Whether an action was taught: the distance to its nearest exemplar, against that of people who were left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import ndimage
from scipy.special import stdtrit

from facetry.core.detection.regression import squared_distances
from facetry.core.stored import Stored
from facetry.core.types import Floats, Indices

_EXEMPLARS = 1000
_COVERAGE = 0.975  # The share of new people who are familiar when they do what was taught.
_MIN_SPREAD = 0.1  # Of log squared distances. A few examples may agree by chance.
_TINY = 1e-6
# For `within_margin`, on points of unit length. Nearer than this is always familiar,
_ALIKE = 0.5
# and so is what exceeds the held-out median by at most this, or by so many median absolute deviations.
_MARGIN = 0.12
_DEVIATIONS = 3.0

Bounds = Callable[[Sequence[Floats]], Floats]
"""From each action's held-out squared distances to its bound."""


def prediction_limits(held_out: Sequence[Floats]) -> Floats:
    """The upper end of Student's prediction interval for the logarithm. All actions share the spread."""
    logs = [np.log(each + _TINY) for each in held_out]
    residuals = np.concatenate([each - each.mean() for each in logs])
    freedom = max(len(residuals) - len(logs), 1)
    spread = max(np.sqrt(residuals @ residuals / freedom), _MIN_SPREAD)
    limits = np.array([each.mean() for each in logs]) + stdtrit(freedom, _COVERAGE) * spread
    return np.asarray(np.exp(np.minimum(limits, -np.log(_TINY))))


def within_margin(held_out: Sequence[Floats]) -> Floats:
    """For features whose distances mean the same in every model. Three people then give a bound that is of use.

    It goes by medians, as one badly tracked clip would otherwise let any action pass.
    """
    distances = [np.sqrt(each) for each in held_out]
    medians = np.array([np.median(each) for each in distances])
    spreads = np.array([np.median(np.abs(each - np.median(each))) for each in distances])
    return np.asarray(np.maximum(medians + np.maximum(_DEVIATIONS * spreads, _MARGIN), _ALIKE) ** 2)


@dataclass(frozen=True)
class Exemplars:
    """Training `points` with their `actions`, and for each action the squared distance within which it is familiar."""

    points: Annotated[Floats, Stored(np.float32, "n", None)]
    actions: Annotated[Indices, Stored(np.int64, "n", low=0, high="action_count")]
    bounds: Annotated[Floats, Stored(np.float32, "action_count")]

    @classmethod
    def fit(
        cls,
        points: Floats,
        actions: Indices,
        groups: Indices,
        units: Indices,
        count: int,
        seed: int,
        rule: Bounds = prediction_limits,
    ) -> Self | None:
        """For `count` actions. None unless some action is shown by two groups, as nothing else says how people differ.

        A query judges the rows (n,) of one of the `units` together, by their median. Augmented copies have unit −1.
        The `rule` gets those medians, with each distance taken to other groups' exemplars. An action that one group
        shows gets the widest bound.
        """
        rng = np.random.default_rng(seed)
        shown = np.unique(actions)
        drawn = [rng.permutation(np.flatnonzero(actions == each))[: _EXEMPLARS // len(shown)] for each in shown]
        held_out = {}
        for action, kept in zip(shown, drawn, strict=True):
            rows = np.flatnonzero((actions == action) & (units >= 0))
            if len(np.unique(groups[kept])) > 1:
                distances = squared_distances(points[rows], points[kept])
                distances[groups[rows, None] == groups[kept]] = np.inf
                medians = ndimage.median(distances.min(axis=1), units[rows], np.unique(units[rows]))
                held_out[action] = np.asarray(medians)
        if not held_out:
            return None
        limits = rule(list(held_out.values()))
        bounds = np.full(count, limits.max())
        bounds[list(held_out)] = limits
        chosen = np.concatenate(drawn)
        return cls(points[chosen], actions[chosen].astype(np.int64), bounds.astype(np.float32))

    @property
    def action_count(self) -> int:
        return len(self.bounds)

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of actions."""
        return self.points.shape[1], self.action_count

    def check(self) -> None:
        if (self.bounds <= 0).any():
            raise ValueError("its bounds of familiar actions are not positive")

    def novelty(self, points: Floats) -> Floats:
        """The squared distance (n, actions) to each action's nearest exemplar, over its bound."""
        distances = squared_distances(points, self.points)
        nearest = [distances[:, self.actions == each].min(axis=1, initial=np.inf) for each in range(self.action_count)]
        return np.asarray(np.column_stack(nearest) / self.bounds)
