"""Every query races every kind of write, and answers as its snapshot did before any later one."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import orjson
import pytest

from recserve.data.table.json_rows import read_rows
from recserve.errors import NotFound, RecserveError
from recserve.kernels.progress import Progress
from recserve.schemas.live import recommender as asks
from recserve.schemas.live import recommender_data as kept
from recserve.service.core import Service
from recserve.service.live import lists
from recserve.service.live.events.tables import read_events
from recserve.service.live.family import FAMILY, Refit
from recserve.service.live.items.tables import read_items
from recserve.service.live.queries import lookups
from recserve.settings import Settings
from recserve.store.shared_state import SharedState
from tests.service.live.shops import GOODS, purchases

QUERIES = [
    (lists.recommend, asks.RecommenderRecommend(user="u1", explain=True, attributes=["*"])),
    (lists.recommend, asks.RecommenderRecommend(user="u2", seen="include", diversity=0.3)),
    (
        lists.recommend,
        asks.RecommenderRecommend(history=["i3", "i31"], filter={"price": {"lt": 45, "in": [1, 5, 35, 44]}}),
    ),
    (lists.recommend, asks.RecommenderRecommend(user="u13", filter={"aisle": "jam"})),
    (lists.similar, asks.RecommenderSimilar(item="i3")),
    (lists.similar, asks.RecommenderSimilar(item="i32")),
    (lists.together, asks.RecommenderTogether(items=["i1", "i33"], user="u3")),
    (lists.popular, asks.RecommenderPopular(n=50)),
    (lists.popular, asks.RecommenderPopular(days=3)),
    (lists.predict, asks.RecommenderPredict(user="u1", items=["i1", "i34"])),
    (lists.why, asks.RecommenderWhy(user="u4", item="i5")),
    (lambda snapshot, _: lists.segments(snapshot), None),
    (
        lambda snapshot, request: list(lists.recommend_batch(snapshot, request, lambda: snapshot)["results"]),
        asks.RecommenderBatch(n=2),
    ),
    (lookups.events, kept.RecommenderEventQuery()),
    (lookups.events, kept.RecommenderEventQuery(user="u2")),
    (lookups.items, kept.RecommenderItemPaging()),
    (lookups.item, kept.RecommenderItemQuery(item="i30")),
    (lookups.user, kept.RecommenderUserQuery(user="u12")),
]


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items() if key != "recommendation_id"}
    return list(map(comparable, value)) if isinstance(value, list) else value


def answer(snapshot, query):
    function, request = QUERIES[query]
    try:
        return orjson.dumps(comparable(function(snapshot, request)), option=orjson.OPT_SERIALIZE_NUMPY)
    except RecserveError as refusal:
        return refusal.detail


class Writes:
    """One method for each kind of write, with random arguments."""

    KINDS = ("event", "events", "items", "delete_item", "delete_events", "erase", "merge", "configure", "switch")

    def __init__(self, service, draw):
        self.service, self.draw, self.writer = service, draw, service.recommenders.writer("shop")

    def user(self):
        return f"u{self.draw.randrange(14)}"

    def item(self):
        return f"i{self.draw.randrange(40)}"

    def add(self, rows):
        request, settings = kept.RecommenderEvents(data=rows), self.service.recommenders.settings("shop")
        self.writer.add_events([read_events(read_rows(rows, request, self.service.settings), request, settings)])

    def post(self, rows):
        request = kept.RecommenderItems(data=rows)
        self.writer.write_items(read_items(read_rows(rows, request, self.service.settings), request, {}))

    def event(self):
        self.add([{"user": self.user(), "item": self.item(), "event": self.draw.choice(["view", "dislike"])}])

    def events(self):
        times = [1_700_000_000 + 86_400 * self.draw.randrange(9) for _ in range(60)]
        self.add([{"user": self.user(), "item": self.item(), "timestamp": at, "rating": 1 + at % 7} for at in times])

    def items(self):
        values = {"aisle": self.draw.choice(["tea", "jam"]), "price": self.draw.randrange(50)}
        self.post(
            [
                {"item": self.item(), "group": self.draw.choice("ab"), "hidden": hidden} | values
                for hidden in (True, False)
            ]
        )

    def delete_item(self):
        with suppress(NotFound):
            self.writer.delete_item(self.item())

    def delete_events(self):
        self.writer.delete_events(kept.RecommenderSelection(item=self.item()))

    def erase(self):
        self.writer.erase([self.user()])

    def merge(self):
        self.writer.merge(self.user(), self.user())

    def configure(self):
        settings = {
            "event_weights": {"view": self.draw.choice([1, 3]), "dislike": -1},
            "catalogue_only": self.draw.random() < 0.3,
            "schema": {"aisle": self.draw.choice(["content", "filter"])},
        }
        self.service.recommenders.put("shop", kept.RecommenderPut(**settings))

    def switch(self):
        state = FAMILY.read(self.service.store, "shop")
        with self.service.recommenders.switching("shop", FAMILY.fit(state, Refit(), Progress()).model) as serve:
            serve(state.version)


@pytest.fixture
def services(tmp_path):
    """Two workers on one store, with threads that take turns often."""
    memory, interval = SharedState(1).memory, sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with (
        closing(Service(Settings(models=tmp_path), SharedState(1, 0, memory))) as first,
        closing(Service(Settings(models=tmp_path), SharedState(1, 1, memory))) as second,
    ):
        first.recommenders.put("shop", kept.RecommenderPut(refit="manual"))
        yield first, second
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("seed", range(2))
def test_no_write_changes_what_an_earlier_snapshot_answers(services, seed):
    draw, done, queries = random.Random(seed), threading.Event(), range(len(QUERIES))
    local, remote = (Writes(service, draw) for service in services)
    local.post(GOODS)
    local.add(purchases(12))
    snapshots, expected = [services[0].recommenders.latest("shop")], {}

    def read(draw):
        answers = []
        while not done.is_set():
            at, query = draw.randrange(max(len(snapshots) - 3, 0), len(snapshots)), draw.choice(queries)
            answers.append((at, query, answer(snapshots[at], query)))
        return answers

    # Each kind comes from this process and from the other, before the first fit and after it.
    steps = [getattr(writes, kind) for writes in (local, remote) for kind in Writes.KINDS[:-1]]
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read, random.Random(seed + at)) for at in range(2)]
        try:
            for write in [*draw.sample(steps, len(steps)), local.switch, *draw.sample(steps, len(steps))]:
                expected |= {(len(snapshots) - 1, query): answer(snapshots[-1], query) for query in queries}
                write()
                snapshots.append(services[0].recommenders.latest("shop"))
        finally:
            done.set()
    raced = [each for reader in readers for each in reader.result() if each[:2] in expected]
    assert raced
    assert [(at, query) for at, query, given in raced if given != expected[at, query]] == []
    assert [(at, query) for (at, query), first in expected.items() if answer(snapshots[at], query) != first] == []
    assert len({expected[at, 0] for at in range(len(snapshots) - 1)}) > 10


def test_a_query_does_not_wait_for_a_write(services):
    writes, recommenders = Writes(services[0], random.Random(0)), services[0].recommenders
    writes.post(GOODS)
    writes.add(purchases(12))
    before = [answer(recommenders.latest("shop"), query) for query in range(len(QUERIES))]
    with ThreadPoolExecutor(1) as pool, recommenders.switching("shop", None), services[0].store.database.write():
        during = pool.submit(lambda: [answer(recommenders.latest("shop"), query) for query in range(len(QUERIES))])
        assert during.result(120) == before
