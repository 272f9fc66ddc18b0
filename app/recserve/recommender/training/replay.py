"""Asking an engine about held-out cases, while the events that it was not trained on arrive in time order."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.recommender.engine import Engine
from recserve.recommender.state.events import Events
from recserve.recommender.training.holdout import Case

Answer = TypeVar("Answer")

# So many snapshots of the engine are kept at once, for the threads to share out.
_CHUNK, _BLOCK = 256, 32


def replay(
    engine: Engine, future: Events, cases: Sequence[Case], ask: Callable[[Engine, int], Answer], progress: Progress
) -> list[Answer]:
    """`ask(engine, i)` for each of the cases. `future` is in time order.

    A replayed case gets the engine with all of `future` that came before its moment. Any other gets it as it is.
    """
    moments = np.array([-np.inf if case.moment is None else case.moment for case in cases])
    order, known, sent = np.argsort(moments, kind="stable").tolist(), future.time.searchsorted(moments).tolist(), 0
    answers: list[Answer] = []
    for first in range(0, len(cases), _CHUNK):
        asked = []
        for at in order[first : first + _CHUNK]:
            if known[at] > sent:
                engine, sent = engine.with_events(future[sent : known[at]]), known[at]
            asked.append((engine, at))
        answers += _ask_all(ask, asked, progress.part(first / len(cases), (first + len(asked)) / len(cases)))
    return [answers[place] for place in np.argsort(order).tolist()]


def _ask_all(ask: Callable[[Engine, int], Answer], asked: list[tuple[Engine, int]], progress: Progress) -> list[Answer]:
    blocks = map_blocks(lambda start, stop: [ask(*each) for each in asked[start:stop]], len(asked), _BLOCK, progress)
    return [answer for block in blocks for answer in block]
