"""Fits that are reloaded, cancelled, refused, repeated or raced."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import as_file, button, fitted, link
from tests.held_fits import held_fits
from tests.servers import ok, refused, wait_for
from tests.setups import running
from tests.shop import FLOWERS, ITEMS, RATINGS

AS_JOB = {"Prefer": "respond-async"}
PENGUINS = [
    {"sex": "fm"[row % 2], "bill": 30 + row % 2 * 9 + row / 10, "tag": row % 5, "species": "abc"[row % 3]}
    for row in range(30)
]


@pytest.fixture(scope="module")
def workers(tmp_path_factory, request):
    """Two workers, and one fit at a time."""
    with running("workers", tmp_path_factory.mktemp("workers"), request, max_running_jobs=1) as server:
        yield server


def drop(page, *files):
    page.get_by_label("Drop a file").set_input_files(list(files))
    expect(button(page, "Fit the model")).to_be_visible()


def fit_panel(page, name):
    return page.locator("section", has=page.get_by_role("progressbar", name=f"Fitting {name}", exact=True))


def test_a_reloaded_page_shows_the_fit_and_cancelling_leaves_nothing(visit, workers, name):
    page = visit(workers, "new")
    with held_fits(workers):
        drop(page, as_file(f"{name}.csv", RATINGS), as_file("films.csv", ITEMS))
        button(page, "Fit the model").click()
        expect(fit_panel(page, name).get_by_role("status")).to_have_text("queued")
        assert ok(workers.http.get(f"/v1/models/{name}"))["state"]["events"] == len(RATINGS)
        page.reload()
        button(fit_panel(page, name), "Cancel").click()
        expect(page.get_by_role("alert")).to_have_text("The fit was cancelled.")
        wait_for(lambda: workers.http.get(f"/v1/models/{name}").status_code == 404)
        for _ in range(6):
            refused(workers.http.get(f"/v1/recommenders/{name}/popular"), 404)
    assert [job["state"] for job in ok(workers.http.get("/v1/jobs"))["jobs"] if job["model"] == name] == ["cancelled"]


def test_a_catalogue_changes_nothing_if_its_events_are_refused(visit, server, http, name):
    state = ok(http.put(f"/v1/recommenders/{name}", json={"data": RATINGS, "items": ITEMS, "refit": "manual"}))["state"]
    page = visit(server, f"new/{name}")
    drop(page, as_file("more.csv", [RATINGS[0] | {"rating": "good"}]))
    changed = [row | {"title": "Retitled", "hidden": "true"} for row in ITEMS]
    page.get_by_label("Item catalogue").set_input_files(as_file("items.csv", changed))
    button(page, "Fit the model").click()
    expect(page.get_by_role("alert")).to_contain_text("good")
    assert ok(http.get(f"/v1/models/{name}"))["state"] == state
    item = ok(http.get(f"/v1/recommenders/{name}/items", params={"item": "i1"}))
    assert (item["attributes"]["title"], item["hidden"]) == ("Film 1", False)


def test_a_new_version_keeps_the_roles_and_the_given_parameters(visit, server, http, name):
    given = {"target_column": "sex", "feature_columns": ["bill"], "k": 7, "metric": "l1"}
    first = ok(http.put(f"/v1/knn/{name}", json={"data": PENGUINS} | given))
    page = visit(server, f"models/{name}/versions")
    link(page, "Fit a new version from a file").click()
    drop(page, as_file("no-sex.csv", [{"bill": row["bill"], "species": row["species"]} for row in PENGUINS]))
    expect(page.get_by_text("columns that this one lacks: sex")).to_be_visible()
    button(page, "Fit the model").click()
    expect(page.get_by_role("alert")).to_contain_text("Give one column the role “Predict this”")

    drop(page, as_file("penguins.csv", PENGUINS))
    expect(page.get_by_label("Role of sex")).to_have_value("target")
    button(page, "Fit the model").click()
    fitted(page, name)
    second = ok(http.get(f"/v1/models/{name}"))
    assert (second["version"], second["data"]["columns"]) == (2, first["data"]["columns"])
    assert (second["params"]["k"], second["params"]["metric"], second["given"]) == (7, "l1", ["k", "metric"])


def test_two_people_with_one_file_name_get_two_models(visit, server, http, name):
    pages = [visit(server, "new") for _ in range(2)]
    for page, rows in zip(pages, (FLOWERS, PENGUINS), strict=True):
        drop(page, as_file(f"{name}.csv", rows))
        expect(page.get_by_label("Name", exact=True)).to_have_value(name)
    for page, given, rows in zip(pages, (name, f"{name}-2"), (FLOWERS, PENGUINS), strict=True):
        button(page, "Fit the model").click()
        fitted(page, given)
        card = ok(http.get(f"/v1/models/{given}"))
        assert (card["version"], card["data"]["rows"]) == (1, len(rows))

    link(page, "New model").click()
    drop(page, as_file("ratings.csv", RATINGS))
    field = page.get_by_label("Name", exact=True)
    field.fill(name)
    expect(page.get_by_text("A model of another kind (Nearest neighbours) has this name")).to_be_visible()
    assert not field.evaluate("input => input.form.checkValidity()")


def test_the_bar_outlasts_lost_polls(visit, server, name):
    page = visit(server, "new")
    drop(page, as_file(f"{name}.csv", FLOWERS))
    page.route("**/v1/jobs/*", lambda route: route.abort())
    button(page, "Fit the model").click()
    expect(fit_panel(page, name).get_by_role("status")).to_have_text("waiting for the server to answer")
    expect(button(page, "Cancel")).to_be_enabled()
    page.unroute("**/v1/jobs/*")
    fitted(page, name)


def test_fits_that_failed_unwatched_are_shown_with_their_cause(visit, server, http, name):
    ok(http.put(f"/v1/knn/{name}", json={"data": FLOWERS}))
    for each in (name, f"{name}-new"):
        job = ok(http.put(f"/v1/knn/{each}", json={"data": FLOWERS, "k": 99}, headers=AS_JOB))
        assert ok(http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}))["state"] == "failed"
    page, cause = visit(server), "only 12 training rows"
    note = page.get_by_label(f"Failed fit of {name}-new")
    expect(note).to_contain_text(cause)
    button(note, "Dismiss").click()
    page.reload()
    tile = page.locator("article", has=link(page, name))
    for text in ("version 1, fitted", "The last fit failed", cause):
        expect(tile).to_contain_text(text)
    expect(note).to_have_count(0)
    link(page, name).click()
    expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()
    expect(page.locator(".failure")).to_contain_text(cause)


def test_two_files_are_both_used_and_the_form_outlasts_a_reading_option(visit, server, http, name):
    page = visit(server, "new")
    drop(page, as_file("films.csv", ITEMS), as_file("ratings.csv", RATINGS))
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Role of timestamp").select_option("Ignore")
    page.get_by_text("Not read as it should be?").click()
    page.get_by_label("First row").select_option(label="Data")
    expect(page.get_by_text(f"{len(RATINGS) + 1} rows")).to_be_visible()
    page.get_by_label("First row").select_option(label="Column names")
    expect(page.get_by_label("Role of timestamp")).to_have_value("")
    button(page, "Fit the model").click()
    fitted(page, name)
    assert "timestamp" not in ok(http.get(f"/v1/models/{name}"))["data"]["columns"]
    expect(page.locator(".ranking .title").first).to_contain_text("Film")


def test_a_refusal_speaks_of_the_screen_and_leads_to_its_control(visit, server, name):
    page = visit(server, "new")
    drop(page, as_file(f"{name}.csv", [row | {"id": "`k`"} for row in FLOWERS]))
    page.get_by_label("Role of id").select_option("Row id")
    button(page, "Fit the model").click()
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("or give no column the role “Row id” to number them.")
    expect(alert).to_contain_text("'`k`'")
    button(alert, "Go to the columns").click()
    expect(page.get_by_label("Role of id")).to_be_focused()
    page.get_by_label("Role of id").select_option("Ignore")
    button(page, "Fit the model").click()
    fitted(page, name)

    page.goto(f"{server.url}/#/models/{name}/playground/test-on-a-file")
    button(page, "Run").click()
    expect(alert).to_contain_text("Fill in “A file of rows”.")
    alert.get_by_role("button").click()
    expect(page.get_by_label("A file of rows")).to_be_focused()


def test_added_events_are_counted_and_can_be_undone(visit, server, http, name):
    ok(http.put(f"/v1/recommenders/{name}", json={"data": RATINGS, "refit": "manual"}))
    page = visit(server, f"new/{name}")
    drop(page, as_file("more.csv", RATINGS[:5] + [row | {"user": f"new-{row['user']}"} for row in RATINGS[:13]]))
    button(page, "Fit the model").click()
    fitted(page, name)
    page.get_by_role("listitem").filter(has_text="13 events").get_by_role("button", name="Undo").click()
    page.get_by_role("dialog").get_by_role("button").last.click()
    wait_for(lambda: ok(http.get(f"/v1/models/{name}"))["state"]["events"] == len(RATINGS))
