"""The signals. To add one, write a subclass of `base.Signal` in a new file, and name it below."""

from pkgutil import resolve_name

from recserve.recommender.ranking.blend import BlendName, Prior
from recserve.recommender.signals.base import Signal

# They are fitted in this order.
_CLASSES = (
    "item_item:ItemItem",
    "factors:Factors",
    "content:ContentBased",
    "popularity:Popularity",
    "next_item:NextItem",
    "nearby:Nearby",
    "sequence:NextInSequence",
    "similar_users:SimilarUsers",
    "trend:Trend",
    "age:Age",
    "repeat:Repeat",
    "together:Together",
    "co_purchase:CoPurchase",
    "alternative:Alternative",
)
SIGNALS: list[type[Signal]] = [resolve_name(f"{__name__}.{path}") for path in _CLASSES]


def priors(blend: BlendName, ordered: bool) -> dict[str, Prior]:
    """The features of a blend, for a log with or without a time order."""
    found = (each for signal in SIGNALS for each in signal.priors.get(blend, {}).items())
    return {key: prior for key, prior in found if prior.ordered in (None, ordered)}
