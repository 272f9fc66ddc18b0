"""Routes that follow and cancel fits."""

from asyncio import to_thread, wait, wrap_future

from fastapi import APIRouter, Response

from recserve.api.dependencies import API_KEY, ServiceDep
from recserve.api.openapi import example, prefixed
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.route import Route
from recserve.schemas.models import Job, JobQuery, Jobs
from recserve.service.recommender_put import cancel_fit
from recserve.store.sql.queue import unknown_job

TAG = {
    "name": "Jobs",
    "description": "Every fit is a job. Send a fit with `Prefer: respond-async` to get its id at once.",
}
router = APIRouter(
    prefix="/v1/jobs",
    tags=[TAG["name"]],
    dependencies=[API_KEY],
    route_class=Route,
    generate_unique_id_function=prefixed(""),
)

_LAST_ENDED = "last-ended"


async def _recent(context: RequestContext) -> list[Job]:
    return [job for job in await to_thread(context.service.jobs.recent) if context.caller.sees(job.model)]


async def _resolve(context: RequestContext, id: str) -> str:
    """The id of a job that the caller may see."""
    if id == _LAST_ENDED:
        return next((job.id for job in await _recent(context) if job.state not in ("queued", "running")), id)
    caller = context.caller
    if caller.models is not None and not caller.sees((await to_thread(context.service.jobs.get, id)).model):
        raise unknown_job(id)
    return id


@router.get("", response_model=Jobs)
async def list_jobs(context: RequestContext) -> Response:
    """List the recent jobs, newest first."""
    return json_response({"jobs": await _recent(context)})


@router.get("/{id}", response_model=Job, openapi_extra=example(id=_LAST_ENDED))
async def get_job(context: RequestContext, service: ServiceDep, id: str, request: JobQuery) -> Response:
    """Get a job's state, progress and result.

    The id `last-ended` stands for the newest job that has ended.
    """
    id = await _resolve(context, id)
    if request.wait and (ending := await to_thread(service.jobs.ending, id)):
        waiting = wrap_future(ending)
        # How it ended is read from its row.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        await wait([waiting], timeout=request.wait)
    return json_response(await to_thread(service.jobs.get, id))


@router.delete("/{id}", response_model=Job, openapi_extra=example(id=_LAST_ENDED))
async def cancel_job(context: RequestContext, service: ServiceDep, id: str) -> Response:
    """Cancel a job.

    One that has already ended stays as it is. A recommender that was made for this fit is deleted again, with its
    events and items, unless another request has written to it since.
    """
    return json_response(await to_thread(cancel_fit, service, await _resolve(context, id)))
