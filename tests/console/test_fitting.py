"""From a file to a model."""

import random

import pytest
from playwright.sync_api import expect

from tests.console.pages import AWKWARD, as_csv, as_file, button, expect_picture, fitted, link, open_tab
from tests.servers import ok, refused, wait_for
from tests.shop import FLOWERS, ITEMS, NOTES, RATINGS


def test_a_dropped_file_is_fitted_with_the_roles_as_corrected(visit, server, http, name):
    page = visit(server)
    dropped = page.evaluate_handle(
        "([text, name]) => { const files = new DataTransfer(); files.items.add(new File([text], name)); return files }",
        [as_csv([row | {AWKWARD: row["stem"] + 1} for row in FLOWERS]), f"{name.upper()}.csv"],
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("radio", name="Predict a column")).to_be_checked()
    expect(page.get_by_label("Role of label")).to_have_value("target")
    page.get_by_label("Role of petal").select_option("Predict this")
    expect(page.get_by_label("Role of label")).to_have_value("feature")
    page.get_by_label("Role of stem").select_option("Ignore")
    button(page, "Fit the model").click()
    fitted(page, name)

    card = ok(http.get(f"/v1/models/{name}"))
    assert card["data"]["columns"] == {"id": "id", "target": "petal", "features": ["label", AWKWARD]}
    expect(page.locator(".summary")).to_contain_text(card["summary"][:30])
    expect_picture(page)
    open_tab(page, "Playground")
    expect(page.get_by_label(AWKWARD)).to_have_value("10")


@pytest.mark.parametrize(
    ("rows", "job", "choices", "family"),
    [
        (FLOWERS, "Find groups", {}, "kmeans"),
        (NOTES, None, {}, "tfidf"),
        (RATINGS, None, {"Kind": "Fixed: latent factors only"}, "lfm"),
    ],
)
def test_each_job_fits_its_family(visit, server, http, name, rows, job, choices, family):
    page = visit(server, "new")
    page.get_by_label("Drop a file").set_input_files(as_file(f"{name}.csv", rows))
    if job:
        page.get_by_role("radio", name=job).check()
    for label, choice in choices.items():
        page.get_by_label(label, exact=True).select_option(label=choice)
    button(page, "Fit the model").click()
    fitted(page, name)
    expect_picture(page)
    assert ok(http.get(f"/v1/models/{name}"))["family"] == family


def test_a_file_can_be_read_another_way(visit, server):
    page = visit(server, "new")
    page.get_by_label("Drop a file").set_input_files(as_file("notes.csv", NOTES))
    expect(page.get_by_text("3 rows and 2 columns")).to_be_visible()
    page.get_by_text("Not read as it should be?").click()
    page.get_by_label("First row").select_option(label="Data")
    expect(page.get_by_text("4 rows and 2 columns")).to_be_visible()


def test_refusals_show_the_detail_and_leave_no_model(visit, server, http, name):
    page = visit(server, "new")
    page.get_by_label("Drop a file").set_input_files(as_file("empty.csv", ""))
    detail = refused(http.post("/v1/tables/inspect", files={"data": ("empty.csv", b"")}), 422)
    expect(page.get_by_role("alert")).to_have_text(detail)

    page.get_by_label("Drop a file").set_input_files(
        as_file(f"{name}.csv", [*RATINGS, RATINGS[0] | {"rating": "good"}])
    )
    button(page, "Fit the model").click()
    expect(page.get_by_role("alert")).to_contain_text("good")
    refused(http.get(f"/v1/models/{name}"), 404)

    page.get_by_label("Role of rating").select_option("Ignore")
    page.get_by_label("Item catalogue").set_input_files(as_file("items.csv", ITEMS))
    button(page, "Fit the model").click()
    fitted(page, name)
    expect(page.locator(".ranking .title").first).to_contain_text("Film")


def test_a_recommender_outlives_a_refused_file_and_takes_a_good_one_once(visit, server, http, name):
    ok(http.put(f"/v1/recommenders/{name}", json={"data": RATINGS, "refit": "manual"}))
    for rating, events in (("good", 0), (5, 1), (5, 1), (4, 2)):
        page = visit(server, f"new/{name}")
        rows = [{"user": "new", "item": "i1", "rating": rating}]
        page.get_by_label("Drop a file").set_input_files(as_file("more.csv", rows))
        button(page, "Fit the model").click()
        if events:
            fitted(page, name)
        else:
            expect(page.get_by_role("alert")).to_contain_text("good")
        assert ok(http.get(f"/v1/models/{name}"))["state"]["events"] == len(RATINGS) + events


def endless_fit(http, name):
    draw = random.Random(0)
    rows = [{"user": draw.randrange(99), "item": draw.randrange(99), "rating": draw.random()} for _ in range(4000)]
    body = {"data": rows, "solver": "sgd", "max_iter": 1_000_000, "tolerance": 0, "factors": 64, "regularization": 0.1}
    return ok(http.put(f"/v1/lfm/{name}", json=body, headers={"Prefer": "respond-async"}))["id"]


def test_fits_show_their_progress_and_can_be_cancelled(visit, server, http, name):
    ok(http.put(f"/v1/lfm/{name}", json={"data": RATINGS}))
    job = endless_fit(http, name)
    try:
        # Fits of one name run in turn, so this one stays in the queue.
        queued = visit(server, f"new/{name}")
        queued.get_by_label("Drop a file").set_input_files(as_file(f"{name}.csv", RATINGS))
        button(queued, "Fit the model").click()
        expect(queued.get_by_role("status")).to_have_text("queued")
        button(queued, "Cancel").click()
        expect(queued.get_by_role("alert")).to_have_text("The fit was cancelled.")
        expect(button(queued, "Fit the model")).to_be_enabled()

        link(queued, "Models").click()
        bar = queued.get_by_role("progressbar", name=f"Fitting {name}")
        shown = wait_for(lambda: bar.evaluate("bar => bar.value"))
        assert shown <= ok(http.get(f"/v1/jobs/{job}"))["progress"] < 1
        queued.locator("section", has=bar).get_by_role("button", name="Cancel").click()
        expect(queued.get_by_role("alert")).to_have_text("The fit was cancelled.")
        states = [each["state"] for each in ok(http.get("/v1/jobs"))["jobs"] if each["model"] == name]
        assert states == ["cancelled", "cancelled", "succeeded"]
    finally:
        http.delete(f"/v1/jobs/{job}")


def test_versions_roll_back_and_a_model_is_deleted_only_when_confirmed(visit, server, http, name):
    for k in (1, 3):
        ok(http.put(f"/v1/knn/{name}", json={"data": FLOWERS, "k": k}))
    page = visit(server, f"models/{name}/versions")
    button(page, "Roll back to version 1").click()
    expect(button(page, "Switch to version 2")).to_be_visible()
    assert ok(http.get(f"/v1/models/{name}"))["params"]["k"] == 1

    button(page, "Delete this model").click()
    page.keyboard.press("Escape")
    button(page, "Delete version 2").click()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", name="Version 2")).to_have_count(0)
    assert len(ok(http.get(f"/v1/models/{name}/versions"))["versions"]) == 1

    button(page, "Delete this model").click()
    button(page, "Delete").click()
    expect(page.get_by_label("Drop a file")).to_be_attached()
    refused(http.get(f"/v1/models/{name}"), 404)
    page.go_back()
    expect(page.get_by_role("alert")).to_have_text(f"There is no model named '{name}'.")
