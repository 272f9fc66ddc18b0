"""TF-IDF beside scikit-learn, bm25s and YAKE."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

import bm25s
import joblib
import numpy as np
import polars as pl
import rjieba
import Stemmer
import yake
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import unraced
from benchmarks.calls import Model
from benchmarks.choosing import cost_of_choosing
from benchmarks.harness import NDCG, Bench, Entrant, Quality, Race, kernel_alone
from benchmarks.inputs import interactions, texts
from recserve.data.table.json_rows import read_rows
from recserve.families.tfidf.fit import fit
from recserve.families.tfidf.model import TfidfModel
from recserve.kernels.progress import SILENT
from recserve.schemas.tfidf import TfidfFit
from recserve.settings import Limits

SIZES = (10**4, 10**6)
STEMMER = Stemmer.Stemmer("english")
QUERIES = 2000

Lists = Sequence[Sequence[str]]


def ndcg(ranked: Lists, relevant: Lists) -> float:
    return interactions.ndcg(*({str(at): ids for at, ids in enumerate(lists)} for lists in (ranked, relevant)))


def f1(found: Lists, wanted: Lists, n: int = 10) -> float:
    """Phrases match whole, after stemming."""

    def stems(phrases: Sequence[str]) -> set[tuple[str, ...]]:
        return {tuple(STEMMER.stemWords(phrase.lower().replace("-", " ").split())) for phrase in phrases}

    pairs = [(stems(got[:n]), stems(gold)) for got, gold in zip(found, wanted, strict=True)]
    return float(np.mean([2 * len(got & gold) / (n + len(gold)) for got, gold in pairs]))


def segmented(texts: list[str]) -> list[str]:
    """The peers need spaces between Chinese words."""
    return [" ".join(rjieba.cut(text)) for text in texts]


def bm25_index(texts: list[str], stemmer: Stemmer.Stemmer | None = STEMMER, **settings: float) -> bm25s.BM25:
    model = bm25s.BM25(backend="numba", csc_backend="scipy", **settings)
    model.index(bm25s.tokenize(texts, stemmer=stemmer, show_progress=False), show_progress=False)
    return model


def bm25_search(
    model: bm25s.BM25, queries: list[str], threads: int, stemmer: Stemmer.Stemmer | None = STEMMER
) -> Lists:
    tokens = bm25s.tokenize(queries, stemmer=stemmer, return_ids=False, show_progress=False)
    with kernel_alone:
        found = model.retrieve(tokens, k=10, n_threads=threads, show_progress=False)
    return found.documents.astype(str).tolist()


def cosine_search(vectorizer: TfidfVectorizer, matrix, queries: list[str]) -> Lists:
    rows = vectorizer.transform(queries) @ matrix.T
    return [row.indices[np.argsort(-row.data)[:10]].astype(str).tolist() for row in rows]


def yake_keywords(texts: Sequence[str], longest: int = 3) -> Lists:
    extractor = yake.KeywordExtractor(n=longest, top=10)
    return [[term for term, _ in extractor.extract_keywords(text)] for text in texts]


def hits(answer: dict) -> Lists:
    return [[hit["id"] for hit in found] for found in answer["results"]]


def keywords(answer: dict) -> Lists:
    return [[keyword["term"] for keyword in found] for found in answer["keywords"]]


class Corpus:
    """Texts in a file. Each query is a few words from within one of them, and should find it."""

    def __init__(self, bench: Bench, table: pl.DataFrame, name: str, language: str = "english") -> None:
        self.table, self.name, self.language = table, f"{len(table):,} {name}", language
        self.file, self.model, self.threads = bench.scratch / "texts.csv", Model(bench, "tfidf", "texts"), bench.threads
        table.select("id", "text").write_csv(self.file)
        asked = table.sample(QUERIES, with_replacement=True, seed=0)
        self.queries, self.score = asked["query"].to_list(), partial(ndcg, relevant=[[str(id)] for id in asked["id"]])
        self.stemmer = STEMMER if language == "english" else None
        # bm25s compiles its kernels at their first use.
        bm25_search(bm25_index(table["query"].head(20).to_list()), self.queries[:2], self.threads)

    def spaced(self, texts: list[str]) -> list[str]:
        return segmented(texts) if self.language == "chinese" else texts

    def _read(self) -> list[str]:
        return self.spaced(pl.read_csv(self.file)["text"].to_list())

    def fit_scikit_learn(self) -> tuple[TfidfVectorizer, object]:
        vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32)
        fitted = vectorizer, vectorizer.fit_transform(self._read())
        joblib.dump(fitted, self.file.with_suffix(".joblib"))
        return fitted

    def fit_bm25s(self) -> bm25s.BM25:
        self.bm25 = bm25_index(self._read(), self.stemmer)
        self.bm25.save(self.file.with_name("bm25s"), show_progress=False)
        return self.bm25

    def search_bm25s(self) -> Lists:
        return bm25_search(self.bm25, self.spaced(self.queries), self.threads, self.stemmer)

    def our_score(self, card: dict) -> float:
        return self.score(hits(self.model.call("search_batch", queries=self.queries, feedback=False)()))

    def fit_race(self) -> Race:
        call = self.model.call("fit", self.file, language=self.language, weighting="bm25", phrases=False)
        peers = {
            "scikit-learn": Entrant(
                self.fit_scikit_learn, lambda fitted: self.score(cosine_search(*fitted, self.spaced(self.queries)))
            ),
            "bm25s": Entrant(self.fit_bm25s, lambda model: self.score(self.search_bm25s())),
        }
        return Race(f"TF-IDF fit, single words, {self.name}", NDCG, Entrant(call, self.our_score), peers)

    def search_race(self, feedback: bool) -> Race:
        @cache
        def local() -> TfidfModel:
            request = TfidfFit(data=self.table["text"].to_list(), weighting="bm25", phrases=False)
            return fit(read_rows(request.data, request, Limits()), request, SILENT).model

        call = self.model.call("search_batch", queries=self.queries, feedback=feedback)
        return Race(
            f"{QUERIES:,} searches {'with' if feedback else 'without'} feedback, {self.name}",
            NDCG,
            Entrant(call, lambda answer: self.score(hits(answer))),
            {"bm25s": Entrant(self.search_bm25s, self.score)},
            kernel=None if feedback else lambda: local().search(self.queries, 10, False),
        )

    def keyword_race(self, count: int) -> Race:
        table = self.table.head(count)
        table.select("text").write_csv(file := self.file.with_name("asked.csv"))
        judge = partial(f1, wanted=[[subject] for subject in table["subject"]], n=1)

        def by_yake() -> Lists:
            parts = pl.read_csv(file).iter_slices(-(-count // self.threads))
            jobs = (joblib.delayed(yake_keywords)(part["text"].to_list()) for part in parts)
            return [found for part in joblib.Parallel(self.threads)(jobs) for found in part]

        # Its processes are started before the race.
        joblib.Parallel(self.threads)(joblib.delayed(yake_keywords)(["tea"]) for _ in range(4 * self.threads))
        ours = Entrant(self.model.call("keywords", file), lambda answer: judge(keywords(answer)))
        work = f"Keywords of {len(table)} of {self.name}"
        return Race(work, Quality("F1@1", 0.02), ours, {"YAKE": Entrant(by_yake, judge)}, goal=20)


def short(bench: Bench) -> Iterator[Race]:
    corpus = Corpus(bench, texts.generate(max(bench.rows // 20, 100)), "texts")
    yield corpus.fit_race()
    model, work = corpus.model, f"TF-IDF fit with phrases, {corpus.name}"
    call = model.call("fit", corpus.file)
    afterwards = partial(cost_of_choosing, work, call)
    yield Race(f"{work}, parameters chosen", NDCG, Entrant(call, corpus.our_score), afterwards=afterwards)
    yield corpus.search_race(True)
    yield corpus.search_race(False)
    yield corpus.keyword_race(300)
    yield unraced.listing("TF-IDF `search`, one query", model.call("search", query=corpus.queries[0]), "results", 1)
    yield unraced.listing("TF-IDF `similar`, one text", model.call("similar", id="0"), "results")
    yield unraced.export("terms", model.call("terms"), bench.get(f"{model.path}/terms", limit=1)["total"])


def long(bench: Bench) -> Iterator[Race]:
    corpus = Corpus(bench, texts.generate(max(bench.rows // 10_000, 10), longer=250), "texts of 20,000 words")
    yield corpus.fit_race()
    corpus.model.call("fit", corpus.file)()
    yield corpus.keyword_race(2)


def chinese(bench: Bench) -> Iterator[Race]:
    corpus = Corpus(bench, texts.generate(max(bench.rows // 50, 100), texts.CHINESE), "Chinese texts", "chinese")
    yield corpus.fit_race()
    yield corpus.search_race(False)


GROUPS = (short, long, chinese)
