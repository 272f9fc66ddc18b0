"""A saved placement, as it is stored and as queries read it."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection

from recserve.schemas.base import BaseSchema
from recserve.schemas.live.placements import MOST_VARIANTS, RecommenderPlacementPut, RecommenderSavedOptions
from recserve.store.events import placements

Options = dict[str, Any]
"""Validated fields of a request, by name."""


class Experiment(BaseSchema):
    """One run of a placement's variants. Any change to the placement ends it."""

    number: int
    """Random and above 0, so that a placement which is deleted and made again does not inherit counts."""
    shares: dict[str, float]
    started: str
    ended: str | None = None

    def arms(self) -> dict[str, int]:
        """The number under which each variant's lists are counted. Lower ones belong to the holdout."""
        return {name: self.number * MOST_VARIANTS + at for at, name in enumerate(self.shares)}


class Variant(NamedTuple):
    """What a list needs of a variant."""

    name: str
    arm: int
    version: int | None
    options: Options
    """Its own on top of the placement's."""


class Placement(BaseSchema):
    """Its fields are the stored document. It never changes, so any thread may read it."""

    name: str
    revision: int
    definition: RecommenderPlacementPut
    running: Experiment | None = None
    earlier: list[Experiment] = []  # noqa: RUF012  Pydantic copies it.

    @cached_property
    def options(self) -> Options:
        """For a list that is in no experiment: the control's, if there are variants."""
        return next(iter(self.variants.values())).options if self.variants else _saved(self.definition)

    @cached_property
    def variants(self) -> dict[str, Variant]:
        common, arms = _saved(self.definition), self.running.arms() if self.running else {}
        return {
            name: Variant(name, arms[name], variant.version, layered(common, _saved(variant)))
            for name, variant in (self.definition.variants or {}).items()
        }

    def variant_of(self, user_hash: int) -> Variant:
        """The same for as long as the variants keep their names and shares, and unrelated to any other placement's."""
        salt, bounds, variants = self._assignment
        digest = hashlib.blake2b(user_hash.to_bytes(8), digest_size=6, key=salt).digest()
        return variants[bisect_right(bounds, int.from_bytes(digest) / 2**48)]

    def document(self) -> bytes:
        return self.model_dump_json(exclude_unset=True, by_alias=True).encode()

    @cached_property
    def _assignment(self) -> tuple[bytes, list[float], list[Variant]]:
        salt = hashlib.blake2b("\0".join([self.name, *self.variants]).encode(), digest_size=16).digest()
        shares = {name: share for name, share in self.definition.shares().items() if share}
        return salt, list(accumulate(shares.values()))[:-1], [self.variants[name] for name in shares]


def read_placements(connection: Connection, key: int) -> dict[str, Placement]:
    stored = placements.read(connection, key)
    return {name: Placement.model_validate_json(document) for name, document in stored.items()}


def versions_under_test(saved: Mapping[str, Placement]) -> dict[int, str]:
    """Each version that a variant names, with one placement that has such a variant."""
    return {
        variant.version: name
        for name, placement in saved.items()
        for variant in placement.variants.values()
        if variant.version is not None
    }


def layered(below: Options, above: Options) -> Options:
    """Both filters and both lists of exclusions apply. Any other option from `above` replaces the one `below`."""
    options = below | above
    if below.get("filter") and "filter" in above:
        options["filter"] = {"$all": [below["filter"], above["filter"]]}
    if below.get("exclude") and "exclude" in above:
        options["exclude"] = below["exclude"] + above["exclude"]
    return options


def given(request: BaseSchema) -> Options:
    """The fields that were sent. Null is the same as leaving one out, so it lifts no saved option."""
    values = request.__dict__
    return {name: values[name] for name in request.model_fields_set if values[name] is not None}


def _saved(options: RecommenderSavedOptions) -> Options:
    return {name: value for name, value in given(options).items() if name in RecommenderSavedOptions.model_fields}
