"""The signals of each blend, with the weights that hold until held-out events say otherwise."""

import numpy as np

from recserve.recommender.ranking.blend import Prior

_ANY = (-np.inf, -np.inf)

REPEATS = {
    "repeat.count": Prior(5, 1),
    "repeat.just": Prior(1, 0.1, _ANY),
    "repeat.lately": Prior(2, 0.5),
    "repeat.this_season": Prior(3, 1),
    "repeat.due": Prior(1, 0.7),
    "repeat.liking": Prior(2, 0.3, _ANY),
    "repeat.rate": Prior(0.5, 0.3),
    "popular": Prior(0.2, 0.1),
    "trend": Prior(0.2, 0),
}

ALTERNATIVES = {
    "content": Prior(1, 6),
    "content.added": Prior(1, 4),
    "factors": Prior(1, 4),
    "company": Prior(1, 3),
    "neighbours": Prior(0.2, 1),
    "neighbours.live": Prior(0.5, 1.5),
    "popular": Prior(0.2, 0.1),
}

# The likeliest next item of any small basket is a staple, or another flavour of what it holds. People want what is
# particular to it instead. This is a choice that no held-out basket can teach, so these weights are fixed.
PARTICULAR = {"together.by_kind": Prior(2, 1.75), "popular": Prior(0.1, -0.75), "alternative": Prior(2, -2)}


def discovery(ordered: bool) -> dict[str, Prior]:
    # The floors keep a new item reachable, even if the log has had no new items to learn from.
    always = {
        "neighbours": Prior(0.1, 1),
        "neighbours.live": Prior(0.3, 1.5),
        "factors": Prior(0.3, 1),
        "factors.angle": Prior(0.7, 0.2),
        "content": Prior(0.3, 1, (0.05, 0.05)),
        "content.new": Prior(0.1, 1.5, (1.5, 1.5)),
        "content.added": Prior(0.5, 1.5),
        # Other signals already favour popular items, so a long history may count popularity against them.
        "popular": Prior(0.3, 0.15, (0, -np.inf)),
    }
    in_time = {
        "neighbours.recent": Prior(0.02, 0.3),
        "next.last": Prior(0.01, 0.4),
        "next.visit": Prior(0.03, 0.6),
        "nearby": Prior(0.005, 0.6),
        "nearby.wider": Prior(0.0005, 0.4),
        "trend": Prior(0.3, 0.15),
        "trend.then": Prior(0.3, 0.3),
    }
    return always | (in_time if ordered else {"neighbours.wider": Prior(0.03, 0.2)})


def together(ordered: bool) -> dict[str, Prior]:
    always = {
        "together": Prior(0.03, 1.5),
        "together.counted": Prior(0.005, 1),
        "together.by_kind": Prior(0.7, 1, (0.1, 0.1)),
        "together.live": Prior(0.3, 1.5),
        "popular": Prior(0.2, 0.3),
        "repeat": Prior(0.03, 0.2),
        "neighbours": Prior(0.1, 0.2),
    }
    return always | {"trend": Prior(0.2, 0.2)} if ordered else always
