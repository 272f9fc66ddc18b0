"""Ranking with latent factors, beside implicit and irspack."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from benchmarks import unraced
from benchmarks.calls import Call, Model
from benchmarks.choosing import cost_of_choosing
from benchmarks.harness import COMPLETE, NDCG, Bench, Entrant, Race, kernel_alone
from benchmarks.inputs import interactions
from benchmarks.peers import als_peers
from benchmarks.peers.als_peers import CONFIDENCE, N, Peer
from recserve.families.lfm.index import ItemIndex, ItemLists
from recserve.families.lfm.ranking.als import AlsSettings, Problem

SIZES = (10**4, 10**6)
PASSES = 5


class Shop:
    """Pairs in a file, with a tenth held out, and the peers' latest models of them."""

    def __init__(self, bench: Bench, pairs: pl.DataFrame, judged: int = 2000, family: str = "lfm") -> None:
        self.train, test = interactions.split_pairs(pairs, share=0.1)
        self.file, self.model, self.threads = bench.scratch / "pairs.csv", Model(bench, family, "shop"), bench.threads
        self.train.write_csv(self.file)
        self.relevant = dict(itertools.islice(interactions.relevant_items(self.train, test).items(), judged))
        self.batch = self.model.call("recommend_batch", users=list(self.relevant))
        self.peers: dict[str, Peer] = {}
        self.penalty = round(3.5 * len(self.train) ** 0.2)
        """All sides get the same, which is near implicit's best at each size."""

    @classmethod
    def generated(cls, bench: Bench, **shape: int) -> "Shop":
        return cls(bench, interactions.generate(bench.rows * 10 // 9, **shape).select("user", "item"))

    def score(self, answer: dict) -> float:
        return interactions.ndcg(interactions.listed_items(answer), self.relevant)

    def our_fit(self, fit: Call, before: Callable[[], object] | None = None) -> Entrant:
        return Entrant(fit, lambda card: self.score(self.batch()), before=before)

    def fit_race(self, shape: str, factors: int, passes: int = PASSES) -> Race:
        given = {"factors": factors, "regularization": self.penalty, "confidence": CONFIDENCE, "max_iter": passes}

        def run(name: str, fit: Callable[[Peer], Peer]) -> Peer:
            self.peers[name] = als_peers.stored(fit(Peer.of(pl.read_csv(self.file))), self.file)
            return self.peers[name]

        judge = partial(als_peers.judge, self.relevant, self.threads)
        fitters, matrix = als_peers.fitters(factors, self.penalty, self.threads, passes), Peer.of(self.train).matrix
        return Race(
            f"ALS, {factors} factors, {passes} passes, {shape}",
            NDCG,
            self.our_fit(self.model.call("fit", self.file, **given)),
            {name: Entrant(partial(run, name, fit), judge) for name, fit in fitters.items()},
            kernel=lambda: Problem(csr_array(matrix)).fit(AlsSettings(**given), 0),
        )

    def list_race(self, work: str, ours: Call) -> Race:
        """Each side starts from a model in memory. A peer ends with its lists in a CSV file."""

        def rows_of(peer: Peer) -> np.ndarray:
            if "users" not in ours.fields:
                return np.arange(len(peer.users))
            return np.flatnonzero(peer.users.cast(pl.String).is_in(ours.fields["users"]))

        def theirs(peer: Peer, rows: np.ndarray) -> Path:
            with kernel_alone:
                items, scores = peer.top(rows, self.threads)
            columns = {"user": peer.users[rows.repeat(N)], "item": peer.items[items.ravel()], "score": scores.ravel()}
            pl.DataFrame(columns).write_csv(path := self.file.with_name("lists.csv"))
            return path

        def judge(result: Path | dict) -> float:
            if isinstance(result, dict):
                return self.score(result)
            lists = pl.read_csv(result, infer_schema=False).filter(pl.col("user").is_in(list(self.relevant)))
            return interactions.ndcg(dict(lists.group_by("user").agg("item").iter_rows()), self.relevant)

        # Our kernel is given implicit's factors.
        known = self.peers["implicit"]
        rows, index = rows_of(known), ItemIndex(known.model.item_factors)
        seen = ItemLists.of_rows(known.matrix[rows].indptr, known.matrix[rows].indices)
        return Race(
            work,
            NDCG,
            Entrant(ours, judge),
            {name: Entrant(partial(theirs, peer, rows_of(peer)), judge) for name, peer in self.peers.items()},
            kernel=partial(index.best, known.model.user_factors[rows], N, seen),
        )


def als64(bench: Bench) -> Iterator[Race]:
    shop = Shop.generated(bench)
    yield shop.fit_race(f"{bench.rows:,} pairs", 64)
    model, users, (user, item) = shop.model, shop.train["user"].n_unique(), map(str, shop.train.row(0))
    yield shop.list_race(f"Top 10 for all {users:,} users, as CSV", model.call("recommend_all"))
    yield unraced.listing("LFM `recommend`, one user", model.call("recommend", user=user), "items")
    yield unraced.listing("LFM `similar`, one item", model.call("similar", item=item), "items")
    yield unraced.export("users' factors", model.call("factors", side="users"), users)


def als128(bench: Bench) -> Iterator[Race]:
    yield Shop.generated(bench).fit_race(f"{bench.rows:,} pairs", 128)


def _as_text(column: pl.Series) -> pl.Series:
    texts = {id: hashlib.sha256(f"{column.name}{id}".encode()).hexdigest()[:32] for id in column.unique()}
    return column.replace_strict(texts)


def heavy_user(bench: Bench) -> Iterator[Race]:
    """Ids are 32 hexadecimal digits, and one user has a fiftieth of all pairs."""
    count, items = bench.rows // 50, max(bench.rows // 25, 100)
    pairs = interactions.generate(bench.rows * 10 // 9, items=items).select("user", "item")
    heavy = pairs.select(user=pl.lit(-1, pl.Int64), item=pl.col("item").unique(maintain_order=True).head(count))
    shop = Shop(bench, pl.DataFrame([_as_text(column) for column in pl.concat([pairs, heavy])]))
    yield shop.fit_race(f"{bench.rows:,} pairs with long text ids and a user of {count:,}", 64)

    peer = shop.peers["implicit"]
    history, numbers = peer.items.head(count).to_list(), {item: at for at, item in enumerate(peer.items)}

    def fold_in() -> pl.Series:
        columns = [numbers[item] for item in history]
        row = type(peer.matrix)((np.ones(len(columns), np.float32), columns, [0, len(columns)]), (1, len(numbers)))
        return peer.items[peer.model.recommend(0, row, N=N, recalculate_user=True)[0]]

    yield Race(
        f"LFM `recommend` for a new history of {len(history):,} items",
        COMPLETE,
        Entrant(shop.model.call("recommend", history=history), lambda answer: len(answer["items"]) / N),
        {"implicit, with no server": Entrant(fold_in, lambda found: len(found) / N)},
    )


def many_items(bench: Bench) -> Iterator[Race]:
    """A usual shop, and a long tail of items that were each bought once."""
    items, pairs = min(bench.rows, 10**6), interactions.generate(bench.rows).select("user", "item")
    tail = pairs.select(pl.col("user").sample(items, with_replacement=True, seed=0), item=-1 - pl.int_range(items))
    shop = Shop(bench, pl.concat([pairs, tail]), judged=200)
    shape = f"{shop.train['item'].n_unique():,} items"
    yield shop.fit_race(shape, 32, passes=3)
    yield shop.list_race(f"Top 10 of {shape} for {len(shop.relevant)} users", shop.batch)


def chosen(bench: Bench) -> Iterator[Race]:
    shop, work = Shop.generated(bench), f"ALS, {bench.rows:,} pairs"
    fit, peers = shop.model.call("fit", shop.file), als_peers.implicit_search(shop.file, shop.relevant, bench.threads)
    afterwards = partial(cost_of_choosing, work, fit)
    yield Race(f"{work}, parameters chosen", NDCG, shop.our_fit(fit), peers, afterwards=afterwards)


GROUPS = (als64, als128, heavy_user, many_items, chosen)
