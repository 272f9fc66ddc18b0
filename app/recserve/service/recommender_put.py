"""The `PUT` of a recommender, as one transaction: its settings, its events, its items and its fit."""

import re
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from recserve.errors import Invalid, NotFound
from recserve.schemas.live.recommender_data import RecommenderItems, RecommenderPut
from recserve.schemas.models import Job
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.jobs.reading import read
from recserve.service.live.events.tables import Upload, read_put
from recserve.service.live.items.changes import ItemChanges
from recserve.service.live.items.tables import read_items
from recserve.service.live.loading.stored import FAMILY_NAME
from recserve.service.live.manager import UndoRecord
from recserve.store.sql import model_versions, queue

_ADVICE = re.compile(r"(?<=\.) [A-Z][^.]*`\w+`[^.]*\.$")
"""A last sentence that names a field."""


class PutResult(NamedTuple):
    """What the request did, and the `fit` to queue if it had a table."""

    created: bool
    fit: Submission | None = None
    stored_events: bool = False


@asynccontextmanager
async def put_recommender(
    service: Service, name: str, submission: Submission, *, only_new: bool = False
) -> AsyncIterator[PutResult]:
    """Store the settings, events and items. The block runs the fit, and if that fails the PUT is taken back.

    Only a recommender that existed before keeps the items then, since their earlier attributes are gone.
    """
    recommenders = service.recommenders

    async def change(work: Callable[..., Any], *arguments: Any) -> Any:
        return await service.changes.run(("put", name), partial(work, *arguments))

    if only_new:
        await change(_check_free, service, name)
    earlier = await change(recommenders.settings, name)
    convert = partial(read_put, conventions=await change(recommenders.conventions, name))
    request, upload = await service.parsing.run(
        name, partial(read, submission, RecommenderPut, service.settings, convert, earlier)
    )
    items = None
    if sent := submission.items or (request.items is not None and Submission({"data": request.items})):
        items = await service.parsing.run(name, partial(_read_items, service, name, sent))
    if upload:
        service.jobs.check_room()
    done, made = await change(_store, service, name, request, upload, items, only_new)
    if upload is None:
        yield PutResult(done.before is None)
        return
    fields = {"force": True, "seed": request.seed, "columns": upload.columns, "made": made}
    fields["notes"] = upload.notes + (items.notes if items else [])
    try:
        fit = await to_thread(service.refits.explicit_fit, name, **fields)
        yield PutResult(done.before is None, fit, stored_events=bool(done.import_id or items))
    except Exception:
        # The caller will send it again, and events without a time would then count twice.
        if made:
            await change(_delete_if_untouched, service, name, made)
        await change(recommenders.undo, done)
        raise


def cancel_fit(service: Service, id: str) -> Job:
    """Cancel a job. A recommender that was made for it goes too, or it would soon be fitted automatically."""
    with service.store.database.read() as connection:
        job = queue.get(connection, id)
    made = job.family == FAMILY_NAME and job.state in queue.UNFINISHED and job.submission["fields"].get("made")
    if not made:
        return service.jobs.cancel(id)
    # The lock keeps an automatic refit from starting in between.
    with service.recommenders.undoing(job.name):
        answer = service.jobs.cancel(id)
        if answer.state == "cancelled":
            _delete_if_untouched(service, job.name, made)
    return answer


def _check_free(service: Service, name: str) -> None:
    with service.store.database.read() as connection:
        queue.check_free(connection, name)


def _read_items(service: Service, name: str, submission: Submission) -> ItemChanges:
    separators = {}
    with suppress(NotFound):
        separators = service.recommenders.get(name).separators
    try:
        return read(submission, RecommenderItems, service.settings, read_items, separators)
    except Invalid as error:
        # In this request, the fields that its advice names would describe the events.
        cause = _ADVICE.sub("", error.detail)
        advice = "To say how it is read, send it alone to POST /items."
        raise Invalid(f"The catalogue was refused. {cause} {advice}", "invalid_items") from None


def _store(
    service: Service,
    name: str,
    request: RecommenderPut,
    upload: Upload | None,
    items: ItemChanges | None,
    only_new: bool,
) -> tuple[UndoRecord, list[int] | None]:
    """Also returns the `_write_marks` of a recommender that this made."""
    recommenders, lock = service.recommenders, service.store.database.lock
    with lock(f"putting {name}"):
        if only_new:
            _check_free(service, name)
        is_new = recommenders.settings(name) is None
        # The marks must stand for this request's writes alone. An undoing needs these locks in their order.
        with recommenders.undoing(name) if is_new else nullcontext():
            done = recommenders.put(name, request, upload)
            try:
                if items:
                    recommenders.writer(name).write_items(items)
            except BaseException:
                recommenders.undo(done)
                raise
            return done, _write_marks(service, name) if is_new else None


def _write_marks(service: Service, name: str) -> list[int]:
    """Numbers that stay the same until another request writes to the recommender, or is told of duplicates."""
    replica = service.recommenders.get(name, strict=True)
    return [replica.key, replica.snapshot.revision, replica.duplicates, len(replica.snapshot.placements)]


def _delete_if_untouched(service: Service, name: str, made: list[int]) -> None:
    with service.failures.recording("undo", name), suppress(NotFound), service.recommenders.undoing(name):
        with service.store.database.read() as connection:
            newest, fits = model_versions.versions_of(connection, name)[0], queue.unfinished(connection, name)
        if newest.number == model_versions.UNFITTED and not fits and _write_marks(service, name) == made:
            service.delete(name, purge=True)
