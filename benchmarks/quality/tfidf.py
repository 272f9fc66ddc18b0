"""Keywords and search on real texts."""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import Stemmer
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.harness import Bench, Score
from benchmarks.parts.tfidf import (
    STEMMER,
    Lists,
    bm25_index,
    bm25_search,
    f1,
    hits,
    keywords,
    ndcg,
    segmented,
    yake_keywords,
)

MODEL = "/v1/tfidf/bench"


def scores(bench: Bench) -> Iterator[Score]:
    """Peers are tuned on the even documents or queries, and everyone is scored on the odd ones."""
    for name in ("inspec", "kdd", "csl"):
        if (bench.data / name).is_dir():
            yield _keyword_score(bench, bench.data / name)
    if (bench.data / "cranfield").is_dir():
        yield _search_score(bench, "cranfield", *_judged_queries(bench.data / "cranfield"))
    if (bench.data / "csl").is_dir():
        yield _search_score(bench, "csl", *_keywords_as_queries(bench.data / "csl"))


def top_terms(texts: Sequence[str], **settings: object) -> Lists:
    vectorizer = TfidfVectorizer(**settings)
    matrix, terms = vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()
    return [terms[row.indices[np.argsort(-row.data, kind="stable")[:10]]].tolist() for row in matrix]


def _timed_fit(bench: Bench, texts: list[str]) -> float:
    started = time.perf_counter()
    bench.send("PUT", MODEL, data=texts)
    return time.perf_counter() - started


def _keyword_score(bench: Bench, folder: Path) -> Score:
    table = pl.read_ndjson(folder / "docs.jsonl")
    texts, gold, chinese = table["text"].to_list(), table["keywords"].to_list(), folder.name == "csl"
    n = 5 if chinese else 10
    words = segmented(texts) if chinese else texts

    @cache
    def peer(name: str, longest: int, half: int) -> float:
        if name == "YAKE":
            # A sample is enough to choose by.
            rows = slice(half, None if half else 400, 2)
            return f1(yake_keywords(words[rows], longest), gold[rows], n)
        found = top_terms(words, stop_words="english", ngram_range=(1, longest))[half::2]
        return f1(
            [[term.replace(" ", "") for term in terms] for terms in found] if chinese else found, gold[half::2], n
        )

    choices = product(["scikit-learn"] if chinese else ["scikit-learn", "YAKE"], (1, 2, 3))
    best = max(choices, key=lambda choice: peer(*choice, 0))
    seconds = _timed_fit(bench, texts)
    ours = f1(keywords(bench.send("POST", f"{MODEL}/keywords", data=texts[1::2])), gold[1::2], n)
    untuned = "scikit-learn", peer("scikit-learn", 1, 1)
    return Score("keywords", folder.name, f"F1@{n}", ours, seconds, untuned, (best[0], peer(*best, 1)))


def _judged_queries(folder: Path) -> tuple[list[str], list[str], Lists]:
    table, asked = pl.read_ndjson(folder / "docs.jsonl"), pl.read_ndjson(folder / "queries.jsonl")
    texts, queries = (table["title"] + "\n\n" + table["text"]).to_list(), asked["text"].to_list()
    row_of = {id: str(row) for row, id in enumerate(table["id"])}
    judged = pl.read_csv(folder / "qrels.tsv", separator="\t", infer_schema=False).filter(pl.col("relevance") != "0")
    relevant = [[row_of[id] for id in judged.filter(query_id=query)["doc_id"]] for query in asked["id"]]
    return texts, queries, relevant


def _keywords_as_queries(folder: Path) -> tuple[list[str], list[str], Lists]:
    """Each keyword should find the texts whose authors gave it."""
    table = pl.read_ndjson(folder / "docs.jsonl").with_row_index()
    asked = table.explode("keywords").group_by("keywords").agg(pl.col("index").cast(pl.String)).sort("keywords")
    return table["text"].to_list(), asked["keywords"].to_list(), asked["index"].to_list()


def _search_score(bench: Bench, name: str, texts: list[str], queries: list[str], relevant: Lists) -> Score:
    words, asked = (segmented(each) if name == "csl" else each for each in (texts, queries))

    def peer(stemmer: Stemmer.Stemmer | None, k1: float, b: float, half: int) -> float:
        model = bm25_index(words, stemmer, k1=k1, b=b)
        return ndcg(bm25_search(model, asked[half::2], bench.threads, stemmer), relevant[half::2])

    best = max(product([STEMMER], (1.2, 1.5, 2.0, 3.0), (0.5, 0.75, 0.9)), key=lambda choice: peer(*choice, 0))
    seconds = _timed_fit(bench, texts)
    ours = ndcg(hits(bench.send("POST", f"{MODEL}/search/batch", queries=queries[1::2])), relevant[1::2])
    untuned = "bm25s", peer(None, 1.5, 0.75, 1)
    return Score("search", name, "NDCG@10", ours, seconds, untuned, ("bm25s", peer(*best, 1)))
