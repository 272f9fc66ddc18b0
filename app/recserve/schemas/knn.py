"""Requests and answers of k-nearest neighbours."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from recserve.schemas.base import Answer, BaseSchema, FitRequest, Rows, RowsAnswer, RowsRequest, TableRequest

Metric = Literal["l1", "l2", "cosine"]
Label = str | bool | int | float
K = Annotated[int, Field(ge=1)]
Labels = Annotated[
    list[Label | None] | None, Field(description="The label or number of each row, in place of a target column.")
]
_OneOrMore = BeforeValidator(lambda value: value if value is None or isinstance(value, list) else [value])


class KnnFit(FitRequest):
    """A parameter that is left out is chosen by validation, if there are labels."""

    data: Rows
    labels: Labels = None
    task: Literal["classification", "regression", "search"] | None = Field(
        None,
        description="By default text, booleans and up to 20 distinct whole numbers are classified, other numbers are "
        "regressed, and a table without a target is searched.",
    )
    k: K | None = Field(None, description="How many neighbours vote, or are returned.")
    metric: Metric | None = Field(None, description="The distance: Manhattan, Euclidean, or 1 minus the cosine.")
    weights: Literal["uniform", "distance", "squared"] | None = Field(
        None, description="Whether neighbours count equally, by 1 / distance, or by 1 / distance²."
    )
    scale: Literal["none", "standard", "range", "robust", "learned", "mahalanobis"] | None = Field(
        None,
        description="What columns are divided by: nothing, their standard deviation, their range, or their "
        "interquartile range. `learned` is `standard` times a weight for each column, learned from the labels. "
        "`mahalanobis` is `learned` times a learned matrix that mixes the columns.",
    )
    text_weight: float | None = Field(
        None, ge=1e-6, le=1e6, description="The length of a row's text vector, where other features stand beside it."
    )
    index: Literal["exact", "approximate"] = Field(
        "exact",
        description="`approximate` is for millions of rows of many columns. It fits slowly, answers sooner and misses "
        "a few neighbours; the card gives its recall. The server needs the extra `approximate`.",
    )
    target_recall: float | None = Field(
        None, gt=0, le=1, description="The share of the true neighbours that `approximate` aims for. By default 0.95."
    )


class KnnQuery(RowsRequest):
    """Rows to find the nearest training rows of."""

    k: K | None = Field(None, description="How many neighbours, in place of the model's own `k`.")


class KnnPredict(KnnQuery):
    """Rows to predict the label or number of."""

    probabilities: bool = Field(False, description="For labels, also give the probability of every class.")


class KnnEvaluate(TableRequest):
    """Labelled rows to score a model on."""

    data: Rows
    labels: Labels = None
    k: Annotated[list[K] | None, _OneOrMore] = Field(
        None, min_length=1, max_length=1000, description="The values of `k` to try. By default, the model's own."
    )
    metric: Annotated[list[Metric] | None, _OneOrMore] = Field(
        None, min_length=1, max_length=3, description="The metrics to try. By default, the model's own."
    )


class KnnPredictions(RowsAnswer):
    """A predicted label or number for each row."""

    predictions: list[Label] = Field(description="A label, in the type it was sent in, or a number.")
    confidences: list[float] | None = Field(None, description="For labels, the winner's share of the vote.")
    classes: list[Label] | None = Field(None, description="With `probabilities`: the class of each of their columns.")
    probabilities: list[list[float]] | None = Field(
        None, description="For each row, the probability of each class, calibrated on held-out rows."
    )
    low: list[float] | None = Field(None, description="For numbers, the low end of a 90% interval.")
    high: list[float] | None = Field(None, description="Its high end.")


class KnnNeighbors(RowsAnswer):
    """The nearest training rows of each row."""

    neighbors: list[list[str]] = Field(description="The ids of the nearest training rows, nearest first.")
    distances: list[list[float]] = Field(description="Their distances, after scaling.")
    labels: list[list[Label]] | None = Field(None, description="Their labels or numbers, if the model has a target.")


class KnnClassScore(BaseSchema):
    """How well one class is predicted."""

    label: Label
    precision: float = Field(description="Of the rows that were given this class, the share that have it.")
    recall: float = Field(description="Of the rows that have this class, the share that were given it.")
    f1: float
    support: int = Field(description="How many rows have it.")


class KnnResult(BaseSchema):
    """The score of one `k` with one metric."""

    k: int
    metric: Metric
    accuracy: float | None = Field(None, description="For classification, the share of right answers.")
    auc: float | None = Field(None, description="For two classes, the area under the ROC curve of `probabilities`.")
    per_class: list[KnnClassScore] | None = Field(None, description="For classification, the 50 commonest classes.")
    rmse: float | None = Field(None, description="For regression, the root of the mean squared error.")


class KnnEvaluation(Answer):
    """A model's scores on labelled rows."""

    results: list[KnnResult] = Field(description="A score for each metric and each `k`, in the order asked.")
    rows: int = Field(description="How many rows were scored. Rows without a target are not.")
