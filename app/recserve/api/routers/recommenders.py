"""The live recommender's routes. They stand in the order in which their examples run."""

from asyncio import to_thread
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import Response

from recserve.api.auth import Access
from recserve.api.family import FamilyRoutes
from recserve.api.fits import PREFER, run_fit
from recserve.api.media import CSV
from recserve.api.operations import Handler
from recserve.api.queries import Query
from recserve.api.request.context import Call
from recserve.api.response.encoding import json_response
from recserve.api.response.tabular import aligned, listed
from recserve.api.routers import recommenders_examples as examples
from recserve.api.routers import recommenders_layouts as layouts
from recserve.errors import Invalid
from recserve.schemas import recommender as asks
from recserve.schemas import recommender_data as kept
from recserve.schemas.base import Request
from recserve.schemas.models import Job, check_name
from recserve.service.jobs.reading import read
from recserve.service.live import lists, lookups
from recserve.service.live.analytics.report import report
from recserve.service.live.events.tables import read_events, read_put
from recserve.service.live.family import FAMILY, check_events
from recserve.service.live.items import matching
from recserve.service.live.items.tables import read_items
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.writer import Recommender

Answer = dict[str, Any]

# Reading a body this short takes less time than handing it to a thread.
_INLINE_BYTES = 256 << 10


async def _recommender(call: Call, *, to_write: bool = False) -> Recommender:
    recommenders = call.service.recommenders
    return recommenders.peek(call.name, to_write=to_write) or await call.look_up(recommenders.get, call.name)


class RecommenderRoutes(FamilyRoutes):
    @property
    def prefix(self) -> str:
        return "/v1/recommenders/{name}"

    async def respond(self, call: Call, query: Query) -> Response:
        submission, recommender = await call.submission(query.schema), await _recommender(call)
        if recommender.damage and query.method not in (events, get_item, catalogue):
            raise recommender.damage.with_traceback(None)
        try:
            response: Any = await query.answer(call, recommender.live, submission)
        except Invalid as refusal:
            if refusal.code != "unknown_revision":
                raise
            # The news of another replica's write is still on its way.
            await call.look_up(partial(recommender.follow, insist=True))
            recommender = await _recommender(call)
            response = await query.answer(call, recommender.live, submission)
        # A stream keeps it from being opened a second time, where an erasure would not reach the stream.
        response.recommender = recommender
        return response

    def action(
        self, method: str, path: str, request: type[Request], answers: Any, example: Answer, **details: Any
    ) -> Callable[[Handler], Handler]:
        """Declare a route that is more than a query of the current view."""

        def declare(handler: Handler) -> Handler:
            named = {"id": f"{FAMILY.name}_{handler.__name__}", "example": {"name": self.example_name} | example}
            return self.add(method, self.prefix + path, answers, request=request, **named, **details)(handler)

        return declare


routes = RecommenderRoutes(
    "Recommender", "Keeps events and items, and answers with lists that follow the last click.", FAMILY, "shop"
)
_CARDS = {200: kept.RecommenderCard, 202: Job}


def _size(snapshot: Snapshot, request: asks.RecommenderOptions) -> int:
    names = request.attributes or ()
    each = (1 + (len(snapshot.catalogue.names) if "*" in names else len(set(names)))) * (10 if request.explain else 1)
    users = len(request.users or ()) if isinstance(request, asks.RecommenderBatch) else 1
    return users * min(request.n, len(snapshot.catalogue)) * each


_LIST: Answer = {"access": Access.READ, "layout": layouts.one_list, "size": _size}


@routes.action("PUT", "", kept.RecommenderPut, _CARDS | {201: kept.RecommenderCard}, examples.SHOP, headers=PREFER)
async def put(call: Call) -> Response:
    """Make a recommender, or change its settings.

    It keeps its events, and the settings that are left out. With `data`, those events are added and a version is
    fitted and made live. Without, nothing is fitted; a new recommender answers as version 0, from popularity.
    """
    check_name(call.name)
    submission, recommenders = await call.submission(kept.RecommenderPut), call.service.recommenders
    earlier = await call.change(recommenders.settings, call.name)
    convert = partial(read_put, conventions=await call.change(recommenders.conventions, call.name))
    request, upload = await call.parse(read, submission, kept.RecommenderPut, call.service.settings, convert, earlier)
    if upload:
        call.service.jobs.check_room()
    change = await call.change(recommenders.put, call.name, request, upload)
    created = change.before is None
    if upload is None:
        return json_response(await to_thread(call.service.models.card, call.name), 201 if created else 200)
    fields = {"force": True, "seed": request.seed, "columns": upload.columns, "notes": upload.notes}
    try:
        fit = await to_thread(call.service.refits.explicit_fit, call.name, **fields)
        return await run_fit(call, FAMILY.name, fit, created=created, new_data=change.import_id is not None)
    except Exception:
        # The caller will send it again, and events without a time would then count twice.
        await call.change(recommenders.undo, change)
        raise


@routes.action("POST", "/items", kept.RecommenderItems, {200: kept.RecommenderItemsWritten}, examples.ITEMS)
async def add_items(call: Call) -> Answer:
    """Add items, or change their attributes.

    Fields that are left out stay as they are, and null clears one. An item with `hidden` is in no list.
    Rows that repeat an id are merged, so an order export serves as a catalogue.
    """
    recommender, submission = await _recommender(call), await call.submission(kept.RecommenderItems)
    limits = call.service.settings
    changes = await call.parse(read, submission, kept.RecommenderItems, limits, read_items, recommender.separators)
    return await call.change(recommender.write_items, changes)


@routes.action(
    "POST", "/events", kept.RecommenderEvents, {200: kept.RecommenderImport}, examples.EVENTS, access=Access.EVENTS
)
async def add_events(call: Call) -> Answer:
    """Add one event, or a file of millions.

    All are on disk when it answers, or none is. An event is a duplicate, and is left out, if its `event_id` is known;
    or, having none, if its user, item, event and given timestamp are, and not in another basket. Equal lines of one
    order all count, and match stored lines one for one. Stored events that are read with other roles are a 409.
    """
    recommender, submission = await _recommender(call, to_write=True), await call.submission(kept.RecommenderEvents)
    convert = partial(read_events, conventions=recommender.conventions)
    work = partial(
        read, submission, kept.RecommenderEvents, call.service.settings, convert, recommender.snapshot.settings
    )
    upload = work() if submission.is_json_within(_INLINE_BYTES) else await call.parse(work)
    receipt = await recommender.submit(upload)
    receipt["notes"] += matching.of_events(recommender.snapshot.catalogue, upload.block.texts["item"], upload.columns)
    return receipt


@routes.action("POST", "/fit", kept.RecommenderFit, _CARDS, {"force": True}, headers=PREFER)
async def fit(call: Call) -> Response:
    """Fit a version on all events and items.

    It goes live unless it scores worse than the live one on events that neither has seen; `promoted` says which.
    """
    request, recommender = await call.request(kept.RecommenderFit), await _recommender(call)
    check_events(recommender.name, len(recommender.snapshot.log))
    submission = await to_thread(call.service.refits.explicit_fit, call.name, **request.model_dump())
    return await run_fit(call, FAMILY.name, submission, created=False)


@routes.query("GET POST", "/recommend", asks.RecommenderRecommend, asks.RecommenderList, example=examples.HOME, **_LIST)
def recommend(snapshot: Snapshot, request: asks.RecommenderRecommend) -> Answer:
    """The best items for a user, for a visit, or for both together."""
    return lists.recommend(snapshot.at(request), request)


@routes.query(
    "POST",
    "/recommend/batch",
    asks.RecommenderBatch,
    asks.RecommenderLists,
    example={"users": ["ann", "bob"], "n": 2},
    access=Access.READ,
    layout=layouts.many_lists,
    size=_size,
)
def recommend_batch(snapshot: Snapshot, request: asks.RecommenderBatch) -> Answer:
    """The best items for each of many users.

    Without `users`, everyone's are streamed, which takes an API key.
    """
    return lists.recommend_batch(snapshot.at(request), request)


@routes.query("GET POST", "/similar", asks.RecommenderSimilar, asks.RecommenderList, example={"item": "penne"}, **_LIST)
def similar(snapshot: Snapshot, request: asks.RecommenderSimilar) -> Answer:
    """Alternatives to an item."""
    return lists.similar(snapshot.at(request), request)


@routes.query("GET POST", "/together", asks.RecommenderTogether, asks.RecommenderList, example=examples.CART, **_LIST)
def together(snapshot: Snapshot, request: asks.RecommenderTogether) -> Answer:
    """What completes a basket."""
    return lists.together(snapshot.at(request), request)


@routes.query("GET POST", "/popular", asks.RecommenderPopular, asks.RecommenderList, example={"days": 7}, **_LIST)
def popular(snapshot: Snapshot, request: asks.RecommenderPopular) -> Answer:
    """What is popular, overall or in the last days."""
    return lists.popular(snapshot.at(request), request)


@routes.query(
    "POST",
    "/predict",
    asks.RecommenderPredict,
    asks.RecommenderRatings,
    example={"user": "ann", "items": ["pesto", "coffee"]},
    access=Access.READ,
    layout=aligned(item="items", rating="ratings", known="known"),
)
def predict(snapshot: Snapshot, request: asks.RecommenderPredict) -> Answer:
    """Predict the ratings that a user would give, where events carry ratings."""
    return lists.predict(snapshot.at(request), request)


@routes.query("POST", "/why", asks.RecommenderWhy, asks.RecommenderAccount, example=examples.WHY, access=Access.READ)
def why(snapshot: Snapshot, request: asks.RecommenderWhy) -> Answer:
    """Where an item stands in a user's list and why, or which rule keeps it out."""
    return lists.why(snapshot.at(request), request)


@routes.query(
    "GET",
    "/segments",
    asks.RecommenderQuery,
    asks.RecommenderSegments,
    layout=listed("segments", *asks.RecommenderSegment.model_fields),
)
def segments(snapshot: Snapshot, request: asks.RecommenderQuery) -> Answer:
    """Groups of users with like tastes, named by the words of their items."""
    return lists.segments(snapshot.at(request))


@routes.action("GET", "/report", kept.RecommenderReportQuery, {200: kept.RecommenderReport}, {}, media=(CSV,))
async def get_report(call: Call) -> Any:
    """For each placement, how often its lists are acted on, and their lift over the holdout's popular items."""
    request, recommender = await call.request(kept.RecommenderReportQuery), await _recommender(call)
    await call.change(call.service.recommenders.counts.flush_everywhere)
    placements = await call.change(report, recommender.snapshot, call.service.store.database, request.days)
    return layouts.report(placements) if call.wants_csv else {"days": request.days, "placements": placements}


@routes.query(
    "GET",
    "/events",
    kept.RecommenderEventQuery,
    kept.RecommenderEventPage,
    example={"user": "ann"},
    layout=listed("events", *kept.RecommenderEvent.model_fields),
    size=lambda snapshot, request: min(request.limit, len(snapshot.log)) * len(kept.RecommenderEvent.model_fields),
)
def events(snapshot: Snapshot, request: kept.RecommenderEventQuery) -> Answer:
    """A page of the event log, oldest first, as rows that can be posted again."""
    return lookups.events(snapshot.at(request), request)


@routes.query(
    "GET",
    "/catalogue",
    kept.RecommenderPaging,
    kept.RecommenderItemPage,
    layout=layouts.items,
    size=lambda snapshot, request: min(request.limit, len(snapshot.catalogue)) * (2 + len(snapshot.catalogue.names)),
)
def catalogue(snapshot: Snapshot, request: kept.RecommenderPaging) -> Answer:
    """A page of the items, as rows that can be posted again."""
    return lookups.items(snapshot.at(request), request)


@routes.query(
    "GET", "/items", kept.RecommenderItemQuery, kept.RecommenderItem, example={"item": "penne"}, access=Access.READ
)
def get_item(snapshot: Snapshot, request: kept.RecommenderItemQuery) -> Answer:
    """An item's attributes."""
    return lookups.item(snapshot.at(request), request)


@routes.query("GET", "/users", kept.RecommenderUserQuery, kept.RecommenderUser, example={"user": "ann"})
def get_user(snapshot: Snapshot, request: kept.RecommenderUserQuery) -> Answer:
    """How many events a user has, and their segment."""
    return lookups.user(snapshot.at(request), request)


@routes.action("POST", "/users/merge", kept.RecommenderMerge, {200: kept.RecommenderMerged}, examples.MERGE)
async def merge_users(call: Call) -> Answer:
    """Give a visitor's events to the account that they logged in to."""
    request = await call.request(kept.RecommenderMerge)
    return await call.change((await _recommender(call)).merge, request.from_, request.into)


@routes.action("DELETE", "/events", kept.RecommenderSelection, {200: kept.RecommenderDeleted}, {"item": "honey"})
async def delete_events(call: Call) -> Answer:
    """Delete the events of a user, of an item or of an import. Given several, it deletes those that match all."""
    request = await call.request(kept.RecommenderSelection)
    if not request.model_dump(exclude_none=True):
        raise Invalid("Say which events to delete, with `user`, `item` or `import_id`.", "invalid_field")
    return await call.change((await _recommender(call)).delete_events, request)


@routes.action("DELETE", "/items", kept.RecommenderItemQuery, {204: None}, {"item": "honey"})
async def delete_item(call: Call) -> None:
    """Take an item out of every list and delete its attributes. Its events stay."""
    request = await call.request(kept.RecommenderItemQuery)
    await call.change((await _recommender(call)).delete_item, request.item)


@routes.action("DELETE", "/users", kept.RecommenderUserQuery, {204: None}, {"user": "eve"})
async def erase_user(call: Call) -> None:
    """Erase a user from every answer and every stored file."""
    selection = kept.RecommenderSelection(user=(await call.request(kept.RecommenderUserQuery)).user)
    await call.change((await _recommender(call)).delete_events, selection, erase=True)
