"""Some allowed items in today's order, retrieved as far as they are read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recserve.recommender.merchandising.caps import Caps
from recserve.recommender.merchandising.context import Context
from recserve.recommender.merchandising.options import Options
from recserve.recommender.merchandising.rotation import rotated
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.diversity import pool_size

# Retrieval goes this much deeper than it is asked to, so these further items are still in the right order.
_SPARE = 24


class Choice(NamedTuple):
    """An item of the page. Choices sort best first."""

    negative_score: float
    item: int
    rotation: float = 0.0
    """What rotation added to its score."""
    loss: float = 0.0
    """What diversity took from it."""


class Batch(NamedTuple):
    items: np.ndarray
    scores: np.ndarray
    """They descend: rotation moves the items, and each takes the score of its new place."""
    own_scores: np.ndarray
    is_all: bool

    def choice(self, at: int) -> Choice:
        score = self.scores.item(at)
        return Choice(-score, self.items.item(at), score - self.own_scores.item(at))


class Ranking:
    """The `allowed` items, of which about `wanted` will be taken. Only the thread that made it uses it.

    It may leave out those that the `caps` have no room for, and it reads them anew as they fill.
    """

    def __init__(self, context: Context, options: Options, caps: Caps, allowed: Allowed, wanted: int) -> None:
        self._context, self._options, self._caps, self._allowed = context, options, caps, allowed
        self._count = pool_size(options.n) if options.diversity else wanted + 1
        self._first = self._first_batch()

    def __iter__(self) -> Iterator[Choice]:
        caps, given, batch, count = self._caps, list[int](), self._first, self._count
        while True:
            for choice in map(batch.choice, range(len(batch.items))):
                given.append(choice.item)
                yield choice
                if caps.admits_only_a_variant(choice.item):
                    # Only the best variant of each group was ranked, so the rest must be ranked again.
                    break
            else:
                if batch.is_all:
                    return
                count *= 3
            rest = caps.without_listed(self._allowed).without(np.array(given, np.int32))
            batch = self._best(rest if count < 9 * self._count else caps.without_full_values(rest), count)

    def among(self, narrower: Allowed, wanted: int) -> Iterator[Choice]:
        """The ranking of some of its items. While they are among its best, that takes no retrieval of their own."""
        first, mask, groups = self._first, narrower.selection.mask, self._context.rules.groups
        checked = 0
        for at in mask.take(first.items).nonzero()[0].tolist():
            # A variant that passes may be hidden behind a better one that does not.
            if groups and at > checked and mask.take(groups.with_variants(first.items[checked:at])).any():
                break
            checked = at + 1
            yield (choice := first.choice(at))
            if self._caps.admits_only_a_variant(choice.item):
                break
        yield from Ranking(self._context, self._options._replace(diversity=0), self._caps, narrower, wanted)

    def _first_batch(self) -> Batch:
        context, options = self._context, self._options
        if not options.rotate:
            # A few pins are quicker to pass over than to exclude.
            is_new = len(self._caps) <= _SPARE // 4
            return self._best(self._allowed if is_new else self._caps.without_listed(self._allowed), self._count)
        # The items of earlier pages are ranked too, so that every page is cut from the same order.
        items, scores, _, is_all = self._best(self._allowed, self._count, pool_size(options.n))
        items, own = rotated(items, scores, options.rotate, context.seed, context.day, context.leeway)
        return Batch(items, scores, own, is_all)

    def _best(self, allowed: Allowed, count: int, length: int = 0) -> Batch:
        candidates = score_candidates(self._context.scorer, allowed, count, self._context.rules)
        items, scores = candidates.best(length or count + _SPARE)
        return Batch(items, scores, scores, len(items) < count)
