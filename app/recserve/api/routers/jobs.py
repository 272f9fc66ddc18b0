"""Routes that follow and cancel fits."""

from asyncio import to_thread, wait, wrap_future
from typing import Any

from recserve.api.operations import Routes
from recserve.api.request.context import Call
from recserve.schemas.models import Job, JobQuery, Jobs

routes = Routes("Jobs", "Every fit is a job. Send a fit with `Prefer: respond-async` to get its id at once.")

LAST_ENDED = {"id": "last-ended"}


async def _job_id(call: Call) -> str:
    id = call.scope["path_params"]["id"]
    if id != LAST_ENDED["id"]:
        return id
    ended = (job.id for job in await to_thread(call.service.jobs.recent) if job.state not in ("queued", "running"))
    return next(ended, id)


@routes.add("GET", "/v1/jobs", {200: Jobs})
async def list_jobs(call: Call) -> Any:
    """List the recent jobs, newest first."""
    return {"jobs": await to_thread(call.service.jobs.recent)}


@routes.add("GET", "/v1/jobs/{id}", {200: Job}, request=JobQuery, example=LAST_ENDED)
async def get_job(call: Call) -> Any:
    """Get a job's state, progress and result.

    The id `last-ended` stands for the newest job that has ended.
    """
    request, id = await call.request(JobQuery), await _job_id(call)
    if request.wait and (ending := await to_thread(call.service.jobs.ending, id)):
        waiting = wrap_future(ending)
        # How it ended is read from its row.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        await wait([waiting], timeout=request.wait)
    return await to_thread(call.service.jobs.get, id)


@routes.add("DELETE", "/v1/jobs/{id}", {200: Job}, example=LAST_ENDED)
async def cancel_job(call: Call) -> Any:
    """Cancel a job.

    One that has already ended stays as it is.
    """
    return await to_thread(call.service.jobs.cancel, await _job_id(call))
