"""A router written as FastAPI's own docs would have it, added to the application."""

import asyncio
from types import SimpleNamespace
from typing import Annotated

import httpx
import pytest
from fastapi import APIRouter, Body, Depends, Form, HTTPException, Response, UploadFile

from recserve.api import app as application
from recserve.api.auth.authenticator import Authenticator
from recserve.api.dependencies import API_KEY, READ_KEY, ServiceDep
from recserve.api.request.context import RequestContext
from recserve.api.route import Route
from recserve.schemas.base import TableRequest
from recserve.schemas.models import Status
from recserve.service.core import Service
from recserve.settings import Settings
from tests.servers import ok, refused

router = APIRouter(prefix="/new", route_class=Route)
parsed_at_once = SimpleNamespace(now=0, most=0)


async def greeting(context: RequestContext) -> str:
    return "hello"


@router.get("/{name}/plain")
def plain(service: ServiceDep, name: str, times: int = 1) -> Status:
    """Repeat a name."""
    if times < 0:
        raise HTTPException(400, "It cannot be taken back.")
    return Status(status=name * min(times, service.settings.max_n))


@router.post("/solved", dependencies=[READ_KEY])
async def solved(request: TableRequest, word: Annotated[str, Depends(greeting)]) -> Status:
    return Status(status=f"{word} {request.sheet}")


@router.post("/direct", dependencies=[READ_KEY])
async def direct(request: TableRequest, word: Annotated[str, Depends(greeting)]) -> Response:
    if request.sheet == "Gone":
        raise HTTPException(410, "That sheet is gone.")
    return Response(Status(status=f"{word} {request.sheet}").model_dump_json())


@router.post("/slow")
async def slow(request: TableRequest) -> Response:
    parsed_at_once.now += 1
    parsed_at_once.most = max(parsed_at_once.most, parsed_at_once.now)
    await asyncio.sleep(0.02)
    parsed_at_once.now -= 1
    return Response()


def build(service, router):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(application, "ROUTERS", [SimpleNamespace(router=router, TAG={"name": "New"}, __name__="new")])
        patch.setattr(application, "thread_count", lambda: 2)
        app = application.create_app(service, Authenticator(service.settings, service))
        app.openapi()
    return app


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = Service(Settings(models=tmp_path_factory.mktemp("route"), api_keys="admin", read_keys="read"))
    yield service
    service.close()


@pytest.fixture(scope="module")
def send(service):
    transport = httpx.ASGITransport(build(service, router))

    async def together(method, path, key, times, options):
        headers = {"authorization": f"Bearer {key}"} | options.pop("headers", {})
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as http:
            return await asyncio.gather(*(http.request(method, path, **options) for _ in range(times)))

    with asyncio.Runner() as runner:
        yield lambda method, path, key, times=1, **options: runner.run(together(method, path, key, times, options))[0]


def test_a_route_that_names_no_key_needs_an_api_key(send):
    refused(send("GET", "/new/ab/plain", "unknown"), 401)
    refused(send("GET", "/new/ab/plain", "read"), 403)
    assert ok(send("GET", "/new/ab/plain?times=2", "admin")) == {"status": "abab"}


def test_fastapis_own_refusals_are_problems(send):
    assert refused(send("GET", "/new/ab/plain?times=-1", "admin"), 400) == "It cannot be taken back."
    assert "`times`" in refused(send("GET", "/new/ab/plain?times=often", "admin"), 422)
    assert refused(send("POST", "/new/direct", "read", json={"sheet": "Gone"}), 410) == "That sheet is gone."


def test_a_path_that_only_ends_like_a_route_does_not_reach_it(send):
    refused(send("POST", "/old/direct", "read"), 404)
    refused(send("PUT", "/new/direct", "read"), 405)


@pytest.mark.parametrize("path", ["/new/solved", "/new/direct"])
@pytest.mark.parametrize(
    "sent",
    [
        {"json": {"data": [[1]], "sheet": "May"}},
        {"files": {"data": "x\n1\n"}, "data": {"sheet": "May"}},
        {"content": "x\n1\n", "params": {"sheet": "May"}, "headers": {"content-type": "text/csv"}},
    ],
    ids=["json", "form", "file"],
)
def test_a_schema_is_filled_from_each_kind_of_body(send, path, sent):
    assert ok(send("POST", path, "read", **sent)) == {"status": "hello May"}


@pytest.mark.parametrize("path", ["/new/solved", "/new/direct"])
def test_no_body_is_read_without_a_key(send, path):
    read = []

    async def body():
        read.append(True)
        yield b"{}"

    refused(send("POST", path, "unknown", content=body()), 401)
    assert not read
    ok(send("POST", path, "read", content=body()))
    assert read


def test_long_json_bodies_are_not_all_parsed_at_once(send):
    ok(send("POST", "/new/slow", "admin", times=8, json={"data": [[1]] * 20_000}))
    assert 1 <= parsed_at_once.most <= 2


def test_a_new_route_is_documented(send):
    paths = ok(send("GET", "/openapi.json", "unknown"))["paths"]
    entry = paths["/new/{name}/plain"]["get"]
    assert (entry["summary"], entry["description"]) == ("Repeat a name", "Needs an API key.")
    assert [each["name"] for each in entry["parameters"]] == ["name", "times"]
    assert "multipart/form-data" in paths["/new/solved"]["post"]["requestBody"]["content"]


@pytest.mark.parametrize("kind", [Status, UploadFile, Annotated[str, Form()], Annotated[int, Body()]])
def test_a_body_that_fastapi_would_read_before_the_key_is_refused(kind):
    async def endpoint(sent: kind): ...

    with pytest.raises(TypeError, match="its body"):
        APIRouter(route_class=Route).post("/new")(endpoint)


def test_two_keys_are_refused():
    with pytest.raises(TypeError, match="one key"):
        APIRouter(route_class=Route, dependencies=[READ_KEY]).get("/new", dependencies=[API_KEY])(lambda: None)


def test_a_router_without_the_route_class_stops_the_start(service):
    unguarded = APIRouter()
    unguarded.get("/new")(lambda: None)
    with pytest.raises(TypeError, match="route_class=Route"):
        build(service, unguarded)
