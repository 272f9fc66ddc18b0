"""The report of several processes: two workers on SQLite, and two replicas on PostgreSQL."""

from contextlib import ExitStack, closing
from itertools import count

import pytest
from sqlalchemy import select

from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.settings import Settings
from recserve.store.events.edits import ERASED_BITS
from recserve.store.sql.tables import edits, served_lists
from recserve.store.store import Store
from tests.fake_s3 import FakeS3
from tests.preloads import Clock
from tests.scale.test_workers import one_for_each
from tests.servers import Server, wait_for
from tests.service.live.shops import Shop, purchases, quoting
from tests.setups import remote_store


@pytest.fixture(scope="module", params=["workers", "replicas"])
def processes(request, tmp_path_factory):
    """A client of each, their clock, and the settings of their store."""
    folder = tmp_path_factory.mktemp("report")
    clock = Clock(folder, "2031-03-01 12:00:00")
    with ExitStack() as stack:
        if request.param == "workers":
            server = stack.enter_context(Server(folder / "a", environment=clock.environment, workers=2))
            yield lambda: one_for_each(server), clock, {"models": server.models}
        else:
            # A real S3 would refuse requests that are signed with another date.
            environment = clock.environment | stack.enter_context(FakeS3()).environment
            store = remote_store(request.getfixturevalue("postgres"))
            servers = [stack.enter_context(Server(folder / each, environment=environment, **store)) for each in "ab"]
            yield lambda: [each.http for each in servers], clock, store


def shops(clients, name):
    both = [Shop(client, name) for client in clients()]
    revision = both[0].put(refit="manual", holdout=1).add(*purchases())["revision"]
    both[1].get("users", user="u1", revision=revision)
    return both


def counts(shop, days=30):
    arms = (placement["holdout"] for placement in shop.get("report", days=days)["placements"])
    return [arm[key] for arm in arms for key in ("users", "lists", "acted")]


def test_lists_belong_to_the_utc_day_on_which_they_were_served(processes, name):
    clients, clock, _ = processes
    first, second = shops(clients, name)
    clock.set("2031-03-01 23:58:00")
    late = [shop.post("recommend", user=user) for shop, user in ((first, "u1"), (second, "u2"), (second, "u2"))]
    clock.set("2031-03-02 00:00:01")
    early = [shop.post("recommend", user=user) for shop, user in ((first, "u3"), (second, "u2"))]
    for user, answer in (("u1", late[0]), ("u2", late[1]), ("u3", early[0])):
        second.add({"user": user, "item": answer["items"][0]["item"], "recommendation_id": answer["recommendation_id"]})
    for shop in (first, second):
        wait_for(lambda shop=shop: counts(shop, days=2) == [3, 5, 3])
        assert counts(shop, days=1) == [2, 2, 1]
    clock.set("2031-03-03 00:00:01")
    assert (counts(first, days=1), counts(second, days=2)) == ([], [2, 2, 1])


def test_an_erasure_keeps_the_counts_of_a_user_with_a_like_hash(processes, name):
    clients, _, settings = processes
    first, second = shops(clients, name)
    person = ImpressionCounter(name, 0, 0, None).user_hash
    alike = next(user for user in map(str, count()) if not (person(user) ^ person("ann")) & ERASED_BITS)
    # Counts are stored every few seconds, so most of these rounds find them still in the other's memory.
    for rounds in range(1, 4):
        second.post("recommend/batch", users=["ann", "visitor", alike])
        first.post("users/merge", **{"from": "visitor", "into": "ann"})
        first.delete("users", user="ann")
        assert counts(second) == [1, rounds, 0]
    with closing(Store.of(Settings(**settings)).database) as database, database.read() as connection:
        columns = served_lists.c.person, edits.c.person, edits.c.merged_into
        stored = {value for column in columns for value in connection.scalars(select(column))}
    assert stored & set(map(person, ["ann", "visitor", alike])) == {person(alike)}


def test_an_experiment_is_the_same_on_every_process_and_runs_from_its_start(processes, name):
    clients, clock, _ = processes
    clock.set("2031-04-01 12:00:00")
    first, second = shops(clients, name)
    first.put(holdout=0).post("fit", force=True)
    revision = second.save("home", n=2, variants={"live": {}, "pinned": {"version": 1}})["revision"]
    users, lists = [f"u{at}" for at in range(40)], []
    newest = first.post("fit", force=True)["version"]
    wait_for(lambda: second.post("popular", preview=True)["version"] == newest)
    for shop, day in ((first, "2031-04-01"), (second, "2031-06-20")):
        clock.set(f"{day} 12:00:00")
        lists.append([shop.post("recommend", user=user, placement="home", revision=revision) for user in users])
    assert [(each["variant"], each["items"]) for each in lists[0]] == [
        (each["variant"], each["items"]) for each in lists[1]
    ]
    assert {(each["variant"], each["version"]) for each in lists[1]} == {("live", newest), ("pinned", 1)}
    second.add(quoting(lists[0][0], "u0", value=5), quoting(lists[1][1], "u1", value=7))

    def sums(shop, **fields):
        (home,) = shop.get("report", **fields)["placements"]
        return [home["lists"], *(sum(row[key] for row in home["variants"]) for key in ("users", "lists", "value"))]

    for shop in (first, second):
        wait_for(lambda shop=shop: sums(shop) == [40, 40, 80, 12])
        assert sums(shop, days=7) == [40, 40, 40, 7]
    (home,) = first.get("report", days=100, by="day")["placements"]
    assert [(day["day"], day["value"]) for day in home["by_day"]] == [("2031-04-01", 5), ("2031-06-20", 7)]
    assert first.http.delete(f"{first.path}/placements/home").status_code == 204
    wait_for(lambda: len(second.items(placement="home")) == 10)
