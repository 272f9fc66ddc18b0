"""The live recommender's quality on real data, over HTTP, beside the baselines that its kinds of list must beat."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from benchmarks.harness import Bench, Score
from benchmarks.inputs import interactions
from benchmarks.peers.als_peers import Lists, implicit_score
from benchmarks.quality import ease
from benchmarks.quality.lfm import tune_implicit
from benchmarks.quality.live import METRIC, MODEL, fit_live, recommended

TEST_WEEKS, TEST_BASKETS = 3, 4000


def scores(bench: Bench) -> Iterator[Score]:
    for name, table in interactions.real_sets(bench.data, "ml-100k", "ml-latest-small", "movietweetings", "lastfm"):
        train, test = interactions.split_pairs(table.drop("rating", "timestamp", strict=False))
        seconds, relevant = fit_live(bench, train), interactions.relevant_items(train, test)
        peers = unordered_peers(bench, train, relevant)
        yield Score("recommend", name, METRIC, recommended(bench, relevant), seconds, *peers)
    for name, table in interactions.real_sets(bench.data, "ml-latest-small"):
        yield cold_items(bench, name, table, bench.data / name / "movies.csv")
    for name, table in interactions.real_sets(bench.data, "complete-journey"):
        baskets = pl.read_parquet(bench.data / name / "transactions.parquet", columns=["basket_id"]).to_series()
        table, products = table.with_columns(basket=baskets.cast(pl.String)), bench.data / name / "products.parquet"
        yield from together(bench, name, table, products)
        yield buy_again(bench, name, table, products)


def unordered_peers(bench: Bench, train: pl.DataFrame, relevant: Lists) -> list[tuple[str, float]]:
    """The names and scores of implicit's ALS untuned, and of the better of tuned ALS and EASE."""
    settings = {}, tune_implicit(train, bench.threads)
    peers = [("implicit ALS", implicit_score(train, relevant, bench.threads, options)) for options in settings]
    if train["user"].n_unique() <= ease.MOST_USERS:
        peers[1] = max(peers[1], ("EASE", ease.tuned_ease_score(train, relevant)), key=lambda peer: peer[1])
    return peers


def cold_items(bench: Bench, name: str, table: pl.DataFrame, films: Path) -> Score:
    """Withhold all events of a tenth of the films, and rank those films for the users who rated some."""
    random, genres = np.random.default_rng(1), pl.read_csv(films, infer_schema=False).rename({"movieId": "item"})
    genres = genres.select("item", genre=pl.col("genres").str.split("|"))
    cold = genres["item"].filter(random.random(len(genres)) < 0.1).to_list()
    test, train = (table.filter(pl.col("item").is_in(cold) == held) for held in (True, False))
    seconds, relevant = fit_live(bench, train, films), interactions.relevant_items(train, test)
    shuffled = [{user: random.choice(cold, 10, replace=False).tolist() for user in relevant} for _ in range(20)]
    chance = float(np.mean([interactions.ndcg(lists, relevant) for lists in shuffled]))

    genres = genres.explode("genre")
    tastes = train.join(genres, on="item").group_by("user", "genre").len()
    matches = tastes.join(genres.filter(pl.col("item").is_in(cold)), on="genre")
    by_genre = _best(matches.group_by("user", "item").agg(score=pl.col("len").sum()))
    baselines = ("chance", chance), ("the user's genres", interactions.ndcg(by_genre, relevant))
    return Score("cold items", name, METRIC, recommended(bench, relevant, only=cold), seconds, *baselines)


def together(bench: Bench, name: str, table: pl.DataFrame, products: Path) -> Iterator[Score]:
    """Hide one item of each basket of the last weeks, and ask what completes the others."""
    is_late = pl.col("timestamp") > pl.col("timestamp").max() - TEST_WEEKS * 7 * 86_400
    train, late = table.filter(~is_late), table.filter(is_late).unique(["basket", "item"], maintain_order=True)
    late = late[np.random.default_rng(0).permutation(len(late))].group_by("basket", "user", maintain_order=True)
    baskets = late.agg("item").filter(pl.col("item").list.len() > 1).sample(TEST_BASKETS, seed=0).rows()
    hidden = {basket: items[:1] for basket, _, items in baskets}
    seconds = fit_live(bench, train, products)

    plain = _counted_completions(train, {basket: items[1:] for basket, _, items in baskets})
    baselines = [(baseline, interactions.ndcg(lists, hidden)) for baseline, lists in plain.items()]
    for task, personal in ("together", False), ("together, with the user", True):
        lists = {}
        for basket, user, items in baskets:
            answer = bench.send("POST", f"{MODEL}/together", items=items[1:], **{"user": user} if personal else {})
            lists[basket] = [entry["item"] for entry in answer["items"]]
        yield Score(task, name, METRIC, interactions.ndcg(lists, hidden), seconds, *baselines)


def _counted_completions(train: pl.DataFrame, carts: Lists) -> dict[str, Lists]:
    """The items in the most baskets, and those that shared the most baskets with each cart's items."""
    pairs = train.unique(["basket", "item"])
    ids, item = np.unique(pairs["item"].to_numpy().astype(str), return_inverse=True)
    holds = csr_array((np.ones(len(item), np.float32), (pairs["basket"].rank("dense").to_numpy(), item)))
    holders, numbers = holds.T.tocsr(), {id: number for number, id in enumerate(ids.tolist())}
    popular, lists = np.bincount(item), {"popularity": Lists(), "co-occurrence counts": Lists()}
    for basket, cart in carts.items():
        own = [numbers[id] for id in cart if id in numbers]
        shared = (csr_array(np.ones((1, len(own)), np.float32)) @ holders[own] @ holds).toarray()[0]
        for found, counts in zip(lists.values(), (1.0 * popular, shared + popular / len(item)), strict=True):
            counts[own] = -1
            best = np.argpartition(-counts, 10)[:10]
            found[basket] = ids[best[np.argsort(-counts[best])]].tolist()
    return lists


def buy_again(bench: Bench, name: str, table: pl.DataFrame, products: Path) -> Score:
    """Predict each household's last basket from what it bought before."""
    is_last = pl.col("basket") == pl.col("basket").sort_by("timestamp").last().over("user")
    train, test = table.filter(~is_last), table.filter(is_last).unique(["user", "item"], maintain_order=True)
    seconds, relevant = fit_live(bench, train, products), interactions.relevant_items(train, test)
    own = train.group_by("user", "item").agg(times=pl.len(), last=pl.col("timestamp").max() / train["timestamp"].max())
    latest, frequent = (
        interactions.ndcg(_best(own.with_columns(score=score)), relevant)
        for score in (pl.col("last") + pl.col("times") * 1e-12, pl.col("times") + pl.col("last"))
    )
    baselines = ("their latest items", latest), ("their most frequent items", frequent)
    return Score("buy again", name, METRIC, recommended(bench, relevant, seen="only"), seconds, *baselines)


def _best(scored: pl.DataFrame) -> Lists:
    ranked = scored.sort("score", "item", descending=True).group_by("user").agg(pl.col("item").head(10))
    return dict(ranked.iter_rows())
