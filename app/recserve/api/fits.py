"""The dependencies of a fit's route. A fit is answered when it is done, or at once with its job."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Response
from pydantic.json_schema import SkipJsonSchema

from recserve.api.dependencies import RawBody
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.errors import Cancelled
from recserve.schemas.models import Card, Job, check_name
from recserve.service.intake import Submission
from recserve.service.recommender_put import cancel_fit

FIT_RESPONSES: dict[int | str, Any] = {200: {"model": Card}, 201: {"model": Card}, 202: {"model": Job}}

_PREFER = (
    "With `respond-async`, the answer is a 202 with a job to poll at its `Location`. With `cancel-on-hangup` "
    "too, the job is cancelled if the caller hangs up before that answer."
)
_IDEMPOTENCY_KEY = (
    "Any text that is new for each fit. Sent again with the same key, a fit that is waiting, "
    "running or done is not queued a second time, and the answer is that fit's."
)
_IF_NONE_MATCH = "With `*`, a `PUT` only makes a new model, and the answer is a 412 if the name is in use."


class FitBody(RawBody):
    """Gives a fit's body, spooled to where its job can take it over. The fitting process parses the table."""

    async def __call__(self, context: RequestContext) -> Submission:
        check_name(context.name)
        context.service.jobs.check_room()
        submission = await context.submission(context.service.store.inputs)
        # Mistakes in the fields are refused before the fit queues, unless finding them means parsing a long body.
        if submission.file is None or submission.filename is not None:
            await asyncio.to_thread(submission.request, self.schema, context.service.settings)
        return submission


@dataclass(frozen=True)
class Fitter:
    """Queues one request's fit, and answers as its headers ask."""

    context: RequestContext
    preferences: str
    idempotency_key: bytes
    only_new: bool

    async def run(
        self, family: str, submission: Submission, *, created: bool | None = None, new_data: bool = False
    ) -> Response:
        """`created` says whether this request made the model; by default, it did if this is version 1.

        With `new_data`, this request stored events that no earlier attempt's fit can be trusted to have.
        """
        context, jobs, detached = self.context, self.context.service.jobs, "respond-async" in self.preferences
        handle = await context.change(
            jobs.submit,
            context.name,
            family,
            submission,
            detached=detached,
            key=self.idempotency_key,
            reuse=not new_data,
            # A caller that knows whether it made the model has checked the name already.
            only_new=self.only_new and created is None,
        )
        if detached:
            if "cancel-on-hangup" in self.preferences and await context.has_hung_up():
                job = await asyncio.to_thread(cancel_fit, context.service, handle.id)
                if job.state == "cancelled":
                    raise Cancelled("The fit was cancelled, because its caller hung up.")
            headers = {"location": f"/v1/jobs/{handle.id}", "preference-applied": "respond-async"}
            return json_response(await asyncio.to_thread(jobs.get, handle.id), 202, headers)
        card = await asyncio.wrap_future(handle.card)
        created = card.version == 1 if created is None else created
        return json_response(card, 201 if created else 200)


async def get_fitter(
    context: RequestContext,
    prefer: Annotated[str | SkipJsonSchema[None], Header(alias="Prefer", description=_PREFER)] = None,
    key: Annotated[str | SkipJsonSchema[None], Header(alias="Idempotency-Key", description=_IDEMPOTENCY_KEY)] = None,
    match: Annotated[str | SkipJsonSchema[None], Header(alias="If-None-Match", description=_IF_NONE_MATCH)] = None,
) -> Fitter:
    return Fitter(context, (prefer or "").lower(), (key or "").encode("latin-1"), match == "*")


FitterDep = Annotated[Fitter, Depends(get_fitter)]
