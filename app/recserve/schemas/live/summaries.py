"""Requests and answers that sum up what a recommender keeps: its items' attributes, and its imports."""

from typing import Literal

from pydantic import Field

from recserve.schemas.base import Answer, BaseSchema, Role
from recserve.schemas.live.recommender import RecommenderQuery
from recserve.schemas.live.recommender_data import Next

AttributeKind = Literal["text", "number", "flag", "list", "vector"]


class RecommenderAttributeQuery(RecommenderQuery):
    """A request for what the catalogue's attributes hold."""

    values: int = Field(100, ge=0, le=10_000, description="The most values to give for each attribute.")


class RecommenderAttribute(BaseSchema):
    """One attribute, over the items that can be listed."""

    name: str
    role: Role | None = Field(description="Null until an item has had a value.")
    kind: AttributeKind = Field(description="Numbers that are ids, such as a brand's, are `text`.")
    distinct: int | None = Field(description="How many different values it has. Null for a vector, or past 20,000.")
    values: list[str] = Field(description="The commonest first. Empty if `distinct` is null.")
    low: float | None = Field(description="The least value of a `number`.")
    high: float | None = Field(description="The greatest.")


class RecommenderAttributes(Answer):
    """What a page needs in order to name items and to offer filters."""

    attributes: list[RecommenderAttribute]
    title: str | None = Field(description="The attribute that names an item.")
    details: list[str] = Field(description="Short attributes to print beside it, by how well they tell items apart.")
    listed: int = Field(description="How many items can be listed.")
    hidden: int = Field(description="How many are hidden.")


class RecommenderImportQuery(RecommenderQuery):
    """A request for one page of imports."""

    min_events: int = Field(1, ge=1, le=2**31, description="Leave out smaller imports, such as single clicks.")
    cursor: int | None = Field(None, ge=0, lt=2**62, description="An earlier answer's `next`.")
    limit: int = Field(100, ge=1, le=10_000, description="The most imports to return.")


class RecommenderStoredImport(BaseSchema):
    """The events that one request added, and that are still stored."""

    import_id: str = Field(description="Deleting the events with this `import_id` undoes the request.")
    received_at: str = Field(description="When it arrived, in ISO 8601.")
    events: int
    users: int = Field(description="Guests are not counted.")
    items: int
    oldest: str | None = Field(description="The earliest `timestamp` that its events were given.")
    newest: str | None = Field(description="The latest.")


class RecommenderImportPage(Answer):
    """A page of imports, newest first."""

    imports: list[RecommenderStoredImport]
    next: Next
