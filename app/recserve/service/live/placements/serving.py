"""Giving a request the options and the version of the placement that it names."""

from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from recserve.data.messages import quoted
from recserve.errors import Invalid
from recserve.schemas.live.recommender import RecommenderRules
from recserve.service.live.analytics.impressions import NOBODY
from recserve.service.live.analytics.list_ids import PREVIEW
from recserve.service.live.placements.saved import Placement, Variant, given, layered
from recserve.service.live.snapshot import Snapshot
from recserve.store.events.served import Arm

AnyRequest = TypeVar("AnyRequest", bound=RecommenderRules)


class Placed(NamedTuple, Generic[AnyRequest]):
    """What to make a list from."""

    snapshot: Snapshot
    """With the engine of the variant's version."""
    request: AnyRequest
    """With the saved options, and with the user's `variant`."""
    labels: dict[str, Any]
    """What the answer gains: its `variant`, and the `version` if that names one."""


def place(snapshot: Snapshot, request: AnyRequest, user: str | None) -> Placed[AnyRequest]:
    placement = snapshot.placements.get(request.placement or "")
    if request.variant is not None and (placement is None or request.variant not in placement.variants):
        names = ", ".join(map(quoted, placement.variants)) if placement else ""
        cure = f"It has {names}." if names else "Name a saved `placement` that has variants."
        raise Invalid(f"The placement has no variant {quoted(request.variant)}. {cure}", "unknown_variant")
    if placement is None:
        return Placed(snapshot, request, {})

    variant = placement.variants[request.variant] if request.variant else _assigned(snapshot, placement, user)
    return _with_variant(snapshot, request, variant)


def _with_variant(snapshot: Snapshot, request: AnyRequest, variant: Variant | None) -> Placed[AnyRequest]:
    """Without a variant, a placement that has some gives the control's options."""
    placement = snapshot.placements[request.placement or ""]
    if variant and variant.version is not None and variant.version not in snapshot.tested:
        # Its file cannot be read, and a list that another version makes must not count for it.
        variant = None
    serving = variant or next(iter(placement.variants.values()), None)
    options, labels = layered(serving.options if serving else placement.options, given(request)), dict[str, Any]()
    if serving:
        labels["variant"] = options["variant"] = variant.name if variant else None
        options["preview"] = request.preview or request.variant is not None
        if serving.version is not None and (engine := snapshot.tested.get(serving.version)):
            snapshot = snapshot if engine is snapshot.engine else replace(snapshot, engine=engine)
            labels["version"] = serving.version
    taken = request.__dict__
    return Placed(snapshot, request.model_copy(update={name: options[name] for name in options.keys() & taken}), labels)


def _assigned(snapshot: Snapshot, placement: Placement, user: str | None) -> Variant | None:
    """Guests and the holdout's users take no part in an experiment."""
    if not placement.variants or (user_hash := snapshot.impressions.user_hash(user)) == NOBODY:
        return None
    is_held_out = snapshot.impressions.arm(user_hash, snapshot.settings.holdout) is Arm.HOLDOUT
    return None if is_held_out else placement.variant_of(user_hash)


def every_request(snapshot: Snapshot, request: AnyRequest) -> list[Placed[AnyRequest]]:
    """All that `place` can make of a request for many users."""
    placement = snapshot.placements.get(request.placement or "")
    variants = placement.variants.values() if placement and request.variant is None else ()
    return [place(snapshot, request, None), *(_with_variant(snapshot, request, each) for each in variants)]


def count_list(
    snapshot: Snapshot, request: RecommenderRules, name: str, arm: Arm, user_hash: int, items: np.ndarray
) -> str:
    """Count the list of a placed request under the placement's `name`, and return its `recommendation_id`."""
    if request.preview:
        return PREVIEW
    impressions, placement = snapshot.impressions, snapshot.placements.get(name)
    if placement is None or request.variant is None:
        by_token = snapshot.is_for_token and bool(request.placement)
        return impressions.record(name, arm, user_hash, items, is_saved=placement is not None, named_by_token=by_token)
    # The holdout knows no user for a list that is not personal, but an experiment does.
    user_hash = user_hash or impressions.user_hash(getattr(request, "user", None))
    return impressions.record(name, arm, user_hash, items, placement.variants[request.variant].arm, is_saved=True)
