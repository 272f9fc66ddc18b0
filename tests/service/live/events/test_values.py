"""An event's amount of money."""

from tests.servers import ok, refused


def values(shop):
    return [event["value"] for event in shop.log()]


def test_a_value_is_stored_and_exported(shop):
    shop.add({"user": "ann", "item": "tea", "value": 19.99}, {"user": "ann", "item": "jam"})
    ok(shop.upload("events", "user,item,total\nbob,tea,-4.5\nbob,jam,3\n", value_column="total"))
    assert values(shop) == [19.99, None, -4.5, 3]


def test_a_column_of_that_name_may_hold_something_else(shop):
    event = {"user": "ann", "item": "tea", "value": "high"}
    assert "no value was stored" in shop.add(event)["notes"][0]
    assert "'high'" in refused(shop.send("events", data=[event], value_column="value"), 422)
    assert shop.add(event | {"value": 4}, rating_column="value")["columns"].keys() == {"user", "item", "rating"}
    assert values(shop) == [None, None]


def test_the_items_of_a_nested_event_share_its_value(shop):
    order = {"user": "ann", "value": 10, "items": [{"item_id": "tea", "paid": 7}, {"item_id": "jam", "paid": 3}]}
    shop.add(order, item_column="items.item_id")
    shop.add(order, item_column="items.item_id", value_column="items.paid")
    assert values(shop) == [5, 5, 7, 3]


def test_the_usual_names_of_a_line_total_are_found(shop):
    ok(shop.upload("events", "user,item,Sales Value\nann,tea,2.5\nann,jam,3\n"))
    shop.add({"user": "bob", "item": "tea", "revenue": 4})
    shop.add({"user": "bob", "item": "jam", "revenue": 9, "value": 5})
    shop.add({"user": "cy", "item": "jam", "revenue": 9}, value_column=None)
    assert values(shop) == [2.5, 3, 4, 5, None]
