"""The page itself: its files, keys, the keyboard, phones and dark mode."""

from playwright.sync_api import expect

from tests.console.pages import (
    button,
    downloaded,
    expect_picture,
    fitted,
    open_tab,
    run_curl,
    run_python,
    settled,
    tab_to,
)
from tests.servers import Server, ok, refused
from tests.shop import ITEMS, RATINGS


def test_files_come_with_a_strict_policy_and_are_not_part_of_the_api(http):
    page, script = http.get("/"), http.get("/console/main.js")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert script.headers["content-type"].startswith("text/javascript")
    assert http.get("/console/main.js", headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    for missing in ("nothing.js", "..%2F__init__.py", "%2E%2E", "%00", "x" * 300):
        refused(http.get(f"/console/{missing}"), 404)
    assert [path for path in ok(http.get("/openapi.json"))["paths"] if path == "/" or "console" in path] == []


def test_a_newcomer_with_a_key_and_a_keyboard(visit, tmp_path, monkeypatch):
    key = "the-admin-key-of-this-test"
    with Server(tmp_path, api_keys=key, read_keys="the-read-key-of-this-test") as server:
        page = visit(server)
        for typed, refusal in (
            ("wrong", "does not know that key"),
            ("the-read-key-of-this-test", "may not"),
            (key, None),
        ):
            expect(page.get_by_label("API key")).to_be_focused()
            page.keyboard.type(typed + "\n")
            if refusal:
                expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(refusal)

        expect(page.get_by_text("There are no models yet")).to_be_visible()
        tab_to(page, page.get_by_label("Drop a file"))
        for label in ("Try a made-up film club", "Fit the model"):
            tab_to(page, button(page, label))
            page.keyboard.press("Enter")
        fitted(page, "film-club")
        expect(page.locator("h1 + .tag")).to_have_text("Beats the baseline")
        tab_to(page, page.locator(".ranking .title").first)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="For user 1 and this visit")).to_be_visible()

        open_tab(page, "Segments")
        segments = run_curl(page, RECSERVE_API_KEY=key)["segments"]
        monkeypatch.setenv("RECSERVE_API_KEY", key)
        assert len(run_python(page).segments) == len(downloaded(page)) == len(segments) > 1
        expect(page.locator(".tiles li").first).to_contain_text("The ")
        assert key not in page.content()
        open_tab(page, "Card")
        page.reload()
        expect_picture(page)

        button(page, "Forget key").click()
        button(page, "Cancel").click()
        expect(page.get_by_role("alert")).to_contain_text("needs a key")


def test_every_tab_fits_a_phone_and_follows_dark_mode(visit, server, http, name):
    ok(http.put(f"/v1/recommenders/{name}", json={"data": RATINGS, "refit": "manual"}))
    ok(http.post(f"/v1/recommenders/{name}/items", json={"data": [row | {"title": "W" * 200} for row in ITEMS]}))
    page = visit(server, f"models/{name}", viewport={"width": 340, "height": 700}, color_scheme="dark")
    settled(page)
    for title in page.locator(".tabs a").all_inner_texts():
        open_tab(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, title

    def brightness(style):
        return page.evaluate("style => +getComputedStyle(document.body)[style].match(/\\d+/)", style)

    assert brightness("backgroundColor") < 64 < 192 < brightness("color")
    page.emulate_media(color_scheme="light")
    assert brightness("color") < 64 < 192 < brightness("backgroundColor")
