"""The route that makes user tokens."""

from fastapi import Response

from recserve.api.openapi import example
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import NO_STORE, json_response
from recserve.api.routers.recommenders.dependencies import new_router, replica_for_events
from recserve.schemas.credentials import NewToken, Token

router = new_router()


@router.post("/tokens", response_model=Token, openapi_extra=example(user="ann", seconds=900))
async def create_token(context: RequestContext, request: NewToken) -> Response:
    """Make a token for one user's browser or app.

    With it as the bearer key, they get their own lists and post their own events. It ends when it expires, when the
    user is erased, or when the key that made it is revoked.
    """
    caller, create = context.caller, context.service.credentials.create_token
    user_hash = (await replica_for_events(context)).snapshot.impressions.user_hash(request.user)
    token = await context.change(create, context.name, request, user_hash, caller.key_id, caller.key_digest)
    return json_response(token, headers=NO_STORE)
