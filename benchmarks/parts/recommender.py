"""The live recommender: its fit beside implicit's, and each of its queries."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from benchmarks import unraced
from benchmarks.calls import Model
from benchmarks.harness import COMPLETE, NDCG, Bench, Entrant, Race
from benchmarks.inputs import interactions
from benchmarks.parts.lfm import Shop
from benchmarks.peers import als_peers

SIZES = (10**4, 10**6)
HEAVY_EVENTS = 20_000


def shop(bench: Bench) -> Iterator[Race]:
    shop = Shop(bench, interactions.generate(max(bench.rows // 4, 10**4)).drop("rating"), 1000, "recommender")
    model, (user, item) = shop.model, map(str, shop.train.select("user", "item").row(0))
    yield Race(
        f"Live recommender: import and fit of {len(shop.train):,} events, all chosen",
        NDCG,
        shop.our_fit(model.call("fit", shop.file, refit="manual"), before=partial(bench.forget, model.name)),
        als_peers.implicit_search(shop.file, shop.relevant, bench.threads),
    )
    yield Race(f"Live `recommend/batch`, {len(shop.relevant):,} users", NDCG, Entrant(shop.batch, shop.score))
    for action, fields in ("recommend", {"user": user}), ("similar", {"item": item}), ("together", {"items": [item]}):
        yield unraced.listing(f"Live `{action}`, one call", model.call(action, **fields), "items")
    yield unraced.listing("Live `popular`, one call", model.call("popular"), "items")
    best = model.call("recommend", user=user)()["items"][0]["item"]
    yield unraced.listing("Live `why`, one call", model.call("why", user=user, item=best), "because", 1)
    yield unraced.listing("Live `segments`", model.call("segments"), "segments", 1)
    yield unraced.listing("Live `report`", model.call("report"), "placements", 1)

    heavy = shop.train.tail(HEAVY_EVENTS).with_columns(user=pl.lit("heavy"))
    bench.send("POST", f"{model.path}/events", data=heavy.to_dicts())
    recommend = model.call("recommend", user="heavy", seen="include")
    yield unraced.listing(f"Live `recommend` for a user with {len(heavy):,} events", recommend, "items")


def rated(bench: Bench) -> Iterator[Race]:
    events, model = interactions.generate(max(bench.rows // 20, 5000)), Model(bench, "recommender", "rated")
    events.write_csv(file := bench.scratch / "events.csv")
    model.call("fit", file, refit="manual")()
    items, users = events["item"].unique().cast(pl.String).head(100).to_list(), events["user"].n_unique()
    predict = model.call("predict", user=str(events["user"][0]), items=items)
    yield unraced.listing(f"Live `predict`, {len(items)} items", predict, "ratings", len(items))
    yield unraced.export(f"live recommendations for {users:,} users", model.call("recommend_all"), 10 * users)


def items(bench: Bench) -> Iterator[Race]:
    model, file = Model(bench, "recommender", "items"), bench.scratch / "items.csv"
    table = interactions.catalogue(pl.int_range(bench.rows // 10, eager=True))
    table.write_csv(file)
    ours = Entrant(model.call("add_items", file), lambda answer: answer["accepted"] / len(table), before=model.empty)
    yield Race(f"{len(table):,} durable items, one file", COMPLETE, ours, count=len(table))


GROUPS = (shop, rated, items)
