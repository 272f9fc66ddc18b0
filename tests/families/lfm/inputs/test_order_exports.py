"""Continued lines and events against an item, as LFM reads them."""

import pytest

from recserve.data.formats.reading import read_file
from recserve.data.roles.event_names import Against, against
from recserve.families.lfm.inputs.training import read_training
from recserve.schemas.lfm import LfmFit
from recserve.settings import Limits
from tests.servers import ok


def liked(file):
    """The total weight of each pair that has any."""
    training, pairs = read_training(read_file(file.encode(), "orders.csv", LfmFit(), Limits()), LfmFit())
    totals = pairs.matrix(pairs.weight).todok().items()
    return {(training.users[user], training.items[item]): total for (user, item), total in totals if total > 0}


def test_without_times_the_later_row_decides():
    file = "user,item,event\nann,tea,dislike\nann,tea,like\nbob,tea,like\nbob,tea,dislike\n"
    assert liked(file) == {("ann", "tea"): 1}


def test_a_line_with_no_sku_is_left_out_and_still_opens_its_order():
    file = "Name,Email,Lineitem quantity,Lineitem sku\n#1,bob,1,\n#2,ann,1,\n#2,,2,tea\n"
    assert liked(file) == {("ann", "tea"): 2}
    assert len(read_training(read_file(file.encode(), "", LfmFit(), Limits()), LfmFit())[0].users) == 1


def test_the_further_lines_of_a_shopify_order_are_its_customers():
    file = """Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku
#1001,ann@example.com,2026-03-01 10:00:00 +0100,1,Blue mug,mug
#1001,,,2,Green tea,tea
,,,3,Green tea,tea
#1002,,2026-03-01 10:00:00 +0100,1,Plum jam,jam
#1002,,,1,Blue mug,mug
"""
    assert liked(file) == {("ann@example.com", "mug"): 1, ("ann@example.com", "tea"): 5}


@pytest.mark.parametrize(
    ("events", "total"),
    [
        ("view, view, Dislike,", 0),
        ("dislike,", 0),
        ("buy,3 REFUND,", 0),
        ("buy,3 return,1", 2),
        ("buy,3 return,-1", 2),
        ("buy,3 returned,3", 0),
        ("buy,3 buy,-3", 0),
        ("remove_from_cart,", 0),
        ("view, add_to_cart, remove_from_cart,", 0),
        ("add_to_cart, remove_from_cart, buy,", 1),
        ("view, dislike, like,", 1),
        ("dislike, like, dislike,", 0),
        ("buy,3 refund, buy,2", 2),
    ],
)
def test_events_against_an_item(events, total):
    # In reverse, since the times decide and not the order of the rows.
    rows = [f"ann,tea,{event},{1_700_000_000 + at}\n" for at, event in enumerate(events.split())][::-1]
    weights = liked("user,item,event,quantity,timestamp\nbob,jam,view,,1700000000\n" + "".join(rows))
    assert weights == {("bob", "jam"): 1} | ({("ann", "tea"): total} if total else {})


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (Against.DISLIKE, "dislike|Disliked|thumbs_down|thumbs-down|not interested|downvote"),
        (Against.RETURN, "return|RETURNED|Order Refunded|partial_refund|item_returned"),
        (Against.REMOVAL, "RemoveFromCart|cart_remove|Product Removed from Wishlist|Order Cancelled|unlike"),
        (None, "like|return_visit|returning_user|view_refund_policy|add_to_cart|Order Completed|unblock|download"),
    ],
)
def test_names_of_events(kind, names):
    assert {name: against(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), kind)


def test_nested_events_are_fitted_unaided(http, name):
    def event(user, kind, *items):
        return {"userId": user, "event": kind, "properties": {"products": [{"sku": item} for item in items]}}

    data = [event("ann", "Order Completed", "tea", "mug"), event("bob", "Order Refunded", "tea")]
    card = ok(http.put(f"/v1/lfm/{name}", json={"data": data, "factors": 2, "regularization": 1}))["data"]
    assert (card["pairs"], card["columns"]["item"]) == (3, "properties.products.sku")
    assert "these events count against their item: 'Order Refunded'" in card["notes"]
