"""Interactions for the benchmarks: generated ones, the real sets, and how they are divided.

Every table has the columns `user` and `item`, and may have `rating`, `weight` and `timestamp`.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.evaluation import ranking

_TASTES = 50
_IDS = {"user": pl.String, "item": pl.String}
_RATING_COLUMNS = ["user", "item", "rating", "timestamp"]


def generate(rows: int, seed: int = 0, users: int | None = None, items: int | None = None) -> pl.DataFrame:
    """About `rows` distinct pairs with integer ids, a rating and a time, in time order.

    A few users and items hold most of them, as in a shop's log. Each user draws mostly from two of fifty groups of
    items, and rates by hidden factors, so that there is something to learn.
    """
    random = np.random.default_rng(seed)
    users, items = users or max(rows // 50, 20), items or max(int(10 * rows**0.5), 2 * _TASTES)
    draws = int(1.3 * rows)
    activity = random.lognormal(0, 1, users)
    user = random.permutation(np.repeat(np.arange(users), random.multinomial(draws, activity / activity.sum())))
    # Item i has the popularity rank i, and belongs to the group i % _TASTES. Frequencies fall as 1 / (rank + 100).
    rank = (100 * (1 + items / 100) ** random.random(draws) - 100).astype(np.int64)
    taste = random.integers(0, _TASTES, (users, 2))[user, random.integers(0, 2, draws)]
    item = np.minimum(np.where(random.random(draws) < 0.6, rank - rank % _TASTES + taste, rank), items - 1)
    pairs = pl.DataFrame({"user": user, "item": item}).unique(maintain_order=True).head(rows)
    user, item = pairs["user"].to_numpy(), pairs["item"].to_numpy()
    liking = 3.6 + random.normal(0, 0.4, users)[user] + random.normal(0, 0.4, items)[item]
    for _ in range(4):
        liking += random.normal(0, 0.55, users)[user] * random.normal(0, 0.55, items)[item]
    return pairs.with_columns(
        item=pl.Series(random.permutation(items)[item]),
        rating=pl.Series(np.rint(liking + random.normal(0, 0.6, len(user))).clip(1, 5).astype(np.int64)),
        timestamp=1_600_000_000 + pl.int_range(pl.len(), dtype=pl.Int64) * (30_000_000 // len(user) + 1),
    )


def catalogue(items: pl.Series) -> pl.DataFrame:
    """A title, a brand and a price from 0 to 99 for each of these integer ids."""
    item = pl.col("item")
    title, brand = pl.format("Thing {} of the kind {}", item, item % 997), pl.format("brand-{}", item % 200)
    return items.unique().sort().to_frame("item").with_columns(title=title, brand=brand, price=item % 100)


def _delimited(path: Path, separator: str, names: list[str], header: bool) -> pl.DataFrame:
    text = io.BytesIO(path.read_bytes().replace(separator.encode(), b"\t"))
    table = pl.read_csv(text, separator="\t", has_header=header, infer_schema=False)
    return table.rename(dict(zip(table.columns, names, strict=True))).cast(dict.fromkeys(names[2:], pl.Float64))


def _sequences(path: Path) -> pl.DataFrame:
    """A line for each user, with items in time order. Positions stand in for times, a day apart."""
    lines = (line.split() for line in path.read_text().splitlines())
    rows = [(user, item, 1.4e9 + 86_400 * at) for user, *items in lines for at, item in enumerate(items)]
    return pl.DataFrame(rows, schema=["user", "item", "timestamp"], orient="row")


def _purchases(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path).select(
        user=pl.col("household_id").cast(pl.String),
        item=pl.col("product_id").cast(pl.String),
        weight=pl.col("quantity").cast(pl.Float64),
        timestamp=pl.col("transaction_timestamp").dt.epoch("s").cast(pl.Float64),
    )


def _order_lines(path: Path) -> pl.DataFrame:
    """Those with a customer, and without the returns."""
    lines = pl.read_csv(path, infer_schema=False).filter(pl.col("Quantity").cast(int) > 0).drop_nulls("CustomerID")
    seconds = pl.col("InvoiceDate").str.to_datetime().dt.epoch("s").cast(pl.Float64)
    table = lines.select(user="CustomerID", item="StockCode", basket="InvoiceNo", timestamp=seconds)
    return table.unique(maintain_order=True)


SETS: dict[str, tuple[str, Callable[[Path], pl.DataFrame]]] = {
    "ml-100k": ("ml-100k/u.data", lambda path: _delimited(path, "\t", _RATING_COLUMNS, False)),
    "ml-latest-small": ("ml-latest-small/ratings.csv", lambda path: _delimited(path, ",", _RATING_COLUMNS, True)),
    "movietweetings": ("movietweetings-100k/ratings.dat", lambda path: _delimited(path, "::", _RATING_COLUMNS, False)),
    "lastfm": (
        "hetrec2011-lastfm-2k/user_artists.dat",
        lambda path: _delimited(path, "\t", ["user", "item", "weight"], True),
    ),
    "beauty": ("amazon-beauty/Beauty.txt", _sequences),
    "complete-journey": ("complete-journey/transactions.parquet", _purchases),
    "online-retail": ("online-retail/online-retail.csv.gz", _order_lines),
    "ml-1m-liked": ("ml-1m-liked/ratings.parquet", lambda path: pl.read_parquet(path).cast(_IDS)),
}


def real_sets(folder: Path | None, *names: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """Those of the named sets that are in the folder, with ids as text."""
    for name in names:
        file, read = SETS[name]
        if folder and (folder / file).exists():
            yield name, read(folder / file)


def split_pairs(table: pl.DataFrame, seed: int = 0, share: float = 0.2) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Training rows, and a random share of the pairs held out. Of a repeated pair the last row is kept."""
    table = table.unique(["user", "item"], keep="last", maintain_order=True)
    held = pl.Series(np.random.default_rng(seed).random(len(table)) < share)
    return table.filter(~held), table.filter(held)


def split_last(table: pl.DataFrame, seed: int = 0, fewest: int = 5) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Training rows in time order, and the last pair of each user who has `fewest`. Equal times fall at random."""
    table = table[np.random.default_rng(seed).permutation(len(table))].sort("timestamp", maintain_order=True)
    table = table.unique(["user", "item"], keep="last", maintain_order=True)
    held = pl.col("user").is_last_distinct() & (pl.len().over("user") >= fewest)
    return table.filter(~held), table.filter(held)


def relevant_items(train: pl.DataFrame, test: pl.DataFrame) -> dict[str, list[str]]:
    """The held-out items of each user whom training knows."""
    known = test.join(train.select("user").unique(), on="user", maintain_order="left").cast(_IDS)
    return dict(known.group_by("user", maintain_order=True).agg("item").iter_rows())


def ndcg(lists: Mapping[str, Sequence[str]], relevant: Mapping[str, Sequence[str]], n: int = 10) -> float:
    """The mean NDCG@n over the users of `relevant`."""
    numbers: dict[str, int] = {}
    wanted = [numbers.setdefault(item, len(numbers)) for items in relevant.values() for item in items]
    indptr = np.cumsum([0, *map(len, relevant.values())])
    found = np.full((len(relevant), n), -1)
    for row, user in enumerate(relevant):
        listed = [numbers.get(item, -1) for item in lists[user][:n]]
        found[row, : len(listed)] = listed
    matrix = csr_array((np.ones(len(wanted)), wanted, indptr), shape=(len(relevant), len(numbers)))
    return float(ranking.ndcg(found, matrix).mean())


def listed_items(answer: dict) -> dict[str, list[str]]:
    """Each user's items in an answer of `recommend/batch`."""
    return {result["user"]: [entry["item"] for entry in result["items"]] for result in answer["results"]}
