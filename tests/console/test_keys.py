"""The page of scoped keys, and the console in the hands of one."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.pages import AWKWARD, button, link, open_tab, settled, tab_to
from tests.servers import Server, ok
from tests.shop import RATINGS

SERVER_KEY = "the-server-key-of-this-test"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keys"), api_keys=SERVER_KEY) as one:
        one.http.headers["Authorization"] = f"Bearer {SERVER_KEY}"
        for name in ("acme-shop", "rival"):
            ok(one.http.put(f"/v1/recommenders/{name}", json={"refit": "manual"}))
        ok(one.http.post("/v1/recommenders/acme-shop/events", json={"data": RATINGS}))
        yield one


def signed_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    settled(page)
    return page


def test_a_key_is_made_shown_once_copied_and_revoked(visit, server):
    phone = {"width": 375, "height": 700}
    page = signed_in(
        visit(server, "keys", permissions=["clipboard-read", "clipboard-write"], viewport=phone), SERVER_KEY
    )
    page.get_by_label("Label").fill(AWKWARD)
    page.get_by_label("Models").fill("Acme Ltd")
    button(page, "Make the key").click()
    expect(page.get_by_role("alert")).to_contain_text("one name in small letters")
    page.get_by_label("Models").fill("acme-*")
    page.keyboard.press("Enter")
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    key = page.evaluate("navigator.clipboard.readText()")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    def status(name):
        url = f"{server.url}/v1/recommenders/{name}/popular"
        return httpx.get(url, headers={"Authorization": f"Bearer {key}"}).status_code

    assert (status("acme-shop"), status("rival")) == (200, 404)
    page.reload()
    tile = page.get_by_role("article", name=AWKWARD)
    expect(tile).to_contain_text("models that start with “acme-”")
    assert key not in page.content()
    button(tile, "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(tile).to_have_count(0)
    assert status("acme-shop") == 401


def test_a_scoped_key_uses_every_tab_of_its_models_and_cannot_manage_keys(visit, server):
    key = server.http.post("/v1/keys", json={"scope": "api", "models": "acme-*"}).json()["key"]
    page = signed_in(visit(server), key)
    expect(page.locator(".tile h2")).to_have_text(["acme-shop"])
    link(page, "acme-shop").click()
    expect(link(page, "Report")).to_be_visible()
    for title in page.locator(".tabs a").all_inner_texts():
        open_tab(page, title)
        expect(page.get_by_role("alert")).to_have_count(0)
    link(page, "Keys").click()
    expect(page.get_by_role("heading", name="Your key cannot manage keys")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_key_and_a_placement_by_keyboard_alone_on_a_phone(visit, server):
    def enter(target, text=""):
        tab_to(page, target)
        page.keyboard.type(text + "\n")

    def expect_no_overflow():
        settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, page.url

    page = visit(server, "keys", viewport={"width": 375, "height": 700})
    enter(page.get_by_label("API key"), SERVER_KEY)
    tab_to(page, page.get_by_label("Label"))
    page.keyboard.type("W" * 60)
    enter(page.get_by_label("Models"), "rival")
    tab_to(page, button(page, "Copy"))
    tile = page.get_by_role("article", name="W" * 60)
    expect(tile).to_contain_text("the model “rival”")
    expect_no_overflow()
    enter(button(tile, "Revoke"))
    enter(button(page.get_by_role("dialog"), "Revoke"))
    expect(tile).to_have_count(0)

    page.goto(f"{server.url}/#/models/acme-shop/placements")
    enter(page.get_by_label("Name"), "W" * 60)
    tab_to(page, page.get_by_label("Items in the list"))
    page.keyboard.type("4")
    enter(button(page, "Add a pin"))
    page.keyboard.type("i3\n")
    expect(button(page, "Remove i3")).to_be_visible()
    enter(button(page, "Add a variant"))
    enter(button(page, "Save"))
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect_no_overflow()
    (saved,) = ok(server.http.get("/v1/recommenders/acme-shop/placements"))["placements"]
    assert (saved["n"], saved["pin"], list(saved["variants"])) == (4, [{"item": "i3", "position": 1}], ["A", "B"])

    for words, tab in (("See its result", "Report"), ("Placements", "Placements")):
        tab_to(page, link(page, words), "Shift+Tab")
        page.keyboard.press("Enter")
        expect(link(page, tab)).to_have_attribute("aria-current", "page")
        expect_no_overflow()
