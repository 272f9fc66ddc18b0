"""Explore, and the item picker."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import (
    AWKWARD,
    as_file,
    button,
    downloaded,
    link,
    matches,
    pick_item,
    run_curl,
    run_python,
    settled,
)
from tests.servers import ok
from tests.shop import ITEMS, RATINGS

CATALOGUE = [
    row | {"title": f"{row['title']} {AWKWARD}", "genres": ["<b>Drama</b>|Short", "Comedy|Short"][at % 2]}
    for at, row in enumerate(ITEMS)
]
TITLES = {row["item"]: row["title"] for row in CATALOGUE}
FILMS = ["The Matrix (1999)", "Matrix Reloaded, The (2003)", "Up in the Air (2009)", "Superman (1978)", "Up (2009)"]
WHY = "Why is an item recommended, or not?"


@pytest.fixture
def path(http, name):
    path = f"/v1/recommenders/{name}"
    ok(http.put(path, json={"refit": "manual"}))
    ok(http.post(f"{path}/events", json={"data": RATINGS}))
    return path


@pytest.fixture
def films(http, path):
    ok(http.post(f"{path}/items", json={"data": CATALOGUE}))
    return path


def listed(page):
    return page.locator(".ranking").last.locator(".title")


def chips(page):
    return page.locator(".chip .name")


def expect_list(page, http, path, **fields):
    entries = ok(http.post(f"{path}/recommend", json=fields | {"explain": True, "preview": True}))["items"]
    assert entries
    expect(listed(page)).to_have_text([TITLES[entry["item"]] for entry in entries])
    expect(page.locator(".ranking").last.locator(".reason")).to_have_text([each["reason"]["text"] for each in entries])
    return [entry["item"] for entry in entries]


def test_the_list_follows_the_user_the_clicks_and_the_filters(visit, server, http, name, path):
    ok(http.post(f"{path}/fit"))
    page = visit(server, f"models/{name}")
    link(page, "Add an item catalogue").click()
    page.get_by_label("Drop an item catalogue").set_input_files(as_file("films.csv", CATALOGUE))
    link(page, "See the recommendations").click()
    expect_list(page, http, path, user="u0")
    page.get_by_label("User", exact=True).fill("u1")
    expect_list(page, http, path, user="u1")
    button(page, "New visitor").click()
    clicked = expect_list(page, http, path)[0]

    listed(page).first.click()
    expect_list(page, http, path, history=[clicked])
    searched = "i7" if clicked != "i7" else "i8"
    pick_item(page, "Items of this visit", TITLES[searched][:6].lower())
    expect_list(page, http, path, history=[clicked, searched])
    button(page, f"Remove {TITLES[clicked]}").click()

    page.get_by_label("genres").select_option(label="<b>Drama</b>")
    page.get_by_label("year from").fill("1993")
    rules = {"history": [searched], "filter": {"genres": "<b>Drama</b>", "year": {"gte": 1993}}}
    items = expect_list(page, http, path, **rules)
    assert set(items) <= {"i4", "i6", "i8"}
    page.wait_for_url("**1993*")
    page.reload()
    expect(page.get_by_label("year from")).to_have_value("1993")
    expect_list(page, http, path, **rules)
    assert [line["item"] for line in downloaded(page)] == items
    assert ok(http.get(f"{path}/report"))["placements"] == []
    assert [entry["item"] for entry in run_curl(page)["items"]] == items
    assert [entry.item for entry in run_python(page).items] == items
    expect(page.locator("main img, main b")).to_have_count(0)
    assert ok(http.get(f"/v1/models/{name}"))["state"]["events"] == len(RATINGS)


def test_the_picker_finds_titles_anywhere_in_a_large_catalogue(visit, server, http, name, path):
    goods = [{"item": f"s{number}", "title": "SOUP", "size": "1 CAN"} for number in range(20_100)]
    goods += [{"item": f"p{ounces}", "title": "DRY PASTA", "size": f"{ounces} OZ"} for ounces in (12, 16)]
    goods += [{"item": f"f{at}", "title": title} for at, title in enumerate(FILMS)]
    ok(http.post(f"{path}/items", json={"data": goods}))
    page = visit(server, f"models/{name}")
    picker = page.get_by_role("combobox", name="Items of this visit")
    for words, title in (("the matrix", FILMS[0]), ("Up", FILMS[4]), ("f3", FILMS[3])):
        picker.fill(words)
        expect(matches(page).first).to_contain_text(title)
    picker.fill("xylophone")
    expect(page.get_by_text("No item matches.")).to_be_visible()
    picker.fill("soup")
    expect(page.get_by_text("The best 20 of 20,100 matches")).to_be_visible()
    picker.press("Escape")
    expect(picker).to_have_attribute("aria-expanded", "false")

    picker.fill("pasta")
    expect(matches(page)).to_have_count(2)
    twins = matches(page).locator(".hint").all_inner_texts()
    assert sorted(twins) == ["12 OZ · #p12", "16 OZ · #p16"]
    picker.press("ArrowDown")
    expect(picker).to_have_attribute("aria-activedescendant", matches(page).last.get_attribute("id"))
    picker.press("Enter")
    expect(page.locator(".chip .hint")).to_have_text(twins[1:])
    picker.fill("superman")
    matches(page).first.click()
    expect(picker).to_be_focused()
    page.reload()
    expect(chips(page)).to_have_text(["DRY PASTA", FILMS[3]])


def test_a_new_visitor_back_and_a_double_click(visit, server, http, name, films):
    page = visit(server, f"models/{name}")
    first = expect_list(page, http, films, user="u0")[0]
    place = listed(page).first.bounding_box()
    page.mouse.move(place["x"] + 5, place["y"] + 5)
    # The second click comes once the next item has taken the place of the first.
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect_list(page, http, films, user="u0", history=[first])
        settled(page)
    expect(chips(page)).to_have_text([TITLES[first]])

    button(page, "New visitor").click()
    expect(page.get_by_role("heading", name="Popular items, for a new visitor")).to_be_visible()
    expect(chips(page)).to_have_count(0)
    page.go_back()
    expect(page.get_by_role("heading", name="For user u0 and this visit")).to_be_visible()
    expect(chips(page)).to_have_text([TITLES[first]])
    page.get_by_role("link", name="Details").first.click()
    expect(page.get_by_role("heading", name="Alternatives")).to_be_visible()
    page.go_back()
    expect(chips(page)).to_have_text([TITLES[first]])
    page.go_back()
    expect(page.get_by_role("heading", name="For user u0", exact=True)).to_be_visible()


def test_a_search_and_a_cart_on_a_phone(visit, server, http, name, films):
    page = visit(server, f"models/{name}/explore/user=", viewport={"width": 375, "height": 700})
    page.get_by_role("searchbox").fill("comedy")
    expect(page.get_by_role("heading", name="4 results for “comedy”")).to_be_visible()
    button(page, f"Add to cart: {TITLES['i3']}").click()
    together = ok(http.post(f"{films}/together", json={"items": ["i3"], "n": 5}))["items"]
    for _ in range(2):
        expect(page.locator(".ranking").first.locator(".title")).to_have_text([TITLES[x["item"]] for x in together])
        expect(page.get_by_text("In the cart")).to_have_count(1)
        expect(page.get_by_role("searchbox")).to_have_value("comedy")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.reload()


def test_why_is_a_sentence_with_titles(visit, server, http, name, path):
    titled = [{"item": f"i{at}", "title": title, "year": 2000 + at} for at, title in enumerate(FILMS)]
    ok(http.post(f"{path}/items", json={"data": [*titled, {"item": "x", "title": "Vertigo", "hidden": True}]}))
    ok(http.post(f"{path}/events", json={"data": [{"user": "ann", "item": "i0"}]}))
    page = visit(server, f"models/{name}/explore/user=ann")
    account = page.locator(".panel", has_text=WHY).get_by_role("status").last

    pick_item(page, WHY, "the matrix")
    expect(account).to_have_text("The Matrix (1999) is not listed, because user ann has already had it.")
    pick_item(page, WHY, "vertigo")
    expect(account).to_have_text("Vertigo is not listed, because it is hidden.")
    pick_item(page, WHY, "reloaded")
    rank = ok(http.post(f"{path}/why", json={"user": "ann", "item": "i1"}))["rank"]
    expect(account).to_contain_text(
        f"{FILMS[1]} is number {rank} in the list. What speaks for it most is “{FILMS[0]}”."
    )
    page.get_by_label("year from").fill("2002")
    expect(account).to_have_text(f"{FILMS[1]} is not listed, because it does not pass the filters.")

    page.go_back()
    ok(http.put(path, json={"holdout": 1}))
    page.reload()
    expect(page.get_by_role("heading", name="Popular items, since user ann is in the holdout")).to_be_visible()
    expect(account).to_contain_text("User ann is in the holdout, and gets popular items")
