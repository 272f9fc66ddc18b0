"""Saving, showing and deleting placements."""

import secrets
from typing import Any

from recserve.data.messages import quoted
from recserve.errors import Invalid, NotFound
from recserve.recommender.rules.filters import passing
from recserve.schemas.live.placements import RecommenderPlacementPut
from recserve.schemas.live.recommender import RecommenderOptions
from recserve.service.live.changeset import ChangeSet
from recserve.service.live.lists.builder import Ranker
from recserve.service.live.placements.saved import Experiment, Placement, versions_under_test
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import placements
from recserve.store.sql import model_versions, queue

MOST_PLACEMENTS = 200
_MOST_NAME_LENGTH = 64
_EARLIER_KEPT = 5
_EXPERIMENT_NUMBERS = 2**27


def find(snapshot: Snapshot, name: str) -> Placement:
    if placement := snapshot.placements.get(name):
        return placement
    raise NotFound(f"There is no saved placement {quoted(name)}. GET /placements lists them.", "unknown_placement")


def described(placement: Placement) -> dict[str, Any]:
    started = {"started": placement.running.started} if placement.running else {}
    return {"placement": placement.name, **_options(placement.definition), **started, "revision": placement.revision}


def save(replica: Replica, name: str, definition: RecommenderPlacementPut) -> Placement:
    """Saving the same again changes nothing. Anything else ends a running experiment, whose counts stay apart."""
    before = replica.snapshot
    old, shares = before.placements.get(name), definition.shares()
    if old and _options(old.definition) == _options(definition) and list(old.variants) == list(shares):
        return old
    if len(name) > _MOST_NAME_LENGTH:
        raise Invalid(f"The name of a placement has at most {_MOST_NAME_LENGTH} characters.", "invalid_field")
    if not old and len(before.placements) >= MOST_PLACEMENTS:
        raise Invalid(f"{MOST_PLACEMENTS} placements are saved, which is the most. Delete one.", "too_many_placements")

    now, earlier = queue.now(), old.earlier if old else []
    if old and old.running:
        earlier = [old.running.model_copy(update={"ended": now}), *earlier][:_EARLIER_KEPT]
    running = Experiment(number=1 + secrets.randbelow(_EXPERIMENT_NUMBERS), shares=shares, started=now)
    placement = Placement(
        name=name,
        revision=before.revision + 1,
        definition=definition,
        running=running if shares else None,
        earlier=earlier,
    )
    _check_options(before, placement)
    change = ChangeSet(placement.revision, placements={**before.placements, name: placement})
    with replica.committing(change) as connection:
        # Looked up in this transaction, a version cannot be pruned or deleted in between.
        for number in versions_under_test({name: placement}):
            try:
                model_versions.version(connection, replica.name, number)
            except NotFound as error:
                raise Invalid(f"`variants`: {error.detail}", error.code) from None
        placements.write(connection, replica.key, name, placement.document())
    return placement


def delete(replica: Replica, name: str) -> None:
    before = replica.snapshot
    find(before, name)
    others = {other: placement for other, placement in before.placements.items() if other != name}
    with replica.committing(ChangeSet(before.revision + 1, placements=others), urgent=True) as connection:
        placements.delete_one(connection, replica.key, name)


def _options(definition: RecommenderPlacementPut) -> dict[str, Any]:
    return definition.model_dump(mode="json", exclude_unset=True, exclude_none=True, by_alias=True)


def _check_options(snapshot: Snapshot, placement: Placement) -> None:
    """Refuse now what would otherwise fail on the page."""
    sides = {name: variant.options for name, variant in placement.variants.items()} or {"": placement.options}
    for variant, options in sides.items():
        try:
            Ranker(snapshot, RecommenderOptions.model_construct(**options))
            for at, promotion in enumerate(options.get("promote", ())):
                passing(snapshot.catalogue, promotion.filter, f"promote[{at}].filter")
        except Invalid as error:
            where = f"In the variant {quoted(variant)}: " if variant else ""
            raise Invalid(where + error.detail, error.code) from None
