"""The rows of the job queue. Each function runs in its caller's transaction.

A job is queued, then running, and ends as succeeded, failed or cancelled.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Select, bindparam, delete, insert, literal, select, update

from recserve.errors import AlreadyExists, Cancelled, NotFound, RecserveError
from recserve.schemas.models import Card, JobState
from recserve.schemas.problems import Problem, to_problem
from recserve.store.sql import model_versions
from recserve.store.sql.database import inserted_id, notify_on_commit
from recserve.store.sql.tables import jobs

TOPIC = "/jobs"
INPUTS = "inputs"
UNFINISHED = "queued", "running"

_HISTORY = 1000
_KEY_DIGITS = 16
_UNFINISHED = jobs.c.state.in_([literal(state) for state in UNFINISHED])
# Built once: building a statement takes several times as long as running it, and each fit runs these.
_ADD = insert(jobs)
_TRIM = delete(jobs).where(jobs.c.number <= bindparam("last"), ~_UNFINISHED)
_FIND = select(jobs).where(jobs.c.id == bindparam("of"))
_WAITING = select(jobs).where(_UNFINISHED).order_by(jobs.c.number)
_CHANGE = update(jobs).where(jobs.c.id == bindparam("of"), _UNFINISHED)


Outcome = Card | RecserveError
"""How a job ended: with a card, or with the reason why there is none."""


@dataclass(frozen=True)
class JobRow:
    """A row of `tables.jobs`, where its columns are described."""

    number: int
    id: str
    name: str
    family: str
    state: JobState
    created_at: str
    submission: dict[str, Any]
    detached: bool
    superseded: bool
    attempts: int
    result: Card | None
    error: Problem | None
    waiter: int | None
    runner: int | None
    artefact: str | None
    progress: float | None
    stage: str | None


def _select(connection: Connection, query: Select, id: str | None = None) -> list[JobRow]:
    found = []
    for row in connection.execute(query, {"of": id}):
        fields = dict(zip(jobs.c.keys(), row, strict=True))
        fields.update(result=row.result and Card(**row.result), error=row.error and Problem(**row.error))
        found.append(JobRow(**fields))
    return found


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_id(key: bytes = b"") -> str:
    """The ids of jobs with the same idempotency key start alike, which is how `with_same_key` finds them."""
    id = uuid4().hex
    return hashlib.sha256(key).hexdigest()[:_KEY_DIGITS] + id[_KEY_DIGITS:] if key else id


def input_name(id: str) -> str:
    return f"{INPUTS}/{id}"


def add(
    connection: Connection, id: str, name: str, family: str, submission: dict[str, Any], waiter: int | None
) -> None:
    """A job with no `waiter` is detached."""
    notify_on_commit(connection, TOPIC)
    fresh = {"state": "queued", "created_at": now(), "superseded": False, "attempts": 0, "detached": waiter is None}
    values = {"id": id, "name": name, "family": family, "submission": submission, "waiter": waiter} | fresh
    number = inserted_id(connection, _ADD, values)
    connection.execute(_TRIM, {"last": number - _HISTORY})


def find(connection: Connection, id: str) -> JobRow | None:
    return next(iter(_select(connection, _FIND, id)), None)


def get(connection: Connection, id: str) -> JobRow:
    if job := find(connection, id):
        return job
    raise unknown_job(id)


def unknown_job(id: str) -> NotFound:
    return NotFound(f"There is no job {id!r}. GET /v1/jobs lists the recent ones.", "unknown_job")


def with_same_key(connection: Connection, id: str) -> JobRow | None:
    """The latest job with this id's idempotency key, if it has a result or may yet get one."""
    alike = select(jobs).where(jobs.c.id.startswith(id[:_KEY_DIGITS])).order_by(jobs.c.number.desc())
    return next((job for job in _select(connection, alike.limit(1)) if job.result or job.state in UNFINISHED), None)


def find_all(connection: Connection, ids: Collection[str]) -> dict[str, JobRow]:
    return {job.id: job for job in _select(connection, select(jobs).where(jobs.c.id.in_(ids)))} if ids else {}


def recent(connection: Connection) -> list[JobRow]:
    return _select(connection, select(jobs).order_by(jobs.c.number.desc()))


def unfinished(connection: Connection, name: str | None = None) -> list[JobRow]:
    """In arrival order."""
    return [job for job in _select(connection, _WAITING) if name in (None, job.name)]


def family_of(connection: Connection, name: str) -> str | None:
    """The family that holds a name, by a model or by a first fit that has not ended."""
    return model_versions.family_of(connection, name) or next(
        (job.family for job in unfinished(connection, name)), None
    )


def check_name(connection: Connection, name: str, family: str) -> None:
    model_versions.check_family(name, family_of(connection, name), family)


def check_free(connection: Connection, name: str) -> None:
    if family_of(connection, name):
        raise AlreadyExists(f"A model named {name!r} exists, or is being fitted. Use another name.")


def next_to_run(waiting: list[JobRow]) -> JobRow | None:
    """The oldest of these unfinished jobs whose model has none running."""
    busy = {job.name for job in waiting if job.state == "running"}
    return next((job for job in waiting if job.name not in busy), None)


def start(connection: Connection, job: JobRow, runner: int) -> str:
    """Returns the key of the artefact that this attempt is to write."""
    key = uuid4().hex
    _update(connection, job.id, state="running", attempts=job.attempts + 1, runner=runner, artefact=key)
    return key


def requeue(connection: Connection, job: JobRow, *, counts: bool) -> None:
    """Queue a job again, unless another attempt has taken it over. `counts` says whether this attempt is used up."""
    if (current := find(connection, job.id)) and current.artefact == job.artefact:
        blank = dict.fromkeys(("runner", "artefact", "progress", "stage"))
        _update(connection, job.id, state="queued", attempts=job.attempts - (not counts), **blank)


def store_progress(connection: Connection, key: str, progress: float, stage: str) -> None:
    connection.execute(update(jobs).where(jobs.c.artefact == key, _UNFINISHED).values(progress=progress, stage=stage))


def _update(connection: Connection, id: str, **values: Any) -> bool:
    """Update a job, unless it has already ended. Returns whether it had not."""
    notify_on_commit(connection, TOPIC)
    return connection.execute(_CHANGE, values | {"of": id}).rowcount > 0


def finish(connection: Connection, id: str, outcome: Outcome) -> bool:
    """End a job. Returns False, and changes nothing, if it had already ended."""
    if isinstance(outcome, Card):
        return _update(
            connection, id, state="succeeded", submission=None, result=outcome.model_dump(exclude_unset=True)
        )
    state, problem = "cancelled" if isinstance(outcome, Cancelled) else "failed", to_problem(outcome)
    ended = _update(connection, id, state=state, submission=None, error=problem.model_dump())
    if ended and state == "failed" and (job := get(connection, id)).detached:
        model_versions.add_failed_fit(connection, job.name, now(), problem)
    return ended


def supersede(connection: Connection, name: str) -> None:
    """Keep a model's unfinished fits from going live. Their versions are still stored."""
    connection.execute(update(jobs).where(jobs.c.name == name, _UNFINISHED).values(superseded=True))


def remove(connection: Connection, id: str) -> None:
    notify_on_commit(connection, TOPIC)
    connection.execute(delete(jobs).where(jobs.c.id == id))


def clear_results(connection: Connection, name: str) -> None:
    """A card can quote the training data, so it goes when its model does."""
    connection.execute(update(jobs).where(jobs.c.name == name).values(result=None))
