"""Which names of events speak against their item, where no weights are given."""

import re
from enum import IntEnum
from functools import lru_cache

from recserve.data.roles.names import simplified


class Against(IntEnum):
    """The ways in which an event speaks against its item."""

    DISLIKE = 1
    RETURN = 2
    REMOVAL = 3


# A removal is weaker than any event in favour, so that buying the item after all outweighs it.
_WEIGHTS = {None: 1.0, Against.DISLIKE: -1.0, Against.RETURN: -1.0, Against.REMOVAL: -0.5}
_THINGS = (
    "(?:products?|items?|lineitem|orders?|purchase|sale|payment|booking|content|video|track|song|post|article|"
    "recommendation|user|customer|the|shopping|cart|basket|bag|wishlist|watchlist|playlist|list|favou?rites?|from|"
    "ecommerce|event|click|clicked|partial|partially|full|fully|created?|completed?|requested|request|issued|processed)*"
)
_VERBS = {
    Against.DISLIKE: "disliked?|dislikes|thumbs?down|down(?:vote|voted)|voted?down|notinterested|hated?|hide|hidden|"
    "dismiss|dismissed|block|blocked|negative|negativefeedback",
    Against.RETURN: "returns?|returned|refunds?|refunded|chargeback",
    Against.REMOVAL: "removed?|removal|deleted?|cancel|cancell?ed|cancell?ation|"
    "un(?:liked?|favou?rited?|saved?|star|starred|follow|followed|bookmark|bookmarked|subscribed?)",
}
_PATTERNS = {kind: re.compile(f"{_THINGS}(?:{verbs}){_THINGS}").fullmatch for kind, verbs in _VERBS.items()}
_LONGEST_NAME = 60


def against(event: str) -> Against | None:
    """The whole name must fit, in any case and spacing: `Order Refunded` does, and `return_visit` does not."""
    return _against(event) if len(event) <= _LONGEST_NAME else None


@lru_cache(maxsize=1024)
def _against(event: str) -> Against | None:
    name = simplified(event)
    return next((kind for kind, fits in _PATTERNS.items() if fits(name)), None)


def default_weight(event: str) -> float:
    return _WEIGHTS[against(event)]
