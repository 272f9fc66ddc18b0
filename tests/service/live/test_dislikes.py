"""What a user sent back or turned down is in none of their lists."""

import pytest

from tests.service.live.shops import purchases

LISTS = [
    ("recommend", {"seen": "include"}),
    ("recommend", {"seen": "only"}),
    ("together", {"items": ["i0"]}),
    ("similar", {"item": "i0"}),
    ("popular", {}),
    ("popular", {"days": 30}),
]
VERDICTS = [
    (False, [{"weight": 1}, {"weight": -1}]),
    (False, [{"weight": 3}, {"weight": -1}, {"weight": -2}]),
    (False, [{"weight": 0.1}, {"weight": 0.2}, {"weight": -0.3}]),
    (False, [{"weight": -1}]),
    (False, [{}, {"weight": -1}]),
    (False, [{"event": "view"}, {"event": "view"}, {"weight": 1}, {"weight": -1}, {"event": "view"}]),
    (False, [{"rating": 5}, {"rating": 1}]),
    (False, [{"weight": 2}, {"event": "return", "weight": 2}]),
    (False, [{"weight": 2}, {"event": "dislike"}]),
    (True, [{"weight": 3}, {"weight": -1}]),
    (True, [{}, {}, {"weight": -1}]),
    (True, [{"weight": 3}, {"event": "return", "weight": 1}]),
    (True, [{"weight": 1}, {"weight": -1}, {"weight": 1}]),
    (True, [{"weight": -5}, {"weight": 1}]),
    (True, [{"rating": 1}, {"rating": 5}]),
]


def story(user, events, item="i3"):
    return [
        {"user": user, "item": item, "timestamp": 1_700_000_000 + day * 86_400} | each
        for day, each in enumerate(events)
    ]


@pytest.mark.parametrize("fitted", [False, True])
def test_no_list_shows_what_was_returned_or_disliked(shop, fitted):
    shop.add(*purchases(12), *(row for at, (_, events) in enumerate(VERDICTS) for row in story(f"c{at}", events)))
    if fitted:
        shop.post("fit")
    for at, (shown, events) in enumerate(VERDICTS):
        user = f"c{at}"
        for route, fields in LISTS:
            assert ("i3" in shop.items(route, user=user, n=50, **fields)) == shown, (events, route, fields)
        (batch,) = shop.post("recommend/batch", users=[user], seen="only")["results"]
        assert bool(batch["items"]) == shown
        assert shop.post("why", user=user, item="i3", seen="include").get("excluded") == (None if shown else "disliked")


def test_a_visit_that_was_not_sent_can_dislike_too(shop):
    shop.add(*purchases(12))
    assert shop.items(history=["i0", {"item": "i3", "rating": 1}], seen="only") == ["i0"]


def test_an_item_that_was_put_in_the_cart_and_bought_is_returned_once(shop):
    shop.put(event_weights={"cart": 2, "buy": 4})
    shop.add(
        *story("ann", [{"event": "cart", "weight": 1}, {"event": "buy", "weight": 1}, {"event": "buy", "weight": -1}])
    )
    assert shop.items(user="ann", seen="only") == []


def test_an_exchange_keeps_the_variant_that_was_kept(shop):
    shop.put(schema={"model": "group"})
    shop.post("items", data=[{"item": size, "model": "shirt"} for size in "SML"])
    shop.add(*story("ann", [{"weight": 1}, {"weight": -1}], "M"), *story("ann", [{"weight": 1}], "L"))
    assert shop.items(user="ann", seen="only") == shop.items("popular", user="ann") == ["L"]


def test_a_user_changes_nothing_else_in_similar_and_popular(shop):
    shop.put(holdout=0.5).add(*purchases(12))
    for route, fields in LISTS[3:]:
        for user in "u0", "u1", "u2", "u3", "nobody":
            answer = shop.post(route, user=user, **fields)
            assert (answer["items"], answer["holdout"]) == (shop.post(route, **fields)["items"], False)
