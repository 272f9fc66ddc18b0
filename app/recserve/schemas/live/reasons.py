"""The reason that a shop can print under an item."""

from typing import Literal

from pydantic import Field

from recserve.schemas.base import BaseSchema

ReasonKind = Literal[
    "history", "repeat", "attribute", "similar", "together", "match", "popular", "trending", "featured", "new", "other"
]


class RecommenderPrintedReason(BaseSchema):
    """One reason for a shopper to read."""

    kind: ReasonKind = Field(description="With `item` and `attribute`, enough to word it in another language.")
    text: str = Field(description="Plain English text, which a page must escape like any title.")
    item: str | None = Field(None, description="The item of the history or basket that it rests on.")
    attribute: str | None = Field(None, description="The attribute that the two items share.")
