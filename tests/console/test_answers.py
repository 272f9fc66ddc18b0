"""What the console shows of the fixed families' answers."""

from playwright.sync_api import expect

from tests.console.pages import button, downloaded, expect_picture, open_tab, settled
from tests.servers import ok
from tests.shop import FLOWERS, NOTES

PHONE = {"width": 375, "height": 600}


def test_groups_show_their_sizes_and_dates_on_a_phone(visit, server, http, name):
    rows = [{"joined": "2020-03-01", "visits": 2}] * 12 + [{"joined": "2025-07-15", "visits": 40}] * 8
    ok(http.put(f"/v1/kmeans/{name}", json={"data": rows, "k": 2}))
    page = visit(server, f"models/{name}", viewport=PHONE)
    for size, date in (("12 rows · 60.0%", "1 Mar 2020"), ("8 rows · 40.0%", "15 Jul 2025")):
        group = page.locator(".groups section", has_text=size)
        expect(group.get_by_role("cell", name=date)).to_be_visible()
    with page.expect_download() as download:
        button(group, "Download its rows").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 8
    expect_picture(page)
    assert page.locator("img.plot").bounding_box()["width"] < PHONE["width"]

    open_tab(page, "Playground")
    expect(page.get_by_role("cell", name="joined 15 Jul 2025").last).to_be_attached()
    open_tab(page, "Group of a new row")
    page.get_by_label("visits").fill("39")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell").first).to_be_in_viewport()


def test_every_row_is_downloaded_when_no_number_is_given(visit, server, http, name):
    ok(http.put(f"/v1/kmeans/{name}", json={"data": [[row % 3 // 2] for row in range(1800)], "k": 2}))
    page = visit(server, f"models/{name}/playground/group-of-each-row")
    page.get_by_label("How many").fill("")
    button(page, "Run").click()
    assert len(downloaded(page)) == 1800
    sizes = ok(http.get(f"/v1/kmeans/{name}/centroids"))["sizes"]
    page.get_by_label("Group", exact=True).select_option(label="Group 0")
    button(page, "Run").click()
    assert [line["cluster"] for line in downloaded(page)] == ["0"] * sizes[0]


def test_a_pasted_text_is_one_text_and_hits_have_excerpts(visit, server, http, name):
    ok(http.put(f"/v1/tfidf/{name}", json={"data": NOTES}))
    page = visit(server, f"models/{name}/playground/keywords-of-new-text")
    page.get_by_role("textbox", name="Text", exact=True).fill("Green tea\nand rye flour,\n\nwith coffee beans.")
    button(page, "Run").click()
    settled(page)
    assert set(page.locator("tbody td:first-child").all_inner_texts()) == {"0"}
    expect(page.locator("tbody")).to_contain_text("coffee")

    open_tab(page, "Search")
    page.get_by_label("Query").fill("sourdogh")
    page.get_by_label("Matching").select_option(index=1)
    button(page, "Run").click()
    expect(page.locator(".excerpt")).to_have_text(["A sourdough starter needs rye flour"])
    expect(page.locator("mark")).to_have_text("sourdough")


def test_predictions_come_with_chances_ranges_and_the_neighbours_labels(visit, server, http, name):
    rows = [
        row | {"id": f"{row['id']}-{copy}", "petal": row["petal"] + copy / 7} for row in FLOWERS for copy in range(5)
    ]
    ok(http.put(f"/v1/knn/{name}", json={"data": rows}))
    page = visit(server, f"models/{name}")
    expect(page.locator("section", has_text="Telling the two classes apart")).to_contain_text("Guessing")
    expect(page.get_by_role("group", name="Each class").get_by_role("row", name="tulip")).to_contain_text("100.0%")

    def ask(title):
        open_tab(page, title)
        page.get_by_label("stem").fill("39")
        button(page, "Run").click()
        settled(page)
        headers, cells = page.get_by_role("columnheader"), page.locator("tbody tr").first.get_by_role("cell")
        return dict(zip(headers.all_inner_texts(), cells.all_inner_texts(), strict=True))

    open_tab(page, "Playground")
    answer = ok(
        http.post(f"/v1/knn/{name}/predict", json={"data": [{"petal": None, "stem": 39}], "probabilities": True})
    )
    assert ask("Predict")["chance of tulip"] == f"{answer['probabilities'][0][answer['classes'].index('tulip')]:.1%}"
    assert ask("Nearest rows")["label"] == "tulip"

    ok(http.put(f"/v1/knn/{name}", json={"data": rows, "target_column": "petal", "feature_columns": ["stem"]}))
    line = ask("Predict")
    assert float(line["low"]) < float(line["prediction"]) < float(line["high"])
