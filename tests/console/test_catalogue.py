"""An item's page, the catalogue's roles, imports and segments."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import AWKWARD, button, downloaded, link, matches, open_tab, run_curl, run_python
from tests.servers import ok
from tests.shop import ITEMS, RATINGS

ODD_ID = f"a/b {AWKWARD}"
TITLES = {row["item"]: row["title"] for row in ITEMS} | {ODD_ID: "Vertigo"}


@pytest.fixture
def path(http, name):
    path = f"/v1/recommenders/{name}"
    ok(http.put(path, json={"refit": "manual"}))
    ok(http.post(f"{path}/events", json={"data": [*RATINGS, {"user": "u0", "item": ODD_ID}]}))
    ok(http.post(f"{path}/items", json={"data": [*ITEMS, {"item": ODD_ID, "title": "Vertigo", "year": 1958}]}))
    return path


def test_an_items_page_and_hiding_it(visit, server, http, name, path):
    page = visit(server, f"models/{name}/items", viewport={"width": 375, "height": 700})
    page.get_by_role("combobox", name="Open an item").fill("vertigo")
    matches(page).first.click()
    expect(page.get_by_role("definition")).to_have_text([ODD_ID, "Vertigo", "1958"])
    asked = {"Alternatives": ("similar", {"item": ODD_ID}), "Companions": ("together", {"items": [ODD_ID]})}
    for heading, (route, fields) in asked.items():
        entries = ok(http.post(f"{path}/{route}", json=fields | {"n": 8}))["items"]
        titles = page.locator(".panel", has_text=heading).locator(".title")
        expect(titles).to_have_text([TITLES[entry["item"]] for entry in entries])
    audience = [each["user"] for each in ok(http.post(f"{path}/audience", json={"item": ODD_ID}))["users"]]
    expect(page.locator(".users a")).to_have_text(audience)
    assert [line["user"] for line in downloaded(page, "Download the audience")] == audience
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    button(page, "Hide it from all lists").click()
    expect(page.locator(".receipt")).to_have_text("Vertigo is now in no list.")
    assert ok(http.get(f"{path}/items", params={"item": ODD_ID}))["hidden"]
    link(page, "The whole catalogue").click()
    expect(page.locator(".panel", has_text="1 hidden item")).to_contain_text("Vertigo")
    button(page, "Show it again").click()
    expect(page.get_by_role("heading", name="10 items can be listed")).to_be_visible()
    assert ok(http.get(f"{path}/items", params={"item": ODD_ID}))["attributes"] == {"title": "Vertigo", "year": 1958}


def test_a_role_is_changed_and_the_whole_catalogue_downloads(visit, server, http, name, path):
    more = [{"item": f"s{number}", "title": "Soup", 'two\n"lines"': number} for number in range(5100)]
    ok(http.post(f"{path}/items", json={"data": more}))
    page = visit(server, f"models/{name}/items")
    assert [line["item"] for line in downloaded(page, "Download the catalogue")][10:] == [row["item"] for row in more]
    button(page, "Show more").click()
    expect(page.locator(".item-link")).to_have_count(16)

    page.get_by_label("Role of year").select_option(label="Private")
    button(page, "Save the roles").click()
    expect(page.locator(".receipt")).to_contain_text("year is now “Private”")
    expect(page.get_by_label("Role of year")).to_have_value("private")
    assert ok(http.get(f"/v1/models/{name}"))["params"]["schema"] == {"year": "private"}


def test_an_import_is_counted_and_undone(visit, server, http, name, path):
    wrong = [{"user": "eve", "item": f"i{item}"} for item in range(3)]
    ok(http.post(f"{path}/events", json={"data": wrong}))
    ok(http.post(f"{path}/events", json={"data": [{"user": "ann", "item": "i1"}]}))
    page = visit(server, f"models/{name}/imports")
    lines, first = page.locator(".records li"), f"{len(RATINGS) + 1} events"
    expect(lines.locator("strong")).to_have_text(["3 events", first])
    expect(lines.first).to_contain_text("1 user · 3 items")
    assert len(run_curl(page)["imports"]) == len(run_python(page)) == 2

    for answer in ("Cancel", "Delete the events"):
        assert len(ok(http.get(f"{path}/events", params={"user": "eve"}))["events"]) == 3
        button(page, "Undo").first.click()
        button(page, answer).click()
        expect(page.locator("[aria-busy]") if answer == "Cancel" else page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".receipt")).to_contain_text("Deleted 3 events.")
    page.get_by_label("Show").select_option(label="Every request, single events too")
    expect(lines.locator("strong")).to_have_text(["1 event", first])
    assert ok(http.get(f"{path}/events", params={"user": "eve"}))["events"] == []


def test_a_segments_users_download(visit, server, http, name):
    path = f"/v1/recommenders/{name}"
    tastes = [
        {"user": f"u{user}", "item": f"i{user % 2 * 20 + (user // 2 + step) % 12}"}
        for user in range(200)
        for step in range(8)
    ]
    ok(http.put(path, json={"data": tastes, "refit": "manual", "effort": 0}))
    page = visit(server, f"models/{name}")
    open_tab(page, "Segments")
    users = ok(http.get(f"{path}/segments/0/users", params={"n": 1000}))["users"]
    assert 0 < len(users) < 200
    tile = page.locator(".panel", has_text="Segment 0 ·")
    assert [line["user"] for line in downloaded(page, "Download its users", tile)] == users
