"""The signals for items that a user has had. Their values are for the items of the history, not of the catalogue."""

import numpy as np

from recserve.recommender.discovery import crowd_signals
from recserve.recommender.ranking.features import Signal
from recserve.recommender.state.history import History
from recserve.recommender.state.kernels.history import weigh_habits
from recserve.recommender.state.scoring_state import Knowledge

_HABITS = ("repeat.count", "repeat.just", "repeat.lately", "repeat.this_season", "repeat.due")


def repeat_signals(known: Knowledge, history: History, now: float) -> list[Signal]:
    habits = weigh_habits(history.place, history.time, now, len(history.items))
    of_items = [Signal("repeat.rate", known.model.repeat_rates), *crowd_signals(known)]
    return [
        *map(Signal, _HABITS, habits),
        Signal("repeat.liking", history.liking),
        *(Signal(signal.key, signal.at(history.items)) for signal in of_items),
    ]


def repeat_rates(visits: np.ndarray, fans: np.ndarray) -> np.ndarray:
    """The share of each item's visits that were not a user's first, drawn towards that of the usual item."""
    repeats = np.maximum(visits - fans, 0)
    usual = (repeats / np.maximum(visits, 1)).sum() / max(np.count_nonzero(visits), 1)
    return ((repeats + 5 * usual) / (visits + 5)).astype(np.float32)
