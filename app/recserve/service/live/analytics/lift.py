"""How much better one side of a comparison does, with an interval that may be read after every event."""

import math
from typing import NamedTuple

import numpy as np

ERROR_RATE = 0.05
# With fewer groups of users who acted, their spread is not known well enough.
_FEWEST_WHO_ACTED = 10
# The interval is tightest at about eight times as many independent actions, and widens slowly on both sides.
_PRIOR_ACTIONS = 100


class Side(NamedTuple):
    """Both are [groups], where each user is in one group. A group may be a single user."""

    outcome: np.ndarray
    """Lists acted on, or money."""
    exposure: np.ndarray
    """What the outcome is divided by: lists, or users."""


class Lift(NamedTuple):
    """A ratio less 1, and its interval. While the control has no outcome, only `low` is known."""

    lift: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """1 or -1 if the interval is all on that side of no lift, and else 0."""
        return int(self.low is not None and self.low > 0) - int(self.high is not None and self.high < 0)


def lift(treated: Side, control: Side, error_rate: float = ERROR_RATE) -> Lift:
    """The treated side's outcome for each exposure, relative to the control's, as an asymptotic confidence sequence.

    The outcomes are taken as quasi-Poisson: divided by their dispersion between users, they count independent actions.
    The treated side's share of those gets Wilson's score interval, with Robbins's normal-mixture boundary in place of
    a fixed quantile. Both sides take the larger dispersion, so that one which has not yet had its rare large order
    does not seem surely worse.
    """
    sides = treated, control
    outcomes, exposures = [max(float(s.outcome.sum()), 0) for s in sides], [float(s.exposure.sum()) for s in sides]
    if not all(exposures) or not any(outcomes) or sum(np.sum(s.outcome > 0) for s in sides) < _FEWEST_WHO_ACTED:
        return Lift()
    actions = sum(outcomes) / max(_dispersion(side) for side, total in zip(sides, outcomes, strict=True) if total)
    share, expected = outcomes[0] / sum(outcomes), exposures[0] / sum(exposures)

    information = 4 * expected * (1 - expected) * actions / _PRIOR_ACTIONS
    spread = (1 + 1 / information) * math.log((1 + information) / error_rate**2) / actions

    def lowest(part: float) -> float:
        """The lower end of Wilson's interval, in a form that is exactly 0 for a part of 0."""
        return part**2 / (part + spread / 2 + math.sqrt(spread * part * (1 - part) + spread**2 / 4))

    def as_lift(part: float) -> float | None:
        return part / (1 - part) * exposures[1] / exposures[0] - 1 if part < 1 else None

    return Lift(as_lift(share), as_lift(lowest(share)), as_lift(1 - lowest(1 - share)))


def _dispersion(side: Side) -> float:
    """The variance of the total outcome over its mean. One more action's worth of variance keeps it above 0."""
    total = side.outcome.sum()
    residuals = side.outcome - side.exposure * (total / side.exposure.sum())
    return float((residuals @ residuals + side.outcome[side.outcome > 0].min() ** 2) / total)
