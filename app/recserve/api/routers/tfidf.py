"""The routes of TF-IDF."""

from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends, Response

from recserve.api.dependencies import READ_KEY
from recserve.api.fits import FIT_RESPONSES, FitBody, FitterDep
from recserve.api.openapi import ALSO_CSV, ALSO_CSV_OR_ARROW, example, prefixed
from recserve.api.queries import Query, QueryOf
from recserve.api.response.tabular import Columns, beside, listed, ranked
from recserve.api.route import Route
from recserve.data.table.base import Table
from recserve.errors import Invalid
from recserve.families.tfidf.documents import new_documents
from recserve.families.tfidf.family import FAMILY
from recserve.families.tfidf.model import Hits, TfidfModel
from recserve.schemas.base import PageRequest
from recserve.schemas.tfidf import (
    TfidfBatchHits,
    TfidfBatchRequest,
    TfidfFit,
    TfidfHits,
    TfidfKeywords,
    TfidfKeywordsRequest,
    TfidfSearchRequest,
    TfidfSimilarRequest,
    TfidfTerms,
)
from recserve.service.intake import Submission

TAG = {"name": "TF-IDF", "description": "Keywords, search and similar documents."}
router = APIRouter(
    prefix="/v1/tfidf/{name}", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed("tfidf_")
)

Tfidf = Annotated[Query[TfidfModel], Depends(QueryOf(FAMILY.name))]

_NOTES = [
    {"id": "tea", "text": "Green tea turns bitter in boiling water. Brew green tea for two minutes."},
    {"id": "coffee", "text": "Grind the coffee beans, then pour boiling water over the coffee beans."},
    {"id": "bread", "text": "Feed the sourdough starter at night. A sourdough starter needs rye flour."},
]

_HITS = listed("results", "id", "score")
_MANY_QUERIES = 200


class _AskedIds(list[str]):
    """Ids that came without a table, so that nothing else puts them in a CSV answer."""


def _keyword_lines(answer: dict[str, Any]) -> Columns:
    lines = ranked(answer["keywords"], "term", "score")
    ids = answer.get("ids")
    return beside({"id": ids}, lines) if isinstance(ids, _AskedIds) else lines


def _search(model: TfidfModel, queries: list[str], request: TfidfSearchRequest | TfidfBatchRequest) -> list[Hits]:
    return model.search(
        queries,
        request.n,
        request.feedback,
        forgiving=request.forgiving,
        offset=request.offset,
        excerpts=request.excerpts,
    )


def _hit_fields(request: TfidfSearchRequest | TfidfBatchRequest) -> tuple[str, ...]:
    return ("id", "score", "excerpt") if request.excerpts else ("id", "score")


@router.put("", responses=FIT_RESPONSES, openapi_extra=example(name="notes", data=_NOTES))
async def fit(fitter: FitterDep, body: Annotated[Submission, Depends(FitBody(TfidfFit))]) -> Response:
    """Index documents: a list of strings, or a table with text columns and perhaps an id column."""
    return await fitter.run(FAMILY.name, body)


@router.post(
    "/keywords",
    dependencies=[READ_KEY],
    response_model=TfidfKeywords,
    responses=ALSO_CSV_OR_ARROW,
    openapi_extra=example(ids=["tea", "bread"], n=3),
)
async def keywords(tfidf: Tfidf, request: TfidfKeywordsRequest) -> Response:
    """The keywords of new texts (`data`) or of fitted documents (`ids`)."""
    model = tfidf.model

    def extract(table: Table | None) -> dict[str, Any]:
        if table is not None and request.ids is None:
            return {"keywords": model.keywords(new_documents(table, request, model.text_columns), request.n)}
        if table is None and request.ids is not None:
            return {"ids": _AskedIds(request.ids), "keywords": model.fitted_keywords(request.ids, request.n)}
        raise Invalid("Send either `data` with new texts, or `ids` of fitted documents.")

    return await tfidf.answer(request, extract, layout=_keyword_lines, size=request.n * len(request.ids or [None]))


@router.api_route(
    "/search",
    methods=["GET", "POST"],
    dependencies=[READ_KEY],
    response_model=TfidfHits,
    responses=ALSO_CSV,
    openapi_extra=example(query="brewing tea"),
)
async def search(tfidf: Tfidf, request: TfidfSearchRequest) -> Response:
    """The documents that best answer a query."""
    return await tfidf.answer(
        request,
        lambda: {"results": _search(tfidf.model, [request.query], request)[0]},
        layout=listed("results", *_hit_fields(request)),
    )


@router.post(
    "/search/batch",
    dependencies=[READ_KEY],
    response_model=TfidfBatchHits,
    responses=ALSO_CSV,
    openapi_extra=example(queries=["brewing tea", "flour"]),
)
async def search_batch(tfidf: Tfidf, request: TfidfBatchRequest) -> Response:
    """Many searches in one call."""

    def work() -> dict[str, list[Hits] | pl.Series]:
        if len(request.queries) < _MANY_QUERIES or request.forgiving or request.offset or request.excerpts:
            return {"results": _search(tfidf.model, request.queries, request)}
        return {"results": tfidf.model.search_many(request.queries, request.n, request.feedback)}

    return await tfidf.answer(
        request,
        work,
        layout=lambda answer: ranked([list(hits) for hits in answer["results"]], *_hit_fields(request)),
        size=min(request.n, len(tfidf.model.ids)) * len(request.queries) * (30 if request.excerpts else 1),
    )


@router.api_route(
    "/similar",
    methods=["GET", "POST"],
    dependencies=[READ_KEY],
    response_model=TfidfHits,
    responses=ALSO_CSV,
    openapi_extra=example(id="tea"),
)
async def similar(tfidf: Tfidf, request: TfidfSimilarRequest) -> Response:
    """The documents most like a fitted one, by the cosine of their weights."""
    return await tfidf.answer(request, lambda: {"results": tfidf.model.similar(request.id, request.n)}, layout=_HITS)


@router.get("/terms", response_model=TfidfTerms, responses=ALSO_CSV)
async def terms(tfidf: Tfidf, request: PageRequest) -> Response:
    """The model's terms, with how many documents hold each."""
    total = len(tfidf.model.stems)
    return await tfidf.answer(
        request,
        lambda: {"terms": tfidf.model.terms(request.offset, request.limit), "total": total},
        layout=listed("terms", "term", "documents", "idf"),
        size=min(request.limit, total),
    )
