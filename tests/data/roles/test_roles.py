import pytest

from recserve.data.inspection import inspect
from recserve.data.roles.columns import find_role, find_text_columns, row_ids
from recserve.data.roles.interactions import id_notes, interaction_columns, read_interactions
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.schemas.tables import TableReport

NOTHING = TableRequest()


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("userId,movieId,rating,timestamp", "user item rating timestamp"),
        ("userID,artistID,weight", "user item weight"),
        (
            "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,Price,Customer ID",
            "basket item - weight timestamp - user",
        ),
        (
            "household_id,store_id,basket_id,product_id,quantity,transaction_timestamp",
            "user - basket item weight timestamp",
        ),
        ("Customer Name,customer_id,product_name,product_id,order_id,session_id", "- user - item basket -"),
        ("reviewerID,asin,overall,unixReviewTime,reviewTime", "user item rating timestamp -"),
        ("visitorid,event,itemid,transactionid", "user event item basket"),
        ("Email,SKU,Stars (1-5),Created at", "user item rating timestamp"),
        ("user_id,artist_id,track_id,play count", "user - item weight"),
        ("feedback_type,user_id,item_id,time_stamp,comment", "event user item timestamp -"),
        ("user_id:token,item_id:token,rating:float,timestamp:float", "user item rating timestamp"),
        ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE", "user item timestamp event -"),
        ("event_date,event_timestamp,event_name,user_pseudo_id,item_id", "- timestamp event user item"),
        ("order_date,ordered_at,cart_id,order_id,user,item", "- timestamp - basket user item"),
        (
            "Name,Email,Paid at,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Billing Name,Id",
            "basket user - timestamp weight - item - -",
        ),
        (
            "order_id,order_number,order_date,customer_id,billing_email,item_id,item_sku,item_quantity",
            "basket - timestamp user - - item weight",
        ),
        ("Order Number,Order Date,Email (Billing),SKU,Item Name,Quantity", "basket timestamp user item - weight"),
        (
            "increment_id,created_at,customer_id,customer_email,item_id,product_id,sku,weight,qty_ordered",
            "basket timestamp user - - - item - weight",
        ),
        ("userId,properties.product_id,properties.weight,context.app.id", "user item - -"),
    ],
)
def test_usual_names(read, header, expected):
    names = header.split(",")
    roles = {role: name for role, name in zip(expected.split(), names, strict=True) if role != "-"}
    assert interaction_columns(read([dict.fromkeys(names, 1)]), NOTHING) == roles


@pytest.mark.parametrize("header", ["user,product_id,sku", "user,item,item"])
def test_two_equally_likely_columns_need_the_field(read, header):
    table = read(header + "\n1,2,3\n")
    with pytest.raises(Invalid, match=r"could be the item.*`item_column`"):
        interaction_columns(table, NOTHING)
    assert find_role(table, TableRequest(item_column=table.columns[2]), "item") == table.columns[2]


def test_the_request_wins_over_names(read):
    table = read("user,item,rating,score\n1,2,3,4\n")
    assert find_role(table, TableRequest(rating_column=None), "rating") is None
    assert find_role(table, TableRequest(rating_column="SCORE"), "rating") == "score"
    assert find_role(table, TableRequest(weight_column="rating"), "rating") == "score"
    with pytest.raises(Invalid, match="both 'item'"):
        interaction_columns(table, TableRequest(user_column="item", item_column="item"))


@pytest.mark.parametrize(
    ("row", "roles"),
    [
        ("1,2", "user item"),
        ("1,2,0", "user item rating"),
        ("1,2,1700000000", "user item timestamp"),
        ("1,2,2024-01-31", "user item timestamp"),
        ("ann,tea,5,100", "user item rating timestamp"),
        ("1,2,1700000000,4.5", "user item timestamp rating"),
    ],
)
def test_without_a_header_the_order_decides(read, row, roles):
    columns = interaction_columns(read(f"{row}\n{row}\n"), NOTHING)
    assert columns == {role: str(place) for place, role in enumerate(roles.split())}


def test_interactions_keep_every_row(read):
    found = read_interactions(read("ann,tea,1,100\nbob,007,0,150\nann,tea,-5,200\n"), NOTHING)
    assert (found.users.take(found.user), found.items.take(found.item)) == (
        ["ann", "bob", "ann"],
        ["tea", "007", "tea"],
    )
    assert (found.rating.tolist(), found.time.tolist(), found.weight) == ([1, 0, -5], [100, 150, 200], None)


def test_a_row_without_an_item_is_named(read):
    with pytest.raises(Invalid, match="'item' is empty in row 3"):
        read_interactions(read("user,item\nann,tea\nbob,tea\ncarl,\n"), NOTHING)


def test_ids_that_an_export_turned_into_floats_are_noted(read):
    assert "'17850.0'" in id_notes("user", read_interactions(read("user,item\n17850.0,tea\n"), NOTHING).users)[0]


def test_a_leading_key_is_the_row_id_only_if_it_is_distinct(read):
    assert row_ids(read("movieId,title\n4,Heat\n9,Up\n"), NOTHING)[0].take([0, 1]) == ["4", "9"]
    assert row_ids(read("movieId,title\n4,Heat\n9,Up\n"), TableRequest(id_column=None))[1] is None
    assert row_ids(read("movieId,tag\n4,crime\n4,long\n"), NOTHING)[1] is None


def test_row_ids(read):
    ids, column = row_ids(read([[1], [2]]), NOTHING)
    assert (ids.take([0, 1]), column) == (["0", "1"], None)
    with pytest.raises(Invalid, match="'7' in both row 1 and row 3"):
        row_ids(read([{"ID": 7}, {"ID": 8}, {"ID": "7"}]), NOTHING)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"id": "a", "title": "One", "Text": "Two", "label": "x"}, ["title", "Text"]),
        ({"code": "a", "opinion": "It works very well", "n": 1}, ["opinion"]),
        ({"code": "a", "意见": "这个产品非常好用"}, ["意见"]),
        ({"id": "a", "word": "tea"}, ["word"]),
    ],
)
def test_text_columns(read, row, expected):
    assert find_text_columns(read([row]), NOTHING) == expected


def test_unclear_text_columns_need_the_field(read):
    with pytest.raises(Invalid, match="`text_columns`"):
        find_text_columns(read([{"a": "x", "b": "y"}]), NOTHING)


def test_inspection_reports_what_a_fit_would_ask(read):
    report = TableReport(**inspect(read("Sales\n\nuser;sku;item_id;date\n007;a;b;01/02/2024\n"), NOTHING))
    assert report.rows == 1
    assert [(c.type, c.role) for c in report.columns] == [
        ("text", "user"),
        ("text", None),
        ("text", None),
        ("time", "timestamp"),
    ]
    assert report.sample == [{"user": "007", "sku": "a", "item_id": "b", "date": "01/02/2024"}]
    for note, part in zip(report.notes, ("title row", "`item_column`", "`day_first`"), strict=True):
        assert part in note


def test_ids_that_look_alike_are_kept_apart_with_a_note(read):
    rows = [["ann@x.com", "café"], ["Ann@x.com ", "cafe\u0301"], ["NA", "tea"], ["null", "tea"]]
    found = read_interactions(read(rows), NOTHING)
    assert (len(found.users), len(found.items)) == (4, 3)
    notes = id_notes("0", found.users) + id_notes("1", found.items)
    assert ["has 1 id like another" in note for note in notes] == [True, True]
    assert "'Ann@x.com ' and 'ann@x.com'" in notes[0]


@pytest.mark.parametrize("spell", [str, "u{}".format])
def test_empty_ids_of_a_long_column_are_marked_if_allowed(read, spell):
    table = read("user,item\n" + "".join(f"{spell(row % 7) if row % 3 else ''},tea\n" for row in range(1, 3000)))
    ids, codes = table.encode("user", may_be_empty=True)
    assert [ids[code] if code >= 0 else None for code in codes] == table.values("user")


def test_an_empty_row_id_is_refused_with_the_way_out(read):
    with pytest.raises(Invalid, match=r"empty in row 2.*`id_column` to null"):
        row_ids(read("id,x\n5,1\n,2\n"), NOTHING)


def test_sentences_under_any_name_join_the_usual_text_columns(read):
    story = "A crew meets a deadly creature in deep space"
    row = {"title": "Alien", "comments": 12, "storyline": story, "tags": story.split(), "studio": "20th Century Fox"}
    assert find_text_columns(read([row]), NOTHING) == ["title", "storyline"]


def test_a_weight_beside_a_quantity_is_ambiguous(read):
    with pytest.raises(Invalid, match="`weight_column`"):
        read_interactions(read("Customer,SKU,Quantity,Weight\nann,tea,1,250\n"), NOTHING)


def test_a_guessed_column_that_cannot_be_read_may_be_waived(read):
    table = read("user,item,time\nann,tea,08:26\n")
    with pytest.raises(Invalid, match=r"'08:26' in row 1.*`timestamp_column` to null"):
        read_interactions(table, NOTHING)
    assert read_interactions(table, TableRequest(timestamp_column=None)).time is None


def test_a_zero_date_is_a_missing_time(read):
    table = read("user,item,date\nann,tea,1970-01-02 00:00:00\nbo,tea,0000-00-00 00:00:00\n")
    assert read_interactions(table, NOTHING).time == pytest.approx([86400, float("nan")], nan_ok=True)
