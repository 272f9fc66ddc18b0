"""One page of a list under the merchandising rules: first which items it has, and then where each stands."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from recserve.recommender.merchandising.caps import Caps
from recserve.recommender.merchandising.context import Context
from recserve.recommender.merchandising.exploration import explored_places
from recserve.recommender.merchandising.extras import WithExtras
from recserve.recommender.merchandising.kernels import distinct_allowed
from recserve.recommender.merchandising.options import Options, Promotion
from recserve.recommender.merchandising.ranking import Choice, Ranking
from recserve.recommender.ranking.pipeline import Page
from recserve.recommender.rules.diversity import diversify, pool_size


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
        options = self._options
        pinned, later = self._pins()
        self._free = [place for place in range(options.n) if place not in pinned]
        everything, scores = self._choose_reserved(list(pinned.values()), later)
        ranking = iter(everything)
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
            if self.caps.listed_variant(item) is None and self._context.pinnable[item]:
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

    def _choose_reserved(self, pinned: list[int], later: list[int]) -> tuple[Ranking, dict[int, float]]:
        """Choose the promoted and explored items. It returns the ranking of all items, and the scores of the pins."""
        options, context = self._options, self._context
        seed = hash((context.seed, context.visitor or 0, context.day))
        places = explored_places(options.explore, self._offset, options.n, seed) if options.explore else []
        all_pins = [*pinned, *later]
        scorer = WithExtras(context.scorer, self._extras(all_pins, bool(places))) if places or all_pins else None
        ranked_by = context._replace(scorer=scorer) if scorer else context
        everything = Ranking(ranked_by, options, self.caps, context.allowed, len(self._free))
        for promotion in options.promotions:
            self._promote(promotion, everything, pinned)
        scores: dict[int, float] = {}
        if scorer and len(extras := scorer.extras):
            boosts = context.rules.boosts
            extra_scores = scorer.extra_scores() + boosts.take(extras) if boosts else scorer.extra_scores()
            scores = {item: extra_scores.item(extras.searchsorted(item)) for item in all_pins}
            if places:
                self._explore(places, extras, extra_scores)
        return everything, scores

    def _promote(self, promotion: Promotion, ranking: Ranking, pinned: list[int]) -> None:
        context, n = self._context, self._options.n
        passing = context.allowed.passing(promotion.filter, promotion.field)
        chosen = [*pinned, *(each.item for each in self._reserved.values())]
        wanted = min(promotion.slots - sum(bool(passing.selection.mask[item]) for item in chosen), len(self._free))
        if wanted > 0:
            for at, choice in enumerate(self._take(ranking.among(passing, wanted), wanted)):
                self._reserve(choice, (2 * at + 1) * n // (2 * wanted), "promote")

    def _extras(self, pinned: list[int], explores: bool) -> np.ndarray:
        """The items that need a score whatever their rank, as ascending int32."""
        context, items = self._context, np.array(pinned, np.int32)
        if explores:
            pool = context.trials.pool(context.allowed, context.votes, context.visitor, context.day)
            items = np.concatenate([pool, items])
        items.sort()
        return distinct_allowed(items, context.catalogue.available)

    def _explore(self, places: list[int], items: np.ndarray, scores: np.ndarray) -> None:
        context = self._context
        order = context.trials.by_priority(items, scores, context.votes, context.visitor, context.day)
        promising = (Choice(-scores.item(at), items.item(at)) for at in order)
        for place, choice in zip(places, self._take(promising, min(len(places), len(self._free))), strict=False):
            self._reserve(choice, place, "explore")

    def _reserve(self, choice: Choice, place: int, rule: str) -> None:
        """Keep the last free place up to this one, or else the first that is free."""
        self._reserved[self._free.pop(max(bisect_right(self._free, place) - 1, 0))] = choice
        self._placed_by[choice.item] = rule

    def _take(self, choices: Iterator[Choice], count: int) -> list[Choice]:
        return list(islice((each for each in choices if self.caps.take(each.item)), count))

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
        choices, listed = list[Choice](), set[int]()
        for place in range(self._options.n):
            choice = pinned.get(place) or self._reserved.get(place)
            while choice is None or choice.item in listed:
                if (choice := next(ranked, None)) is None:
                    return choices + [pinned[later] for later in sorted(pinned) if later > place]
            choices.append(choice)
            listed.add(choice.item)
        return choices
