"""An item's audience and a segment's users, in a shop with two tastes."""

import numpy as np
import pytest

from tests.servers import ok, refused

DAY = 86_400
TEA, TOOLS = [f"tea{at}" for at in range(8)], [f"tool{at}" for at in range(8)]


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    rows = [
        {"user": f"{taste}-{user}", "item": str(item), "event": "buy", "timestamp": 1_700_000_000 + user * DAY}
        for user in range(30)
        for taste, items in (("drinker", TEA), ("builder", TOOLS))
        for item in rng.choice(items, 4, replace=False)
    ]
    return [*rows, {"user": None, "item": "tea1", "event": "buy", "timestamp": 1_700_000_000}]


@pytest.fixture
def url(http, name, events):
    path = f"/v1/recommenders/{name}"
    ok(http.put(path, json={"refit": "manual", "seen_events": ["buy"]}))
    titles = [{"item": item, "title": f"{'green tea' if item in TEA else 'steel tool'} {item}"} for item in TEA + TOOLS]
    ok(http.post(f"{path}/items", json={"data": titles}))
    ok(http.put(path, json={"data": events}))
    return path


def pages(http, url, between=lambda: None, **fields):
    users, cursor = [], {}
    while True:
        page = ok(http.get(url, params=fields | cursor))
        users += page["users"]
        if page["next"] is None:
            return users
        cursor = {"cursor": page["next"]}
        between()


def test_an_audience_shares_the_taste_and_lacks_the_item(http, url, events):
    buyers = {row["user"] for row in events if row["item"] == "tea0"}
    drinkers = sorted({row["user"] for row in events if row["item"] in TEA} - buyers - {None})
    critic, viewer, erased = drinkers[:3]
    sent = [(critic, "dislike"), (viewer, "view")]
    rows = [{"user": user, "item": "tea0", "event": event, "timestamp": 1_700_000_000} for user, event in sent]
    ok(http.post(f"{url}/events", json={"data": rows}))
    assert http.delete(f"{url}/users", params={"user": erased}).status_code == 204

    everyone = ok(http.post(f"{url}/audience", json={"item": "tea0", "n": 1000}))["users"]
    users, scores = [each["user"] for each in everyone], [each["score"] for each in everyone]
    assert set(users[:-30]) == set(drinkers) - {critic, erased}
    assert set(users[-30:]) == {f"builder-{user}" for user in range(30)}
    assert scores == sorted(scores, reverse=True)

    recent = pages(http, f"{url}/audience", item="tea0", active_days=4.5)
    assert recent == [each for each in everyone if int(each["user"].partition("-")[2]) >= 25]
    lines = http.get(f"{url}/audience", params={"item": "tea0", "n": 2}, headers={"accept": "text/csv"})
    assert [line.split(",")[0] for line in lines.text.split()] == ["user", *users[:2]]
    assert lines.headers["x-next-cursor"]

    def the_last_one_turns_to_tea():
        rows = [{"user": users[-1], "item": item, "event": "buy", "timestamp": 1_703_000_000} for item in TEA[1:]]
        ok(http.post(f"{url}/events", json={"data": rows}))

    paged = pages(http, f"{url}/audience", the_last_one_turns_to_tea, item="tea0", n=7)
    assert [each["user"] for each in paged] == users


def test_a_launch_has_an_audience_while_it_is_hidden(http, url):
    ok(http.post(f"{url}/items", json={"data": [{"item": "new", "title": "steel tool box", "hidden": True}]}))
    users = ok(http.get(f"{url}/audience", params={"item": "new", "n": 30}))["users"]
    assert {each["user"].partition("-")[0] for each in users} == {"builder"}
    assert "no item" in refused(http.get(f"{url}/audience", params={"item": "absent"}), 404)
    assert "`cursor`" in refused(http.get(f"{url}/audience", params={"item": "new", "cursor": "é"}), 422)


def test_the_segments_divide_the_users(http, url, events):
    segments = ok(http.get(f"{url}/segments"))["segments"]
    members = {each["id"]: pages(http, f"{url}/segments/{each['id']}/users", n=7) for each in segments}
    assert sorted(user for users in members.values() for user in users) == sorted({r["user"] for r in events} - {None})
    for segment, users in members.items():
        assert {ok(http.get(f"{url}/users", params={"user": user}))["segment"] for user in users} == {segment}
    assert "no segment" in refused(http.get(f"{url}/segments/{len(segments)}/users"), 404)
