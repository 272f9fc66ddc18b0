"""What a live recommender keeps: settings, events, items, users and the report."""

import re
import unicodedata
import warnings
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from recserve.errors import Invalid
from recserve.schemas.base import Answer, BaseSchema, FitRequest, Id, Request, Role, Rows, TableRequest, WithSchema
from recserve.schemas.live.recommender import RecommenderQuery
from recserve.schemas.marks import UserId
from recserve.schemas.models import Card
from recserve.schemas.tables import MAX_ID_LENGTH
from recserve.schemas.tfidf import Synonyms

Revision = Annotated[int, Field(description="The number of the recommender's latest write.")]
Next = Annotated[str | None, Field(description="The `cursor` of the next page, or null after the last.")]


def folded(name: str) -> str:
    """An attribute's name without case and spacing. Other punctuation counts, since `price $` is not `price €`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


# As for `WithSchema`.
with warnings.catch_warnings(action="ignore"):

    class _CatalogueSettings(Request):
        schema: dict[Annotated[str, Field(min_length=1)], Role | None] | None = Field(  # type: ignore[assignment]
            None,
            description='The roles of attributes, such as `{"style": "group"}`; others keep theirs. '
            "A null role, or a null schema for all, goes back to what was inferred.",
        )
        catalogue_only: bool = Field(False, description="List only the items that were posted to /items.")
        synonyms: Synonyms | None = Field(None, description="Lists of words or phrases that mean the same in a search.")


MOST_EFFORT = 10
_EFFORT = "How long a fit trains the sequence model, as a multiple of the usual work. 0 leaves that model out."


class RecommenderSettings(_CatalogueSettings):
    """A recommender's settings, which are stored with it."""

    event_weights: dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]] | None = Field(
        None,
        description='What each kind of event is worth: `{"view": 1, "buy": 4, "dislike": -1}`. '
        "Null: names such as `dislike`, `return` and `remove_from_cart` count against, and all others are 1.",
    )
    seen_events: list[Id] | None = Field(None, description="The kinds of event that make an item seen. Null: all.")
    refit: Literal["auto", "manual"] = Field("auto", description="Whether to refit as events accumulate.")
    holdout: float = Field(0, ge=0, le=1, description="The share of users who get popular items, for the report.")
    effort: float = Field(1, ge=0, le=MOST_EFFORT, description=f"{_EFFORT} It holds for automatic fits too.")
    keep_days: int | None = Field(
        None, ge=1, le=36_500, description="Events older than this by the clock are deleted for good. Null: all stay."
    )

    def weighs_unlike(self, other: "RecommenderSettings") -> bool:
        return (self.event_weights, self.seen_events) != (other.event_weights, other.seen_events)


class RecommenderEventTable(TableRequest):
    """How a table of events is read, and how repeats are recognised."""

    event_id_column: str | None = Field(None, description="The id that makes an event safe to send again.")
    value_column: str | None = Field(
        None, description="The amount of money of each row. By default, `value`, `sales_value` or `revenue`."
    )
    idempotency_key: str | None = Field(
        None, min_length=1, max_length=128, description="The same key with the same events adds nothing a second time."
    )
    keep_earlier: bool = Field(
        False, description="Add what is new even if these rows are stored as they were read with other roles."
    )


class RecommenderPut(RecommenderSettings, RecommenderEventTable, FitRequest):
    """Settings that are left out stay as they are. Events in `data` are added, and a version is fitted."""

    items: Rows | None = Field(None, description="A catalogue, as `data` of `POST /items`. In a form, a second file.")

    @field_validator("event_weights", "seen_events")
    @classmethod
    def _short_names(cls, names: Any) -> Any:
        # Not on the settings themselves, since stored ones must open whatever they hold.
        if any(len(name) > MAX_ID_LENGTH for name in names or ()):
            raise ValueError(f"An event's name has at most {MAX_ID_LENGTH:,} characters")
        return names

    def over(self, earlier: RecommenderSettings | None) -> RecommenderSettings:
        given = self.model_dump(include=RecommenderSettings.model_fields.keys() & self.model_fields_set)
        earlier = earlier or RecommenderSettings()
        if self.schema is not None:
            given["schema"] = _merged_roles(earlier.schema or {}, self.schema)
        return earlier.model_copy(update=given)


def _merged_roles(earlier: dict[str, Role | None], given: dict[str, Role | None]) -> dict[str, Role | None] | None:
    """A new title or group takes the place of the earlier one."""
    if list(given.values()).count("group") > 1:
        raise Invalid("schema: only one attribute can have the role `group`.", "invalid_field")
    names, taken = set(map(folded, given)), {"title", "group"}.intersection(given.values())
    kept = {name: role for name, role in earlier.items() if folded(name) not in names and role not in taken}
    return {name: role for name, role in (kept | given).items() if role} or None


class RecommenderFit(Request):
    """A request to fit on the stored events and items."""

    force: bool = Field(False, description="Make the new version live even if it scores worse than the live one.")
    effort: float | None = Field(None, ge=0, le=MOST_EFFORT, description=f"{_EFFORT} Null: the recommender's setting.")
    seed: int = Field(0, ge=0, lt=2**32, description="The same events, items and seed give the same model.")


class RecommenderCard(Card):
    """A card with `state`, and once it is fitted, `promoted`."""


class RecommenderEvents(RecommenderEventTable):
    """Events to store."""

    data: Rows = Field(
        description="`user` (null for a guest) and `item`, and optionally `event`, `rating`, `weight`, `timestamp`, "
        "`basket`, `event_id`, `recommendation_id` and `value`. In a form, a file."
    )


class RecommenderImport(BaseSchema):
    """The receipt for a table of events."""

    accepted: int
    duplicates: int = Field(description="Rows that were already stored, and were left out.")
    import_id: str = Field(description="Deleting the events with this `import_id` undoes the request.")
    revision: Revision
    columns: dict[str, str] = Field(description="The column that was read for each role.")
    notes: list[str]


class RecommenderSelection(Request):
    """The events that match all of the fields given."""

    user: Id | None = Field(None, description="Only this user's events.")
    item: Id | None = Field(None, description="Only this item's events.")
    import_id: str | None = Field(None, description="Only the events that this request added.")


class RecommenderPaging(RecommenderQuery):
    """A request for one page of events or items."""

    cursor: int = Field(0, ge=0, lt=2**62, description="An earlier answer's `next`.")
    limit: int = Field(1000, ge=1, le=100_000, description="The most entries to return.")


class RecommenderEventQuery(RecommenderPaging, RecommenderSelection):
    """A request for one page of the selected events."""


class RecommenderEvent(BaseSchema):
    """A stored event."""

    user: str | None = Field(description="Null for a guest.")
    item: str
    event: str | None
    rating: float | None
    weight: float | None
    timestamp: str | None = Field(description="As given, in ISO 8601.")
    basket: str | None
    event_id: str | None
    recommendation_id: str | None
    received_at: str = Field(description="When it arrived, which stands in for a missing timestamp.")
    import_id: str
    value: float | None = Field(description="Its amount of money.")


class RecommenderEventPage(Answer):
    """A page of events, oldest first."""

    events: list[RecommenderEvent]
    next: Next


class RecommenderDeleted(BaseSchema):
    """The receipt for a deletion of events."""

    deleted: int
    revision: Revision


class RecommenderItems(TableRequest):
    """Items to add or change."""

    data: Rows = Field(description="`item`, any attributes, and optionally `hidden`. In a form, a file.")
    lists: dict[str, Annotated[str, Field(min_length=1, max_length=8)] | None] | None = Field(
        None, description='The separator of each text column that holds lists: `{"genres": "|"}`. Null: not a list.'
    )
    attribute_columns: list[str] | None = Field(
        None, description="The columns to keep. By default all, or of an order export those that describe the item."
    )


class RecommenderItemsWritten(WithSchema):
    """The receipt for a table of items."""

    accepted: int = Field(description="How many items the rows came to.")
    revision: Revision
    columns: dict[str, str] = Field(description="The column that was read as the item's id.")
    lists: dict[str, str] = Field(description="The columns that were split into lists, with their separators.")
    notes: list[str]


class RecommenderItemQuery(RecommenderQuery):
    """A request about one item."""

    item: Id = Field(description="The item's id.")


class RecommenderItem(Answer):
    """An item with its attributes."""

    item: str
    attributes: dict[str, Any]
    hidden: bool


class RecommenderItemPaging(RecommenderPaging):
    """A request for one page of the items that match all of the fields given."""

    items: list[Id] | None = Field(None, description="Only these. Unknown ones are ignored.")
    hidden: bool | None = Field(None, description="Only the hidden ones, or only the others. Neither has deleted ones.")
    query: str | None = Field(None, max_length=1000, description="Only those in which `search` finds every word.")


class RecommenderItemPage(WithSchema, Answer):
    """A page of the catalogue."""

    items: list[dict[str, Any]] = Field(description="Rows as `POST /items` takes them.")
    next: Next


class RecommenderUserQuery(RecommenderQuery):
    """A request about one user."""

    user: Id = Field(description="The user's id.")


class RecommenderErasure(Request):
    """A request to erase several users."""

    users: list[UserId] = Field(min_length=1, max_length=1000, description="Their ids. An unknown one is no error.")


class RecommenderUser(Answer):
    """What is known of one user."""

    user: str
    events: int = Field(description="How many events the user has.")
    segment: int | None
    holdout: bool


class RecommenderMerge(Request):
    """A request to give a visitor's events to an account."""

    from_: Id = Field(alias="from", min_length=1, description="The visitor, who is unknown afterwards.")
    into: Id = Field(min_length=1, max_length=MAX_ID_LENGTH, description="The account, which need not be known yet.")


class RecommenderMerged(BaseSchema):
    """The receipt for a merge."""

    moved: int = Field(description="How many events changed hands.")
    revision: Revision
