"""The keyword arguments of each call, for editors and type checkers. The server checks the values."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Literal, Protocol, SupportsIndex, TypedDict
from uuid import UUID


class _Lazy(Protocol):
    def collect(self) -> Any: ...


Table = str | os.PathLike[str] | bytes | IO[Any] | Iterable[Any] | _Lazy
"""A path, a file or its content, rows, one row as a dict, a NumPy array, or a pandas or Polars frame."""
Id = str | SupportsIndex | UUID
Ids = Iterable[Id]
Filter = Mapping[str, Any]
Metric = Literal["l1", "l2", "cosine"]
Scale = Literal["none", "standard", "range", "robust"]
Seen = Literal["exclude", "include", "only"]


class Reading(TypedDict, total=False):
    """How a table is read. None for a column says that there is none."""

    delimiter: str | None
    header: bool | None
    names: Iterable[str] | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    sheet: str | None
    user_column: str | None
    item_column: str | None
    rating_column: str | None
    weight_column: str | None
    timestamp_column: str | None
    event_column: str | None
    basket_column: str | None
    target_column: str | None
    id_column: str | None
    feature_columns: Iterable[str] | None
    text_columns: Iterable[str] | None


class Rows(Reading, total=False):
    keep: Iterable[str] | None


class Fit(Reading, total=False):
    seed: int


class Page(TypedDict, total=False):
    offset: int
    limit: int | None


class KnnFit(Fit, total=False):
    task: Literal["classification", "regression", "search"] | None
    k: int | None
    metric: Metric | None
    weights: Literal["uniform", "distance", "squared"] | None
    scale: Scale | Literal["learned", "mahalanobis"] | None
    text_weight: float | None
    index: Literal["exact", "approximate"]
    target_recall: float | None


class KnnQuery(Rows, total=False):
    k: int | None


class KnnEvaluate(Reading, total=False):
    k: int | Iterable[int] | None
    metric: Metric | Iterable[Metric] | None


class KMeansFit(Fit, total=False):
    source: str | None
    k: int | None
    init: Literal["breathing", "k-means++", "random"] | Iterable[Iterable[float]]
    max_iter: int
    tolerance: float | None
    scale: Scale | None


class TfidfFit(Fit, total=False):
    language: str | None
    stop_words: Iterable[str] | Literal["built-in"] | None
    extra_stop_words: Iterable[str]
    tokenizer: Literal["words", "whitespace"]
    weighting: Literal["bm25", "classic"] | None
    phrases: bool


class TfidfKeywords(Rows, total=False):
    ids: Ids | None
    n: int


class TfidfSearch(TypedDict, total=False):
    n: int
    feedback: bool | None


class LfmFit(Fit, total=False):
    source: str | None
    matrix: Iterable[Iterable[float | None]] | None
    task: Literal["rating", "ranking", "both"] | None
    solver: Literal["sgd", "als", "bayes"] | None
    factors: int | None
    max_iter: int | None
    learning_rate: float | None
    regularization: float | None
    biases: bool | None
    tolerance: float | None
    confidence: float | None
    emphasis: float | None
    activity_damping: float | None
    frequency_scaling: float | None


class LfmList(TypedDict, total=False):
    n: int
    exclude: Ids | None
    only: Ids | None
    seen: Seen


class LfmRecommend(LfmList, total=False):
    history: Iterable[Id | Mapping[str, Any]] | None


class LfmFactors(Page, total=False):
    task: Literal["rating", "ranking"] | None


class Settings(TypedDict, total=False):
    event_weights: Mapping[str, float] | None
    seen_events: Ids | None
    refit: Literal["auto", "manual"]
    holdout: float
    schema: Mapping[str, Literal["title", "content", "vector", "group", "filter"] | None] | None
    catalogue_only: bool


class EventTable(Reading, total=False):
    event_id_column: str | None
    keep_earlier: bool


class RecommenderFit(Settings, EventTable, Fit, total=False):
    idempotency_key: str | None
    force: bool


class Items(Reading, total=False):
    lists: Mapping[str, str | None] | None
    attribute_columns: Sequence[str] | None


class Selection(TypedDict, total=False):
    user: Id
    item: Id
    import_id: str


class Current(TypedDict, total=False):
    revision: int | None


class Cursor(Current, total=False):
    cursor: int | str
    limit: int | None


class Events(Selection, Cursor, total=False):
    pass


class Person(Current, total=False):
    history: Iterable[Id | Mapping[str, Any]] | None


class Boost(TypedDict):
    filter: Filter
    factor: float


class Rules(Current, total=False):
    filter: Filter | None
    exclude: Ids | None
    only: Ids | None
    boost: Iterable[Boost] | None
    attributes: Iterable[str] | None


class Options(Rules, total=False):
    n: int
    explain: bool
    diversity: float
    placement: str | None


class List(Options, total=False):
    cursor: str | None


class Recommend(List, Person, total=False):
    seen: Seen


class Batch(Options, total=False):
    seen: Seen


class Together(List, total=False):
    user: Id | None


class Similar(List, total=False):
    user: Id | None


class Popular(List, total=False):
    user: Id | None
    days: float | None


class Why(Rules, Person, total=False):
    seen: Seen
