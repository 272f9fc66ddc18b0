"""Routes that every model has, whatever its family."""

from asyncio import to_thread
from typing import Any

from starlette.responses import Response

from recserve.api.operations import Routes
from recserve.api.queries import live_model
from recserve.api.request.context import Call
from recserve.errors import Conflict, NotFound
from recserve.families.base import Model
from recserve.schemas.models import Activate, Card, Cards, DeleteModel, Versions

SVG = "image/svg+xml"
MODEL = "/v1/models/{name}"
SHOP = {"name": "shop"}

routes = Routes("Models", "Cards, versions, rollback and deletion. The examples use the recommender made above.")


@routes.add("GET", "/v1/models", {200: Cards})
async def list_models(call: Call) -> Any:
    """List the card of each model's live version."""
    return {"models": await to_thread(call.service.models.cards)}


@routes.add("GET", MODEL + "/versions", {200: Versions}, example=SHOP)
async def list_versions(call: Call) -> Any:
    """List a model's versions, newest first."""
    return {"versions": await to_thread(call.service.models.versions, call.name)}


@routes.add("POST", MODEL + "/activate", {200: Card}, request=Activate, example=SHOP | {"version": 1})
async def activate_version(call: Call) -> Any:
    """Make a stored version the live one.

    Fits that were sent before this are still stored, but do not go live. A recommender's automatic refits
    wait until it is next fitted by request.
    """
    request = await call.request(Activate)
    return await call.change(call.service.models.activate, call.name, request.version)


@routes.add("GET", MODEL + "/plot", {200: None}, media=(SVG,), example=SHOP)
async def plot_model(call: Call) -> Response:
    """Draw the live version's fit."""
    model = (await live_model(call)).model
    if model is None:
        raise Conflict(f"{call.name!r} has not been fitted, so there is nothing to draw. Fit it first.", "not_fitted")
    svg = await call.compute(_draw, model)
    return Response(
        svg, media_type=SVG, headers={"content-security-policy": "default-src 'none'; style-src 'unsafe-inline'"}
    )


def _draw(model: Model) -> bytes:
    # matplotlib takes longer to import than the rest of the server.
    from recserve.api.response.plots import draw

    return draw(model.plot())


@routes.add("DELETE", MODEL + "/versions/{version}", {204: None}, example=SHOP | {"version": 2})
async def delete_version(call: Call) -> None:
    """Delete a version that is not live."""
    number = call.scope["path_params"]["version"]
    if not (number.isascii() and number.isdigit() and len(number) < 19):
        raise NotFound(f"{number!r} is not a version number.", "unknown_version")
    await to_thread(call.service.models.delete_version, call.name, int(number))


@routes.add("GET", MODEL, {200: Card}, example=SHOP)
async def get_model(call: Call) -> Any:
    """Get the live version's card."""
    return await to_thread(call.service.models.card, call.name)


@routes.add("DELETE", MODEL, {204: None}, request=DeleteModel, example=SHOP | {"purge": True})
async def delete_model(call: Call) -> None:
    """Delete a model with all its versions, and cancel its fits."""
    request = await call.request(DeleteModel)
    await call.change(call.service.delete, call.name, request.purge)
