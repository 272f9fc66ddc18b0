"""What routes ask for with `Depends`: a key, the service and the body."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends

from recserve.api.auth import Access
from recserve.api.request.context import RequestContext
from recserve.errors import Unavailable
from recserve.schemas.base import Request
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.settings import Settings


@dataclass(frozen=True)
class RequireKey:
    """Admits a request whose key has this access and is within its rate limit, unless the server is full."""

    access: Access

    async def __call__(self, context: RequestContext) -> None:
        if self.access is Access.PUBLIC:
            return
        context.caller = context.app.state.authenticator.authenticate(context.raw_headers, self.access)
        most = context.service.settings.max_concurrent_requests
        # A server that is full is when its metrics are wanted most.
        if context.scope["recserve.in_progress"] > most and context.scope["path"] != "/metrics":
            limit = Settings.variable("max_concurrent_requests")
            raise Unavailable(f"{most} requests are already in progress ({limit}). Send this one again.", "busy")


API_KEY = Depends(RequireKey(Access.ADMIN))
READ_KEY = Depends(RequireKey(Access.READ))
LIST_KEY = Depends(RequireKey(Access.LISTS))
EVENT_KEY = Depends(RequireKey(Access.EVENTS))
NO_KEY = Depends(RequireKey(Access.PUBLIC))


async def get_service(context: RequestContext) -> Service:
    return context.service


ServiceDep = Annotated[Service, Depends(get_service)]


@dataclass(frozen=True)
class RawBody:
    """Gives the body as a `Submission`, for a route that parses its table elsewhere. `schema` is the route's."""

    schema: type[Request]

    async def __call__(self, context: RequestContext) -> Submission:
        return await context.submission()


class ValidatedBody(RawBody):
    """Gives an instance of `schema`. `Route` puts it on any parameter whose type is a request's schema."""

    async def __call__(self, context: RequestContext) -> Any:
        return await context.validated()
