"""Replay July 2011 of Online Retail, and print how soon exploration shows new products and what that costs.

    python -m benchmarks.launches online-retail.csv.gz

One fit sees the months before. A launch is a product that is first ordered in July, and it is posted on that morning.
Before each order of a known customer, they get a list of ten with exploration and one without.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Bench, Row, new_server
from benchmarks.inputs.interactions import ndcg
from benchmarks.report import Report, marked

MODEL = "/v1/recommenders/launches"
START, END = date(2011, 7, 1), date(2011, 8, 1)


def read_orders(path: Path) -> pl.DataFrame:
    lines = pl.read_csv(path, infer_schema=False).select(
        user="CustomerID",
        item="StockCode",
        title="Description",
        basket="InvoiceNo",
        weight=pl.col("Quantity").cast(pl.Float64),
        timestamp=pl.col("InvoiceDate").str.to_datetime(),
    )
    lines = lines.filter(pl.col("user").is_not_null(), pl.col("weight") > 0).sort("timestamp", maintain_order=True)
    return lines.with_columns(day=pl.col("timestamp").dt.date(), timestamp=pl.col("timestamp").dt.epoch("s"))


def replay(bench: Bench, lines: pl.DataFrame, share: float) -> Iterator[Row]:
    products, earlier = lines.unique("item", keep="first", maintain_order=True), pl.col("day") < START
    bench.send("PUT", MODEL, refit="manual")
    bench.send("POST", f"{MODEL}/items", data=products.filter(earlier).select("item", "title").to_dicts())
    lines.filter(earlier).drop("title", "day").write_parquet(file := bench.scratch / "events.parquet")
    bench.upload("POST", f"{MODEL}/events", file)
    bench.send("POST", f"{MODEL}/fit")

    july, launched, ordered, visitors = lines.filter(~earlier, pl.col("day") < END), dict[str, date](), {}, set()
    lists: dict[float, dict[str, list[str]]] = {0: {}, share: {}}
    on_first_day: dict[float, set[str]] = {0: set(), share: set()}
    tried_on = defaultdict(set)
    for (day,), orders in july.group_by("day", maintain_order=True):
        if new := products.filter(day=day).select("item", "title").to_dicts():
            bench.send("POST", f"{MODEL}/items", data=new)
            launched |= {row["item"]: day for row in new}
        for (basket, user), order in orders.group_by("basket", "user", maintain_order=True):
            ordered[basket] = order["item"].unique().to_list()
            visitors.add(user)
            for explore, served in lists.items():
                entries = bench.send("POST", f"{MODEL}/recommend", user=user, seen="include", explore=explore)["items"]
                served[basket] = [entry["item"] for entry in entries]
                on_first_day[explore].update(item for item in served[basket] if launched.get(item) == day)
                for entry in entries:
                    if entry.get("explored") and entry["item"] in launched:
                        tried_on[entry["item"]].add(user)
            bench.send("POST", f"{MODEL}/events", data=order.drop("title", "day").to_dicts())

    for explore, served in lists.items():
        shown = len(on_first_day[explore]) / len(launched)
        yield {
            "`explore`": f"{explore:g}",
            "Lists": f"{len(served):,}",
            f"Of {len(launched)} launches, shown on their day (goal 90%)": marked(f"{shown:.0%}", shown >= 0.9),
            "Shown in July": f"{len(launched.keys() & set().union(*served.values())) / len(launched):.0%}",
            "NDCG@10": f"{ndcg(served, ordered):.4f}",
        }
    # No customer saw these lists, so their later orders show whether the right ones were chosen.
    buyers = {item: set(users) for item, users in lines.group_by("item").agg("user").iter_rows()}
    chosen = [user in buyers[item] for item, users in tried_on.items() for user in users]
    by_chance = [len(visitors & buyers[item]) / len(visitors) for item, users in tried_on.items() for _ in users]
    yield {
        "Customers who were shown a launch in an explored place": f"{len(chosen):,}",
        "Ordered it by December": f"{np.mean(chosen):.1%}",
        "Any customer of July did": f"{np.mean(by_chance):.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.launches", description=__doc__)
    parser.add_argument("orders", type=Path, help="the data set as CSV, with its own column names")
    parser.add_argument("--explore", type=float, default=0.1, help="the share of places (default 0.1)")
    options, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory() as scratch, new_server(Path(scratch) / "models") as server:
        bench = Bench(server, Path(scratch), rows=0, threads=1)
        with report.section("Launches in July 2011"):
            for row in replay(bench, read_orders(options.orders), options.explore):
                report.add(row)


if __name__ == "__main__":
    main()
