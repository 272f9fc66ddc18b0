"""Taking a fit: answered when it is done, or at once with a job."""

import asyncio

from starlette.responses import Response

from recserve.api.request.context import Call
from recserve.api.response.encoding import json_response
from recserve.errors import Cancelled
from recserve.schemas.base import Request
from recserve.schemas.models import check_name
from recserve.service.intake import Submission

PREFER = {
    "Prefer": "With `respond-async`, the answer is a 202 with a job to poll at its `Location`. With `cancel-on-hangup` "
    "too, the job is cancelled if the caller hangs up before that answer.",
    "Idempotency-Key": "Any text that is new for each fit. Sent again with the same key, a fit that is waiting, "
    "running or done is not queued a second time, and the answer is that fit's.",
}


async def receive_fit(call: Call, schema: type[Request]) -> Submission:
    check_name(call.name)
    call.service.jobs.check_room()
    submission = await call.submission(schema, call.service.store.inputs)
    # Mistakes in the fields are refused before the fit queues, unless finding them means parsing a long body.
    if submission.file is None or submission.filename is not None:
        await asyncio.to_thread(submission.request, schema, call.service.settings)
    return submission


async def run_fit(
    call: Call, family: str, submission: Submission, *, created: bool | None = None, new_data: bool = False
) -> Response:
    """`created` says whether this request made the model; by default, it did if this is version 1.

    With `new_data`, this request stored events that no earlier attempt's fit can be trusted to have.
    """
    jobs, preferences = call.service.jobs, call.headers.get(b"prefer", b"").lower()
    detached = b"respond-async" in preferences
    key = call.headers.get(b"idempotency-key", b"")
    handle = await call.change(
        jobs.submit, call.name, family, submission, detached=detached, key=key, reuse=not new_data
    )
    if detached:
        if b"cancel-on-hangup" in preferences and await call.has_hung_up():
            job = await asyncio.to_thread(jobs.cancel, handle.id)
            if job.state == "cancelled":
                raise Cancelled("The fit was cancelled, because its caller hung up.")
        headers = {"location": f"/v1/jobs/{handle.id}", "preference-applied": "respond-async"}
        return json_response(await asyncio.to_thread(jobs.get, handle.id), 202, headers)
    card = await asyncio.wrap_future(handle.card)
    created = card.version == 1 if created is None else created
    return json_response(card, 201 if created else 200)
