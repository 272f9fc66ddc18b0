"""One page of a list under the merchandising rules: first which items it has, and then where each stands."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from recserve.recommender.merchandising.caps import Caps
from recserve.recommender.merchandising.exploration import Trials, Votes, explored_places
from recserve.recommender.merchandising.options import Options, Promotion
from recserve.recommender.merchandising.rotation import rotated
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.pipeline import Page
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.diversity import diversify, pool_size
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.state.catalogue import Catalogue


class Context(NamedTuple):
    """What the pages of one list are made from."""

    catalogue: Catalogue
    rules: Rules
    scorer: Scorer
    allowed: Allowed
    """With the items of earlier pages."""
    pinnable: Allowed
    """The same, and in a search also the items that do not match."""
    likeness: Callable[[np.ndarray], np.ndarray]
    votes: Votes
    trials: Trials
    seed: int
    """Of the user, if there is one."""
    visitor: int | None
    """Tells this visitor and subject from others. None for someone of whom nothing is known."""
    day: int
    leeway: float
    """The most by which diversity or rotation may change a score."""


class Choice(NamedTuple):
    """An item of the page. Choices sort best first."""

    negative_score: float
    item: int
    rotation: float = 0.0
    """What rotation added to its score."""
    loss: float = 0.0
    """What diversity took from it."""


class Composer:
    """Makes one page. It owns that page's choices, and only the thread that made it uses it.

    Pins, promotions and exploration choose their items in that order, and the best of the rest fill the page. Each
    choice must fit under the caps beside those before it, so no rule can use up the room that an earlier one needs.
    """

    def __init__(self, context: Context, options: Options, shown: list[int]) -> None:
        self._context, self._options, self._offset = context, options, len(shown)
        self.caps = Caps(context.catalogue, options.max_per)
        for item in shown:
            self.caps.add(item)
        self._free: list[int] = []
        """The places, from 0, that no pin or reservation has."""
        self._reserved: dict[int, Choice] = {}
        """By the last place at which each may stand."""
        self._placed_by: dict[int, str] = {}

    def page(self) -> Page:
        options, context = self._options, self._context
        pinned, later = self._pins()
        self._free = [place for place in range(options.n) if place not in pinned]
        for promotion in options.promotions:
            self._promote(promotion, list(pinned.values()))
        scores = self._explore([*pinned.values(), *later])

        ranking = self._best_first(context.allowed, len(self._free))
        best: list[Choice] = []
        if options.diversity:
            pool = list(islice((each for each in ranking if self.caps.has_room(each.item)), pool_size(options.n)))
            best, ranking = self._diverse(pool), chain(pool, ranking)
        best += self._take(ranking, len(self._free) - len(best))
        # Pins beyond the end of the list move up to it.
        missing = len(self._free) - len(best)
        choices = self._arrange({place: Choice(-scores[item], item) for place, item in pinned.items()}, best)
        choices += [Choice(-scores[item], item) for item in later[:missing]]
        self._placed_by |= dict.fromkeys([*pinned.values(), *later[:missing]], "pin")
        more = len(later) > missing or (not missing and any(self.caps.has_room(each.item) for each in ranking))
        lifts = {
            "rotate": {each.item: each.rotation for each in choices if each.rotation},
            "diversity": {each.item: -each.loss for each in choices if each.loss},
        }
        items = np.array([each.item for each in choices], np.int32)
        return Page(items, np.array([-each.negative_score for each in choices], "f4"), more, lifts, self._placed_by)

    def _pins(self) -> tuple[dict[int, int], list[int]]:
        """The pinned items of this page by their place, and those of later pages. They all count towards the caps.

        A pin whose position is taken gets the next place that no other pin asks for.
        """
        pinned, waiting = dict[int, int](), list[tuple[int, int]]()
        for position, item in self._options.pins:
            if item not in self.caps.taken and self._context.pinnable[item]:
                self.caps.add(item)
                place = position - 1 - self._offset
                if place >= 0 and place not in pinned:
                    pinned[place] = item
                else:
                    waiting.append((max(place, 0), item))
        for place, item in waiting:
            pinned[next(each for each in range(place, place + len(pinned) + 1) if each not in pinned)] = item
        later = [pinned.pop(place) for place in sorted(pinned) if place >= self._options.n]
        return pinned, later

    def _promote(self, promotion: Promotion, pinned: list[int]) -> None:
        context, n = self._context, self._options.n
        passing = context.allowed.passing(promotion.filter, promotion.field)
        chosen = [*pinned, *(each.item for each in self._reserved.values())]
        wanted = min(promotion.slots - sum(bool(passing.selection.mask[item]) for item in chosen), len(self._free))
        if wanted > 0:
            for at, choice in enumerate(self._take(self._best_first(passing, wanted), wanted)):
                self._reserve(choice, (2 * at + 1) * n // (2 * wanted), "promote")

    def _explore(self, pinned: list[int]) -> dict[int, float]:
        """Reserve exploration's places. It returns the scores of the `pinned` items, since one pass scores both."""
        context, options = self._context, self._options
        seed = hash((context.seed, context.visitor or 0, context.day))
        places = explored_places(options.explore, self._offset, options.n, seed) if options.explore else []
        places, items = places[: len(self._free)], np.array(sorted(pinned), np.int32)
        if places:
            pool, urgency = context.trials.pool(context.allowed, context.votes, context.visitor, context.day)
            items = np.union1d(pool, items) if pinned else pool
        if not len(items):
            return {}
        scores = context.scorer.score(items)
        if context.rules.boosts is not None:
            scores += context.rules.boosts.take(items)
        if places:
            own = scores.take(items.searchsorted(pool))
            order = np.argsort(-(own + urgency), kind="stable")
            promising = (Choice(-own.item(at), pool.item(at)) for at in order)
            for place, choice in zip(places, self._take(promising, len(places)), strict=False):
                self._reserve(choice, place, "explore")
        return {item: scores.item(items.searchsorted(item)) for item in pinned}

    def _reserve(self, choice: Choice, place: int, rule: str) -> None:
        """Keep the last free place up to this one, or else the first that is free."""
        self._reserved[self._free.pop(max(bisect_right(self._free, place) - 1, 0))] = choice
        self._placed_by[choice.item] = rule

    def _take(self, choices: Iterator[Choice], count: int) -> list[Choice]:
        return list(islice((each for each in choices if self.caps.take(each.item)), count))

    def _best_first(self, allowed: Allowed, wanted: int) -> Iterator[Choice]:
        """The allowed items in today's order, less some that the caps have no room for. It retrieves as it is read."""
        context, options, caps = self._context, self._options, self.caps
        count = pool_size(options.n) if options.diversity else 2 * wanted + len(options.pins) + 2
        given: list[int] = []
        for attempt in range(len(allowed)):
            # Rotation ranks the items of earlier pages too, so that every page is cut from the same order.
            rotates = attempt == 0 and options.rotate > 0
            rest = allowed if rotates else allowed.without(np.array([*given, *caps.taken], np.int32))
            if attempt > 1:
                rest = caps.without_full_values(rest)
            candidates = score_candidates(context.scorer, rest, count, context.rules)
            items, scores = candidates.best(max(count, pool_size(options.n)) if rotates else count)
            listed, own = scores.tolist(), scores.tolist()
            if rotates and listed:
                # The scores stay where they are, so that they still descend.
                close = np.count_nonzero(scores >= listed[0] - context.leeway)
                order = rotated(items[:close], options.rotate, context.seed, context.day)
                items[:close], own[:close] = items.take(order), scores.take(order).tolist()
            for item, score, before in zip(items.tolist(), listed, own, strict=True):
                given.append(item)
                yield Choice(-score, item, score - before)
                if caps.admits_only_a_variant(item):
                    # Only the best variant of each group was ranked, so the rest must be ranked again.
                    break
            else:
                if len(items) < count:
                    return
                count *= 3

    def _diverse(self, pool: list[Choice]) -> list[Choice]:
        if not pool:
            return []
        scores = np.array([-each.negative_score for each in pool], np.float32)
        likeness = self._context.likeness(np.array([each.item for each in pool], np.int32))
        n, diversity, leeway = len(self._free), self._options.diversity, self._context.leeway
        picks, losses = diversify(scores, likeness, n, diversity, leeway, lambda at: self.caps.take(pool[at].item))
        return [
            pool[at]._replace(negative_score=pool[at].negative_score + loss, loss=loss)
            for at, loss in zip(picks, losses.tolist(), strict=True)
        ]

    def _arrange(self, pinned: dict[int, Choice], best: list[Choice]) -> list[Choice]:
        """Best first, but with each pin at its place, and each reserved item at its place if it is not yet listed."""
        ranked = heapq.merge(best, sorted(self._reserved.values())) if self._reserved else iter(best)
        choices, listed = [], set[int]()
        for place in range(self._options.n):
            choice = pinned.get(place) or self._reserved.get(place)
            while choice is None or choice.item in listed:
                if (choice := next(ranked, None)) is None:
                    return choices + [pinned[later] for later in sorted(pinned) if later > place]
            choices.append(choice)
            listed.add(choice.item)
        return choices
