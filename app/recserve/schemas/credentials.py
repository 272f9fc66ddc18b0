"""Scoped keys and user tokens, and the erasure of a user from every recommender."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from recserve.schemas.base import BaseSchema, Id, Request
from recserve.schemas.marks import UserId
from recserve.schemas.tables import MAX_ID_LENGTH

Scope = Literal["api", "read", "event"]
MAX_TOKEN_SECONDS = 86_400

_MODELS = r"^(\*|[a-z0-9][a-z0-9._-]{0,63}\*?)$"


class NewKey(Request):
    """What a new key may do."""

    scope: Scope = Field(description="`api` does everything to its models, `read` queries them, `event` posts events.")
    models: str = Field(
        description="A model's name, or a prefix of names that ends in `*`.", json_schema_extra={"pattern": _MODELS}
    )
    label: str | None = Field(None, max_length=200, description="What it is for, or who has it.")
    max_requests_per_second: float | None = Field(
        None, ge=0.001, le=1e9, description="For the key and its tokens together. By default, the server's limit."
    )

    @field_validator("models")
    @classmethod
    def _name_or_prefix(cls, models: str) -> str:
        if not re.fullmatch(_MODELS, models):
            raise ValueError("Give one name in small letters, such as shop, or the start of names, such as acme-*")
        return models


class Key(BaseSchema):
    """A scoped key, without its secret."""

    id: str
    scope: Scope
    models: str
    label: str | None
    max_requests_per_second: float | None = Field(description="Null if the server's limit applies.")
    created_at: str


class CreatedKey(Key):
    """A scoped key that was just made."""

    key: str = Field(description="The secret to send as the bearer key. It is shown only this once.")


class Keys(BaseSchema):
    """The scoped keys, oldest first."""

    keys: list[Key]


class NewToken(Request):
    """Whom a token is for, and for how long."""

    user: UserId = Field(min_length=1, max_length=MAX_ID_LENGTH, description="The user, who need not be known yet.")
    seconds: int = Field(3600, ge=1, le=MAX_TOKEN_SECONDS, description="How long the token lasts.")


class Token(BaseSchema):
    """A credential for one user's browser or app."""

    token: str = Field(description="Send it as the bearer key.")
    expires_at: str


class TokenEvent(Request):
    """An event that is posted with a token."""

    item: Id
    user: UserId | None = None
    event: Annotated[Id, Field(max_length=64)] | None = None
    rating: float | None = Field(None, ge=-100, le=100)
    basket: Annotated[Id, Field(max_length=128)] | None = None
    event_id: Annotated[Id, Field(max_length=128)] | None = None
    recommendation_id: Annotated[Id, Field(max_length=128)] | None = None
    # These are accepted, so that one program can post with a key or a token, but a visitor's word does not count.
    timestamp: Any = Field(None, exclude=True)
    received_at: Any = Field(None, exclude=True)
    weight: Any = Field(None, exclude=True)
    value: Any = Field(None, exclude=True)


class TokenEvents(Request):
    """What `POST /events` takes from a token."""

    data: list[TokenEvent] = Field(min_length=1)
    idempotency_key: str | None = None


class UserErasure(Request):
    """The user to erase from every recommender."""

    user: UserId = Field(min_length=1, description="The user's id.")


class ErasedUser(BaseSchema):
    """Where a user was erased, and where they remain."""

    erased_from: list[str] = Field(description="Every recommender that the key can see. None holds the user now.")
    still_in: list[str] = Field(
        description="The other models of which a stored version holds the id. Delete them, and fit them without it."
    )
