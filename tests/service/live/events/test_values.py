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


def test_a_stray_cell_among_amounts_is_refused_so_that_the_corrected_file_keeps_them_all(shop):
    file = "user,item,value\nann,tea,4\nann,jam,{}\nbob,tea,\nbob,jam,\ncy,tea,3\n"
    for cell in "about 2.5", "1e99":
        assert cell in refused(shop.upload("events", file.format(cell)), 422)
    ok(shop.upload("events", file.format(2.5)))
    assert values(shop) == [4, 2.5, None, None, 3]


def test_a_stray_number_among_words_does_not_make_them_amounts(shop):
    for at, cells in enumerate([("red", 42, "blue"), ([1, 2], [3, 4], None), (True, False, "x")]):
        shop.add(*({"user": f"u{at}", "item": f"i{row}", "value": cell} for row, cell in enumerate(cells)))
    ok(shop.upload("events", "user;item;value\nann;tea;1.234\nann;jam;red\nbob;tea;blue\n"))
    assert values(shop) == [None] * 12


def test_the_total_of_a_nested_event_counts_once_in_telling_whether_the_column_is_money(shop):
    def orders(usual, stray):
        large = {"user": "bob", "value": stray, "items": [{"item_id": f"i{at}"} for at in range(5)]}
        return [*({"user": user, "value": usual, "items": [{"item_id": "tea"}]} for user in "abc"), large]

    assert "value_column" in refused(shop.send("events", data=orders(3, "gift"), item_column="items.item_id"), 422)
    shop.add(*orders("red", 42), item_column="items.item_id")
    assert values(shop) == [None] * 8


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
