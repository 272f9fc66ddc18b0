"""What the body of a request may say, for callers who may not name every user, attribute or item."""

from collections.abc import Iterator
from typing import Any, TypeVar

import orjson

from recserve.api.auth.callers import TokenUser
from recserve.data.messages import listed, quoted
from recserve.errors import Forbidden, Invalid
from recserve.recommender.state.catalogue import Catalogue
from recserve.schemas.base import Request
from recserve.schemas.credentials import TokenEvent, TokenEvents
from recserve.schemas.marks import Mark, marked
from recserve.service.intake import Submission
from recserve.settings import Limits

Schema = TypeVar("Schema", bound=Request)

_IGNORED_FIELDS = {name for name, field in TokenEvent.model_fields.items() if field.exclude}


def for_own_user(request: Schema, user: TokenUser) -> Schema:
    """The request with the token's user as its `user`. One that names another user is refused."""
    for mark, place, value in marked(request):
        if mark is Mark.USER and value != user.id:
            raise Forbidden(f"`{place}`: a token may name only its own user. Leave the field out.")
    return request.model_copy(update={"user": user.id}) if "user" in type(request).model_fields else request


def check_attributes(request: Request, catalogue: Catalogue) -> None:
    """Refuse a private attribute in the same words as an unknown one, so that its name cannot be guessed."""
    for mark, place, value in marked(request):
        if mark is Mark.FILTER:
            names = list(_names_in(value))
        else:
            is_wildcard = value == "*" and place.rpartition(".")[2].startswith("attributes[")
            names = [value] if mark is Mark.ATTRIBUTE and not is_wildcard else []
        for name in names:
            if catalogue.attribute(name, place) in catalogue.schema.private:
                raise catalogue.unknown_attribute(name, place)


def _names_in(conditions: Any) -> Iterator[str]:
    """The attributes that a filter tests. What is malformed is refused later, when the filter is evaluated."""
    for name, condition in conditions.items() if isinstance(conditions, dict) else ():
        if name not in ("$any", "$all"):
            yield name
        elif isinstance(condition, list):
            for choice in condition:
                yield from _names_in(choice)


def own_events(body: Submission, user: TokenUser, catalogue: Catalogue, limits: Limits) -> tuple[Submission, list[str]]:
    """The events that a token posted, as a key would have posted them, and notes on what was left out."""
    if body.filename is not None:
        raise Forbidden("A token may not upload a file. Send its events as JSON.")
    request = for_own_user(body.request(TokenEvents, limits), user)
    rows = []
    for at, event in enumerate(request.data):
        if (number := catalogue.get(event.item)) < 0 or not catalogue.available[number]:
            raise Invalid(f"`data[{at}].item`: the catalogue has no item {quoted(event.item)}.", "unknown_item")
        row = event.model_dump(exclude_none=True) | {"user": user.id}
        # Otherwise a visitor could join another's basket, or take the id of an event that is yet to come.
        rows.append(row | {name: f"{user.namespace}:{row[name]}" for name in ("basket", "event_id") if row.get(name)})
    user.event_limit.take(len(rows))
    ignored = sorted(_IGNORED_FIELDS & set().union(*(event.model_fields_set for event in request.data)))
    text = orjson.dumps({"data": rows, "idempotency_key": request.idempotency_key})
    notes = [f"left out, since only a key may give them: {listed(ignored)}"] if ignored else []
    return Submission(body=text, size=len(text)), notes
