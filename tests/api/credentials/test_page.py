"""The cookbook's page and its backend, as they are printed, in a browser and from another origin."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from recserve import Client
from tests.api.credentials.tenants import bearer
from tests.servers import Server, ok, wait_for

COOKBOOK = (Path(__file__).parents[3] / "docs/cookbook.md").read_text().partition("## From a browser")[2]
PAGE, BACKEND = (re.search(rf"```{kind}\n(.*?)```", COOKBOOK, re.DOTALL)[1] for kind in ("html", "python"))
NAMES = {"tea": "Green tea", "a/b?c": "<img src=x onerror=alert(1)>", "honey": "Honey"}


class ShopSite(BaseHTTPRequestHandler):
    """A shop with one visitor, whose session is kept on its server."""

    def do_GET(self):
        site = self.server
        if self.path == "/login":
            site.backend["log_in"](site.session, "ann")
        self.answer("text/html", site.page if self.path in ("/", "/login") else "<h1>A product</h1>")

    def do_POST(self):
        self.answer("application/json", json.dumps(self.server.backend["recserve_token"](self.server.session)))

    def answer(self, media_type, text):
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), ShopSite) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


def test_the_page_shows_a_row_reports_the_click_and_survives_a_login(browser, site, tmp_path, monkeypatch):
    origin = f"http://127.0.0.1:{site.server_port}"
    with Server(tmp_path, api_keys="admin", cors_origins=origin) as server, Client(server.url, "admin") as admin:
        shop = admin.recommender("shop")
        shop.configure()
        shop.add_items([{"item": item, "name": name} for item, name in NAMES.items()])
        shop.add_events([{"user": "ann", "item": "honey"}])
        monkeypatch.setenv("RECSERVE_URL", server.url)
        monkeypatch.setenv("RECSERVE_API_KEY", admin.create_key("api", "shop").key)
        site.page, site.session, site.backend = PAGE.replace("http://localhost:8000", server.url), {}, {}
        exec(BACKEND, site.backend)

        def items_of(user):
            return [event.item for event in shop.events(user=user)]

        page = browser.new_page()
        links = page.locator("#row a")
        page.goto(origin)
        expect(links).to_have_count(3, timeout=60_000)
        assert sorted(links.all_inner_texts()) == sorted(NAMES.values())
        page.get_by_text(NAMES["a/b?c"]).click()
        page.wait_for_url(f"{origin}/products/a%2Fb%3Fc")
        visitor = site.session["user"]
        assert wait_for(lambda: items_of(visitor)) == ["a/b?c"]

        # The row now leaves out what the visitor and the account have each seen.
        page.goto(f"{origin}/login")
        expect(links).to_have_text([NAMES["tea"]], timeout=60_000)
        links.click()
        wait_for(lambda: items_of("ann") == ["honey", "a/b?c", "tea"])
        assert items_of(visitor) == []
        (home,) = ok(server.http.get("/v1/recommenders/shop/report", headers=bearer("admin")))["placements"]
        assert (home["placement"], home["lists"], home["acted"]) == ("home", 2, 2)
