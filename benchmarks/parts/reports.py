"""The report after a week and after a year of an experiment, and what a saved placement adds to a list."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from statistics import median
from urllib.parse import quote

import numpy as np
import polars as pl
import psutil

from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.report import cost, figure, marked
from recserve.service.live.analytics.impressions import ImpressionCounter, placement_code, today
from recserve.service.live.analytics.list_ids import make_id
from recserve.service.live.placements.saved import read_placements
from recserve.store.events import recommenders, served
from recserve.store.events.served import BUCKETS, ORIGIN_BITS, Arm, CountKey
from recserve.store.store import Store

SIZES = (100_000,)
"""Lists a day."""
SHOP, ITEMS = "/v1/recommenders/shop", 10_000
PLACEMENTS = ("home", "product", "cart")
"""The first has the experiment."""
LISTS_A_VISIT, SHARE_ACTED, TURNS = 4, 0.03, 15
QUERIES = {"`/report`": {}, "with `days=366`": {"days": 366}, "with `goal=buy`": {"goal": "buy"}}


def _store_lists(store: Store, days: int, lists_a_day: int) -> pl.DataFrame:
    """Count each day's lists as a server's flush does, and return the purchases that quote some of them."""
    random, visits, events = np.random.default_rng(0), lists_a_day // LISTS_A_VISIT, []
    with store.database.read() as connection:
        key = recommenders.header(connection, "shop").key
        variants = list(read_placements(connection, key)["home"].variants.values())
    counter = ImpressionCounter("shop", key, 0, store.shared_state.erased)
    hashes, codes = [counter.user_hash(f"u{at}") for at in range(20 * visits)], [*map(placement_code, PLACEMENTS)]
    for day in range(today() - days + 1, today() + 1):
        counts, bought = Counter[CountKey](), []
        for at, user in enumerate(random.integers(len(hashes), size=visits).tolist()):
            person, code = hashes[user], codes[at % len(codes)]
            variant = variants[user % 2].arm if code == codes[0] else 0
            for arm in {Arm.OUTSIDE.value, variant}:
                counts[CountKey(person, code, arm, person & ORIGIN_BITS, day)] += LISTS_A_VISIT
            if at < SHARE_ACTED * lists_a_day:
                items = random.integers(ITEMS, size=10)
                bought.append((f"u{user}", f"i{items[0]}", make_id(day, code, 0, variant, person % BUCKETS, items)))
        with store.database.write(durable=False) as connection:
            served.add_lists(connection, key, counts)
            for code, name in zip(codes, PLACEMENTS, strict=True):
                served.add_shown(connection, key, day, code, name, int.from_bytes(random.bytes(ITEMS // 8)))
        table = pl.DataFrame(bought, ["user", "item", "recommendation_id"], orient="row")
        value = random.lognormal(3, 1, len(table))
        events.append(table.with_columns(event=pl.lit("buy"), timestamp=day * 86_400, value=value))
    return pl.concat(events)


def _report_seconds(bench: Bench, days: int) -> dict[str, float]:
    """Before each report a list is served and bought from, so that today's figures have changed."""
    with new_server(bench.scratch / f"models-{days}") as server:
        bench = replace(bench, server=server)
        bench.send("PUT", SHOP, refit="manual")
        bench.send("POST", f"{SHOP}/items", data=[{"item": f"i{at}"} for at in range(ITEMS)])
        bench.send("PUT", f"{SHOP}/placements/home", variants={"old": {}, "new": {"diversity": 0.3}})
        server.stop()
        with closing(Store(server.models)) as store:
            events = _store_lists(store, days, bench.rows)
        server.start()
        for part in events.iter_slices(200_000):
            part.write_parquet(file := bench.scratch / "events.parquet")
            bench.upload("POST", f"{SHOP}/events", file)

        def turn(fields: dict[str, object]) -> float:
            answer = bench.get(f"{SHOP}/recommend", user="u1", placement="home")
            event = {"user": "u1", "item": answer["items"][0]["item"], "recommendation_id": answer["recommendation_id"]}
            bench.send("POST", f"{SHOP}/events", data=[event | {"event": "buy"}])
            return best_of(1, lambda: bench.get(f"{SHOP}/report", **fields))

        seconds = {name: median(turn(fields) for _ in range(TURNS)) for name, fields in QUERIES.items()}
        placements = bench.get(f"{SHOP}/report", days=366)["placements"]
        if sum(each["acted"] for each in placements) != len(events) + TURNS * len(QUERIES):
            raise RuntimeError("The report lacks some of the purchases.")
        server.restart()
        return seconds | {"the first after a restart": best_of(1, lambda: bench.get(f"{SHOP}/report"))}


def year(bench: Bench) -> Iterator[Row]:
    after_a_week, after_a_year = (_report_seconds(bench, days) for days in (7, 365))
    for name, week in after_a_week.items():
        ratio = after_a_year[name] / week
        yield {
            "Report": f"{name}, {bench.rows:,} lists a day",
            "After a week, ms": figure(1000 * week),
            "After a year, ms": figure(1000 * after_a_year[name]),
            "Ratio (goal 3×)": marked(f"{ratio:.1f}×", ratio <= 3),
        }


def placement(bench: Bench) -> Iterator[Row]:
    pairs, shop = interactions.generate(bench.rows, items=bench.rows // 25), Model(bench, "recommender", "placed")
    pairs.select("user", "item").write_csv(file := bench.scratch / "events.csv")
    shop.call("fit", file, refit="manual")()
    shop.call("add_items", data=interactions.catalogue(pairs["item"]).select("item", "price").to_dicts())()
    saved = {"filter": {"price": {"lt": 90}}, "n": 12}
    bench.send("PUT", f"{shop.path}/placements/saved", **saved)
    bench.send("PUT", f"{shop.path}/placements/tested", **saved, variants={"a": {}, "b": {}})
    queries = {
        "sent": "placement=sent&n=12&filter=" + quote('{"price":{"lt":90}}'),
        "a saved placement": "placement=saved",
        "an experiment": "placement=tested",
    }
    users, server = pairs["user"].unique().head(1000), psutil.Process(bench.server.process.pid)

    def processor_seconds(query: str) -> float:
        """For each list, with the storing of its count."""
        before, started = sum(server.cpu_times()[:2]), time.perf_counter()
        rate = load(bench.port, [f"{shop.path}/recommend?user={user}&{query}" for user in users], seconds=2).per_second
        lists = rate * (time.perf_counter() - started)
        bench.get(f"{shop.path}/report")
        return (sum(server.cpu_times()[:2]) - before) / lists

    rounds = [{name: processor_seconds(query) for name, query in queries.items()} for _ in range(5)]
    for name in list(queries)[1:]:
        ratio = median(each[name] / each["sent"] for each in rounds)
        yield cost(
            f"Processor time of a list with {name}, over the same options sent", f"{ratio:.2f}×", "1.1×", ratio <= 1.1
        )


GROUPS = (year, placement)
