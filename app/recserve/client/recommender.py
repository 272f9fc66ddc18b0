"""The calls of the live recommender."""

import secrets
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from typing import Any, Unpack
from urllib.parse import quote

from pydantic import BaseModel

from recserve.client import fields
from recserve.client.arguments import Id, Ids, Table
from recserve.client.calls import call, export, fitting, listing, query
from recserve.client.model import Model
from recserve.client.tables.batches import batches
from recserve.client.transport.modes import Mode
from recserve.client.transport.requests import Request, nothing, parse
from recserve.client.transport.streams import Paged, Streamed
from recserve.errors import Invalid, RecserveError
from recserve.schemas.credentials import Token
from recserve.schemas.live import placements as placement_schemas
from recserve.schemas.live import recommender as list_schemas
from recserve.schemas.live import recommender_data as data_schemas
from recserve.schemas.live.audiences import RecommenderAudience, RecommenderSegmentUsers
from recserve.schemas.live.recommender import RecommenderList
from recserve.schemas.live.rows import RecommenderRowsAnswer
from recserve.schemas.live.search import RecommenderFound
from recserve.schemas.live.summaries import RecommenderAttributes, RecommenderImportPage, RecommenderStoredImport


class _FitOptions(fields.RecommenderPut, fields.RecommenderFit, total=False):
    """`fit` calls one of two routes, so it takes the fields of both."""

    idempotency_key: str | None
    items: Iterable[Mapping[str, Any]] | None
    """With `data`, the rows of a catalogue. If either is refused, neither is stored."""


class _PageOptions(fields.RecommenderQuery, fields.RecommenderPerson, total=False):
    """The fields of `/page` that the method does not declare."""


class Imported(BaseModel):
    """What `add_events` stored, over all its batches."""

    accepted: int
    duplicates: int
    import_ids: list[str]
    """One for each batch. `delete_events(import_id=...)` undoes that batch."""
    revision: int | None
    columns: dict[str, str]
    notes: list[str]

    def _add(self, batch: data_schemas.RecommenderImport) -> None:
        self.accepted += batch.accepted
        self.duplicates += batch.duplicates
        self.import_ids = [*self.import_ids, batch.import_id]
        self.revision, self.columns = batch.revision, batch.columns
        self.notes = list(dict.fromkeys(self.notes + batch.notes))


def _with_idempotency_key(sent: Mapping[str, Any]) -> Mapping[str, Any]:
    """With an idempotency key if there are events, which may have been stored even though the answer is a 503."""
    if sent.get("data") is None or sent.get("idempotency_key"):
        return sent
    return {**sent, "idempotency_key": secrets.token_urlsafe(12)}


def _placement_path(name: str) -> str:
    # A name of dots alone would lead to another route.
    return "/placements/" + quote(name, safe="").replace(".", "%2E")


class Recommender(Model[Mode]):
    """Keeps events and items, and recommends from them as they arrive."""

    _collection = "recommenders"

    @call
    def configure(self, **settings: Unpack[fields.RecommenderSettings]) -> Request[data_schemas.RecommenderCard]:
        """Create the recommender, or change its settings. Those left out stay as they are."""
        return replace(self._put(data_schemas.RecommenderCard, _with_idempotency_key(settings)), repeatable=True)

    @fitting
    def fit(self, data: Table | None = None, **options: Unpack[_FitOptions]) -> Request[data_schemas.RecommenderCard]:
        """Fit on the stored events. With `data`, first create the recommender if need be, and add those events."""
        if data is None:
            return replace(self._post("/fit", data_schemas.RecommenderCard, options), repeatable=False)
        return self._put(data_schemas.RecommenderCard, _with_idempotency_key({**options, "data": data}))

    @call
    async def add_events(
        self,
        data: Table,
        *,
        batch_size: int = 10_000,
        idempotency_key: str | None = None,
        **options: Unpack[fields.RecommenderEventTable],
    ) -> Imported:
        """Store one event or a table of them. An iterator of rows is read and sent `batch_size` rows at a time.

        Each batch has a key, so a retry cannot double it. Give `idempotency_key` to make the whole call safe to repeat.
        """
        if batch_size < 1:
            raise Invalid("`batch_size` must be at least 1.")
        key, sent = idempotency_key or secrets.token_urlsafe(12), 0
        imported = Imported(accepted=0, duplicates=0, import_ids=[], revision=None, columns={}, notes=[])
        for number, batch in enumerate(batches(data, batch_size, options.get("basket_column"))):
            request = self._post("/events", data_schemas.RecommenderImport, options, data=batch)
            try:
                imported._add(await self._session.call(request.with_fields(idempotency_key=f"{key}.{number}")))
            except RecserveError as error:
                if not number:
                    raise
                stored = f"The {sent:,} rows before this batch are stored, and its rows count from 1."
                raise type(error)(f"{error.detail} {stored}", error.code) from error
            sent += len(batch) if isinstance(batch, list) else 0
        return imported

    @export
    def events(self, **options: Unpack[fields.RecommenderEventQuery]) -> Paged[data_schemas.RecommenderEvent]:
        """The stored events, or those of one `user`, `item` or `import_id`."""
        return Paged(
            self._get("/events", data_schemas.RecommenderEventPage, options), lambda page: page.events, by_cursor=True
        )

    @export
    def imports(self, **options: Unpack[fields.RecommenderImportQuery]) -> Paged[RecommenderStoredImport]:
        """The requests that added the stored events, newest first. `delete_events(import_id=...)` undoes one."""
        return Paged(self._get("/imports", RecommenderImportPage, options), lambda page: page.imports, by_cursor=True)

    @call
    def delete_events(
        self, **selection: Unpack[fields.RecommenderSelection]
    ) -> Request[data_schemas.RecommenderDeleted]:
        """Delete the events that match all that is given of `user`, `item` and `import_id`."""
        if empty := [name for name, value in selection.items() if value is None]:
            raise Invalid(f"`{empty[0]}` is None, and leaving it out would delete more events. Give it a value.")
        return Request(
            "DELETE", f"{self._path}/events", parse(data_schemas.RecommenderDeleted), selection, repeatable=False
        )

    @call
    def add_items(
        self, data: Table, **options: Unpack[fields.RecommenderItems]
    ) -> Request[data_schemas.RecommenderItemsWritten]:
        """Add items, or change their attributes. Attributes that are left out stay, and None clears one."""
        return self._post("/items", data_schemas.RecommenderItemsWritten, options, data=data)

    @call
    def item(self, item: Id, **options: Unpack[fields.RecommenderQuery]) -> Request[data_schemas.RecommenderItem]:
        """An item's attributes."""
        return self._get("/items", data_schemas.RecommenderItem, options, item=item)

    @export
    def items(
        self, *, items: Ids | None = None, query: str | None = None, **options: Unpack[fields.RecommenderItemPaging]
    ) -> Paged[dict[str, Any]]:
        """Rows that `add_items` takes: of every item, or of some `items`, the `hidden` ones or a `query`'s matches."""
        if isinstance(items, Sized) and not len(items):
            raise Invalid("`items` is empty, and a URL cannot say so. Leave it out for every item.")
        request = self._get("/catalogue", data_schemas.RecommenderItemPage, options, items=items, query=query)
        return Paged(request, lambda page: page.items, by_cursor=True)

    @call
    def attributes(self, **options: Unpack[fields.RecommenderAttributeQuery]) -> Request[RecommenderAttributes]:
        """Each attribute's role, kind and commonest values, and which attributes name an item."""
        return self._get("/attributes", RecommenderAttributes, options)

    @call
    def delete_item(self, item: Id) -> Request[None]:
        """Never recommend this item again. Its events stay."""
        return Request("DELETE", f"{self._path}/items", nothing, {"item": item}, repeatable=False)

    @call
    def user(self, user: Id, **options: Unpack[fields.RecommenderQuery]) -> Request[data_schemas.RecommenderUser]:
        """A user's number of events, and segment."""
        return self._get("/users", data_schemas.RecommenderUser, options, user=user)

    @call
    def erase_user(self, user: Id) -> Request[None]:
        """Erase every trace of a user."""
        return Request("DELETE", f"{self._path}/users", nothing, {"user": user})

    @call
    def erase_users(self, users: Ids) -> Request[None]:
        """Erase many users at once."""
        return Request("POST", f"{self._path}/users/erase", nothing, {"users": users})

    @call
    def merge_users(self, visitor: Id, into: Id) -> Request[data_schemas.RecommenderMerged]:
        """Give a visitor's events to an account."""
        return self._post("/users/merge", data_schemas.RecommenderMerged, {"from": visitor, "into": into})

    @call
    def create_token(self, user: Id, *, seconds: int | None = None) -> Request[Token]:
        """A token with which one user's browser or app gets their lists and posts their events, for an hour."""
        return self._post("/tokens", Token, {"user": user, "seconds": seconds})

    @listing
    def recommend(
        self, user: Id | None = None, **options: Unpack[fields.RecommenderRecommend]
    ) -> Request[RecommenderList]:
        """The best items for a user, for a visit's `history`, or for both together."""
        return self._post("/recommend", RecommenderList, options, user=user)

    @query
    def recommend_batch(
        self, users: Ids, **options: Unpack[fields.RecommenderBatch]
    ) -> Request[list_schemas.RecommenderLists]:
        """The best items for each of these users."""
        return self._post("/recommend/batch", list_schemas.RecommenderLists, options, users=users)

    @export
    def recommend_all(self, **options: Unpack[fields.RecommenderBatch]) -> Streamed[list_schemas.RecommenderUserList]:
        """The best items for every user."""
        return Streamed(self._post("/recommend/batch", list_schemas.RecommenderUserList, options))

    @listing
    def similar(self, item: Id, **options: Unpack[fields.RecommenderSimilar]) -> Request[RecommenderList]:
        """Alternatives to an item."""
        return self._post("/similar", RecommenderList, options, item=item)

    @listing
    def together(self, items: Ids, **options: Unpack[fields.RecommenderTogether]) -> Request[RecommenderList]:
        """What completes a basket."""
        return self._post("/together", RecommenderList, options, items=items)

    @listing
    def search(
        self, query: str = "", user: Id | None = None, **options: Unpack[fields.RecommenderSearch]
    ) -> Request[RecommenderFound]:
        """The items that match what was typed. With no query every item does, which suits a category page."""
        return self._post("/search", RecommenderFound, options, query=query, user=user)

    @listing
    def popular(self, **options: Unpack[fields.RecommenderPopular]) -> Request[RecommenderList]:
        """What is popular, over the last `days` if they are given."""
        return self._post("/popular", RecommenderList, options)

    @query
    def page(
        self, rows: Iterable[Mapping[str, Any]], user: Id | None = None, **options: Unpack[_PageOptions]
    ) -> Request[RecommenderRowsAnswer]:
        """Several lists that share no item. A row names its `list`, such as `similar`, beside that call's fields."""
        return self._post("/page", RecommenderRowsAnswer, options, rows=list(rows), user=user)

    @query
    def predict(
        self, user: Id | None = None, *, items: Ids, **options: Unpack[fields.RecommenderPredict]
    ) -> Request[list_schemas.RecommenderRatings]:
        """The rating that a user would give each of `items`, where events carry ratings."""
        return self._post("/predict", list_schemas.RecommenderRatings, options, user=user, items=items)

    @call
    def why(
        self, user: Id | None, item: Id, **options: Unpack[fields.RecommenderWhy]
    ) -> Request[list_schemas.RecommenderAccount]:
        """An item's rank in a user's list and the reasons for it, or why it is left out."""
        return self._post("/why", list_schemas.RecommenderAccount, options, user=user, item=item)

    @query
    def segments(self, **options: Unpack[fields.RecommenderQuery]) -> Request[list_schemas.RecommenderSegments]:
        """Groups of users with like tastes."""
        return self._get("/segments", list_schemas.RecommenderSegments, options)

    @listing
    def segment_users(
        self, id: int, **options: Unpack[fields.RecommenderUserPaging]
    ) -> Request[RecommenderSegmentUsers]:
        """The users of one segment."""
        return self._get(f"/segments/{id}/users", RecommenderSegmentUsers, options)

    @listing
    def audience(self, item: Id, **options: Unpack[fields.RecommenderAudienceQuery]) -> Request[RecommenderAudience]:
        """Who should hear of an item, likeliest first."""
        return self._post("/audience", RecommenderAudience, options, item=item)

    @query
    def report(self, **options: Unpack[fields.RecommenderReportQuery]) -> Request[placement_schemas.RecommenderReport]:
        """Lists served and acted on in each placement, their value, and how its variants and the holdout compare."""
        return self._get("/report", placement_schemas.RecommenderReport, options)

    @call
    def save_placement(
        self, placement: str, **options: Unpack[fields.RecommenderPlacementPut]
    ) -> Request[placement_schemas.RecommenderSavedPlacement]:
        """Save the options of the lists that name this placement, in place of any saved before."""
        path = self._path + _placement_path(placement)
        return Request("PUT", path, parse(placement_schemas.RecommenderSavedPlacement), options)

    @call
    def placement(self, placement: str) -> Request[placement_schemas.RecommenderSavedPlacement]:
        """A saved placement."""
        return self._get(_placement_path(placement), placement_schemas.RecommenderSavedPlacement, {})

    @query
    def placements(self) -> Request[placement_schemas.RecommenderPlacements]:
        """The saved placements."""
        return self._get("/placements", placement_schemas.RecommenderPlacements, {})

    @call
    def delete_placement(self, placement: str) -> Request[None]:
        """Delete a placement's options and experiments."""
        return Request("DELETE", self._path + _placement_path(placement), nothing, repeatable=False)
