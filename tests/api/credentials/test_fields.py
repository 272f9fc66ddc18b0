"""Every field of a recommender's routes that can name a user or an attribute is guarded, at any depth."""

from typing import Any, Literal, get_args, get_origin

import pytest

from recserve.api.auth.callers import Access
from recserve.api.routers.recommenders import router
from recserve.schemas.base import Request
from recserve.schemas.marks import Mark, field_types
from tests.api.credentials.tenants import SECRET_NAME, SECRET_VALUE, make_key, make_shop, make_token
from tests.servers import ok, refused

ROUTES = [route for route in router.routes if route.access in (Access.LISTS, Access.READ)]
# The fields that take text, but name neither a user nor an attribute.
HARMLESS = {"cursor", "event", "exclude", "history", "item", "items", "only", "placement", "query", "variant"}
REQUIRED = {"factor": 2, "item": "green", "items": ["green"], "position": 1, "query": "tea", "slots": 1}
REQUIRED |= {"filter": {}, "rows": [{"list": "recommend"}]}


def nested(parts):
    return [part for part in parts if isinstance(part, type) and issubclass(part, Request)]


def fields(schema):
    """The path of (schema, field) pairs that leads to each field, and that field's mark."""
    for name, parts in field_types(schema).items():
        yield [(schema, name)], next((part for part in parts if isinstance(part, Mark)), None)
        for inner in nested(parts):
            yield from (([(schema, name), *path], mark) for path, mark in fields(inner))


def smallest(schema):
    def value(name, field):
        return get_args(field.annotation)[0] if get_origin(field.annotation) is Literal else REQUIRED[name]

    body = {name: value(name, field) for name, field in schema.model_fields.items() if field.is_required()}
    return body | ({"users": ["bob"]} if "users" in schema.model_fields else {})


def body_with(path, mark, value):
    """A valid body that has this user, attribute or filter at the end of the path."""
    (schema, name), *rest = path
    containers = set(map(get_origin, field_types(schema)[name]))
    if rest:
        value = body_with(rest, mark, value)
    elif mark is Mark.ATTRIBUTE and dict in containers:
        value = {value: 1}
    return smallest(schema) | {name: [value] if list in containers else value}


def marked(*marks, access=(Access.LISTS, Access.READ)):
    return [
        (route, path, mark)
        for route in ROUTES
        for path, mark in fields(route.schema)
        if mark in marks and route.access in access
    ]


def send(http, name, route, body, headers):
    url = route.path.format(name=name)
    return http.request(max(route.methods), url, json=body, headers=headers)


def test_every_field_that_takes_text_is_marked_or_listed_as_harmless():
    unmarked = {
        path[-1][1]
        for route in ROUTES
        for path, mark in fields(route.schema)
        if mark is None and any(part in (str, Any) for part in field_types(path[-1][0])[path[-1][1]])
    }
    assert unmarked - HARMLESS == set()


def test_a_token_names_no_other_user(http, name):
    token, cases = make_token(http, make_shop(http, name), "bob"), marked(Mark.USER, access=[Access.LISTS])
    assert {route.path for route, _, _ in cases} == {route.path for route in ROUTES if route.access is Access.LISTS}
    for route, path, mark in cases:
        ok(send(http, name, route, body_with(path, mark, "bob"), token))
        for other in ("ann", "nobody", ""):
            assert "own user" in refused(send(http, name, route, body_with(path, mark, other), token), 403)


@pytest.fixture(params=["read key", "token"])
def caller(request, http, name):
    """The routes' levels of access that a caller has, and their headers."""
    shop = make_shop(http, name)
    if request.param == "token":
        return [Access.LISTS], make_token(http, shop, "bob")
    return [Access.LISTS, Access.READ], make_key(http, "read", name)[1]


def test_a_private_attribute_is_refused_as_an_unknown_one_is(http, name, caller):
    (access, headers), (_, api_key) = caller, make_key(http, "api", name)
    cases = marked(Mark.ATTRIBUTE, Mark.FILTER, access=access)
    assert {"attributes", "filter", "max_per"} <= {path[-1][1] for _, path, _ in cases}
    for route, path, mark in cases:

        def ask(attribute, headers, route=route, path=path, mark=mark):
            value = {"$any": [{attribute: {"not": None}}]} if mark is Mark.FILTER else attribute
            return send(http, name, route, body_with(path, mark, value), headers)

        ok(ask("aisle", headers))
        ok(ask(SECRET_NAME, api_key))
        private, unknown = (refused(ask(each, headers), 422) for each in (SECRET_NAME.upper(), f"{SECRET_NAME}s"))
        assert private.replace(SECRET_NAME.upper(), "?") == unknown.replace(f"{SECRET_NAME}s", "?")
        assert SECRET_NAME not in private


def test_no_answer_holds_a_private_attribute(http, name, caller):
    access, headers = caller
    ok(http.post(f"/v1/recommenders/{name}/fit", json={"force": True}))
    for route in ROUTES:
        if route.access not in access or route.name == "predict":
            continue
        everything = {"attributes": ["*"], "explain": True}
        body = smallest(route.schema) | {key: everything[key] for key in everything.keys() & route.schema.model_fields}
        if "rows" in body:
            body["rows"] = [row | everything for row in body["rows"]]
        for accept in ("application/json", "text/csv"):
            whole, public = (send(http, name, route, body, each | {"accept": accept}) for each in ({}, headers))
            assert public.is_success, public.text
            assert SECRET_VALUE in whole.text or route.name == "why", route.name
            assert SECRET_VALUE not in public.text, route.name
            assert SECRET_NAME not in public.text, route.name


def test_a_saved_placement_may_use_a_private_attribute(http, name, caller):
    shop, (_, headers) = f"/v1/recommenders/{name}", caller
    saved = {"filter": {SECRET_NAME: f"{SECRET_VALUE} 1"}, "attributes": ["*"]}
    ok(http.put(f"{shop}/placements/home", json=saved))
    answer = http.post(f"{shop}/popular", json={"placement": "home", "explain": True}, headers=headers)
    assert {entry["item"] for entry in ok(answer)["items"]} == {"black", "sage"}
    assert SECRET_NAME not in answer.text
    refused(http.post(f"{shop}/popular", json={"placement": "home", **saved}, headers=headers), 422)
    ok(http.put(f"{shop}/placements/staff", json={"attributes": [SECRET_NAME]}))
    assert SECRET_VALUE in http.get(f"{shop}/popular?placement=staff", headers=headers).text
