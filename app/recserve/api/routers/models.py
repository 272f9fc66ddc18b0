"""Routes that every model has, whatever its family."""

from asyncio import to_thread

from fastapi import APIRouter, Response

from recserve.api.dependencies import API_KEY, ServiceDep
from recserve.api.openapi import answers, example, prefixed
from recserve.api.queries import live_model
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.route import Route
from recserve.errors import Conflict, NotFound
from recserve.families.base import Model
from recserve.schemas.models import Activate, Card, Cards, DeleteModel, PlotQuery, Versions

TAG = {
    "name": "Models",
    "description": "Cards, versions, rollback and deletion. The examples use the recommender made above.",
}
router = APIRouter(prefix="/v1/models", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed(""))

_SVG = "image/svg+xml"
_SVG_HEADERS = {"content-security-policy": "default-src 'none'; style-src 'unsafe-inline'"}


@router.get("", dependencies=[API_KEY], response_model=Cards)
async def list_models(context: RequestContext, service: ServiceDep) -> Response:
    """List the card of each model's live version."""
    cards = await to_thread(service.models.cards)
    return json_response({"models": [card for card in cards if context.caller.sees(card.name)]})


@router.get("/{name}/versions", response_model=Versions, openapi_extra=example(name="shop"))
async def list_versions(service: ServiceDep, name: str) -> Response:
    """List a model's versions, newest first."""
    return json_response({"versions": await to_thread(service.models.versions, name)})


@router.post("/{name}/activate", response_model=Card, openapi_extra=example(version=1))
async def activate_version(context: RequestContext, service: ServiceDep, name: str, request: Activate) -> Response:
    """Make a stored version the live one.

    Fits that were sent before this are still stored, but do not go live. A recommender's automatic refits
    wait until it is next fitted by request.
    """
    return json_response(await context.change(service.models.activate, name, request.version))


@router.get("/{name}/plot", response_class=Response, responses=answers(_SVG))
async def plot_model(context: RequestContext, name: str, request: PlotQuery) -> Response:
    """Draw the live version's fit."""
    model = (await live_model(context)).model
    if model is None:
        raise Conflict(f"{name!r} has not been fitted, so there is nothing to draw. Fit it first.", "not_fitted")
    return Response(await context.compute(_draw, model, request.columns), media_type=_SVG, headers=_SVG_HEADERS)


def _draw(model: Model, columns: int) -> bytes:
    # matplotlib takes longer to import than the rest of the server.
    from recserve.api.response.plots import draw

    return draw(model.plot(), columns)


@router.delete("/{name}/versions/{version}", status_code=204, openapi_extra=example(version=2))
async def delete_version(service: ServiceDep, name: str, version: str) -> Response:
    """Delete a version that is not live."""
    if not (version.isascii() and version.isdigit() and len(version) < 19):
        raise NotFound(f"{version!r} is not a version number.", "unknown_version")
    await to_thread(service.models.delete_version, name, int(version))
    return Response(status_code=204)


@router.get("/{name}", response_model=Card)
async def get_model(service: ServiceDep, name: str) -> Response:
    """Get the live version's card."""
    return json_response(await to_thread(service.models.card, name))


@router.delete("/{name}", status_code=204, openapi_extra=example(purge=True))
async def delete_model(context: RequestContext, service: ServiceDep, name: str, request: DeleteModel) -> Response:
    """Delete a model with all its versions, and cancel its fits."""
    await context.change(service.delete, name, request.purge)
    return Response(status_code=204)
