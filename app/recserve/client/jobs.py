"""Running a fit as a job, and following it."""

import asyncio
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from recserve.client.progress import Report, reporting
from recserve.client.transport.requests import Request, parse
from recserve.client.transport.session import Session
from recserve.errors import Cancelled, NotFound, RecserveError
from recserve.schemas.models import Card, Job
from recserve.schemas.problems import from_problem

T = TypeVar("T")

# The server answers sooner if the job ends, so this only sets how often progress is shown.
_WAIT_SECONDS = 0.25
# A job outlives a restart of the server, so whoever follows it tries for longer.
_RETRY_FACTOR = 3


def job_request(id: str, method: str = "GET") -> Request[Job]:
    if not re.fullmatch(r"[\w-]+", id, re.ASCII):
        raise NotFound(f"There is no job {id!r}.", "unknown_job")
    return Request(method, f"/v1/jobs/{id}", parse(Job))


async def start(
    session: Session[Any], request: Request[Any], report: Report | None = None, prefer: str = "respond-async"
) -> Job:
    # A fit may have been queued even though the answer is a 503. With the key, a retry gets that job.
    headers = {"prefer": prefer, "idempotency-key": secrets.token_urlsafe(12)}
    response = await session.send(request, headers, report=report)
    return session.answer(replace(request, read=parse(Job)), response)


async def fit(session: Session[Any], request: Request[T], title: str) -> T:
    with reporting(session.progress, title) as report:
        # Until the answer comes there is no job's id to cancel, so an interrupt is the server's to notice.
        job = await start(session, request, report, "respond-async, cancel-on-hangup")
        try:
            card = await follow(session, job, report)
        except (KeyboardInterrupt, asyncio.CancelledError):
            with suppress(RecserveError):
                await session.call(job_request(job.id, "DELETE"))
            raise
    return request.read(card.model_dump_json(exclude_unset=True).encode())


async def follow(session: Session[Any], job: Job, report: Report) -> Card:
    while job.state in ("queued", "running"):
        report(job.progress, job.stage)
        try:
            job = await session.call(
                job_request(job.id).with_fields(wait=_WAIT_SECONDS), retries=session.retries * _RETRY_FACTOR
            )
        except RecserveError as error:
            raise type(error)(f"{error.detail} The fit may still finish, as the job {job.id}.", error.code) from error
    if job.result:
        report(1, job.stage)
        return job.result
    raise from_problem(job.error) if job.error else Cancelled("The fit was cancelled.")
