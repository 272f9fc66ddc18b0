"""Answering a query: look the model up, call one method, write the answer."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, Generic, TypeVar

from fastapi import Response

from recserve.api.auth.callers import Access
from recserve.api.media import ARROW, CSV, JSON
from recserve.api.request.context import INLINE_BYTES, RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.response.streams import StreamedResponse, json_chunks
from recserve.api.response.tabular import Columns, Layout, arrow_file, beside, csv_chunks, csv_file
from recserve.data.limits import check
from recserve.data.roles.columns import find_role, is_given
from recserve.data.table.base import Table
from recserve.errors import Conflict
from recserve.schemas.base import Request, RowsRequest, TableRequest
from recserve.service.intake import Submission
from recserve.service.registry import LoadedModel

Model = TypeVar("Model")
Work = Callable[..., Mapping[str, Any]]

# Handing a query to a thread costs more than a small one takes; a large one would stall the event loop.
_INLINE_SECONDS = 0.003
_MAX_KINDS_TIMED = 1000
# Proxies refuse an answer whose headers pass 4 kB.
_NOTES_BYTES = 3000


class Query(Generic[Model]):
    """One request's query of `model`: a family's frozen model, or a recommender's `Snapshot`. No write changes it."""

    def __init__(self, context: RequestContext, live: LoadedModel) -> None:
        self.context, self._live = context, live
        self.model: Model = live.model

    async def answer(
        self, request: Request, work: Work, *, layout: Layout | None = None, size: int | None = None
    ) -> Response:
        """Call `work()`, or `work(table)` if the request has `data`, on the event loop if it is quick or on a thread.

        It returns the answer without `version` and `ids`, as a dict that may hold NumPy values. One entry may be an
        iterator of lists, which is streamed as one list. With a `layout`, the caller may ask for CSV, and for Arrow
        too if it sent rows. `size` counts the values in the answer, for each row if there is a table; without it, a
        table's answer counts `n` or `k` values a row.
        """
        context, submission = self.context, await self.context.submission()
        media = self._media(request) if layout and b"accept" in context.raw_headers else JSON
        arguments = request, submission, work, size, media, None if media == JSON else layout
        if not submission.is_json_within(INLINE_BYTES):
            return await context.compute(self._respond, *arguments)
        # The last query with the same fields predicts this one's time: a plain list says nothing of one with a filter.
        # The first of its kind goes to a thread, since it may build lookup tables.
        given = compress(request.__dict__, request.__dict__.values())
        kind = " ".join([context.scope["route"].unique_id, media, *given])
        load = (submission.size + 64) * _results_each(request)
        seconds, last_load = self._live.query_times.get(kind, (_INLINE_SECONDS, load))
        if seconds * max(1, load / last_load) >= _INLINE_SECONDS:
            return await context.compute(self._timed, kind, load, arguments)
        # Yielding lets requests that came together be read, answered and sent in batches. Each stage then finds its
        # code in the processor's cache, which saves over a tenth. On a crowded server it would get others refused.
        if 4 * context.scope["recserve.in_progress"] > context.service.settings.max_concurrent_requests:
            return self._timed(kind, load, arguments)
        await asyncio.sleep(0)
        response = self._timed(kind, load, arguments)
        await asyncio.sleep(0)
        return response

    def _media(self, request: Request) -> str:
        if self.context.prefers(CSV):
            return CSV
        return ARROW if self.context.prefers(ARROW) and isinstance(request, RowsRequest) else JSON

    def _timed(self, kind: str, load: int, arguments: tuple[Any, ...]) -> Response:
        started, times = time.thread_time(), self._live.query_times
        response = self._respond(*arguments)
        if len(times) >= _MAX_KINDS_TIMED:
            times.clear()
        times[kind] = time.thread_time() - started, load
        return response

    def _respond(
        self, request: Request, submission: Submission, work: Work, size: int | None, media: str, layout: Layout | None
    ) -> Response:
        table = submission.table(request, self.context.service.settings)
        if size is not None or table is not None:
            self._check_size(request, table, _results_each(request) if size is None else size)
        found = work(table) if isinstance(request, TableRequest) else work()
        answer = {"version": self._live.version.number, **found}
        kept: Columns = {}
        if isinstance(request, RowsRequest) and table is not None:
            if column := self._id_column(request, table):
                answer["ids"] = kept["id"] = table.ids(column).to_list()
            names = dict.fromkeys(table.require(wanted, "keep") for wanted in request.keep or ())
            kept |= {name: table.values(name) for name in names if layout}
            if table.notes:
                answer["notes"] = table.notes
        for key, batches in answer.items():
            if hasattr(batches, "__next__"):
                return self._stream(answer, key, batches, layout)
        if layout:
            write = csv_file if media == CSV else arrow_file
            return Response(write(beside(kept, layout(answer))), headers=_table_headers(answer), media_type=media)
        return json_response(answer)

    def _check_size(self, request: Request, table: Table | None, each: int) -> None:
        # The cells to keep come with the request, but each further line of their row repeats them.
        kept = len(set(request.keep or ())) if isinstance(request, RowsRequest) else 0
        values = (each + kept * (each - 1)) * (1 if table is None else table.rows)
        limits = self.context.service.settings
        limit = "max_token_answer_values" if self.context.caller.user else "max_answer_values"
        check(limits, limit, values, "values", "The answer", "Ask for it in parts")

    def _id_column(self, request: RowsRequest, table: Table) -> str | None:
        fitted = self._live.version.card.data["columns"].get("id")
        if fitted and table.named and not is_given(request, "id") and (column := table.find(fitted)):
            return column
        return find_role(table, request, "id")

    def _stream(
        self, answer: dict[str, Any], key: str, batches: Iterator[list[Any]], layout: Layout | None
    ) -> Response:
        """Only answers about everyone are streamed, and those are not for read keys."""
        self.context.caller.require(Access.ADMIN)
        if layout:
            # A first batch, even an empty one, gives the header.
            filled = chain([next(batches, [])], batches)
            return StreamedResponse(csv_chunks(layout({key: batch}) for batch in filled), CSV, self.context.compute)
        head = {name: value for name, value in answer.items() if name != key}
        return StreamedResponse(json_chunks(head, key, batches), JSON, self.context.compute)


@dataclass(frozen=True)
class QueryOf:
    """A dependency that gives a `Query` of the model named in the path, which must be of this family."""

    family: str

    async def __call__(self, context: RequestContext) -> Query[Any]:
        live = await live_model(context)
        if (family := live.version.family) != self.family:
            raise Conflict(
                f"{context.name!r} is of the family {family}, and this query is for {self.family}.", "name_taken"
            )
        return Query(context, live)


async def live_model(context: RequestContext) -> LoadedModel:
    registry = context.service.registry
    return registry.peek(context.name) or await context.look_up(registry.get, context.name)


def _results_each(request: Request) -> int:
    """How many results the request asks for, for each thing that it asks about."""
    most = 1
    for name in ("n", "k", "limit"):
        if asked := request.__dict__.get(name):
            most = max(most, len(asked) if isinstance(asked, list) else asked)
    return most


def _table_headers(answer: dict[str, Any]) -> dict[str, str]:
    """What a table has no place for, as headers: the cursor of the next page, and as many notes as fit."""
    headers = {"x-next-cursor": str(answer["next"])} if answer.get("next") else {}
    notes: list[str] = []
    for note in answer.get("notes", ()):
        if len(text := json.dumps([*notes, note])) <= _NOTES_BYTES:
            notes.append(note)
            headers["x-notes"] = text
    return headers
