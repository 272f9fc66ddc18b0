"""Answering a query: look the model up, call one method, write the answer."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any

from starlette.responses import Response

from recserve.api.auth import Access
from recserve.api.media import ARROW, CSV, JSON
from recserve.api.request.context import Call
from recserve.api.response.encoding import json_chunks, json_response, streamed
from recserve.api.response.tabular import Columns, Layout, RequestLayout, arrow_file, beside, csv_chunks, csv_file
from recserve.data.limits import check
from recserve.data.roles.columns import find_role, is_given
from recserve.data.table.base import Table
from recserve.errors import Conflict
from recserve.schemas.base import Request, RowsRequest, TableRequest
from recserve.service.intake import Submission
from recserve.service.registry import LoadedModel
from recserve.settings import Limits

Size = Callable[[Any, Any], int]

# Handing a query to a thread costs more than a small one takes; a large one would stall the event loop.
_INLINE_SECONDS = 0.003
_INLINE_BYTES = 32 << 10
_MOST_PACES = 1000
# Proxies refuse an answer whose headers pass 4 kB.
_NOTES_BYTES = 3000


async def live_model(call: Call, family: str | None = None) -> LoadedModel:
    registry = call.service.registry
    live = registry.peek(call.name) or await call.look_up(registry.get, call.name)
    if family not in (None, held_by := live.version.family):
        raise Conflict(f"{call.name!r} is of the family {held_by}, and this query is for {family}.", "name_taken")
    return live


async def _take_turns(call: Call) -> None:
    """Let the requests that came with this one catch up.

    The code that reads a request, the query and the code that sends the answer push each other out of the
    processor's caches. Run for several requests in a row, each finds its code where the last one left it.
    """
    if call.may_wait:
        await asyncio.sleep(0)


def _results_each(request: Request) -> int:
    """How many results the request asks for, for each thing that it asks about."""
    asked = [value for name in ("n", "k", "limit") if (value := request.__dict__.get(name))]
    return max((len(value) if isinstance(value, list) else value for value in asked), default=1)


@dataclass(frozen=True)
class Query:
    id: str
    schema: type[Request]
    method: Callable[..., dict[str, Any]]
    layout: Layout | RequestLayout | None
    size: Size | None

    async def answer(self, call: Call, live: LoadedModel, submission: Submission) -> Response:
        limits = call.service.settings
        if not submission.is_json_within(_INLINE_BYTES):
            return await call.compute(self._respond, call, live, submission)
        request = submission.request(self.schema, limits)
        # The last query of this kind predicts this one. The first goes to a thread: it may build lookup tables.
        kind, load = self._kind(call, request), (submission.size + 64) * _results_each(request)
        seconds, last_load = live.query_times.get(kind, (_INLINE_SECONDS, load))
        if seconds * max(1, load / last_load) < _INLINE_SECONDS:
            await _take_turns(call)
            response = self._paced(kind, load, call, live, submission, request)
            await _take_turns(call)
            return response
        return await call.compute(self._paced, kind, load, call, live, submission, request)

    def _kind(self, call: Call, request: Request) -> str:
        """A plain list says nothing of what one with reasons, diversity or a filter takes."""
        given = compress(request.__dict__, request.__dict__.values())
        return " ".join([self.id, self._media(call), *given])

    @cached_property
    def media(self) -> tuple[str, ...]:
        """What it can answer with, besides JSON."""
        if self.layout is None:
            return ()
        return (CSV, ARROW) if issubclass(self.schema, RowsRequest) else (CSV,)

    def _media(self, call: Call) -> str:
        for media in self.media:
            if call.wants(media):
                return media
        return JSON

    def _paced(
        self, kind: str, load: int, call: Call, live: LoadedModel, submission: Submission, request: Request
    ) -> Response:
        started = time.thread_time()
        response = self._respond(call, live, submission, request)
        if len(live.query_times) >= _MOST_PACES:
            live.query_times.clear()
        live.query_times[kind] = time.thread_time() - started, load
        return response

    def _respond(
        self, call: Call, live: LoadedModel, submission: Submission, request: Request | None = None
    ) -> Response:
        request = request or submission.request(self.schema, call.service.settings)
        table = submission.table(request, call.service.settings)
        self._check_size(live, request, table, call.service.settings)
        arguments = (table,) if isinstance(request, TableRequest) else ()
        answer = {"version": live.version.number} | self.method(live.model, request, *arguments)
        media = self._media(call)
        layout = None if media == JSON else self.layout
        if isinstance(layout, RequestLayout):
            layout = layout.make(live.model, request)
        kept: Columns = {}
        if isinstance(request, RowsRequest) and table is not None:
            if column := _id_column(live, request, table):
                answer["ids"] = kept["id"] = table.ids(column).to_list()
            names = dict.fromkeys(table.require(wanted, "keep") for wanted in request.keep or ())
            kept |= {name: table.values(name) for name in names if layout}
            if table.notes:
                answer["notes"] = table.notes
        for key, batches in answer.items():
            if isinstance(batches, Iterator):
                return _export(call, answer, key, batches, layout)
        if layout:
            write = csv_file if media == CSV else arrow_file
            return Response(write(beside(kept, layout(answer))), headers=_remarks(answer), media_type=media)
        return json_response(answer)

    def _check_size(self, live: LoadedModel, request: Request, table: Table | None, limits: Limits) -> None:
        if self.size or table is not None:
            each = self.size(live.model, request) if self.size else _results_each(request)
            # The cells to keep come with the request, but each further line of their row repeats them.
            kept = len(set(request.keep or ())) if isinstance(request, RowsRequest) else 0
            values = (each + kept * (each - 1)) * (1 if table is None else table.rows)
            check(limits, "max_answer_values", values, "values", "The answer", "Ask for it in parts")


def _remarks(answer: dict[str, Any]) -> dict[str, str]:
    """What a table has no place for, as headers: the cursor of the next page, and as many notes as fit."""
    headers = {"x-next-cursor": str(answer["next"])} if answer.get("next") else {}
    notes: list[str] = []
    for note in answer.get("notes", ()):
        if len(text := json.dumps([*notes, note])) <= _NOTES_BYTES:
            notes.append(note)
            headers["x-notes"] = text
    return headers


def _id_column(live: LoadedModel, request: RowsRequest, table: Table) -> str | None:
    fitted = live.version.card.data["columns"].get("id")
    if fitted and table.named and not is_given(request, "id") and (column := table.find(fitted)):
        return column
    return find_role(table, request, "id")


def _export(
    call: Call, answer: dict[str, Any], key: str, batches: Iterator[list[Any]], layout: Layout | None
) -> Response:
    """Only answers about everyone are streamed, and those are not for read keys."""
    call.caller.require(Access.ADMIN)
    if layout:
        # A first batch, even an empty one, gives the header.
        filled = chain([next(batches, [])], batches)
        return streamed(call, csv_chunks(layout({key: batch}) for batch in filled), CSV)
    head = {name: value for name, value in answer.items() if name != key}
    return streamed(call, json_chunks(head, key, batches), JSON)
