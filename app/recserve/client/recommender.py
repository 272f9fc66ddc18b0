"""The calls of the live recommender."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from pydantic import BaseModel

from recserve.client import fields
from recserve.client.batches import batches
from recserve.client.calls import call, export, fitting, listing, query
from recserve.client.fields import Id, Ids, Table
from recserve.client.model import Model
from recserve.client.modes import Mode
from recserve.client.requests import Request, nothing, parse
from recserve.client.streams import Paged, Streamed
from recserve.errors import Invalid, RecserveError
from recserve.schemas import recommender as lists
from recserve.schemas import recommender_data as kept
from recserve.schemas.recommender import RecommenderList


class Imported(BaseModel):
    """What `add_events` stored, over all its batches."""

    accepted: int
    duplicates: int
    import_ids: list[str]
    """One for each batch. `delete_events(import_id=...)` undoes that batch."""
    revision: int | None
    columns: dict[str, str]
    notes: list[str]

    def _add(self, batch: kept.RecommenderImport) -> None:
        self.accepted += batch.accepted
        self.duplicates += batch.duplicates
        self.import_ids = [*self.import_ids, batch.import_id]
        self.revision, self.columns = batch.revision, batch.columns
        self.notes = list(dict.fromkeys(self.notes + batch.notes))


def _keyed(sent: Mapping[str, Any]) -> Mapping[str, Any]:
    """With an idempotency key if there are events, which may have been stored even though the answer is a 503."""
    if sent.get("data") is None or sent.get("idempotency_key"):
        return sent
    return {**sent, "idempotency_key": secrets.token_urlsafe(12)}


class Recommender(Model[Mode]):
    """Keeps events and items, and recommends from them as they arrive."""

    _collection = "recommenders"

    @call
    def configure(self, **settings: Unpack[fields.Settings]) -> Request[kept.RecommenderCard]:
        """Create the recommender, or change its settings. Those left out stay as they are."""
        return replace(self._put(kept.RecommenderCard, _keyed(settings)), repeatable=True)

    @fitting
    def fit(self, data: Table | None = None, **options: Unpack[fields.RecommenderFit]) -> Request[kept.RecommenderCard]:
        """Fit on the stored events. With `data`, first create the recommender if need be, and add those events."""
        if data is None:
            return replace(self._ask("/fit", kept.RecommenderCard, options), repeatable=False)
        return self._put(kept.RecommenderCard, _keyed({**options, "data": data}))

    @call
    async def add_events(
        self,
        data: Table,
        *,
        batch_size: int = 10_000,
        idempotency_key: str | None = None,
        **options: Unpack[fields.EventTable],
    ) -> Imported:
        """Store one event or a table of them. An iterator of rows is read and sent `batch_size` rows at a time.

        Each batch has a key, so a retry cannot double it. Give `idempotency_key` to make the whole call safe to repeat.
        """
        if batch_size < 1:
            raise Invalid("`batch_size` must be at least 1.")
        key, sent = idempotency_key or secrets.token_urlsafe(12), 0
        imported = Imported(accepted=0, duplicates=0, import_ids=[], revision=None, columns={}, notes=[])
        for number, batch in enumerate(batches(data, batch_size, options.get("basket_column"))):
            request = self._ask("/events", kept.RecommenderImport, options, data=batch)
            try:
                imported._add(await self._session.call(request.having(idempotency_key=f"{key}.{number}")))
            except RecserveError as error:
                if not number:
                    raise
                stored = f"The {sent:,} rows before this batch are stored, and its rows count from 1."
                raise type(error)(f"{error.detail} {stored}", error.code) from error
            sent += len(batch) if isinstance(batch, list) else 0
        return imported

    @export
    def events(self, **options: Unpack[fields.Events]) -> Paged[kept.RecommenderEvent]:
        """The stored events, or those of one `user`, `item` or `import_id`."""
        return Paged(self._get("/events", kept.RecommenderEventPage, options), lambda page: page.events, by_cursor=True)

    @call
    def delete_events(self, **selection: Unpack[fields.Selection]) -> Request[kept.RecommenderDeleted]:
        """Delete the events that match all that is given of `user`, `item` and `import_id`."""
        if empty := [name for name, value in selection.items() if value is None]:
            raise Invalid(f"`{empty[0]}` is None, and leaving it out would delete more events. Give it a value.")
        return Request("DELETE", f"{self._path}/events", parse(kept.RecommenderDeleted), selection, repeatable=False)

    @call
    def add_items(self, data: Table, **options: Unpack[fields.Items]) -> Request[kept.RecommenderItemsWritten]:
        """Add items, or change their attributes. Attributes that are left out stay, and None clears one."""
        return self._ask("/items", kept.RecommenderItemsWritten, options, data=data)

    @call
    def item(self, item: Id, **options: Unpack[fields.Current]) -> Request[kept.RecommenderItem]:
        """An item's attributes."""
        return self._get("/items", kept.RecommenderItem, options, item=item)

    @export
    def items(self, **options: Unpack[fields.Cursor]) -> Paged[dict[str, Any]]:
        """Every item, as a row that `add_items` takes."""
        return Paged(
            self._get("/catalogue", kept.RecommenderItemPage, options), lambda page: page.items, by_cursor=True
        )

    @call
    def delete_item(self, item: Id) -> Request[None]:
        """Never recommend this item again. Its events stay."""
        return Request("DELETE", f"{self._path}/items", nothing, {"item": item}, repeatable=False)

    @call
    def user(self, user: Id, **options: Unpack[fields.Current]) -> Request[kept.RecommenderUser]:
        """A user's number of events, and segment."""
        return self._get("/users", kept.RecommenderUser, options, user=user)

    @call
    def erase_user(self, user: Id) -> Request[None]:
        """Erase every trace of a user."""
        return Request("DELETE", f"{self._path}/users", nothing, {"user": user})

    @call
    def merge_users(self, visitor: Id, into: Id) -> Request[kept.RecommenderMerged]:
        """Give a visitor's events to an account."""
        return self._ask("/users/merge", kept.RecommenderMerged, {"from": visitor, "into": into})

    @listing
    def recommend(self, user: Id | None = None, **options: Unpack[fields.Recommend]) -> Request[RecommenderList]:
        """The best items for a user, for a visit's `history`, or for both together."""
        return self._ask("/recommend", RecommenderList, options, user=user)

    @query
    def recommend_batch(self, users: Ids, **options: Unpack[fields.Batch]) -> Request[lists.RecommenderLists]:
        """The best items for each of these users."""
        return self._ask("/recommend/batch", lists.RecommenderLists, options, users=users)

    @export
    def recommend_all(self, **options: Unpack[fields.Batch]) -> Streamed[lists.RecommenderUserList]:
        """The best items for every user."""
        return Streamed(self._ask("/recommend/batch", lists.RecommenderUserList, options))

    @listing
    def similar(self, item: Id, **options: Unpack[fields.Similar]) -> Request[RecommenderList]:
        """Alternatives to an item."""
        return self._ask("/similar", RecommenderList, options, item=item)

    @listing
    def together(self, items: Ids, **options: Unpack[fields.Together]) -> Request[RecommenderList]:
        """What completes a basket."""
        return self._ask("/together", RecommenderList, options, items=items)

    @listing
    def popular(self, **options: Unpack[fields.Popular]) -> Request[RecommenderList]:
        """What is popular, over the last `days` if they are given."""
        return self._ask("/popular", RecommenderList, options)

    @query
    def predict(
        self, user: Id | None = None, *, items: Ids, **options: Unpack[fields.Person]
    ) -> Request[lists.RecommenderRatings]:
        """The rating that a user would give each of `items`, where events carry ratings."""
        return self._ask("/predict", lists.RecommenderRatings, options, user=user, items=items)

    @call
    def why(self, user: Id | None, item: Id, **options: Unpack[fields.Why]) -> Request[lists.RecommenderAccount]:
        """An item's rank in a user's list and the reasons for it, or why it is left out."""
        return self._ask("/why", lists.RecommenderAccount, options, user=user, item=item)

    @query
    def segments(self, **options: Unpack[fields.Current]) -> Request[lists.RecommenderSegments]:
        """Groups of users with like tastes."""
        return self._get("/segments", lists.RecommenderSegments, options)

    @query
    def report(self, *, days: int | None = None) -> Request[kept.RecommenderReport]:
        """Lists served and acted on in each placement, with the lift over the holdout."""
        return self._get("/report", kept.RecommenderReport, {"days": days})
