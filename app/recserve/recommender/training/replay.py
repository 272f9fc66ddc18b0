"""Asking an engine about held-out cases, while the events that it was not trained on arrive in time order."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.engine import Engine
from recserve.recommender.state.events import Events
from recserve.recommender.training.holdout import Case

Answer = TypeVar("Answer")


def replay(
    engine: Engine, future: Events, cases: Sequence[Case], ask: Callable[[Engine, int], Answer], progress: Progress
) -> list[Answer]:
    """`ask(engine, i)` for each of the cases. `future` is in time order.

    A replayed case gets the engine with all of `future` that came before its moment. Any other gets it as it is.
    It uses one thread, since a query's kernels are so short that two would mostly wait for the GIL.
    """
    moments = np.array([-np.inf if case.moment is None else case.moment for case in cases])
    known, sent, answers = future.time.searchsorted(moments).tolist(), 0, dict[int, Answer]()
    for at in np.argsort(moments, kind="stable").tolist():
        progress.advance(len(answers) / len(cases))
        if known[at] > sent:
            engine, sent = engine.with_events(future[sent : known[at]]), known[at]
        answers[at] = ask(engine, at)
    return [answers[at] for at in range(len(cases))]
