"""The accuracy of kNN on real tables and texts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from benchmarks.harness import Bench, Score

MODEL = "/v1/knn/bench-knn"


def compare(bench: Bench, name: str, split: list[pd.DataFrame], untuned: Pipeline, grid: Any, **fields: Any) -> Score:
    train, test = split
    train.to_csv(file := bench.scratch / "knn-train.csv", index=False)
    card = bench.upload("PUT", MODEL, file, task="classification", **fields)
    test.to_csv(file, index=False)
    ours = bench.upload("POST", f"{MODEL}/evaluate", file)["results"][0]["accuracy"]
    tuned = GridSearchCV(untuned, grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=bench.threads)
    peers = [
        peer.fit(train.drop(columns="label"), train.label).score(test.drop(columns="label"), test.label)
        for peer in (untuned, tuned)
    ]
    return Score(
        "kNN on text" if fields else "kNN",
        name,
        "accuracy",
        ours,
        card["fit_seconds"],
        ("scikit-learn", peers[0]),
        ("scikit-learn, GridSearchCV", peers[1]),
    )


def table_score(bench: Bench, name: str, table: pd.DataFrame) -> Score:
    encode = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    pipeline = Pipeline([("encode", encode), ("scale", None), ("knn", KNeighborsClassifier(algorithm="brute"))])
    grid = {
        "scale": [None, StandardScaler(), MinMaxScaler()],
        "knn__n_neighbors": [1, 4, 11, 41],
        "knn__p": [1, 2],
        "knn__weights": ["distance"],
    }
    return compare(
        bench, name, train_test_split(table.drop_duplicates(), test_size=0.2, random_state=0), pipeline, grid
    )


def text_score(bench: Bench, file: Path) -> Score:
    posts = pd.read_json(file, lines=True)
    split = [posts[posts.id.str.startswith(part)] for part in ("train", "test")]
    encode = make_column_transformer((TfidfVectorizer(), "text"), sparse_threshold=1)
    pipeline = Pipeline([("encode", encode), ("knn", KNeighborsClassifier())], memory=str(bench.scratch / "cache"))
    grid = {
        "encode__tfidfvectorizer": [TfidfVectorizer(stop_words="english", sublinear_tf=True)],
        "knn__n_neighbors": [1, 5, 15, 41],
        "knn__metric": ["cosine"],
        "knn__weights": ["distance"],
    }
    return compare(bench, file.parent.name, split, pipeline, grid, text_columns=["text"])


TABLES = {
    "letter-recognition/letter-recognition.data": ("x0", {"names": [f"x{at}" for at in range(17)]}),
    "wine-quality/winequality-white.csv": ("quality", {"sep": ";"}),
    "palmer-penguins/penguins.csv": ("species", {}),
}


def scores(bench: Bench) -> Iterator[Score]:
    for path, (target, options) in TABLES.items():
        if (file := bench.data / path).exists():
            yield table_score(bench, file.parent.name, pd.read_csv(file, **options).rename(columns={target: "label"}))
    if (posts := bench.data / "20newsgroups/docs.jsonl.gz").exists():
        yield text_score(bench, posts)
