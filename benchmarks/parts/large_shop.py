"""A shop whose catalogue is large and keeps changing. `--rows` is the number of items."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks import memory
from benchmarks.calls import Model
from benchmarks.harness import NDCG, Bench, Race, Row, answer, best_of, new_server
from benchmarks.inputs import interactions, shops
from benchmarks.load import load
from benchmarks.parts.lfm import Shop
from benchmarks.parts.serving import FACTORS, ask, entrant, rate
from benchmarks.peers.als_peers import CONFIDENCE, Peer, fit_implicit
from benchmarks.peers.peer_server import served
from benchmarks.report import cost, figure

SIZES = (20_000, 500_000)
CHANGES_A_SECOND, NEW_ITEMS_A_SECOND, SECONDS = 100, 5, 10
_LARGE, _SENDERS = 200_000, 3
# In this time a server gives back what it has freed, and renews its estimate.
_IDLE_SECONDS = 12


def lists(bench: Bench) -> Iterator[Race | Row]:
    """On the pairs of user and item that the peer learns from."""
    return _lists(bench, shops.events(bench.rows).drop("timestamp"), f"{bench.rows:,} items")


def timed_lists(bench: Bench) -> Iterator[Race | Row]:
    """With timestamps, which bring in the signals of order, trend and age."""
    return _lists(bench, shops.events(bench.rows), f"{bench.rows:,} items, timed events")


def _lists(bench: Bench, events: pl.DataFrame, shape: str) -> Iterator[Race | Row]:
    shop, live = Shop(bench, events, judged=500, family="recommender"), _stocked(bench, "shop")
    live.call("add_events", shop.file)()
    live.call("fit")()
    options = {"factors": FACTORS, "regularization": 50, "alpha": 1 + CONFIDENCE, "iterations": 15}
    peer = fit_implicit(Peer.of(shop.train), bench.threads, **options)
    peer.model.num_threads = 1
    users, items = (ids.cast(pl.String).to_list() for ids in (peer.users, peer.items))

    def judge(answers: Iterable[dict]) -> float:
        found = ([hit["item"] for hit in each["items"][:10]] for each in answers)
        return interactions.ndcg(dict(zip(shop.relevant, found, strict=True)), shop.relevant)

    requests = [f"{live.path}/recommend?user={user}{shops.FILTER}" for user in shop.relevant]
    with served(bench.scratch, model=peer.model, matrix=peer.matrix, users=users, items=items) as port:
        peers = {"implicit behind FastAPI": entrant(port, [f"/recommend?user={user}" for user in shop.relevant], judge)}
        work = f"Live `recommend` with a filter that drops a tenth (the peer has none), with titles, {shape}"
        goal = 5 if bench.rows >= _LARGE else 2
        yield Race(work, NDCG, entrant(bench.port, requests, judge), peers, goal=goal, count=1)
    # So long a list scores every item of up to 360,000, and of more the best 30,000 of each signal.
    short, long = (judge(ask(bench.http, f"{each}&n={n}") for each in requests) for n in (10, 10_000))
    lost = 1 - short / long
    yield cost(f"NDCG@10 that retrieval loses, {shape}", f"{lost:.2%} of {long:.4f}", "1%", lost < 0.01)
    asked = shop.train["item"].sample(500, seed=0)
    for action, field in ("similar", "item"), ("together", "items"):
        yield rate(bench, f"Live `{action}`, {shape}", [f"{live.path}/{action}?{field}={id}" for id in asked])
    yield rate(bench, f"Live `popular`, {shape}", [f"{live.path}/popular"])
    yield from _while_items_change(bench, live, requests)


def _while_items_change(bench: Bench, live: Model, requests: list[str]) -> Iterator[Row]:
    idle, done = load(bench.port, requests, 1, SECONDS), threading.Event()
    with httpx.Client(base_url=bench.http.base_url, timeout=60) as http, ThreadPoolExecutor(_SENDERS + 1) as pool:
        # Changes come from several senders, so that one slow answer does not hold back the next request.
        changes = (shops.stock_changes(http, live.path, bench.rows, seed) for seed in range(_SENDERS))
        rates = [(steps, CHANGES_A_SECOND / _SENDERS) for steps in changes]
        rates.append((shops.new_items(http, live.path, bench.rows), NEW_ITEMS_A_SECOND))
        writers = []
        for steps, per_second in rates:
            writers.append(pool.submit(shops.Paced.run, steps, per_second, done.is_set))
            # So the senders take turns, and the changes arrive evenly.
            time.sleep(1 / CHANGES_A_SECOND)
        try:
            busy = load(bench.port, requests, 1, SECONDS)
        finally:
            done.set()
    sent, due = (sum(each) for each in zip(*((len(w.result().seconds), w.result().due) for w in writers), strict=True))
    pace = f"{CHANGES_A_SECOND} changes and {NEW_ITEMS_A_SECOND} new items a second"
    name = f"p99 of `recommend` at {bench.rows:,} items, under {pace}"
    measured = f"{busy.p99 / idle.p99:.1f}× idle: {figure(1000 * busy.p99)} ms against {figure(1000 * idle.p99)}"
    yield cost(name, measured, "2×", busy.p99 <= 2 * idle.p99)
    yield cost("… and the writes that got through", f"{sent:,} of {due:,}", "all", sent >= 0.99 * due)


def writes(bench: Bench) -> Iterator[Row]:
    live, done, shape = Model(bench, "recommender", "shop"), threading.Event(), f"{bench.rows:,} items"
    live.empty()
    shops.catalogue(np.arange(bench.rows)).write_csv(file := bench.scratch / "items.csv")
    with httpx.Client(base_url=bench.http.base_url, timeout=60) as http, ThreadPoolExecutor() as pool:
        event = partial(http.post, f"{live.path}/events", json={"data": [{"user": "ann", "item": 0}]})
        clicks = pool.submit(shops.Paced.run, map(answer, iter(event, None)), 20, done.is_set)
        try:
            seconds = best_of(1, live.call("add_items", file))
        finally:
            done.set()
    longest = max(clicks.result().seconds)
    yield cost(f"An upload of {shape}", f"{figure(seconds)} s", "")
    yield cost("… and an event's longest wait meanwhile", f"{figure(1000 * longest)} ms", "250 ms", longest <= 0.25)

    usual = _median_seconds(shops.stock_changes(bench.http, live.path, bench.rows))
    yield cost(f"A change of stock or price among {shape}", f"{figure(1000 * usual)} ms", "")
    added = _median_seconds(shops.new_items(bench.http, live.path, bench.rows))
    yield cost(f"A new item among {shape}", f"{figure(1000 * added)} ms", "")
    longest = max(
        best_of(1, partial(bench.send, "POST", f"{live.path}/items", data=[{"item": bench.rows // 2, name: value}]))
        for name, value in {"colour": "red", "weight": 3, "parent_sku": "7", "embedding": [0.5, 0.1]}.items()
    )
    name = f"The first value of a new attribute among {shape}"
    yield cost(name, f"{figure(1000 * longest)} ms", "250 ms", longest <= 0.25)


def attribute_names(bench: Bench) -> Iterator[Row]:
    seconds = {}
    for names in 50, 5000:
        live = _stocked(bench, f"names-{names}")
        for first in range(0, names, 500):
            rows = [{"item": at, f"spec_{at}": at} for at in range(first, min(first + 500, names))]
            bench.send("POST", f"{live.path}/items", data=rows)
        seconds[names] = _median_seconds(shops.stock_changes(bench.http, live.path, bench.rows))
    name = f"An update among 5,000 attribute names, over one among 50, {bench.rows:,} items"
    yield cost(name, f"{seconds[5000] / seconds[50]:.1f}×", "2×", seconds[5000] <= 2 * seconds[50])


def size(bench: Bench) -> Iterator[Row]:
    """The growth of a restarted server from a tenth of the items, with their content and their search index."""
    with new_server(bench.scratch / "size") as server:
        found = []
        for rows in bench.rows // 10, bench.rows:
            live = _stocked(replace(bench, server=server, rows=rows), "shop")
            answer(server.restart().http.get(f"{live.path}/search", params={"query": "0"}))
            time.sleep(_IDLE_SECONDS)
            found.append(np.array([rows, memory.resident([psutil.Process(server.process.pid)]), memory.loaded(server)]))
    items, taken, estimate = found[1] - found[0]
    yield cost(f"Memory of an item among {bench.rows:,}", f"{figure(taken / items)} bytes", "")
    yield cost("… and the estimate over that", f"{estimate / taken:.2f}", "0.8 to 1.2", 0.8 <= estimate / taken <= 1.2)


def _stocked(bench: Bench, name: str) -> Model:
    live = Model(bench, "recommender", name)
    live.empty()
    shops.catalogue(np.arange(bench.rows)).write_csv(file := bench.scratch / "items.csv")
    live.call("add_items", file)()
    return live


def _median_seconds(steps: Iterator[object], count: int = 100) -> float:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        next(steps)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


GROUPS = (lists, timed_lists, writes, attribute_names, size)
