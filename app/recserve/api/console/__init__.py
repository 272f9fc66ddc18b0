"""The web console: static files that call the public API from the browser. They hold no data, so they need no key."""

import json
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from recserve.recommender.signals import SIGNALS

_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
# Pictures are fetched with the key, and so are shown as blobs. Trusted types rule out writing text as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# Checking each file's tag on every visit keeps a browser from mixing the modules of two releases.
_HEADERS = {"content-security-policy": _POLICY, "cache-control": "no-cache", "referrer-policy": "same-origin"}


async def _serve(request: Request) -> Response:
    response = await _FILES.get_response(request.path_params.get("file", "index.html"), request.scope)
    response.headers.update(_HEADERS)
    return response


async def _signal_labels(request: Request) -> Response:
    """The one script that is not a file, so that a new signal needs no change to the console."""
    labels = json.dumps({signal.name: signal.label for signal in SIGNALS})
    return Response(f"export const LABELS = {labels};\n", headers=_HEADERS, media_type="text/javascript")


ROUTES = [Route("/", _serve), Route("/console/signals.js", _signal_labels), Route("/console/{file:path}", _serve)]
