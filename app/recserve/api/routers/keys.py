"""Routes that make and revoke scoped keys."""

from asyncio import to_thread

from fastapi import APIRouter, Response

from recserve.api.dependencies import ServiceDep
from recserve.api.openapi import example, prefixed
from recserve.api.response.encoding import NO_STORE, json_response
from recserve.api.route import Route
from recserve.schemas.credentials import CreatedKey, Keys, NewKey

TAG = {"name": "Keys", "description": "Keys that reach only some models. To such a key, the others do not exist."}
router = APIRouter(prefix="/v1/keys", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed(""))

_NEWEST = "newest"


@router.post(
    "", status_code=201, response_model=CreatedKey, openapi_extra=example(scope="read", models="acme-*", label="Acme")
)
async def create_key(service: ServiceDep, request: NewKey) -> Response:
    """Make a scoped key.

    The answer shows its secret once. Only a hash of it is stored.
    """
    return json_response(await to_thread(service.credentials.create_key, request), 201, NO_STORE)


@router.get("", response_model=Keys)
async def list_keys(service: ServiceDep) -> Response:
    """List the scoped keys, without their secrets."""
    return json_response({"keys": await to_thread(service.credentials.keys)})


@router.delete("/{id}", status_code=204, openapi_extra=example(id=_NEWEST))
async def revoke_key(service: ServiceDep, id: str) -> Response:
    """Revoke a scoped key, and end the tokens that it made.

    The id `newest` stands for the key that was made last.
    """
    if id == _NEWEST and (keys := await to_thread(service.credentials.keys)):
        id = keys[-1].id
    await to_thread(service.credentials.revoke_key, id)
    return Response(status_code=204)
