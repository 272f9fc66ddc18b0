from collections import Counter
from itertools import count

import numpy as np
import pytest

from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.analytics.lift import Side, lift
from recserve.store.events.edits import ERASED_BITS
from tests.service.live.shops import purchases, quoting


def test_a_lift_is_recovered_from_lists_and_the_events_that_quote_them(shop):
    shop.put(holdout=0.3, event_weights={"buy": 1, "dislike": -1}).add(*purchases())
    users, random = [f"u{at}" for at in range(1000)], np.random.default_rng(0)
    results = shop.post("recommend/batch", users=users * 2, n=2, placement="mail")["results"]
    held_out = {result["user"] for result in results if result["holdout"]}
    # Who is held out depends on the recommender's name, which is new in each run.
    assert 200 < len(held_out) < 400
    assert {(r["holdout"], r["source"]) for r in results if r["user"] in held_out} == {(True, "popular")}
    acted = [result for result in results if random.random() < (0.2 if result["holdout"] else 0.4)]

    def events(results, event):
        return [quoting(result, result["user"], event=event) for result in results]

    shop.add(*events(acted * 2, "buy"), *events(results, "dislike"))
    shop.add({"user": "u1", "item": "i1", "recommendation_id": "another service's"})
    (mail,) = shop.get("report")["placements"]
    assert (mail["placement"], mail["lists"], mail["acted"]) == ("mail", 2000, len(acted))
    assert (mail["holdout"]["users"], mail["personal"]["users"]) == (len(held_out), 1000 - len(held_out))
    acts = Counter(result["user"] for result in acted)
    personal, holdout = (np.array([[2, acts[u]] for u in users if (u in held_out) == arm]) for arm in (False, True))
    assert mail["lift"] == pytest.approx(personal[:, 1].mean() / holdout[:, 1].mean() - 1)
    # The report's variance comes from buckets of users, and is close to that of the users themselves.
    by_user = lift(*(Side(arm[:, 1], arm[:, 0]) for arm in (personal, holdout)))
    assert mail["high"] - mail["low"] == pytest.approx(by_user.high - by_user.low, rel=0.3)
    assert mail["coverage"] == len({entry["item"] for result in results for entry in result["items"]}) / 30


def test_an_erasure_keeps_the_counts_of_a_user_with_a_like_hash(shop):
    shop.put(holdout=1).add(*purchases())
    person = ImpressionCounter(shop.name, 0, 0, None).user_hash
    alike = next(user for user in map(str, count()) if not (person(user) ^ person("ann")) & ERASED_BITS)
    shop.post("recommend/batch", users=["ann", alike])
    shop.delete("users", user="ann")
    assert [placement["holdout"]["users"] for placement in shop.get("report")["placements"]] == [1]


def test_merging_and_erasing_reach_the_report(shop):
    shop.put(holdout=1).add(*purchases())
    for user in ("visitor", "ann", "bob"):
        shop.add(quoting(shop.post("recommend", user=user), user))

    def held_out():
        (placement,) = shop.get("report")["placements"]
        assert placement["lift"] is None
        return [placement["holdout"][name] for name in ("users", "lists", "acted")]

    shop.post("users/merge", **{"from": "visitor", "into": "ann"})
    assert held_out() == [2, 3, 3]
    shop.post("recommend", user="ann")
    shop.delete("users", user="ann")
    assert held_out() == [1, 1, 1]
