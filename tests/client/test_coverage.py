"""The client against the server's OpenAPI document, its public surface, and what importing it costs."""

import inspect
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

import recserve
import recserve.client
from recserve import AsyncClient, Client, RecserveError
from tests.client import generate_fields
from tests.examples import operations

SHARED = {"activate", "card", "delete", "delete_version", "name", "plot", "versions"}
LISTS = {"fit", "predict", "recommend", "recommend_all", "recommend_batch", "similar"}
SURFACE = {
    "model": set(),
    "knn": {"evaluate", "fit", "neighbors", "predict"},
    "kmeans": {"assignments", "centroids", "cluster", "fit"},
    "tfidf": {"fit", "keywords", "search", "search_batch", "similar", "terms"},
    "lfm": LISTS | {"factors", "matrix"},
    "recommender": LISTS
    | {"attributes", "audience", "erase_users", "imports", "search", "segment_users"}
    | {"add_events", "add_items", "configure", "delete_events", "delete_item", "erase_user", "events", "item", "items"}
    | {"create_token", "merge_users", "page", "popular", "report", "segments", "together", "user", "why"}
    | {"delete_placement", "placement", "placements", "save_placement"},
}
SERVICE = {"alive", "cancel", "inspect", "job", "jobs", "metrics", "models", "ready", "wait"}
SERVICE |= {"create_key", "erase_user", "keys", "revoke_key"}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def _is_error(value):
    return inspect.isclass(value) and issubclass(value, Exception)


def test_the_public_surface():
    errors = {name for name, value in vars(recserve.errors).items() if _is_error(value)}
    assert public(recserve) == {"Client", "AsyncClient", "Unreachable"} | errors
    assert all(hasattr(recserve, name) for name in recserve.__all__)
    models = {"Model", "Knn", "KMeans", "Tfidf", "Lfm", "Recommender", "Sync", "Async"}
    assert set(recserve.client.__all__) == {"Client", "AsyncClient", "Unreachable"} | models
    for client, closing in ((Client(), "close"), (AsyncClient(), "aclose")):
        assert public(client) == SERVICE | SURFACE.keys() | {"url", closing}
        assert {family: public(getattr(client, family)("m")) - SHARED for family in SURFACE} == SURFACE


def arguments(definition):
    """The type of each argument that a method takes."""
    hints = get_type_hints(definition)
    del hints["return"]
    if packed := inspect.getfullargspec(definition).varkw:
        hints |= get_type_hints(get_args(hints.pop(packed))[0])
    return hints


@pytest.fixture(scope="module")
def routes(server):
    """Each operation of the document, with the definitions of the methods that were seen to call it."""
    sent, reached = [], defaultdict(list)
    with Client(server.url, event_hooks={"request": [sent.append]}) as client:
        owners = [(client, SERVICE), (client.model("absent"), SHARED - {"name"})]
        for owner, names in owners + [(getattr(client, family)("absent"), SURFACE[family]) for family in SURFACE]:
            for name in names:
                definition = getattr(type(owner), name)
                parameters = list(inspect.signature(definition).parameters.values())[1:]
                needed = [each.name for each in parameters if each.default is each.empty and each.kind < 4]
                given = {each: 1 if each == "version" else b"" if each == "data" else "x" for each in needed}
                # An unknown field has each request refused before it stores anything.
                given |= {"unknown": 1} if name in ("fit", "configure") else {}
                for more in [{}, {"data": b""}] if name == "fit" else [{}]:
                    with suppress(RecserveError):
                        if isinstance(answer := getattr(owner, name)(**given | more), Iterator):
                            next(answer)
                    reached[sent[0].method, sent[0].url.path].append(definition)
                    sent.clear()

    def callers(operation):
        path = re.sub(r"{\w+}", "[^/]+", operation["path"])
        found = (each for (verb, to), each in reached.items() if verb == operation["method"] and re.fullmatch(path, to))
        return [definition for definitions in found for definition in definitions]

    # The client posts a query that can also be sent as a URL.
    return [(each, callers(each)) for each in operations(server.http) if not each["operationId"].endswith("_by_url")]


def test_every_route_has_a_method(routes):
    assert [operation["operationId"] for operation, definitions in routes if not definitions] == []


def choices(hint):
    return set(get_args(hint)) if get_origin(hint) is Literal else set().union(*map(choices, get_args(hint)))


def enumerated(schema):
    members = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *filter(None, [schema.get("items")])]
    if isinstance(values := schema.get("additionalProperties"), dict):
        members.append(values)
    return set([schema["const"]] if "const" in schema else schema.get("enum", ())).union(*map(enumerated, members))


def test_arguments_are_the_fields_of_the_document(routes, http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    renamed, own = {"visitor": "from"}, {"job", "batch_size"}
    faults, fields_of, known = {}, {}, defaultdict(set)
    for operation, definitions in routes:
        fields = {each["name"]: each.get("schema", {}) for each in operation["parameters"] if each["in"] == "query"}
        if body := operation.get("requestBody"):
            fields |= schemas[body["content"]["application/json"]["schema"]["$ref"].split("/")[-1]]["properties"]
        fields_of[operation["operationId"]] = fields
        for definition in definitions:
            known[definition] |= fields.keys() | {each["name"] for each in operation["parameters"]}
    for operation, definitions in routes:
        fields = fields_of[operation["operationId"]]
        typed = {renamed.get(name, name): hint for each in definitions for name, hint in arguments(each).items()}
        # `revision` means nothing to a deletion, which shares its schema with the query.
        wrong = fields.keys() - typed.keys() - ({"revision"} if operation["method"] == "DELETE" else set())
        wrong |= typed.keys() - own - set().union(*(known[each] for each in definitions))
        wrong |= {name for name in fields.keys() & typed.keys() if choices(typed[name]) != enumerated(fields[name])}
        if wrong:
            faults[operation["operationId"]] = wrong
    assert faults == {}


def test_the_generated_keyword_arguments_are_current():
    assert generate_fields.TARGET.read_text() == generate_fields.source(), "run python -m tests.client.generate_fields"


def test_a_type_checker_knows_arguments_and_answers(tmp_path):
    script = Path(__file__).with_name("typed_usage.py")
    # Following the numeric libraries' own types would take most of the time.
    skipped = "[mypy-polars.*,numpy.*,rich.*,click.*,pygments.*]\nfollow_imports=skip\nfollow_imports_for_stubs=True"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nfollow_imports=silent\nwarn_unused_ignores=True\n{skipped}")
    run = subprocess.run([sys.executable, "-m", "mypy", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


NUMERIC = {"numpy", "scipy", "numba", "polars", "pandas", "pyarrow", "joblib", "matplotlib", "fastapi", "sqlalchemy"}


def loaded_by(*arguments):
    run = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}


def test_the_client_loads_none_of_the_numeric_stack(server):
    loaded = loaded_by("-c", f"from recserve import Client; Client({server.url!r}).inspect([[1, 2], [3, 4]])")
    assert "httpx" in loaded
    assert not loaded & NUMERIC


@pytest.mark.parametrize("arguments", [("-c", "import recserve"), ("-m", "recserve", "--help")])
def test_the_package_and_its_help_load_not_even_the_client(arguments):
    loaded = loaded_by(*arguments)
    assert "recserve" in loaded
    assert not loaded & (NUMERIC | {"httpx", "pydantic"})
