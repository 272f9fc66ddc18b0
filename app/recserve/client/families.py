"""The calls of the four families."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, Literal, NamedTuple, Unpack

from recserve.client import fields
from recserve.client.arguments import Id, Ids, Table
from recserve.client.calls import export, fitting, query
from recserve.client.model import Model
from recserve.client.transport.modes import Mode
from recserve.client.transport.requests import Request
from recserve.client.transport.streams import Paged, Streamed
from recserve.schemas import kmeans, knn, lfm, tfidf
from recserve.schemas.models import Card


class Assignment(NamedTuple):
    """A training row and its cluster."""

    id: str
    cluster: int


class Vector(NamedTuple):
    """The latent factors of a user or an item."""

    id: str
    factors: list[float]
    bias: float | None


class Knn(Model[Mode]):
    """Classify, regress or search by the nearest rows of a table."""

    _collection = "knn"

    @fitting
    def fit(self, data: Table, labels: Iterable[Any] | None = None, **options: Unpack[fields.KnnFit]) -> Request[Card]:
        """Fit a new version. The target is a column of `data`, or `labels`."""
        return self._put(Card, options, data=data, labels=labels)

    @query
    def predict(self, data: Table, **options: Unpack[fields.KnnPredict]) -> Request[knn.KnnPredictions]:
        """The label or number of each row."""
        return self._post("/predict", knn.KnnPredictions, options, data=data)

    @query
    def neighbors(self, data: Table, **options: Unpack[fields.KnnQuery]) -> Request[knn.KnnNeighbors]:
        """The nearest training rows of each row."""
        return self._post("/neighbors", knn.KnnNeighbors, options, data=data)

    @query
    def evaluate(
        self, data: Table, labels: Iterable[Any] | None = None, **options: Unpack[fields.KnnEvaluate]
    ) -> Request[knn.KnnEvaluation]:
        """Score labelled rows for each `k` and `metric`."""
        return self._post("/evaluate", knn.KnnEvaluation, options, data=data, labels=labels)


class KMeans(Model[Mode]):
    """Group rows or texts into clusters."""

    _collection = "kmeans"

    @fitting
    def fit(self, data: Table | None = None, **options: Unpack[fields.KMeansFit]) -> Request[Card]:
        """Fit a new version. Without `k`, the number of clusters is chosen too."""
        return self._put(Card, options, data=data)

    @query
    def cluster(self, data: Table, **options: Unpack[fields.RowsRequest]) -> Request[kmeans.KMeansClusters]:
        """The nearest cluster of each row."""
        return self._post("/cluster", kmeans.KMeansClusters, options, data=data)

    @query
    def centroids(self) -> Request[kmeans.KMeansCentroids]:
        """The centre, size and description of each cluster."""
        return self._get("/centroids", kmeans.KMeansCentroids, {})

    @export
    def assignments(self, **options: Unpack[fields.KMeansAssignmentsRequest]) -> Paged[Assignment]:
        """The cluster of each training row."""
        request = self._get("/assignments", kmeans.KMeansAssignments, options)
        return Paged(request, lambda page: map(Assignment, page.ids, page.clusters))


class Tfidf(Model[Mode]):
    """Keywords, search and similar documents."""

    _collection = "tfidf"

    @fitting
    def fit(self, data: Table, **options: Unpack[fields.TfidfFit]) -> Request[Card]:
        """Index a list of strings, or a table with text columns."""
        return self._put(Card, options, data=data)

    @query
    def keywords(
        self, data: Table | None = None, **options: Unpack[fields.TfidfKeywordsRequest]
    ) -> Request[tfidf.TfidfKeywords]:
        """The keywords of new texts, or of the fitted documents in `ids`. A lone string is a path; put it in a list."""
        return self._post("/keywords", tfidf.TfidfKeywords, options, data=data)

    @query
    def search_batch(
        self, queries: Iterable[str], **options: Unpack[fields.TfidfSearchRequest]
    ) -> Request[tfidf.TfidfBatchHits]:
        """Many searches in one call."""
        return self._post("/search/batch", tfidf.TfidfBatchHits, options, queries=queries)

    @query
    def search(self, query: str, **options: Unpack[fields.TfidfSearchRequest]) -> Request[tfidf.TfidfHits]:
        """The documents that best answer a query."""
        return self._post("/search", tfidf.TfidfHits, options, query=query)

    @query
    def similar(self, id: Id, *, n: int = 10) -> Request[tfidf.TfidfHits]:
        """The documents most like a fitted one."""
        return self._post("/similar", tfidf.TfidfHits, {"id": id, "n": n})

    @export
    def terms(self, **options: Unpack[fields.PageRequest]) -> Paged[tfidf.TfidfTerm]:
        """The model's terms, those in the most documents first."""
        return Paged(self._get("/terms", tfidf.TfidfTerms, options), lambda page: page.terms)


def _vectors(page: lfm.LfmFactors) -> Iterator[Vector]:
    biases: Iterable[float | None] = page.biases or repeat(None)
    return map(Vector, page.ids, page.factors, biases)


class Lfm(Model[Mode]):
    """Recommend items and predict ratings from latent factors."""

    _collection = "lfm"

    @fitting
    def fit(self, data: Table | None = None, **options: Unpack[fields.LfmFit]) -> Request[Card]:
        """Fit a new version to ratings, purchases or clicks, or to a `matrix`."""
        return self._put(Card, options, data=data)

    @query
    def predict(self, data: Table, **options: Unpack[fields.RowsRequest]) -> Request[lfm.LfmRatings]:
        """The rating of each pair of user and item."""
        return self._post("/predict", lfm.LfmRatings, options, data=data)

    @query
    def recommend(
        self, user: Id | None = None, **options: Unpack[fields.LfmRecommend]
    ) -> Request[lfm.LfmRecommendations]:
        """The best items for a fitted user, for a new user's `history`, or for both together."""
        return self._post("/recommend", lfm.LfmRecommendations, options, user=user)

    @query
    def recommend_batch(self, users: Ids, **options: Unpack[fields.LfmListOptions]) -> Request[lfm.LfmBatch]:
        """The best items for each of these users."""
        return self._post("/recommend/batch", lfm.LfmBatch, options, users=users)

    @export
    def recommend_all(self, **options: Unpack[fields.LfmListOptions]) -> Streamed[lfm.LfmUserRecommendations]:
        """The best items for every fitted user."""
        return Streamed(self._post("/recommend/batch", lfm.LfmUserRecommendations, options))

    @query
    def similar(self, item: Id, *, n: int = 10) -> Request[lfm.LfmSimilarItems]:
        """The items most like this one, by who has them."""
        return self._post("/similar", lfm.LfmSimilarItems, {"item": item, "n": n})

    @export
    def factors(self, side: Literal["users", "items"], **options: Unpack[fields.LfmFactorsPage]) -> Paged[Vector]:
        """The vector of each user or item."""
        return Paged(self._get("/factors", lfm.LfmFactors, options, side=side), _vectors)

    @query
    def matrix(self) -> Request[lfm.LfmMatrix]:
        """Every prediction of a small model."""
        return self._get("/matrix", lfm.LfmMatrix, {})
