"""Every query runs from its form, downloads, and shows curl and Python lines that ask the same."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import AWKWARD, as_csv, button, downloaded, open_tab, run_curl, run_python, settled
from tests.servers import ok, refused
from tests.shop import FLOWERS, NOTES, RATINGS

# The forms open on a model's first user, item and document.
EVENTS = [row | {role: AWKWARD for role in ("user", "item") if row[role] == RATINGS[0][role]} for row in RATINGS]
FITS = {
    "knn": [row | {"id": AWKWARD + row["id"]} for row in FLOWERS],
    "kmeans": FLOWERS,
    "tfidf": [row | {"id": AWKWARD + row["id"]} for row in NOTES],
    "lfm": EVENTS,
    "recommenders": EVENTS,
}


def comparable(answer):
    if isinstance(answer, dict):
        fresh = ("recommendation_id", "holdout")
        return {name: comparable(value) for name, value in answer.items() if value is not None and name not in fresh}
    return [comparable(each) for each in answer] if isinstance(answer, list) else answer


@pytest.mark.parametrize("family", FITS)
def test_every_query(visit, server, http, name, family, tmp_path, monkeypatch):
    ok(http.put(f"/v1/{family}/{name}", json={"data": FITS[family]}))
    file = tmp_path / """-it's "new", a;b $x.csv"""
    file.write_text(as_csv(FLOWERS))
    monkeypatch.chdir(tmp_path)
    page = visit(server, f"models/{name}/playground")
    settled(page)
    paths = set()
    for title in page.locator(".menu a").all_inner_texts():
        open_tab(page, title)
        if title == "Test on a file":
            page.get_by_label("A file of rows").set_input_files(file)
            page.get_by_label("Values of k").fill("[1, 3]")
        with page.expect_response(lambda response: f"/{name}/" in response.url) as asked:
            button(page, "Run").click()
        settled(page)
        assert page.get_by_role("alert").all_inner_texts() == [], title
        paths.add(asked.value.url.partition(f"/{name}/")[2].partition("?")[0])
        lines = page.locator("tbody tr").count()
        assert lines > 0 or title == "Why this item?", title
        if title not in ("Why this item?", "A user", "An item"):
            assert len(downloaded(page)) == lines, title

        from_curl, from_python = run_curl(page), run_python(page)
        if isinstance(from_python, list):
            assert len(from_python) == lines, title
        else:
            assert comparable(from_python.model_dump()) == comparable(from_curl), title
        assert comparable(from_curl) == comparable(http.request(**repeated(asked.value.request, file)).json()), title

    prefix = f"/v1/{family}/{{name}}/"
    routes = {path.removeprefix(prefix) for path in http.get("/openapi.json").json()["paths"] if prefix in path}
    assert routes - paths <= {
        "fit",
        "tokens",
        "users/merge",
        "users/erase",
        "segments",
        "segments/{id}/users",
        "report",
        "attributes",
        "imports",
        "placements",
        "placements/{placement}",
    }


def repeated(sent, file):
    """The request that the page sent. The browser does not tell what a form held."""
    if sent.url.endswith("/evaluate"):
        return {"method": "POST", "url": sent.url, "files": {"data": file.read_bytes()}, "data": {"k": "[1, 3]"}}
    return {"method": sent.method, "url": sent.url, "content": sent.post_data_buffer}


def test_a_typed_row_is_answered_and_a_bad_one_explained(visit, server, http, name):
    ok(http.put(f"/v1/knn/{name}", json={"data": [row | {"label": AWKWARD + row["label"]} for row in FLOWERS]}))
    page = visit(server, f"models/{name}/playground")
    page.get_by_label("petal").fill("5.10")
    page.get_by_label("stem").fill("39")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell").first).to_have_text(AWKWARD + "tulip")
    assert downloaded(page)[0]["prediction"] == f"'{AWKWARD}tulip"

    page.get_by_label("stem").fill("long")
    page.keyboard.press("Enter")
    detail = refused(http.post(f"/v1/knn/{name}/predict", json={"data": [{"petal": "5.10", "stem": "long"}]}), 422)
    expect(page.get_by_role("alert")).to_contain_text(detail.partition(". ")[0])


@pytest.mark.parametrize(
    ("rows", "typed"), [([[0, 0], [9, 9]], ["8", "9"]), ([{"v": [0, 0]}, {"v": [9, 9]}], ["[8, 9]"])]
)
def test_lists_of_numbers_can_be_typed(visit, server, http, name, rows, typed):
    ok(http.put(f"/v1/knn/{name}", json={"data": rows, "labels": ["near", "far"], "k": 1}))
    page = visit(server, f"models/{name}/playground")
    settled(page)
    for at, cell in enumerate(typed):
        page.get_by_role("textbox").nth(at).fill(cell)
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell").first).to_have_text("far")


def test_exports_download_whole(visit, server, http, name):
    ok(http.put(f"/v1/lfm/{name}", json={"data": RATINGS}))
    page = visit(server, f"models/{name}/playground/many-users")
    assert {line["user"] for line in downloaded(page, "Download everyone's")} == {row["user"] for row in RATINGS}
    open_tab(page, "Factors")
    page.get_by_label("How many").fill("2")
    page.keyboard.press("Enter")
    assert len(downloaded(page, "Download all 9")) == 9
