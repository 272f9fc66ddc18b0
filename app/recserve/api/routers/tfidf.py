"""The routes of TF-IDF."""

from typing import Any

from recserve.api.auth import Access
from recserve.api.family import FamilyRoutes
from recserve.api.response.tabular import Columns, beside, listed, ranked
from recserve.data.table.base import Table
from recserve.errors import Invalid
from recserve.families.tfidf.documents import new_documents
from recserve.families.tfidf.family import FAMILY
from recserve.families.tfidf.model import TfidfModel
from recserve.schemas.base import PageRequest
from recserve.schemas.tfidf import (
    TfidfBatchHits,
    TfidfBatchRequest,
    TfidfHits,
    TfidfKeywords,
    TfidfKeywordsRequest,
    TfidfSearchRequest,
    TfidfSimilarRequest,
    TfidfTerms,
)

routes = FamilyRoutes("TF-IDF", "Keywords, search and similar documents.", FAMILY, "notes")

routes.fit(
    "Index documents: a list of strings, or a table with text columns and perhaps an id column.",
    {
        "data": [
            {"id": "tea", "text": "Green tea turns bitter in boiling water. Brew green tea for two minutes."},
            {"id": "coffee", "text": "Grind the coffee beans, then pour boiling water over the coffee beans."},
            {"id": "bread", "text": "Feed the sourdough starter at night. A sourdough starter needs rye flour."},
        ]
    },
)

_HITS = listed("results", "id", "score")


class _AskedIds(list[str]):
    """Ids that came without a table, so that nothing else puts them in a CSV answer."""


def _keyword_lines(answer: dict[str, Any]) -> Columns:
    lines = ranked(answer["keywords"], "term", "score")
    ids = answer.get("ids")
    return beside({"id": ids}, lines) if isinstance(ids, _AskedIds) else lines


@routes.query(
    "POST",
    "/keywords",
    TfidfKeywordsRequest,
    TfidfKeywords,
    example={"ids": ["tea", "bread"], "n": 3},
    access=Access.READ,
    layout=_keyword_lines,
    size=lambda model, request: request.n * len(request.ids or [None]),
)
def keywords(model: TfidfModel, request: TfidfKeywordsRequest, table: Table | None) -> dict[str, Any]:
    """The keywords of new texts (`data`) or of fitted documents (`ids`)."""
    if table is not None and request.ids is None:
        return {"keywords": model.keywords(new_documents(table, request, model.text_columns), request.n)}
    if table is None and request.ids is not None:
        return {"ids": _AskedIds(request.ids), "keywords": model.fitted_keywords(request.ids, request.n)}
    raise Invalid("Send either `data` with new texts, or `ids` of fitted documents.")


@routes.query(
    "GET POST",
    "/search",
    TfidfSearchRequest,
    TfidfHits,
    example={"query": "brewing tea"},
    access=Access.READ,
    layout=_HITS,
)
def search(model: TfidfModel, request: TfidfSearchRequest) -> dict[str, Any]:
    """The documents that best answer a query."""
    return {"results": model.search([request.query], request.n, request.feedback)[0]}


@routes.query(
    "POST",
    "/search/batch",
    TfidfBatchRequest,
    TfidfBatchHits,
    example={"queries": ["brewing tea", "flour"]},
    access=Access.READ,
    layout=lambda answer: ranked(answer["results"], "id", "score"),
    size=lambda model, request: min(request.n, len(model.ids)) * len(request.queries),
)
def search_batch(model: TfidfModel, request: TfidfBatchRequest) -> dict[str, Any]:
    """Many searches in one call."""
    return {"results": model.search(request.queries, request.n, request.feedback)}


@routes.query(
    "GET POST", "/similar", TfidfSimilarRequest, TfidfHits, example={"id": "tea"}, access=Access.READ, layout=_HITS
)
def similar(model: TfidfModel, request: TfidfSimilarRequest) -> dict[str, Any]:
    """The documents most like a fitted one, by the cosine of their weights."""
    return {"results": model.similar(request.id, request.n)}


@routes.query(
    "GET",
    "/terms",
    PageRequest,
    TfidfTerms,
    layout=listed("terms", "term", "documents", "idf"),
    size=lambda model, request: min(request.limit, len(model.stems)),
)
def terms(model: TfidfModel, request: PageRequest) -> dict[str, Any]:
    """The model's terms, with how many documents hold each."""
    return {"terms": model.terms(request.offset, request.limit), "total": len(model.stems)}
