"""Requests and answers of k-means."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, ValidationInfo, field_validator, model_validator

from recserve.schemas.base import Answer, BaseSchema, PageRequest, RowsAnswer, SourceRequest

_Centroid = Annotated[list[Annotated[float, Field(ge=-1e100, le=1e100)]], Field(min_length=1)]
_Start = Annotated[
    Annotated[Literal["breathing", "k-means++", "random"], Tag("method")]
    | Annotated[list[_Centroid], Field(min_length=1), Tag("centroids")],
    Discriminator(lambda value: "centroids" if isinstance(value, list) else "method"),
]


class KMeansFit(SourceRequest):
    """Rows or texts to group into clusters."""

    init: _Start = Field(
        "breathing",
        description="`breathing` searches for the best centroids. `k-means++`, `random` or a list of centroids in "
        "the data's own units starts plain Lloyd iteration from there.",
    )
    k: int | None = Field(
        None, ge=1, validate_default=True, description="The number of clusters. If left out, it is chosen."
    )
    max_iter: int = Field(300, ge=1, le=1_000_000, description="The most passes of Lloyd's iteration over all rows.")
    tolerance: float | None = Field(
        None,
        ge=0,
        le=1e100,
        description="Stop once moving the centroids lowers the inertia by less than this share of it. With 0, stop "
        "only when no row changes cluster. By default 0, or 0.00001 above 50,000 rows.",
    )
    scale: Literal["none", "standard", "range", "robust"] | None = Field(
        None,
        description="Divide each column by its standard deviation, its range or its interquartile range, or leave it. "
        "By default `standard` for named columns and `none` for number lists.",
    )
    log_columns: list[str] | None = Field(
        None,
        description="Columns of numbers to take the logarithm of. If this, `scale` and a list for `init` are all left "
        "out, they are the named columns with a heavy tail, such as spend. `[]` takes none.",
    )

    @field_validator("init")
    @classmethod
    def _same_lengths(cls, init: str | list[list[float]]) -> str | list[list[float]]:
        for place, centroid in enumerate(init if isinstance(init, list) else (), 1):
            if len(centroid) != len(init[0]):
                raise ValueError(
                    f"Centroid {place} has length {len(centroid)}, but the first has {len(init[0])}. "
                    "Give all the same length"
                )
        return init

    @field_validator("k")
    @classmethod
    def _one_for_each_centroid(cls, k: int | None, info: ValidationInfo) -> int | None:
        init = info.data.get("init")
        if not isinstance(init, list):
            return k
        if k not in (None, len(init)):
            raise ValueError(f"It is {k}, but the number of centroids in `init` is {len(init)}. Leave `k` out")
        return len(init)

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.data is None and self.source is None:
            raise ValueError("`data` is required, or else `source`")
        return self


class KMeansAssignmentsRequest(PageRequest):
    """A request for a page of the training rows."""

    cluster: int | None = Field(None, ge=0, description="List only the rows of this cluster.")


class KMeansClusters(RowsAnswer):
    """The nearest cluster of each row."""

    clusters: list[int] = Field(description="The nearest centroid of each row. A tie goes to the lower number.")
    distances: list[float] = Field(description="The Euclidean distance to it, on the scaled features.")


class KMeansTrait(BaseSchema):
    """How one feature differs between a cluster and all rows."""

    feature: str = Field(description="A column, or `column=value` for a category.")
    value: float = Field(description="Its value at the centroid. For a category, the share of rows that have it.")
    overall: float = Field(description="The same over all rows.")
    deviations: float = Field(description="The difference, in standard deviations of all rows.")


class KMeansDescription(BaseSchema):
    """What sets one cluster apart."""

    label: str = Field(description="A short name, made of the strongest terms and features.")
    features: list[KMeansTrait] = Field(description="The features that set the cluster apart, strongest first.")
    terms: list[str] = Field(description="The words that set it apart, if the model has text columns.")
    typical: list[str] = Field(description="The ids of the rows nearest its centroid.")


class KMeansCentroids(Answer):
    """The centre, size and description of each cluster."""

    features: list[str] = Field(description="What each number of a centroid is. Of a text, only the describing terms.")
    times: list[str] = Field(description="The features that are times. Their numbers are Unix seconds.")
    centroids: list[list[float]] = Field(description="The centre of each cluster, in the data's own units.")
    initial_centroids: list[list[float]] = Field(description="Where the fit started.")
    sizes: list[int] = Field(description="How many training rows each cluster has.")
    descriptions: list[KMeansDescription] = Field(description="What each cluster is like.")


class KMeansAssignments(Answer):
    """A page of the training rows with their clusters."""

    ids: list[str] = Field(description="The training rows, in the order they were sent.")
    clusters: list[int] = Field(description="The cluster of each.")
    total: int = Field(description="How many training rows there are, in `cluster` if it is given.")
