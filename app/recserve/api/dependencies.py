"""What routes ask for with `Depends`: a key, the service and the body."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends

from recserve.api.auth.callers import Access
from recserve.api.request.context import RequestContext
from recserve.errors import Forbidden, RecserveError, Unavailable
from recserve.schemas.base import Request
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.settings import Settings
from recserve.store.sql.model_versions import unknown_model


@dataclass(frozen=True)
class RequireKey:
    """Admits a request whose key has this access, sees its model and is within its rate limit.

    A server that is full admits none.
    """

    access: Access

    async def __call__(self, context: RequestContext) -> None:
        if self.access is Access.PUBLIC:
            return
        caller = context.caller = await context.app.state.authenticator.identify(context.raw_headers)
        caller.require(self.access)
        for rate_limit in caller.rate_limits:
            rate_limit.take()
        if caller.models is not None and "name" in context.path_params and not caller.sees(context.name):
            raise _out_of_scope(context)
        most = context.service.settings.max_concurrent_requests
        # A server that is full is when its metrics are wanted most.
        if context.scope["recserve.in_progress"] > most and context.scope["path"] != "/metrics":
            limit = Settings.variable("max_concurrent_requests")
            raise Unavailable(f"{most} requests are already in progress ({limit}). Send this one again.", "busy")


def _out_of_scope(context: RequestContext) -> RecserveError:
    """The same answer whether or not another tenant has a model of this name."""
    if context.method == "PUT" and context.scope["route"].path.endswith("{name}"):
        return Forbidden(f"This key may make only models whose name matches {context.caller.models!r}.")
    return unknown_model(context.name)


SERVER_KEY = Depends(RequireKey(Access.SERVER))
METRICS_KEY = Depends(RequireKey(Access.METRICS))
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
