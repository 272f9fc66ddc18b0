"""A recommender's page."""

from playwright.sync_api import expect

from tests.console.pages import button, downloaded, open_tab, run_curl, run_python
from tests.servers import ok
from tests.shop import RATINGS


def test_the_report_leaves_out_lists_tried_in_the_console(visit, server, http, name):
    path = f"/v1/recommenders/{name}"
    ok(http.put(path, json={"refit": "manual"}))
    page = visit(server, f"models/{name}")
    expect(page.get_by_text("No item is left to show.")).to_be_visible()
    for title in ("Items", "Imports", "Segments", "Card", "Versions"):
        open_tab(page, title)
        expect(page.get_by_role("alert")).to_have_count(0)

    ok(http.post(f"{path}/events", json={"data": RATINGS}))
    served = [ok(http.post(f"{path}/recommend", json={"user": "u1", "placement": "<i>home"})) for _ in range(2)]
    acted = {"user": "u1", "item": served[0]["items"][0]["item"], "recommendation_id": served[0]["recommendation_id"]}
    ok(http.post(f"{path}/events", json={"data": [acted]}))
    open_tab(page, "Report")
    expect(page.get_by_role("row", name="<i>home").get_by_role("cell")).to_contain_text(["<i>home", "2", "1", "50.0%"])
    assert {line["placement"] for line in downloaded(page)} == {"<i>home"}
    assert len(run_curl(page)["placements"]) == len(run_python(page).placements) == 1

    open_tab(page, "Versions")
    button(page, "Fit again now").click()
    expect(page.get_by_role("heading", name="Version 1")).to_be_visible()
