"""The live recommender's search box beside Meilisearch, from 16 connections. It needs `meilisearch` on the PATH."""

import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks.calls import Model
from benchmarks.harness import NDCG, Bench, Entrant, Race, Row, answer, new_server
from benchmarks.inputs import interactions
from benchmarks.parts.serving import entrant, rate
from tests.servers import wait_for
from tests.services import free_ports

SIZES = (12_000, 500_000)
QUERIES = 600
PATH = "/v1/recommenders/search/search?query="
_SYLLABLES = [start + vowel + end for start in "bcdfghklmnprstvw" for vowel in "aeiou" for end in ("", "l", "n", "r")]


def catalogue(items: int) -> pl.DataFrame:
    """Titles of 4 to 14 made-up words from a Zipf vocabulary that grows with the catalogue, a brand and a price."""
    draw, numbers = random.Random(0), np.random.default_rng(0)
    made = ("".join(draw.choices(_SYLLABLES, k=draw.randint(2, 4))) for _ in range(int(15 * items**0.7)))
    words, lengths = pl.Series(list(dict.fromkeys(made))), numbers.integers(4, 15, items)
    ranks = (5 * (len(words) / 5) ** numbers.random(lengths.sum())).astype(int) - 5
    table = pl.DataFrame({"id": np.arange(items).repeat(lengths), "title": words[ranks]})
    return (
        table.group_by("id", maintain_order=True)
        .agg(pl.col("title").str.join(" "))
        .with_columns(brand=words[numbers.integers(1000, 1200, items)], price=numbers.integers(1, 100, items))
    )


def queries(table: pl.DataFrame) -> list[tuple[str, str]]:
    """One to three words of an item's title, and its id. A third have a slip, and a third are unfinished."""
    draw, made = random.Random(0), []
    for at, (id, title) in enumerate(table.select("id", "title").sample(QUERIES, seed=0).rows()):
        own = title.split()
        *words, last = (own[place] for place in sorted(draw.sample(range(len(own)), draw.randint(1, 3))))
        cut = len(last) // 2
        last = (last, last[:cut] + "x" + last[cut + 1 :], last[: cut + 1])[at % 3]
        made.append((" ".join([*words, last]), str(id)))
    return made


@contextmanager
def meilisearch(folder: Path, table: pl.DataFrame) -> Iterator[int]:
    """The port of a Meilisearch that has the index `items`, keeps no log and answers with ids alone."""
    [port] = free_ports(1)
    line = ["meilisearch", "--no-analytics", "--http-addr", f"127.0.0.1:{port}", "--log-level", "OFF"]
    with (
        subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http,
    ):

        def is_up() -> bool:
            with suppress(httpx.ConnectError):
                return http.get("/health").is_success
            return False

        try:
            wait_for(is_up)
            settings = {"searchableAttributes": ["title", "brand"], "displayedAttributes": ["id"]}
            answer(http.patch("/indexes/items/settings", json=settings))
            csv = {"content": table.write_csv(), "headers": {"content-type": "text/csv"}}
            task = answer(http.post("/indexes/items/documents?primaryKey=id", **csv))["taskUid"]
            wait_for(lambda: answer(http.get(f"/tasks/{task}"))["finishedAt"], 1800)
            yield port
        finally:
            process.kill()


def lookup(bench: Bench) -> Iterator[Race | Row]:
    table = catalogue(bench.rows)
    table.write_csv(file := bench.scratch / "items.csv")
    asked, shape = queries(table), f"{len(table):,} items"
    relevant = {str(at): [id] for at, (_, id) in enumerate(asked)}

    def side(port: int, path: str, hits: str, id: str) -> Entrant:
        def judge(answers: list[dict]) -> float:
            lists = {str(at): [hit[id] for hit in each[hits]] for at, each in enumerate(answers)}
            return interactions.ndcg(lists, relevant)

        return entrant(port, [path + quote(query) for query, _ in asked], judge)

    def ours(bench: Bench) -> Entrant:
        model = Model(bench, "recommender", "search")
        model.empty()
        model.call("add_items", file)()
        _wait_until_idle(bench, PATH + "a")
        return side(bench.port, PATH, "items", "item")

    with meilisearch(bench.scratch, table) as port:
        peers = {"Meilisearch": side(port, "/indexes/items/search?limit=10&q=", "hits", "id")}
        yield Race(f"Live `search`, one process, {shape}", NDCG, ours(bench), peers, count=1)
        # Meilisearch uses every core.
        with new_server(bench.scratch / "workers", workers=bench.threads) as server:
            work = f"Live `search`, a worker for each core, {shape}"
            yield Race(work, NDCG, ours(replace(bench, server=server)), peers, count=1)
    more = "&facets=brand&filter=" + quote('{"price":{"lt":90}}')
    yield rate(bench, f"Live `search` with a filter and a facet, {shape}", [PATH + quote(q) + more for q, _ in asked])


def _wait_until_idle(bench: Bench, request: str) -> None:
    """Until each worker has opened the recommender, and has ended the background work that follows an upload."""
    processes = [psutil.Process(bench.server.process.pid), *bench.server.workers()]
    for _ in range(8 * len(processes)):
        answer(httpx.get(bench.server.url + request, timeout=600))
    wait_for(lambda: max(process.cpu_percent(2) for process in processes) < 10, 600)


GROUPS = (lookup,)
