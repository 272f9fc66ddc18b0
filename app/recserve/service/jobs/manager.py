"""The queue of fits, as one process sees it. The rows in the database decide, and other processes may change them."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from recserve.errors import Cancelled, RecserveError, Unavailable
from recserve.schemas.models import Card, Job
from recserve.schemas.problems import from_problem
from recserve.service.intake import Submission
from recserve.settings import Settings
from recserve.store.files.disk import sync
from recserve.store.outage import Outage
from recserve.store.sql import queue
from recserve.store.store import Store

OUTAGE_SECONDS = 900
"""How long a fit, and its caller, wait for the database or the bucket to come back."""

_MOST_ATTEMPTS = 2
# Workers may be started only now and then, so a 202 fit waits a day for one.
_UNATTENDED_SECONDS = 86_400
# One worker takes over from another within this time.
_TAKEOVER_SECONDS = 5
_NO_WORKER = "No process runs fits. Start `recserve worker`, or raise RECSERVE_MAX_RUNNING_JOBS.", "no_worker"
_INTERRUPTED = "The server stopped before this fit finished. Send it again.", "interrupted"


@dataclass
class JobHandle:
    """A job that this process waits for. `card` completes with its result or its error."""

    id: str
    card: Future[Card] = field(default_factory=Future)


@dataclass
class Attempt:
    """This process's attempt at a job. `key` names the model file that it writes, and no other attempt has it."""

    job: queue.JobRow
    key: str
    started_at: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)
    progress: float = 0.0
    stage: str = "starting"
    stored: tuple[float, str] | None = None

    def report(self, fraction: float, stage: str) -> None:
        self.progress, self.stage = max(self.progress, round(fraction, 4)), stage


class Jobs:
    """Owns this process's job handles and attempts, under the condition `changed`. Any thread may call it.

    `changed` is taken before a transaction, never inside one. Routes call `submit`, `get` and `cancel`; the `Runner`
    calls `claim`, then `resolve` or `fail`, then `release`; and background tasks call `poll` and `recover`.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._database, self._capacity = store, store.database, settings.max_queued_jobs
        self._handles: dict[str, JobHandle] = {}
        self.attempts: dict[str, Attempt] = {}
        """By the key of their artefact."""
        self.changed = threading.Condition()
        """Notified when a job may have become ready to run."""
        self.closed = False
        self._may_run, self._others_wait = True, False
        """Hints that spare `claim` a transaction: whether a job may be ready, and whether it left any queued."""
        self._unrecorded: dict[str, tuple[Attempt, RecserveError]] = {}
        """Failed attempts whose rows still say that they are running, by the key of their artefact."""
        self._polled_at = time.monotonic()
        self._unattended: dict[str, float] = {}
        """Since when each job has had no process that could run it. Only `check_for_workers` uses it."""

    def check_room(self, unfinished: int | None = None) -> None:
        """Refuse a fit if the queue is full. Without the database's count, this process's own handles are counted."""
        if self.closed:
            raise Unavailable("The server is stopping. Send the fit again when it is back.")
        if (len(self._handles) if unfinished is None else unfinished) >= self._capacity:
            raise Unavailable(
                f"{self._capacity} fits are already waiting or running ({Settings.variable('max_queued_jobs')}). "
                "Send this one again when some have finished.",
                "queue_full",
            )

    def submit(
        self,
        name: str,
        family: str,
        submission: Submission,
        *,
        detached: bool,
        key: bytes = b"",
        reuse: bool = True,
        only_new: bool = False,
    ) -> JobHandle:
        """Queue a fit, taking over the submission's file. A `detached` one survives a restart once this returns.

        If an earlier fit had the same idempotency `key`, the handle is that one's, unless `reuse` is off.
        With `only_new`, a name that is in use is refused.
        """
        new_id = queue.new_id(key and f"{family} {name} {detached} ".encode() + key)
        described: dict[str, Any] = {"fields": submission.fields, "filename": submission.filename}
        described["scoped"] = submission.scoped
        try:
            if submission.file or submission.body:
                self._store_input(queue.input_name(new_id), submission, detached)
            else:
                described["size"] = 0
            with self.changed:
                with self._database.write(durable=detached) as connection:
                    earlier = queue.with_same_key(connection, new_id) if key and reuse else None
                    if earlier is None:
                        self.check_room(len(queue.unfinished(connection)))
                        if only_new:
                            queue.check_free(connection, name)
                        queue.check_name(connection, name, family)
                        waiter = None if detached else self._database.instance_id
                        queue.add(connection, new_id, name, family, described, waiter)
                self._wake()
                id = earlier.id if earlier else new_id
                handle = self._handles.setdefault(id, JobHandle(id))
        except Outage:
            # The job may exist after all. If it does not, its input is swept.
            raise
        except BaseException:
            self._store.remove([queue.input_name(new_id)])
            raise
        if earlier:
            self._store.remove([queue.input_name(new_id)])
            if earlier.result:
                self._resolve_from_row(earlier.id, earlier)
        return handle

    def submission(self, job: queue.JobRow) -> Submission:
        if job.submission.get("size") == 0:
            return Submission(**job.submission)
        if not (stored := self._store.files.fetch(queue.input_name(job.id))).exists():
            raise RecserveError("This fit's request is no longer stored. Send it again.", "interrupted")
        return Submission(**job.submission, file=stored)

    def claim(self) -> Attempt | None:
        """Take the next job that may run. Call it while holding `changed`."""
        if self.closed or not self._may_run:
            return None
        with self._database.write(urgent=True, durable=False) as connection:
            waiting = queue.unfinished(connection)
            job = queue.next_to_run(waiting)
            attempt = Attempt(job, queue.start(connection, job, self._database.instance_id)) if job else None
        self._others_wait = any(each.state == "queued" and each is not job for each in waiting)
        self._may_run = bool(attempt) and self._others_wait
        if attempt:
            self.attempts[attempt.key] = attempt
        return attempt

    def release(self, attempt: Attempt) -> None:
        """Forget an attempt whose work has stopped."""
        with self.changed:
            del self.attempts[attempt.key]
            self.changed.notify_all()

    def fail(self, attempt: Attempt, error: RecserveError) -> None:
        """End a job. If its row cannot be written now, its caller is told anyway, and `record_failures` does that."""
        with self.changed:
            try:
                self._record_failure(attempt, error)
            except Exception:
                self._unrecorded[attempt.key] = attempt, error
                self.resolve(attempt.job.id, error, keep_input=True)
                raise

    def record_failures(self) -> None:
        for key, (attempt, error) in self._unrecorded.copy().items():
            with self.changed:
                self._record_failure(attempt, error)
                del self._unrecorded[key]

    def cancel(self, id: str) -> Job:
        error = Cancelled("The fit was cancelled.")
        with self._database.write(urgent=True) as connection:
            stopped = queue.finish(connection, id, error)
        if stopped:
            self.resolve(id, error)
        return self.get(id)

    def resolve(self, id: str, outcome: queue.Outcome, *, keep_input: bool = False) -> None:
        """Stop the work of a job whose row has left the running state, and answer whoever waits for it."""
        with self.changed:
            handle = self._handles.pop(id, None)
            for attempt in self.attempts.values():
                if attempt.job.id == id:
                    attempt.cancelled.set()
            self._may_run |= self._others_wait
            self.changed.notify_all()
        if handle and handle.card.set_running_or_notify_cancel():
            if isinstance(outcome, RecserveError):
                handle.card.set_exception(outcome)
            else:
                handle.card.set_result(outcome)
        # Afterwards, since freeing a large file takes a while.
        if not keep_input:
            self._store.remove([queue.input_name(id)])

    def poll(self) -> None:
        """Learn what other processes have done to the queue."""
        try:
            self._poll()
            self._polled_at = time.monotonic()
        except Outage as outage:
            if time.monotonic() > self._polled_at + OUTAGE_SECONDS:
                for id in self._handles.copy().keys() - {attempt.job.id for attempt in self.attempts.copy().values()}:
                    self.resolve(id, outage, keep_input=True)
            raise

    def _poll(self) -> None:
        with self.changed, self._database.read() as connection:
            awaited = list(self._handles)
            rows = queue.find_all(connection, {*awaited, *(attempt.job.id for attempt in self.attempts.values())})
            for attempt in self.attempts.values():
                row = rows.get(attempt.job.id)
                if row is None or row.artefact != attempt.key or row.state != "running":
                    attempt.cancelled.set()
            waiting = queue.unfinished(connection)
            # This process may have claimed a job in a commit whose answer was lost.
            known = self.attempts.keys() | self._unrecorded.keys()
            lost = [job for job in waiting if job.runner == self._database.instance_id and job.artefact not in known]
            if queue.next_to_run(waiting):
                self._wake()
        for job in lost:
            with self._database.write() as connection:
                queue.requeue(connection, job, counts=False)
        for id in awaited:
            if (row := rows.get(id)) is None or row.state not in queue.UNFINISHED:
                self._resolve_from_row(id, row)

    def store_progress(self) -> None:
        for attempt in self.attempts.copy().values():
            if (latest := (attempt.progress, attempt.stage)) != attempt.stored:
                with self._database.write(durable=False) as connection:
                    queue.store_progress(connection, attempt.key, *latest)
                attempt.stored = latest

    def recover(self) -> None:
        """Deal with the jobs of processes that died. Each is tried once more, unless its caller went with them."""
        with self._database.read() as connection:
            waiting = queue.unfinished(connection)
        instances = {instance for job in waiting for instance in (job.waiter, job.runner) if instance}
        dead = self._database.dead_instances(instances) if instances else set()
        for job in waiting:
            abandoned = not job.detached and (job.waiter is None or job.waiter in dead)
            stalled = job.state == "running" and (job.runner is None or job.runner in dead)
            if stalled and not abandoned and job.attempts < _MOST_ATTEMPTS:
                with self._database.write(urgent=True) as connection:
                    queue.requeue(connection, job, counts=True)
            elif stalled or abandoned:
                with self._database.write(urgent=True) as connection:
                    ended = queue.finish(connection, job.id, RecserveError(*_INTERRUPTED))
                self._store.remove([queue.input_name(job.id)] if ended else [])

    def check_for_workers(self) -> None:
        """Raise if fits wait while no process runs any, and end those that have waited too long."""
        waiting, now = self.unfinished(), time.monotonic()
        if waiting and self._database.has_leader():
            waiting = []
        self._unattended = {job.id: self._unattended.get(job.id, now) for job in waiting}
        for job in waiting:
            if now - self._unattended[job.id] >= (_UNATTENDED_SECONDS if job.detached else OUTAGE_SECONDS):
                with self._database.write(urgent=True) as connection:
                    queue.finish(connection, job.id, Unavailable(*_NO_WORKER))
                    ended = queue.find(connection, job.id)
                self._resolve_from_row(job.id, ended)
        if now - min(self._unattended.values(), default=now) > _TAKEOVER_SECONDS:
            raise Unavailable(*_NO_WORKER)

    def close(self, grace: float) -> None:
        """Take no more jobs. Those under way get `grace` seconds, and then go back to the queue or their callers."""
        with self.changed:
            self.closed = True
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.attempts and not (self._database.shared and self._handles), grace)
            ids, removed = {*self._handles, *(attempt.job.id for attempt in self.attempts.values())}, set()
        try:
            with self._database.write(urgent=True) as connection:
                rows = queue.find_all(connection, ids)
                for job in queue.unfinished(connection):
                    if job.waiter == self._database.instance_id:
                        queue.remove(connection, job.id)
                        removed.add(job.id)
                    elif job.runner == self._database.instance_id:
                        queue.requeue(connection, job, counts=False)
            for id, row in rows.items():
                if row.state not in queue.UNFINISHED:
                    self._resolve_from_row(id, row)
        finally:
            for id in ids:
                self.resolve(id, Unavailable(*_INTERRUPTED), keep_input=id not in removed)

    def get(self, id: str) -> Job:
        with self._database.read() as connection:
            job = queue.get(connection, id)
        self._invalidate_model(job)
        return self._to_answer(job)

    def ending(self, id: str) -> Future[Card] | None:
        """A future that completes when the job ends, or None if it already has."""
        with self.changed, self._database.read() as connection:
            if queue.get(connection, id).state in queue.UNFINISHED and not self.closed:
                return self._handles.setdefault(id, JobHandle(id)).card
        return None

    def recent(self) -> list[Job]:
        with self._database.read() as connection:
            return [self._to_answer(job) for job in queue.recent(connection)]

    def unfinished(self, name: str | None = None) -> list[queue.JobRow]:
        with self._database.read() as connection:
            return queue.unfinished(connection, name)

    def _store_input(self, name: str, submission: Submission, durable: bool) -> None:
        stored = self._store.files.path(name)
        if submission.file:
            submission.file.rename(stored)
        else:
            stored.write_bytes(submission.body)
        if durable:
            sync(stored)
        self._store.files.publish(name)

    def _record_failure(self, attempt: Attempt, error: RecserveError) -> None:
        """Call it while holding `changed`: `poll` must not find the row gone and the caller still waiting."""
        job = attempt.job
        with self._database.write(urgent=True) as connection:
            current = queue.find(connection, job.id)
            if current is None or current.artefact != attempt.key:
                return
            ended = queue.finish(connection, job.id, error)
            # A caller who waits gets the error itself, and a refused request stores nothing.
            if ended and job.waiter == self._database.instance_id:
                queue.remove(connection, job.id)
        self.resolve(job.id, error)

    def _wake(self) -> None:
        self._may_run = True
        self.changed.notify_all()

    def _resolve_from_row(self, id: str, ended: queue.JobRow | None) -> None:
        outcome = None if ended is None else from_problem(ended.error) if ended.error else ended.result
        if ended is None or outcome is None:
            return self.resolve(id, Cancelled("The fit was cancelled, or its model deleted."))
        self._invalidate_model(ended)
        if ended.state == "failed" and ended.waiter == self._database.instance_id:
            with self._database.write(urgent=True) as connection:
                queue.remove(connection, id)
        return self.resolve(id, outcome)

    def _invalidate_model(self, job: queue.JobRow) -> None:
        """A caller who learns here that a fit is done must find its version here, even before its notification."""
        if self._database.shared and job.state == "succeeded":
            self._database.shared_state.notify(job.name)

    def _to_answer(self, job: queue.JobRow) -> Job:
        progress, stage = float(job.state != "queued"), str(job.state)
        if job.state == "running":
            # With several processes each goes by the row, so that progress never seems to fall.
            attempt = None if self._database.shared else self.attempts.get(job.artefact or "")
            progress, stage = (
                (attempt.progress, attempt.stage) if attempt else (job.progress or 0.0, job.stage or "starting")
            )
        answer = Job(
            id=job.id, model=job.name, state=job.state, progress=progress, stage=stage, created_at=job.created_at
        )
        if job.result:
            answer.result = job.result
        elif job.state == "failed":
            answer.error = job.error
        return answer
