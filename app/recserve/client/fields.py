"""The keyword arguments of each call, for editors and type checkers. The server checks the values.

Do not edit: `python -m tests.client.generate_fields` writes this file from the request schemas.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Required, TypedDict

from recserve.client.arguments import Id


class RecommenderQuery(TypedDict, total=False):
    revision: int | None


class RecommenderUserPaging(RecommenderQuery, total=False):
    n: int
    cursor: str | None


class RecommenderAudienceQuery(RecommenderUserPaging, total=False):
    active_days: float | None


class TableRequest(TypedDict, total=False):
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


class RowsRequest(TableRequest, total=False):
    keep: Iterable[str] | None


class PageRequest(TypedDict, total=False):
    offset: int
    limit: int | None


class FitRequest(TableRequest, total=False):
    seed: int


class KnnFit(FitRequest, total=False):
    task: Literal["classification", "regression", "search"] | None
    k: int | None
    metric: Literal["l1", "l2", "cosine"] | None
    weights: Literal["uniform", "distance", "squared"] | None
    scale: Literal["none", "standard", "range", "robust", "learned", "mahalanobis"] | None
    text_weight: float | None
    index: Literal["exact", "approximate"]
    target_recall: float | None


class KnnQuery(RowsRequest, total=False):
    k: int | None


class KnnPredict(KnnQuery, total=False):
    probabilities: bool


class KnnEvaluate(TableRequest, total=False):
    k: int | Iterable[int] | None
    metric: Literal["l1", "l2", "cosine"] | Iterable[Literal["l1", "l2", "cosine"]] | None


class SourceRequest(FitRequest, total=False):
    source: str | None


class KMeansFit(SourceRequest, total=False):
    init: Literal["breathing", "k-means++", "random"] | Iterable[Iterable[float]]
    k: int | None
    max_iter: int
    tolerance: float | None
    scale: Literal["none", "standard", "range", "robust"] | None
    log_columns: Iterable[str] | None


class KMeansAssignmentsRequest(PageRequest, total=False):
    cluster: int | None


class TfidfFit(FitRequest, total=False):
    language: str | None
    stop_words: Iterable[str] | Literal["built-in"] | None
    extra_stop_words: Iterable[str]
    tokenizer: Literal["words", "whitespace"]
    weighting: Literal["bm25", "classic"] | None
    phrases: bool
    synonyms: Iterable[Iterable[Id]] | None


class TfidfKeywordsRequest(RowsRequest, total=False):
    ids: Iterable[Id] | None
    n: int


class _Search(TypedDict, total=False):
    n: int
    feedback: bool | None
    forgiving: bool
    offset: int
    excerpts: bool


class TfidfSearchRequest(_Search, total=False):
    pass


class LfmFit(SourceRequest, total=False):
    matrix: Iterable[Any] | None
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


class LfmListOptions(TypedDict, total=False):
    n: int
    exclude: Iterable[Id] | None
    only: Iterable[Id] | None
    seen: Literal["exclude", "include", "only"]


class LfmRecommend(LfmListOptions, total=False):
    history: Iterable[Id | Mapping[str, Any]] | None


class LfmFactorsPage(PageRequest, total=False):
    task: Literal["rating", "ranking"] | None


class RecommenderPerson(TypedDict, total=False):
    history: Iterable[Id | Mapping[str, Any]] | None


class RecommenderBoost(TypedDict, total=False):
    filter: Required[Mapping[str, Any]]
    factor: Required[float]


class RecommenderListOptions(TypedDict, total=False):
    filter: Mapping[str, Any] | None
    exclude: Iterable[Id] | None
    only: Iterable[Id] | None
    boost: Iterable[RecommenderBoost] | None
    attributes: Iterable[str] | None
    n: int
    diversity: float
    max_per: Mapping[str, int] | None
    pin: Iterable[Mapping[str, Any]] | None
    promote: Iterable[Mapping[str, Any]] | None
    explore: float
    rotate: float


class RecommenderRules(RecommenderListOptions, RecommenderQuery, total=False):
    placement: str | None
    preview: bool
    variant: str | None


class RecommenderOptions(RecommenderRules, total=False):
    explain: bool


class RecommenderPage(RecommenderOptions, total=False):
    cursor: str | None


class RecommenderSeen(TypedDict, total=False):
    seen: Literal["exclude", "include", "only"]


class RecommenderRecommend(RecommenderPage, RecommenderSeen, RecommenderPerson, total=False):
    pass


class RecommenderBatch(RecommenderOptions, RecommenderSeen, total=False):
    pass


class RecommenderViewer(TypedDict, total=False):
    user: Id | None


class RecommenderSimilar(RecommenderPage, RecommenderViewer, total=False):
    pass


class RecommenderTogether(RecommenderPage, total=False):
    user: Id | None


class RecommenderPopular(RecommenderPage, RecommenderViewer, total=False):
    days: float | None


class RecommenderPredict(RecommenderQuery, RecommenderPerson, total=False):
    pass


class RecommenderWhy(RecommenderRules, RecommenderSeen, RecommenderPerson, total=False):
    pass


class _CatalogueSettings(TypedDict, total=False):
    schema: Mapping[str, Literal["title", "content", "vector", "group", "filter", "private"] | None] | None
    catalogue_only: bool
    synonyms: Iterable[Iterable[Id]] | None


class RecommenderSettings(_CatalogueSettings, total=False):
    event_weights: Mapping[str, float] | None
    seen_events: Iterable[Id] | None
    refit: Literal["auto", "manual"]
    holdout: float
    effort: float | None
    keep_days: int | None


class RecommenderEventTable(TableRequest, total=False):
    event_id_column: str | None
    value_column: str | None
    keep_earlier: bool


class RecommenderPut(RecommenderSettings, RecommenderEventTable, FitRequest, total=False):
    pass


class RecommenderFit(TypedDict, total=False):
    force: bool
    effort: float | None
    seed: int


class RecommenderSelection(TypedDict, total=False):
    user: Id | None
    item: Id | None
    import_id: str | None


class RecommenderPaging(RecommenderQuery, total=False):
    cursor: int | str
    limit: int | None


class RecommenderEventQuery(RecommenderPaging, RecommenderSelection, total=False):
    pass


class RecommenderItems(TableRequest, total=False):
    lists: Mapping[str, str | None] | None
    attribute_columns: Iterable[str] | None


class RecommenderItemPaging(RecommenderPaging, total=False):
    hidden: bool | None


class RecommenderSavedOptions(RecommenderListOptions, total=False):
    n: int
    explain: bool
    seen: Literal["exclude", "include", "only"]
    days: float | None


class RecommenderVariant(RecommenderSavedOptions, total=False):
    share: float | None
    version: int | None


class RecommenderPlacementPut(RecommenderSavedOptions, total=False):
    variants: Mapping[str, RecommenderVariant] | None


class RecommenderReportQuery(TypedDict, total=False):
    days: int | None
    goal: Iterable[str] | None
    by: Literal["day"] | None


class RecommenderSearch(RecommenderPage, RecommenderPerson, total=False):
    match: Literal["any", "all"]
    facets: Iterable[str] | None
    facet_values: int


class RecommenderAttributeQuery(RecommenderQuery, total=False):
    values: int


class RecommenderImportQuery(RecommenderQuery, total=False):
    min_events: int
    cursor: int | str | None
    limit: int | None
