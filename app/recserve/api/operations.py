"""How a route is declared. One declaration gives its handler, its access rule and its OpenAPI entry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

from recserve.api.auth import Access
from recserve.api.request.context import Call
from recserve.schemas.base import Request

Handler = TypeVar("Handler", bound=Callable[[Call], Awaitable[Any]])


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[[Call], Awaitable[Any]]
    """Returns a `Response`, a value to send as JSON, or None for a 204."""
    id: str
    description: str
    tag: str
    answers: dict[int, type[BaseModel] | None]
    request: type[Request] | None = None
    access: Access = Access.ADMIN
    example: dict[str, Any] = field(default_factory=dict)
    """Path parameters and fields that work when the examples are run in the order of the docs page."""
    media: tuple[str, ...] = ()
    """What it can answer with, besides JSON."""
    headers: dict[str, str] = field(default_factory=dict)
    """The request headers that it understands, described."""


@dataclass
class Routes:
    """The operations under one heading of the docs page."""

    tag: str
    description: str
    operations: list[Operation] = field(default_factory=list, init=False)

    def add(
        self, method: str, path: str, answers: dict[int, type[BaseModel] | None], **details: Any
    ) -> Callable[[Handler], Handler]:
        """Declare a route. Its id is the handler's name and its description the docstring, unless `details` say."""

        def declare(handler: Handler) -> Handler:
            named: dict[str, Any] = {"id": handler.__name__, "description": handler.__doc__ or ""}
            self.operations.append(Operation(method, path, handler, tag=self.tag, answers=answers, **named | details))
            return handler

        return declare
