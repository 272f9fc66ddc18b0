"""The `PUT` of a recommender, as one transaction: its settings, its events and its fit."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from recserve.schemas.recommender_data import RecommenderPut
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.jobs.reading import read
from recserve.service.live.events.tables import read_put


class PutResult(NamedTuple):
    """What the request did, and the `fit` to queue if it had a table."""

    created: bool
    fit: Submission | None = None
    stored_events: bool = False


@asynccontextmanager
async def put_recommender(service: Service, name: str, submission: Submission) -> AsyncIterator[PutResult]:
    """Store the settings and the events. The block runs the fit, and if that fails they are taken back."""
    recommenders = service.recommenders

    async def change(work: Callable[..., Any], *arguments: Any) -> Any:
        return await service.changes.run(("put", name), partial(work, *arguments))

    earlier = await change(recommenders.settings, name)
    convert = partial(read_put, conventions=await change(recommenders.conventions, name))
    request, upload = await service.parsing.run(
        name, partial(read, submission, RecommenderPut, service.settings, convert, earlier)
    )
    if upload:
        service.jobs.check_room()
    done = await change(recommenders.put, name, request, upload)
    if upload is None:
        yield PutResult(done.before is None)
        return
    fields = {"force": True, "seed": request.seed, "columns": upload.columns, "notes": upload.notes}
    try:
        fit = await to_thread(service.refits.explicit_fit, name, **fields)
        yield PutResult(done.before is None, fit, stored_events=bool(done.import_id))
    except Exception:
        # The caller will send it again, and events without a time would then count twice.
        await change(recommenders.undo, done)
        raise
