"""User tokens: what they may do, and what ends them."""

import json
import sqlite3
import time
from contextlib import closing

import jwt
import pytest

from tests.api.credentials.tenants import HIDDEN_TITLE, bearer, hide_prototype, make_key, make_shop, make_token
from tests.servers import ok, refused, wait_for


@pytest.fixture
def shop(http, name):
    return make_shop(http, name)


@pytest.fixture
def token(http, shop):
    return make_token(http, shop, "bob")


def post(http, shop, token, *events, **more):
    return http.post(f"{shop}/events", json={"data": events, **more}, headers=token)


def listed(answer):
    return [entry["item"] for entry in ok(answer)["items"]]


def test_it_gets_its_own_users_lists(http, shop, token):
    own = listed(http.get(f"{shop}/recommend?user=bob"))
    assert own != listed(http.get(f"{shop}/recommend"))
    assert listed(http.get(f"{shop}/recommend", headers=token)) == own
    assert listed(http.get(f"{shop}/recommend?user=bob", headers=token)) == own


def test_it_is_for_one_recommender(http, name, shop, token):
    refused(http.get(f"{make_shop(http, f'{name}2')}/popular", headers=token), 404)


def test_its_events_are_its_users_and_dated_on_arrival(http, shop):
    token, started = make_token(http, shop, "new"), time.strftime("%Y-%m-%d", time.gmtime())
    claimed = {"timestamp": "2099-01-01", "received_at": "2001-01-01", "weight": 1e9, "value": 1e9}
    receipt = ok(post(http, shop, token, {"item": "mint", "event": "view", **claimed}, {"item": "sage", "user": "new"}))
    assert all(name in receipt["notes"][-1] for name in claimed)
    events = ok(http.get(f"{shop}/events?user=new"))["events"]
    assert [(event["item"], event["event"]) for event in events] == [("mint", "view"), ("sage", None)]
    assert [events[0][name] for name in ("timestamp", "weight", "value")] == [None] * 3
    assert events[0]["received_at"] >= started


@pytest.mark.parametrize(
    ("event", "more", "status"),
    [
        ({"item": "mint", "user": "ann"}, {}, 403),
        ({"item": "mint", "customer_id": "ann"}, {}, 422),
        ({"item": "mint", "basket": "ann"}, {"user_column": "basket"}, 422),
        ({"item": "mint", "rating": 1e30}, {}, 422),
        ({"item": "invented"}, {}, 422),
        ({"item": "prototype"}, {}, 422),
    ],
)
def test_a_refused_event_stores_nothing(http, shop, token, event, more, status):
    hide_prototype(http, shop)
    before = ok(http.get(f"{shop}/events"))
    refused(post(http, shop, token, {"item": "green"}, event, **more), status)
    assert ok(http.get(f"{shop}/events")) == before


def test_it_sends_only_short_json(http, shop, token):
    refused(http.post(f"{shop}/events", files={"data": b"user,item\nann,mint\n"}, headers=token), 403)
    long = json.dumps({"history": ["mint"] * 10_000}).encode()
    for body in (long, iter([long])):
        assert "MAX_TOKEN_BODY_BYTES" in refused(http.post(f"{shop}/recommend", content=body, headers=token), 413)


def test_it_gets_only_short_answers(http, shop, token):
    ok(http.post(f"{shop}/items", json={"data": [{"item": at} for at in range(2000)]}))
    asked = {"n": 2000, "explain": True, "attributes": ["*"]}
    assert "MAX_TOKEN_ANSWER_VALUES" in refused(http.post(f"{shop}/popular", json=asked, headers=token), 413)


def test_its_event_ids_are_its_own(http, shop, token):
    event = {"item": "green", "event_id": "order-7"}
    assert [ok(post(http, shop, each, event))["accepted"] for each in (token, make_token(http, shop, "bob"))] == [1, 0]
    assert ok(post(http, shop, None, event | {"user": "ann"}))["accepted"] == 1


def test_a_users_tokens_share_a_limit_on_events(http, shop, token):
    many = [{"item": "green"}] * 120
    ok(post(http, shop, token, *many))
    assert "EVENTS_PER_MINUTE" in refused(post(http, shop, make_token(http, shop, "bob"), *many), 429)
    ok(post(http, shop, make_token(http, shop, "ann"), *many))
    ok(http.get(f"{shop}/recommend", headers=token))


def test_tokens_count_against_the_key_that_made_them(http, name, shop):
    token = make_token(http, shop, "bob", make_key(http, "api", name, max_requests_per_second=0.001)[1])
    refused(http.get(f"{shop}/popular", headers=token), 429)


def test_a_hidden_item_does_not_exist_for_it(http, shop):
    ok(http.post(f"{shop}/fit", json={"force": True}))
    hide_prototype(http, shop)
    ann, stranger = make_token(http, shop, "ann"), make_token(http, shop, "stranger")
    options = {"explain": True, "attributes": ["*"]}
    assert HIDDEN_TITLE in http.post(f"{shop}/recommend", json={"user": "ann", **options}).text
    for accept in ("application/json", "text/csv"):
        for route, fields in (("recommend", {}), ("recommend", {"seen": "only"}), ("together", {"items": ["green"]})):
            answer = http.post(f"{shop}/{route}", json=fields | options, headers=ann | {"accept": accept})
            assert answer.is_success
            assert "prototype" not in answer.text
            assert HIDDEN_TITLE not in answer.text

    def answers(item):
        asked = {"similar": {"item": item}, "together": {"items": [item]}, "recommend": {"history": [item]}}
        found = [http.post(f"{shop}/{route}", json=body | options, headers=stranger) for route, body in asked.items()]
        found.append(http.post(f"{shop}/page", json={"rows": [{"list": "similar", "item": item}]}, headers=stranger))
        return [json.loads(each.text.replace(item, "?")) | {"recommendation_id": None} for each in found]

    assert answers("prototype") == answers("invented")


def test_it_expires(http, shop):
    token = make_token(http, shop, "bob", seconds=2)
    wait_for(lambda: http.get(f"{shop}/popular", headers=token).status_code == 401)
    assert "`seconds`" in refused(http.post(f"{shop}/tokens", json={"user": "bob", "seconds": 86_401}), 422)


@pytest.mark.parametrize(
    "change", [{"sub": "ann"}, {"exp": 2**40}, {"iss": "00"}, {"sid": "f" * 16}, {"aud": "a\0"}, {"sub": None}]
)
def test_a_changed_token_is_refused(http, shop, token, change):
    header, _, signature = (text := token["authorization"].split()[1]).split(".")
    claims = jwt.decode(text, options={"verify_signature": False}) | change
    payload = jwt.utils.base64url_encode(json.dumps(claims).encode()).decode()
    for changed in (f"{header}.{payload}.{signature}", f"{header}.{payload}.", header):
        refused(http.get(f"{shop}/popular", headers=bearer(changed)), 401)


ERASURES = {
    "one": lambda http, shop, user: http.delete(f"{shop}/users", params={"user": user}),
    "many": lambda http, shop, user: http.post(f"{shop}/users/erase", json={"users": ["cem", user]}),
    "everywhere": lambda http, shop, user: http.delete("/v1/users", params={"user": user}),
}


@pytest.mark.parametrize("erase", ERASURES.values(), ids=ERASURES)
@pytest.mark.parametrize("has_events", [True, False])
def test_erasure_ends_it_and_leaves_no_trace(server, http, name, shop, token, erase, has_events):
    user = f"{name}@example.com"
    erased = make_token(http, shop, user)
    ok(post(http, shop, erased, {"item": "mint"}) if has_events else http.get(f"{shop}/popular", headers=erased))
    ok(erase(http, shop, user))
    refused(post(http, shop, erased, {"item": "mint"}), 401)
    ok(http.get(f"{shop}/popular", headers=token))
    assert not any(user.encode() in path.read_bytes() for path in server.models.glob("catalogue.sqlite*"))
    with closing(sqlite3.connect(server.models / "catalogue.sqlite")) as database:
        query = "SELECT count(*) FROM token_secrets JOIN recommenders ON recommender = key WHERE name = ?"
        assert database.execute(query, [name]).fetchone() == (1,)
    # The user may come back, and the old token does not.
    ok(http.get(f"{shop}/popular", headers=make_token(http, shop, user)))
    refused(http.get(f"{shop}/popular", headers=erased), 401)


def test_an_event_that_is_still_arriving_does_not_outlive_the_erasure(http, shop, token):
    def body():
        yield b'{"data": [{"item": '
        ok(http.delete(f"{shop}/users?user=bob"))
        yield b'"mint"}]}'

    ok(http.get(f"{shop}/popular", headers=token))
    refused(http.post(f"{shop}/events", content=body(), headers=token), 401)


def test_revoking_its_key_ends_it(http, name, shop, token):
    id, key = make_key(http, "api", name)
    from_key = make_token(http, shop, "bob", key)
    ok(http.get(f"{shop}/popular", headers=from_key))
    ok(http.delete(f"/v1/keys/{id}"))
    refused(http.get(f"{shop}/popular", headers=from_key), 401)
    ok(http.get(f"{shop}/popular", headers=token))


def test_it_is_not_valid_for_a_later_recommender_of_the_same_name(http, name, shop, token):
    ok(http.get(f"{shop}/popular", headers=token))
    ok(http.delete(f"/v1/models/{name}?purge=true"))
    make_token(http, make_shop(http, name), "bob")
    refused(http.get(f"{shop}/popular", headers=token), 401)


def test_placements_that_a_token_invents_take_no_room_from_the_shops_own(http, shop, token):
    for first in range(0, 210, 10):
        rows = [{"list": "popular", "n": 1, "placement": f"made-up-{first + at}"} for at in range(10)]
        ok(http.post(f"{shop}/page", json={"rows": rows}, headers=token))
    ok(http.get(f"{shop}/popular?placement=cart"))
    ok(http.get(f"{shop}/recommend", headers=token))
    lists = {row["placement"]: row["lists"] for row in ok(http.get(f"{shop}/report"))["placements"]}
    assert (lists["cart"], lists["recommend"], lists["made-up-49"], lists["other"]) == (1, 1, 1, 160)
