"""Any run of writes, failed writes and restarts, in one process or several, leaves the lists of a plain model."""

import math
import operator
import random
from contextlib import suppress
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from recserve.data.table.json_rows import read_rows
from recserve.errors import Invalid, NotFound
from recserve.schemas.live import recommender as asks
from recserve.schemas.live import recommender_data as kept
from recserve.service.core import Service
from recserve.service.live import lists
from recserve.service.live.events import block_writer
from recserve.service.live.events.tables import read_events
from recserve.service.live.items.tables import read_items
from recserve.service.live.queries import lookups
from recserve.settings import Settings
from recserve.store.shared_state import SharedState
from tests.recommender.logs import all_scores
from tests.service.live import merchandising_model as model

WEIGHTS = {"view": 1, "buy": 4, "dislike": -1}
BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}

users, items = st.sampled_from(["ann", "bob", "cem"]), st.sampled_from("abcdefg")
tags, prices = st.sampled_from("xyz"), st.integers(0, 3)
events = st.fixed_dictionaries(
    {"user": users, "item": items, "event": st.sampled_from(list(WEIGHTS))},
    optional={"timestamp": st.integers(1, 2), "event_id": st.sampled_from("123")},
)
changes = st.fixed_dictionaries(
    {"item": items},
    optional={
        "price": st.none() | prices,
        "tags": st.none() | st.lists(tags, min_size=1),
        "hidden": st.booleans(),
        "style": st.sampled_from([None, None, "S", "T"]),
    },
)
on_price = prices | st.dictionaries(st.sampled_from([*BOUNDS, "not"]), prices, min_size=1, max_size=2)
on_tags = tags | st.fixed_dictionaries({"in": st.lists(tags)}, optional={"not": tags})
simple = st.fixed_dictionaries({}, optional={"price": on_price, "tags": on_tags})
filters = simple | st.fixed_dictionaries({"$any": st.lists(simple, min_size=1, max_size=2)})
options = st.fixed_dictionaries(
    {"user": users, "seen": st.sampled_from(["exclude", "include", "only"])},
    optional={
        "filter": filters,
        "exclude": st.lists(items, max_size=2),
        "only": st.lists(items, min_size=3),
        "boost": st.lists(st.fixed_dictionaries({"filter": simple, "factor": st.sampled_from([0.1, 9])}), max_size=2),
    },
)
dates = st.sampled_from(
    [{}, {}, {"from": model.PAST, "until": model.FUTURE}, {"from": model.FUTURE}, {"until": model.PAST}]
)


def dated(**fields):
    return st.lists(st.builds(operator.or_, st.fixed_dictionaries(fields), dates), min_size=1, max_size=3)


merchandising = st.fixed_dictionaries(
    {},
    optional={
        "max_per": st.dictionaries(st.sampled_from(["price", "tags"]), st.integers(1, 2), min_size=1),
        "pin": dated(item=items, position=st.integers(1, 6)),
        "promote": dated(filter=simple, slots=st.integers(1, 3)),
    },
)
reorderings = st.fixed_dictionaries({}, optional=dict.fromkeys(["diversity", "explore", "rotate"], st.just(0.6)))


def meets(values, condition):
    condition = condition if isinstance(condition, dict) else {"in": [condition]}
    tests = [(BOUNDS.get(name, lambda a, b: a in b), bound) for name, bound in condition.items() if name != "not"]
    wanted = not tests or any(all(test(value, bound) for test, bound in tests) for value in values)
    return wanted and not ("not" in condition and meets(values, condition["not"]))


def passes(item, conditions):
    values = {"tags": item.get("tags", []), "price": [item["price"]] if "price" in item else []}
    return all(
        any(passes(item, each) for each in condition) if name == "$any" else meets(values[name], condition)
        for name, condition in conditions.items()
    )


def names_in(conditions):
    return {name for each in [conditions, *conditions.get("$any", [])] for name in each} - {"$any"}


class Machine(RuleBasedStateMachine):
    def __init__(self, store, processes):
        super().__init__()
        self.folder, self.events, self.listed, self.deleted = TemporaryDirectory(), [], {}, set()
        self.attributes = set()
        self.store, self.memory = store, SharedState(processes - 1).memory
        self.services = [self.open(worker_id, processes) for worker_id in range(processes)]
        self.service, self.turns = self.services[0], random.Random(0)
        put = kept.RecommenderPut(event_weights=WEIGHTS, seen_events=["buy"], schema={"style": "group"})
        self.service.recommenders.put("shop", put, None)

    def open(self, worker_id, processes):
        return Service(
            Settings(models=self.folder.name, **self.store), SharedState(processes - 1, worker_id, self.memory)
        )

    def teardown(self):
        for service in self.services:
            service.close()
        self.folder.cleanup()

    @property
    def shop(self):
        return self.service.recommenders.get("shop")

    @property
    def writer(self):
        return self.service.recommenders.writer("shop")

    def upload(self, rows):
        # Events that share an id here may have other fields, which would look like a corrected role.
        request = kept.RecommenderEvents(data=rows, keep_earlier=True)
        return read_events(read_rows(rows, request, self.service.settings), request, self.shop.snapshot.settings)

    def keep_if_new(self, row):
        same = ["event_id"] if "event_id" in row else ["user", "item", "event", "timestamp"]
        if same[-1] not in row or not any(all(old.get(k) == row[k] for k in same) for old in self.events):
            self.events.append(row)

    @rule(group=st.lists(st.lists(events, min_size=1, max_size=5), min_size=1, max_size=3), fails=st.booleans())
    def add_events(self, group, fails):
        if fails:
            with patch("recserve.store.events.logs.append", side_effect=OSError), suppress(OSError):
                self.writer.add_events([self.upload(rows) for rows in group[::-1]])
        with patch.object(block_writer, "_COMPACT_AFTER", 2):
            receipts = self.writer.add_events([self.upload(rows) for rows in group])
        for rows, receipt in zip(group, receipts, strict=True):
            before = len(self.events)
            for row in rows:
                self.keep_if_new(row | {"import_id": receipt.import_id})
            assert receipt.accepted == len(self.events) - before

    @rule(rows=st.lists(changes, min_size=1, unique_by=lambda row: row["item"]))
    def write_items(self, rows):
        request = kept.RecommenderItems(data=rows)
        self.writer.write_items(read_items(read_rows(rows, request, self.service.settings), request, {}))
        for row in rows:
            self.attributes.update(row)
            merged = self.listed.get(row["item"], {}) | row
            self.listed[row["item"]] = {name: value for name, value in merged.items() if value is not None}
            self.deleted.discard(row["item"])

    @rule(item=items)
    def delete_item(self, item):
        with suppress(NotFound):
            self.writer.delete_item(item)
            self.deleted.add(item)
        self.listed.pop(item, None)

    @rule(at=st.integers(0, 50), by=st.sampled_from(["user", "item", "import_id"]))
    def delete_events(self, at, by):
        value = self.events[at % len(self.events)][by] if self.events else "none"
        self.writer.delete_events(kept.RecommenderSelection(**{by: value}))
        self.events = [event for event in self.events if event[by] != value]

    @rule(visitor=users, account=users)
    def merge(self, visitor, account):
        self.writer.merge(visitor, account)
        # The visitor's events count as sent last, and those that stay keep their places.
        events = self.events
        moved = [event for event in events if event["user"] == visitor != account]
        self.events = [event for event in events if not event["user"] == visitor != account]
        for event in moved:
            event["user"] = account
            self.keep_if_new(event)
        self.events = [event for event in events if any(event is each for each in self.events)]

    @rule(user=users)
    def erase(self, user):
        self.writer.erase([user])
        self.events = [event for event in self.events if event["user"] != user]

    @rule()
    def evict(self):
        self.service.registry.drop("shop")

    @rule()
    def restart(self):
        self.service.close()
        worker_id = self.services.index(self.service)
        self.service = self.services[worker_id] = self.open(worker_id, len(self.services))

    @invariant()
    def any_process_may_take_the_next_step(self):
        self.service = self.turns.choice(self.services)

    @invariant()
    def the_log_is_the_plain_one(self):
        stored = lookups.events(self.shop.snapshot, kept.RecommenderEventQuery())["events"]
        keys = ("user", "item", "event", "event_id", "import_id")
        assert [[row[k] for k in keys] for row in stored] == [[row.get(k) for k in keys] for row in self.events]

    def item(self, id):
        return self.listed.get(id, {"item": id})

    def verdicts(self, user, id):
        own = [event for event in self.events if event["user"] == user and event["item"] == id]
        return [e["event"] for e in sorted(own, key=lambda e: e.get("timestamp", 9)) if e["event"] != "view"]

    def allowed(self, id, asked):
        item, own = self.item(id), self.verdicts(asked["user"], id)
        variants = [other for other in "abcdefg" if model.group(self.item(other)) == model.group(item)]
        of_variants = [self.verdicts(asked["user"], other) for other in variants]
        is_disliked = any(each[-1:] == ["dislike"] for each in ([own] if "buy" in own else of_variants))
        return (
            not (id in self.deleted or item.get("hidden") or is_disliked)
            and not (asked["seen"] == "exclude" and any("buy" in each for each in of_variants))
            and (asked["seen"] != "only" or "buy" in own)
            and id not in asked.get("exclude", [])
            and id in asked.get("only", [id])
            and passes(item, asked.get("filter", {}))
        )

    @rule(many=st.lists(st.tuples(options, merchandising, reorderings), min_size=3, max_size=3), n=st.integers(1, 3))
    def recommend(self, many, n):
        for plain, rules, reordering in many:
            loose = {"user": plain["user"], "seen": "include"}
            for asked in plain, plain | rules | reordering, loose | rules, loose | rules | reordering:
                used = [asked, *asked.get("boost", []), *asked.get("promote", [])]
                names = set(asked.get("max_per", ())).union(*(names_in(each.get("filter", {})) for each in used))
                if names - self.attributes:
                    with pytest.raises(Invalid, match="no item has"):
                        lists.recommend(self.shop.snapshot, asks.RecommenderRecommend(**asked))
                else:
                    # A preview is no showing, so `why` finds exploration as the list did.
                    self.check(asked | {"n": n, "preview": True})

    def check(self, asked):
        snapshot, known = self.shop.snapshot, self.listed.keys() | {event["item"] for event in self.events}
        plain = all_scores(snapshot.engine.recommend(snapshot.events_of(asked["user"]), asked["seen"]))
        scores = {
            id: plain[snapshot.catalogue.get(id)]
            + sum(math.log(b["factor"]) for b in asked.get("boost", []) if passes(self.item(id), b["filter"]))
            for id in known
            if self.allowed(id, asked)
        }
        ranked = sorted(scores, key=lambda id: (-round(float(scores[id]), 5), snapshot.catalogue.get(id)))
        ranking, pages = list(map(self.item, ranked)), [{"next": "", "items": []}]
        while (cursor := pages[-1]["next"]) is not None:
            pages.append(lists.recommend(snapshot, asks.RecommenderRecommend(**asked, cursor=cursor, explain=True)))
        entries = [entry for page in pages for entry in page["items"]]
        ids = [entry["item"] for entry in entries]
        assert len(set(ids)) == len(ids)
        assert all(len(page["items"]) == asked["n"] for page in pages[1:-1])
        assert pages[-1]["items"] or not ids
        model.check_any_order(list(map(self.item, ids)), ranking, asked)
        for entry in entries:
            assert sum(each["contribution"] for each in entry["because"]) == pytest.approx(entry["score"], abs=1e-4)
            assert len({each.get("item", each["signal"]) for each in entry["because"]}) == len(entry["because"])

        accounts = {id: lists.why(snapshot, asks.RecommenderWhy(**asked, item=id)) for id in known}
        assert {id: account["rank"] for id, account in accounts.items() if "rank" in account} == {
            id: rank for rank, id in enumerate(ids, 1)
        }
        assert {id for id in known if accounts[id].get("excluded", "group") in ("group", "max_per")} == scores.keys()
        for entry in entries:
            for flag, name in ("pinned", "pin"), ("promoted", "promote"), ("explored", "explore"):
                assert flag not in entry or accounts[entry["item"]]["moved_by"] == name
        if asked.keys().isdisjoint(["diversity", "explore", "rotate"]):
            found = [{entry["item"] for entry in page["items"]} for page in pages if page["items"]]
            assert found == list(model.pages(ranking, asked, asked["n"], passes))
            assert [entry["score"] for entry in entries] == pytest.approx([scores[id] for id in ids], abs=1e-4)
            unmoved = [entry["item"] for entry in entries if entry.keys().isdisjoint(["pinned", "promoted"])]
            assert unmoved == [id for id in ranked if id in unmoved]


@pytest.mark.parametrize("processes", [1, 3])
def test_rules(place, processes):
    budget = settings(max_examples=15, stateful_step_count=40, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(lambda: Machine(place(), processes), settings=budget)
