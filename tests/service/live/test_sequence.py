"""The sequence model, over HTTP."""

import random

from tests.servers import ok
from tests.service.live.shops import Shop, purchases


def test_effort_is_a_setting_that_one_fit_may_override(http, name):
    shop = Shop(http, name).put(refit="manual")
    shop.add(*purchases(users=6))
    assert shop.post("fit")["params"]["fit_effort"] == 1
    shop.put(effort=0.5)
    efforts = [shop.post("fit", force=True, **sent)["params"]["fit_effort"] for sent in ({"effort": 0}, {})]
    assert efforts == [0, 0.5]
    for effort in -1, 11:
        answer = shop.send("fit", effort=effort)
        assert answer.status_code == 422
        assert "effort" in answer.text


def test_it_learns_what_an_events_name_says_without_being_given_weights(http, name):
    """Each user views one item and buys another, in either order, and then views the refill of the bought one."""
    draw, lines = random.Random(0), ["user,item,event,timestamp"]
    for user in range(15_000):
        viewed, bought = draw.sample(range(20), 2)
        steps = [*draw.sample([f"i{viewed},view", f"i{bought},buy"], 2), f"refill{bought},view"]
        lines += [f"u{user},{step},{1_700_000_000 + 200 * user + 60 * at}" for at, step in enumerate(steps)]
    shop = Shop(http, name).put(refit="manual")
    ok(shop.upload("events", "\n".join(lines)))
    shop.post("fit")
    for names, refill in (("buy", "view"), "refill3"), (("view", "buy"), "refill8"):
        history = [{"item": item, "event": event} for item, event in zip(("i3", "i8"), names, strict=True)]
        assert shop.items(history=history)[0] == refill
        shop.add(*({"user": refill} | each | {"timestamp": 1_703_000_000 + 60 * at} for at, each in enumerate(history)))
        assert shop.items(user=refill)[0] == refill
