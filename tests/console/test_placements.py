"""Placements, their preview, and their experiments in the report."""

import random

import pytest
from playwright.sync_api import expect

from tests.console.pages import AWKWARD, button, downloaded, link, open_tab
from tests.preloads import Clock
from tests.servers import Server
from tests.service.live.shops import Shop, purchases, quoting

GOODS = [
    {"item": f"i{at}", "title": f"Good {chr(97 + at % 26) * 3} {at}", "aisle": "ABCDE"[at % 5], "price": 1 + at}
    for at in range(30)
]
TITLES = {row["item"]: row["title"] for row in GOODS}
PHONE = {"width": 375, "height": 700}
NAME = AWKWARD.replace("$(echo x) ", "")  # A name has at most 64 characters.


def stocked(http, name):
    shop = Shop(http, name).put(refit="manual", schema={"title": "title"})
    shop.post("items", data=GOODS)
    shop.add(*purchases())
    return shop


@pytest.fixture
def shop(http, name):
    return stocked(http, name)


def saved(shop, name="home"):
    (found,) = (each for each in shop.get("placements")["placements"] if each["placement"] == name)
    return {field: found[field] for field in found.keys() - {"placement", "revision", "started"}}


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def added(page, noun, number=1):
    button(page, f"Add a {noun}").click()
    return group(page, f"{noun.capitalize()} {number}")


def expect_preview(page, shop, route="recommend", **fields):
    titles = [TITLES[item] for item in shop.items(route, preview=True, **fields)]
    assert titles
    expect(page.locator(".preview .title")).to_have_text(titles)


def save(page, confirm=None):
    button(page, "Save").click()
    if confirm:
        button(page.get_by_role("dialog"), confirm).click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()


def test_a_placement_is_made_by_controls_previewed_and_deleted(visit, server, shop):
    page = visit(server, f"models/{shop.name}/placements", viewport=PHONE)
    page.get_by_label("Name").fill(NAME)
    page.keyboard.press("Enter")
    page.get_by_label("User", exact=True).fill("u1")
    expect_preview(page, shop, user="u1")

    page.get_by_label("Items in the list").fill("99999999")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("“Items in the list” is 99,999,999")
    page.get_by_label("Items in the list").fill("5")
    page.get_by_label("price to").fill("28")
    pin = added(page, "pin")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Pin 1 needs an item")
    pin.get_by_label("Item", exact=True).fill("ddd 3")
    page.keyboard.press("Enter")
    expect(button(pin, "Remove Good ddd 3")).to_be_visible()
    pin.get_by_label("First day").fill("2999-01-01")
    expect(page.get_by_text("Pinned, but not in this list: Good ddd 3.")).to_be_visible()
    pin.get_by_label("First day").fill("")
    pin.get_by_label("Position").fill("6")
    expect(page.get_by_text("The pin at position 6 is not shown, since the list has 5 items.")).to_be_visible()
    pin.get_by_label("Position").fill("1")
    # Any earlier, these could bring in the pinned item by chance.
    page.get_by_label("Exploration").select_option("One place in ten")
    page.get_by_label("Rotation").select_option("About half change")
    campaign = added(page, "campaign")
    campaign.get_by_label("aisle").select_option("B")
    campaign.get_by_label("First day").fill("2020-01-01")
    campaign.get_by_label("Last day").fill("2020-01-31")
    expect(campaign).to_contain_text("It has ended")
    campaign.get_by_label("Last day").fill("2999-01-31")
    added(page, "boost").get_by_label("aisle").select_option("C")
    added(page, "cap")
    options = {
        "n": 5,
        "filter": {"price": {"lte": 28}},
        "explore": 0.1,
        "rotate": 0.5,
        "pin": [{"item": "i3", "position": 1}],
        "promote": [{"filter": {"aisle": "B"}, "slots": 2, "from": "2020-01-01", "until": "2999-01-31"}],
        "boost": [{"filter": {"aisle": "C"}, "factor": 2}],
        "max_per": {"aisle": 2},
    }
    expect_preview(page, shop, user="u1", **options)
    assert (shop.get("placements")["placements"], page.evaluate("document.documentElement.scrollWidth")) == ([], 375)
    save(page)
    assert saved(shop, NAME) == options
    page.get_by_label("List", exact=True).select_option("Popular items")
    expect_preview(page, shop, "popular", user="u1", placement=NAME)
    assert shop.get("report")["placements"] == []

    link(page, "All placements").click()
    expect(page.get_by_role("article")).to_contain_text("5 items · filtered · 1 pin · 1 campaign · 1 boost · 1 cap")
    link(page, NAME).click()
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("heading", name="New placement")).to_be_visible()
    assert shop.get("placements")["placements"] == []


def test_saving_keeps_what_the_screen_does_not_show_and_warns_of_a_restart(visit, server, shop):
    shop.save(
        "home",
        filter={"$any": [{"aisle": "A"}, {"price": {"gt": 3}}]},
        only=list(TITLES),
        attributes=["price"],
        days=7,
        rotate=0.37,
        pin=[{"item": "i3", "position": 2, "until": "2999-01-01T12:30:00+02:00"}],
        # A browser's objects put "2" first, which would make it the control.
        variants={"old": {"share": 1 / 3}, "2": {"pin": [], "explain": True}},
    )
    before, started = saved(shop), shop.get("placements/home")["started"]
    page = visit(server, f"models/{shop.name}/placements/home")
    expect(page.get_by_label("Variant", exact=True).locator(":checked")).to_have_text("The user's own")
    page.get_by_label("Items in the list").first.fill("4")
    group(page, "Pin 1").get_by_label("Position").fill("3")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("counts from zero")
    button(page, "Cancel").click()
    assert (saved(shop), shop.get("placements/home")["started"]) == (before, started)
    save(page, "Save and restart")
    assert saved(shop) == before | {"n": 4, "pin": [before["pin"][0] | {"position": 3}]}
    assert list(saved(shop)["variants"]) == ["old", "2"]

    shop.save("home", n=9)
    page.get_by_label("Items in the list").first.fill("6")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("saved elsewhere")


def test_an_experiment_between_versions_is_set_up_previewed_and_ended(visit, server, shop):
    older, newer = (shop.post("fit", force=True)["version"] for _ in range(2))
    shop.save("home", filter={"price": {"gte": 3}})
    page = visit(server, f"models/{shop.name}/placements/home")
    page.get_by_label("User", exact=True).fill("u1")
    first, second = added(page, "variant"), group(page, "Variant 2")
    second.get_by_label("Model").select_option(index=2)
    second.get_by_text("Its own options").click()
    second.get_by_label("price to").fill("20")
    page.get_by_label("Variant", exact=True).select_option("B")
    expect_preview(page, shop, user="u1", filter={"price": {"gte": 3, "lte": 20}})
    first.get_by_label("Share").fill("70")
    second.get_by_label("Share").fill("20")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_have_text("The shares add up to 90%, and must add up to 100%.")
    second.get_by_label("Share").fill("")
    save(page)
    assert saved(shop)["variants"] == {"A": {"share": 0.7}, "B": {"version": older, "filter": {"price": {"lte": 20}}}}
    expect(page.get_by_text("As saved, in the variant “B”.")).to_be_visible()
    promised = shop.items(user="u1", placement="home", variant="B")

    link(page, "See its result").click()
    expect(page.get_by_text("It is too early to tell")).to_be_visible()
    page.get_by_label("End the experiment with").select_option("B")
    button(page, "Keep this variant").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Version {older} goes live")
    assert shop.post("popular", preview=True)["version"] == newer
    button(page, "End the experiment").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    answer = shop.post("recommend", user="u1", placement="home")
    assert (answer["version"], [entry["item"] for entry in answer["items"]]) == (older, promised)
    assert "ended too early" in shop.get("report")["placements"][0]["earlier"][0]["verdict"]["text"]


def test_the_result_is_shown_by_day_and_goal_and_the_winner_is_kept(visit, tmp_path):
    clock, draw = Clock(tmp_path, "2031-03-01 12:00:00"), random.Random(0)
    with Server(tmp_path / "models", environment=clock.environment) as server:
        shop = stocked(server.http, "shop")
        shop.save("home", n=2, variants={"plain": {}, NAME: {"diversity": 0.5}})
        so_far = []
        for day in (1, 2, 4):
            clock.set(f"2031-03-0{day} 12:00:00")
            lists = shop.post("recommend/batch", users=[f"v{day}-{at}" for at in range(500)], placement="home")
            bought = [
                each for each in lists["results"] if draw.random() < (0.15 if each["variant"] == "plain" else 0.4)
            ]
            shop.add(*(quoting(each, each["user"], event="buy", value=20) for each in bought))
            shop.add(*(quoting(each, each["user"], event="view") for each in lists["results"]))
            (result,) = shop.get("report", goal="buy")["placements"]
            so_far.append(result["variants"][1])
        # A shorter period still counts the lift from the experiment's start.
        (latest,) = shop.get("report", goal="buy", by="day", days=1)["placements"][0]["by_day"]
        assert latest["variants"][1]["low"] == pytest.approx(so_far[-1]["low"])

        page = visit(server, "models/shop", viewport=PHONE, locale="en-US")
        open_tab(page, "Report")
        link(page, "Experiment in home").click()
        expect(group(page, "Variants").get_by_role("cell", name="100.0%")).to_have_count(2)
        page.get_by_label("Goal").select_option("buy")
        expect(page.get_by_text(result["verdict"]["text"])).to_be_visible()
        expect(group(page, "Variants, revenue")).to_contain_text(f"{so_far[-1]['value']:,.2f}")
        lifts = [f"{each['lift']:+.1%} ({each['low']:+.1%} to {each['high']:+.1%})" for each in so_far]
        chart = page.get_by_role("img", name="against “plain”")
        assert chart.locator("title").all_text_contents() == list(map("Mar {}: {}".format, (1, 2, 4), lifts))
        page.get_by_text("The days as a table").click()
        expect(group(page, "Days").get_by_role("row", name=NAME)).to_contain_text(lifts[::-1])
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert {line["day"] for line in downloaded(page)} == {"2031-03-01", "2031-03-02", "2031-03-04"}

        button(page, "Keep this variant").click()
        button(page, "End the experiment").click()
        expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
        assert saved(shop) == {"n": 2, "diversity": 0.5}
        open_tab(page, "Report")
        expect(page.get_by_role("article")).to_contain_text("1 earlier experiment")
        link(page, "Experiment in home").click()
        expect(page.get_by_role("heading", name="Earlier experiments")).to_be_visible()
