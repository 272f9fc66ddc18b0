"""Catalogues as shops export them."""

import pytest

from tests.servers import ok, refused

SHOPIFY = """Handle,Title,Vendor,Published,Option1 Value,Variant SKU,Variant Price,Variant Compare At Price,Image Src
shirt,Linen shirt,Ola,TRUE,S,LS-S,20,25,1.jpg
shirt,,,,M,LS-M,22,,2.jpg
shirt,,,,,,,,3.jpg
hat,Wool hat,Ola,TRUE,Default Title,WH,9,,4.jpg
sock,Sock,Bo,FALSE,S,SO-S,3,,5.jpg
sock,,,,M,SO-M,3,,
"""
WOOCOMMERCE = """ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Parent
44,variable,vneck,V-Neck T-Shirt,1,1,,Clothing > Tshirts,
76,variation,vneck-red,V-Neck T-Shirt - Red,1,1,20,,vneck
77,variation,vneck-blue,V-Neck T-Shirt - Blue,1,0,15,,vneck
45,variable,hoodie,Hoodie,1,1,,Clothing > Hoodies,
79,variation,hoodie-red,Hoodie - Red,1,1,45,,id:45
48,simple,cap,Cap,1,1,18,Accessories,
"""
MAGENTO = """sku,store_view_code,product_type,name,price,qty,created_at,configurable_variations
MH-S,,simple,Chaz Hoodie-S,52,100,2026-01-02,
MH-M,de,simple,Chaz Kapuzenpulli-M,,,,
MH-M,,simple,Chaz Hoodie-M,52,100,2026-01-02,
MH,,configurable,Chaz Hoodie,52,0,2026-01-02,"sku=MH-S,size=S|sku=MH-M,size=M"
MB,,simple,Joust Bag,34,100,2026-01-02,
MB,de,simple,Joust Tasche,,,,
"""
MERCHANT = """id\ttitle\tlink\tavailability\tprice\tgtin\titem_group_id\tcolor\tgoogle_product_category
a1\tTee\thttps://example.com/a1\tin_stock\t15.00 SEK\t4006381333931\tA\tRed\t212
a2\tTee\thttps://example.com/a2\tout_of_stock\t150.00 SEK\t4006381333932\tA\tBlue\t212
b\tCap\thttps://example.com/b\tin_stock\t9.00 SEK\t4006381333933\t\tBlue\t173
"""
ORDERS = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country,Email,Name,Channel,Glaze
1,mug,BLUE MUG,6,2010-12-01 08:26,2.55,17850,France,ann@example.com,Ann,web,matt
1,pot,TEA POT,1,2010-12-01 08:26,9,17850,France,ann@example.com,Ann,web,gloss
2,mug,BLUE MUG,2,2010-12-02 08:26,2.55,13047,France,bob@example.com,Bob,phone,matt
2,pot,TEA POT,2,2010-12-02 08:26,9,13047,France,bob@example.com,Bob,phone,gloss
3,mug,MUG BLUE,90,2010-12-03 08:26,1.9,,France,,,web,matt
4,pot,damaged,-3,2010-12-04 08:26,0,,France,,,,
5,pot,damaged,-3,2010-12-05 08:26,0,,France,,,,
6,pot,damaged,-3,2010-12-06 08:26,0,,France,,,,
7,lid,check,5,2010-12-06 08:26,0,,France,,,,
"""


def items(shop):
    return {
        row.pop("item"): {name: value for name, value in row.items() if value is not None and name != "hidden"}
        for row in shop.pages("catalogue", "items")
    }


def named(answer, role):
    return {name for name, own in answer["schema"].items() if own == role}


def test_shopify_by_sku_gives_titled_variants(shop):
    answer = ok(shop.upload("items", SHOPIFY))
    assert (answer["accepted"], named(answer, "group"), named(answer, "title")) == (5, {"Handle"}, {"Title"})
    assert items(shop)["LS-M"] == {
        "Handle": "shirt",
        "Title": "Linen shirt",
        "Vendor": "Ola",
        "Published": True,
        "Option1 Value": "M",
        "Variant Price": 22,
        "Image Src": "2.jpg",
    }
    assert shop.items("popular") == ["LS-S", "WH"]


@pytest.mark.parametrize(("text", "fields"), [(SHOPIFY, {"item_column": "Handle"}), (SHOPIFY.replace("WH", ""), {})])
def test_shopify_by_handle_gives_one_item(shop, text, fields):
    ok(shop.upload("items", text, **fields))
    found = items(shop)
    assert list(found) == ["shirt", "hat", "sock"]
    assert (found["shirt"]["Title"], found["shirt"]["Image Src"]) == ("Linen shirt", "1.jpg")


@pytest.mark.parametrize(
    ("fields", "listed"), [({}, ["vneck", "hoodie", "cap"]), ({"item_column": "ID"}, ["44", "45", "48"])]
)
def test_woocommerce_variations_are_one_group_with_their_parent(shop, fields, listed):
    answer = ok(shop.upload("items", WOOCOMMERCE, **fields))
    assert (named(answer, "title"), named(answer, "content")) == ({"Name"}, {"Type", "Categories"})
    assert shop.items("popular") == listed


def test_magento_keeps_the_default_store_view(shop):
    ok(shop.upload("items", MAGENTO))
    found = items(shop)
    assert [(found[id]["name"], found[id]["qty"]) for id in ("MH-M", "MB")] == [
        ("Chaz Hoodie-M", 100),
        ("Joust Bag", 100),
    ]
    assert shop.items("popular") == ["MH-S", "MB"]


def test_a_google_merchant_feed(shop):
    answer = ok(shop.upload("items", MERCHANT))
    assert (answer["columns"], named(answer, "content")) == ({"item": "id"}, {"color", "google_product_category"})
    assert shop.items("popular") == ["a1", "b"]
    assert shop.items("popular", filter={"price": {"gt": 100}}) == ["a2"]


def test_an_order_export_gives_only_what_describes_the_items(shop):
    answer = ok(shop.upload("items", ORDERS))
    assert named(answer, "title") == {"Description"}
    assert items(shop) == {
        "mug": {"Description": "BLUE MUG", "UnitPrice": 2.55, "Glaze": "matt"},
        "pot": {"Description": "TEA POT", "UnitPrice": 9, "Glaze": "gloss"},
        "lid": {},
    }


def test_attribute_columns_name_what_is_kept_but_never_the_customer(shop):
    assert "customers" in refused(shop.upload("items", ORDERS, attribute_columns='["CustomerID"]'), 422)
    assert ok(shop.upload("items", ORDERS, attribute_columns='["channel"]'))["schema"].keys() == {"Channel"}


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id,title,timestamp\nann,mug,Blue mug,1700000000\n",
        "customer_id,sku,product_name,name\nann,mug,Blue mug,Ann Lee\n",
        "id,order_id,product,product_name,quantity,email\n1,7,mug,Blue mug,1,ann@example.com\n",
        "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Billing Name,Shipping Zip,Id,Tags\n"
        "#1001,ann@example.com,2026-03-01,1,Blue mug,mug,Ann Lee,10115,55,vip\n",
    ],
)
def test_a_single_order_leaks_nothing_of_its_customer(shop, text):
    ok(shop.upload("items", text))
    assert {id: list(values.values()) for id, values in items(shop).items()} == {"mug": ["Blue mug"]}


def test_orders_with_a_list_of_items(shop):
    order = {"id": 1, "customer": {"id": "ann", "name": "Ann"}, "items": [{"sku": "mug", "name": "Mug", "quantity": 1}]}
    order["items"].append({"sku": "pot", "name": "Pot", "quantity": 2})
    assert shop.post("items", data=[order])["schema"] == {"items.name": "title"}
    assert items(shop) == {"mug": {"items.name": "Mug"}, "pot": {"items.name": "Pot"}}


def test_a_catalogue_keeps_its_own_seller_stock_and_dates(shop):
    rows = [{"item": id, "user_id": "shop", "created_at": "2026-01-01", "order": 1, "rating": 4} for id in "ab"]
    for columns in (("item", "user_id", "created_at", "rating"), ("item", "order", "created_at")):
        answer = shop.post("items", data=[{name: row[name] for name in columns} for row in rows])
        assert answer["schema"].keys() >= set(columns[1:])


@pytest.mark.parametrize(
    ("cell", "value"), [("['quick', 'cold']", "cold"), ("{vegan,raw}", "raw"), ('[[""Beauty"",""Nails""]]', "Nails")]
)
def test_filters_match_lists_written_in_cells(shop, cell, value):
    ok(shop.upload("items", f'item,tags\na,"{cell}"\nb,\n'))
    shop.post("items", data=[{"item": "c", "tags": [["x", value]]}])
    assert shop.items("popular", filter={"tags": value}) == ["a", "c"]


def test_objects_give_dotted_attributes(shop):
    ok(shop.upload("items", 'item,stock\na,"{""berlin"": 3, ""paris"": 0}"\nb,"{""berlin"": 0}"\n'))
    shop.post("items", data=[{"item": "c", "stock": {"berlin": 1}}])
    assert shop.items("popular", filter={"stock.berlin": {"gt": 0}}) == ["a", "c"]
    assert shop.post("items", data=[{"item": "a", "stock": None}])["schema"]["stock.paris"] == "filter"
    shop.post("items", data=[{"item": "b", "stock": {"paris": 2}}, {"item": "c", "stock": None}])
    assert items(shop) == {"a": {}, "b": {"stock.berlin": 0, "stock.paris": 2}, "c": {}}


@pytest.mark.parametrize(
    ("header", "shown", "hidden"),
    [
        ("is_hidden", "0", "1"),
        ("isHidden", "", "true"),
        ("Hide", "N", "Y"),
        ("hidden", "nein", "ja"),
        ("visible", "yes", "no"),
        ("status", "active", "draft"),
    ],
)
def test_columns_that_hide(shop, header, shown, hidden):
    ok(shop.upload("items", f"item,{header}\na,{shown}\nb,{hidden}\n"))
    assert shop.items("popular") == ["a"]
    ok(shop.upload("items", f"item,{header}\na,{hidden}\nb,{shown}\n"))
    assert shop.items("popular") == ["b"]


def test_a_title_is_not_split_and_a_hide_may_be_leather(shop):
    answer = ok(shop.upload("items", "item,title,hide\na,Bag|Large,cow\nb,Belt,goat\n"))
    assert answer["schema"] == {"title": "title", "hide": "content"}
    assert items(shop)["a"] == {"title": "Bag|Large", "hide": "cow"}


def test_posts_with_an_author_keep_their_tags_and_hide_their_drafts(shop):
    for id, status in ("a", "draft"), ("b", "live"):
        row = {"item": id, "title": "Loops", "user_id": 7, "views": 3, "tags": ["code"], "status": status}
        answer = shop.post("items", data=[row | {"email": "ann@example.com"}])
    assert answer["schema"].keys() == {"title", "tags", "status"}
    assert shop.items("popular", filter={"tags": "code"}) == ["b"]


def test_an_unchanged_flag_does_not_undo_hidden(shop):
    for row in ({"published": True}, {"hidden": True}, {"published": True, "price": 2}):
        shop.post("items", data=[{"item": "a"} | row])
    assert shop.items("popular") == []


@pytest.mark.parametrize(
    "cells",
    [
        ("$9.50", "$1,200.00"),
        ("9,50 €", "1.200,00 €"),
        ("9.50 USD", "1200.00 USD"),
        ("9,50 zł", "1 200 zł"),
        ("9 €", "1.200 €"),
    ],
)
def test_ranges_work_on_prices_beside_a_word(shop, cells):
    ok(
        shop.upload(
            "items", "item;price\na;{}\nb;{}\nc;Call us\n".format(*cells), **{"decimal": ","} if "€" in cells[0] else {}
        )
    )
    assert [shop.items("popular", filter={"price": {bound: 100}}) for bound in ("lt", "gt")] == [["a"], ["b"]]
    assert shop.items("popular", filter={"price": "Call us"}) == ["c"]


def test_ranges_work_on_prices_sent_as_json_text(shop):
    shop.post("items", data=[{"item": price, "price": price} for price in ("$9.50", "$1,200.00", "Call us")])
    assert shop.items("popular", filter={"price": {"gt": 100}}) == ["$1,200.00"]


@pytest.mark.parametrize("cells", [(1, 0), ("1", "0"), ("Y", "N"), ("TRUE", "FALSE"), (True, 0), (True, False)])
def test_flags_match_in_any_spelling(shop, cells):
    shop.post("items", data=[{"item": id, "in_stock": cell} for id, cell in zip("ab", cells, strict=True)])
    for operand, passing in ((True, "a"), ("true", "a"), (1, "a"), (False, "b"), ({"not": True}, "b")):
        assert shop.items("popular", filter={"in_stock": operand}) == [passing]


def test_the_apostrophe_before_a_shopify_sku_is_no_part_of_it(shop):
    ok(shop.upload("items", "Handle,Title,Variant SKU\nmug,Blue mug,'0123\nale,Pale ale,'tis\n"))
    assert [row["item"] for row in shop.get("catalogue")["items"]] == ["0123", "'tis"]


def test_analytics_events_give_only_what_describes_their_items(shop):
    items = [{"item_id": "mug", "item_name": "Blue mug", "item_brand": "(not set)"}, {"item_id": "(not set)"}]
    event = {"event_name": "view_item", "user_pseudo_id": "1.1", "device": {"category": "mobile"}, "items": items}
    shop.post("items", data=[event])
    assert shop.get("catalogue")["items"] == [{"item": "mug", "items.item_name": "Blue mug", "hidden": False}]
