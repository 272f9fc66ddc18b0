"""A card's notes on users and items with an outsized share.

No stored card holds a user's id, so that an erasure leaves none behind. It holds the position of one of the user's
events, and the id is read from the log whenever the card is answered.
"""

from typing import Any
from urllib.parse import urlencode

import numpy as np
from sqlalchemy import Connection

from recserve.data.messages import counted
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.training.outsized import outsized_items, outsized_users
from recserve.schemas.models import Card
from recserve.store.events import logs, recommenders
from recserve.store.events.blocks import Block

_MOST_NAMED = 3
_UNNAMED = "Some user has an outsized share of the events. The model's card names them."


def card_data(
    catalogue: Catalogue, events: Events, positions: np.ndarray, scale: EventScale, notes: list[str]
) -> dict[str, Any]:
    """What a card stores: these notes and its own, and `outsized_users` if there are any. `events` are the log's."""
    users = outsized_users(events)
    usual = events[(scale.votes(events) > 0) & ~np.isin(events.user, users)]
    notes = notes + [
        f"The item {catalogue.ids[item]!r} is in {share:.0%} of "
        + ("all baskets" if overall else "its buyers' other baskets")
        + ", far more than other items. If it is postage or a fee, hide it. Use POST /items with `hidden` true."
        for item, share, overall in outsized_items(usual)
        if catalogue.available[item]
    ]
    if not len(users):
        return {"notes": notes}
    found = (np.flatnonzero(events.user == user) for user in users[:_MOST_NAMED])
    stored = [{"position": int(positions[rows[0]]), "events": len(rows)} for rows in found]
    return {"notes": [*notes, _UNNAMED], "outsized_users": stored}


def with_users_named(connection: Connection, card: Card) -> Card:
    """With the id of each outsized user who is still in the log, and a note on them."""
    data = card.data
    if not (stored := data.get("outsized_users")):
        return card
    key = recommenders.header(connection, card.name).key
    named = [(_user_at(connection, key, each["position"]), each["events"]) for each in stored]
    users: list[dict[str, Any]] = [{"user": user, "events": events} for user, events in named if user is not None]
    notes = [note for note in data["notes"] if note != _UNNAMED] + [
        f"The user {each['user']!r} made {counted(each['events'], 'event')}, far more than others, and counts as one "
        f"user all the same. If it is a crawler or a test account, remove it with "
        f"DELETE /v1/recommenders/{card.name}/users?{urlencode({'user': each['user']})} and fit again."
        for each in users
    ]
    return card.model_copy(update={"data": data | {"outsized_users": users, "notes": notes}})


def _user_at(connection: Connection, key: int, position: int) -> str | None:
    for stored in logs.read_from(connection, key, position, position + 1):
        block = Block.parse(*stored)
        for user in block.records["user"][block.records["position"] == position].tolist():
            return block.texts["user"][user]
    return None
