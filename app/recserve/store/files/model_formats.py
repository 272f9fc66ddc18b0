"""Converting the state of a stored model to today's format, so that nothing above the store knows an older one."""

from typing import Any

import numpy as np

from recserve.recommender.model import RecommenderModel

FORMAT = 2

State = dict[str, Any]


def upgraded(state: State | None, format: int, kind: type) -> State | None:
    """The state of a model of this `kind`, which was written in an older `format` or in today's.

    It is None for a recommender's version 0, which has no model.
    """
    if format < 2 and kind is RecommenderModel and state is not None:
        state = _signals_by_name(state)
    return state


def _signals_by_name(old: State) -> State:
    """Format 1 had a field for each kind of thing that a recommender learned. Format 2 has one for each signal."""
    links, terms = old["links"], old["terms"] or {}
    signals = {
        "neighbours": {"links": links.get("neighbours")},
        "factors": (old["factors"] or {}) | {"from_terms": terms.get("factors")},
        "next": {"links": links.get("next")},
        "nearby": {"links": links.get("nearby")},
        "repeat": {"rates": old["repeat_rates"]},
        "together": {"links": links.get("basket"), "complements": terms.get("complements")},
        "company": {"links": links.get("company"), "guest_counts": old.get("guests", old["fans"][:0])},
    }
    blends = {"recommend": old["discovery"], "repeats": old["repeats"], "together": old["together"]}
    return {
        "scale": old["units"],
        "ordered": "next" in links,
        "user_counts": old["fans"],
        "terms": terms.get("terms", []),
        "signals": {
            name: {key: each for key, each in own.items() if each is not None} for name, own in signals.items()
        },
        "blends": {name: _weights_by_context(blend) for name, blend in blends.items()},
        "repeat_odds": np.array(old["repeat_odds"]),
    } | {name: old[name] for name in ("has_baskets", "ratings", "segments")}


def _weights_by_context(old: State) -> State:
    """A blend of format 1 had weights for a short and a long history, whatever the user's absence."""
    kept = {name: value for name, value in old.items() if name not in ("short", "long")}
    return kept | {"weights": np.array([[old["short"], old["long"]]])}
