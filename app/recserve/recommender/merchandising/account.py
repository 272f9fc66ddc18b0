"""Where the rules put one item, found by making the list's pages until it comes."""

from typing import NamedTuple

import numpy as np

from recserve.recommender.merchandising.composer import Composer
from recserve.recommender.merchandising.context import Context
from recserve.recommender.merchandising.options import Options
from recserve.recommender.ranking.pipeline import Page

# After so many pages the rest is made as one, under the rules that do not depend on where a page ends.
_PAGES = 20


class Standing(NamedTuple):
    rank: int
    page: Page
    """The one that has the item."""
    at: int
    moved_by: str | None


class Refusal(NamedTuple):
    variant: int
    """The one that is listed in the item's place, unless a cap keeps it out."""
    attribute: str | None
    """That cap's."""


def account(context: Context, options: Options, item: int, rank_by_score: int) -> Standing | Refusal:
    """For an allowed item."""
    shown, placed_by, pinned = list[int](), dict[int, str](), {item for _, item in options.pins}
    current, pages = options, 0
    while True:
        if (pages := pages + 1) > _PAGES:
            n = max(rank_by_score - len(shown), len(shown))
            current = options._replace(n=n, diversity=0, promotions=[], explore=0, rotate=0)
        composer = Composer(context, current, shown)
        page = composer.page()
        placed_by |= page.placed_by
        shown += page.items.tolist()
        if len(at := np.flatnonzero(page.items == item)):
            rank = len(shown) - len(page.items) + int(at[0]) + 1
            others = [placed_by[each] for each in shown[: rank - 1] if each in placed_by]
            rule = placed_by.get(item) or next((name for name, lifts in page.lifts.items() if item in lifts), None)
            if rule is None and rank != rank_by_score:
                rule = _indirect_rule(options, others, rank > rank_by_score)
            return Standing(rank, page, int(at[0]), rule)
        if (variant := composer.caps.listed_variant(item)) is not None and variant != item:
            return Refusal(variant, None)
        if not (item in pinned and page.more) and (attribute := composer.caps.full_attribute(item)):
            return Refusal(item, attribute)


def _indirect_rule(options: Options, rules_ahead: list[str], fell: bool) -> str:
    """The rule that changed an item's rank by moving other items."""
    if fell and rules_ahead:
        return rules_ahead[-1]
    if not fell and options.max_per:
        return "max_per"
    return "rotate" if options.rotate else "diversity" if options.diversity else "pin" if options.pins else "max_per"
