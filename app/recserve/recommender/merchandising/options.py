"""A request's merchandising options, checked against the catalogue and the clock."""

from typing import Any, NamedTuple

from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.catalogue import Catalogue
from recserve.schemas.live.recommender import RecommenderListOptions


class Promotion(NamedTuple):
    filter: dict[str, Any]
    field: str
    """Its name in messages."""
    slots: int


class Options(NamedTuple):
    """Only the pins and promotions that hold now."""

    n: int
    diversity: float
    max_per: dict[str, int]
    """By the attribute's name as the items spell it."""
    pins: list[tuple[int, int]]
    """The position and the item of each, by position."""
    promotions: list[Promotion]
    explore: float
    rotate: float

    @classmethod
    def of(cls, catalogue: Catalogue, request: RecommenderListOptions, now: float) -> "Options | None":
        """None for a plain list. A campaign with an invalid filter is refused even before it starts."""
        if not (request.max_per or request.pin or request.promote or request.explore or request.rotate):
            return None
        max_per: dict[str, int] = {}
        for name, most in (request.max_per or {}).items():
            catalogue.index(name, "max_per")
            own = catalogue.attribute(name, "max_per")
            max_per[own] = min(most, max_per.get(own, most))
        pins = [(pin.position, catalogue.get(pin.item)) for pin in request.pin or () if pin.holds(now)]
        pins = sorted((pin for pin in pins if pin[1] >= 0), key=lambda pin: pin[0])
        promotions = []
        for at, promotion in enumerate(request.promote or ()):
            field = f"promote[{at}].filter"
            if promotion.holds(now):
                promotions.append(Promotion(promotion.filter, field, promotion.slots))
            else:
                Selection.available(catalogue).narrowed(promotion.filter, field)
        n = min(request.n, max(len(catalogue), 1))
        return cls(n, request.diversity, max_per, pins, promotions, request.explore, request.rotate)
