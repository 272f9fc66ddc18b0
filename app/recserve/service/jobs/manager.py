"""The queue of fits: submit, take, watch, cancel. Its rows are the truth, and other processes may change them."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from recserve.errors import Cancelled, RecserveError, Unavailable
from recserve.schemas.problems import from_problem, to_problem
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

Ending = dict[str, Any] | RecserveError
"""A card, or why there is none."""


@dataclass
class JobHandle:
    """A job whose end this process waits for."""

    id: str
    card: Future[dict[str, Any]] = field(default_factory=Future)


@dataclass
class Run:
    """This process's attempt at a job."""

    job: queue.Job
    key: str
    cancelled: threading.Event = field(default_factory=threading.Event)
    progress: float = 0.0
    stage: str = "starting"
    stored: tuple[float, str] | None = None

    def report(self, fraction: float, stage: str) -> None:
        self.progress, self.stage = max(self.progress, round(fraction, 4)), stage


class Jobs:
    """Owns this process's tickets and runs, under `changed`. That lock comes before a transaction."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._database, self._capacity = store, store.database, settings.max_queued_jobs
        self._handles: dict[str, JobHandle] = {}
        self.runs: dict[str, Run] = {}
        """By the key of their artefact."""
        self.changed = threading.Condition()
        """Notified when a job may have become ready to run."""
        self._may_run, self._others_wait, self.closed = True, False, False
        self._unrecorded: dict[str, tuple[Run, RecserveError]] = {}
        """Failed runs whose rows still say that they are running, by the key of their artefact."""
        self._looked_at = time.monotonic()
        self._unattended: dict[str, float] = {}
        """Since when each job has had no process that could run it. Only `check_for_workers` uses it."""

    def check_room(self, unfinished: int | None = None) -> None:
        """Without the store's count, it goes by the jobs that this process waits for."""
        if self.closed:
            raise Unavailable("The server is stopping. Send the fit again when it is back.")
        if (len(self._handles) if unfinished is None else unfinished) >= self._capacity:
            raise Unavailable(
                f"{self._capacity} fits are already waiting or running ({Settings.variable('max_queued_jobs')}). "
                "Send this one again when some have finished.",
                "queue_full",
            )

    def submit(
        self, name: str, family: str, submission: Submission, *, detached: bool, key: bytes = b"", reuse: bool = True
    ) -> JobHandle:
        """Queue a fit, taking over the submission's file. A `detached` one survives a restart once this returns.

        If an earlier fit had the same idempotency `key`, the ticket is that one's, unless `reuse` is off.
        """
        new_id = queue.new_id(key and f"{family} {name} {detached} ".encode() + key)
        described: dict[str, Any] = {"fields": submission.fields, "filename": submission.filename}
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
                self._settle_as(earlier.id, earlier)
        return handle

    def submission(self, job: queue.Job) -> Submission:
        if job.submission.get("size") == 0:
            return Submission(**job.submission)
        if not (stored := self._store.files.fetch(queue.input_name(job.id))).exists():
            raise RecserveError("This fit's request is no longer stored. Send it again.", "interrupted")
        return Submission(**job.submission, file=stored)

    def claim(self) -> Run | None:
        """Take the next job that may run. Call it while holding `changed`."""
        if self.closed or not self._may_run:
            return None
        with self._database.write(urgent=True, durable=False) as connection:
            waiting = queue.unfinished(connection)
            job = queue.next_to_run(waiting)
            run = Run(job, queue.start(connection, job, self._database.instance_id)) if job else None
        self._others_wait = any(each.state == "queued" and each is not job for each in waiting)
        self._may_run = bool(run) and self._others_wait
        if run:
            self.runs[run.key] = run
        return run

    def release(self, run: Run) -> None:
        """Its work has stopped."""
        with self.changed:
            del self.runs[run.key]
            self.changed.notify_all()

    def fail(self, run: Run, error: RecserveError) -> None:
        """End a job. If its row cannot be written now, its caller is told anyway, and `record_failures` does that."""
        with self.changed:
            try:
                self._record_failure(run, error)
            except Exception:
                self._unrecorded[run.key] = run, error
                self.settle(run.job.id, error, keep_input=True)
                raise

    def record_failures(self) -> None:
        for key, (run, error) in self._unrecorded.copy().items():
            with self.changed:
                self._record_failure(run, error)
                del self._unrecorded[key]

    def cancel(self, id: str) -> dict[str, Any]:
        error = Cancelled("The fit was cancelled.")
        with self._database.write(urgent=True) as connection:
            stopped = queue.finish(connection, id, "cancelled", error=to_problem(error))
        if stopped:
            self.settle(id, error)
        return self.get(id)

    def settle(self, id: str, ending: Ending, *, keep_input: bool = False) -> None:
        """Stop the work of a job whose row has left the running state, and answer whoever waits for it."""
        with self.changed:
            handle = self._handles.pop(id, None)
            for run in self.runs.values():
                if run.job.id == id:
                    run.cancelled.set()
            self._may_run |= self._others_wait
            self.changed.notify_all()
        if handle and handle.card.set_running_or_notify_cancel():
            if isinstance(ending, RecserveError):
                handle.card.set_exception(ending)
            else:
                handle.card.set_result(ending)
        # Afterwards, since freeing a large file takes a while.
        if not keep_input:
            self._store.remove([queue.input_name(id)])

    def look(self) -> None:
        """Learn what other processes have done to the queue."""
        try:
            self._look()
            self._looked_at = time.monotonic()
        except Outage as outage:
            if time.monotonic() > self._looked_at + OUTAGE_SECONDS:
                for id in self._handles.copy().keys() - {run.job.id for run in self.runs.copy().values()}:
                    self.settle(id, outage, keep_input=True)
            raise

    def _look(self) -> None:
        with self.changed, self._database.read() as connection:
            awaited = list(self._handles)
            rows = queue.among(connection, {*awaited, *(run.job.id for run in self.runs.values())})
            for run in self.runs.values():
                row = rows.get(run.job.id)
                if row is None or row.artefact != run.key or row.state != "running":
                    run.cancelled.set()
            waiting = queue.unfinished(connection)
            # Taken in a commit whose answer was lost.
            known = self.runs.keys() | self._unrecorded.keys()
            lost = [job for job in waiting if job.runner == self._database.instance_id and job.artefact not in known]
            if queue.next_to_run(waiting):
                self._wake()
        for job in lost:
            with self._database.write() as connection:
                queue.put_back(connection, job, counts=False)
        for id in awaited:
            if (row := rows.get(id)) is None or row.state not in queue.UNFINISHED:
                self._settle_as(id, row)

    def store_progress(self) -> None:
        for run in self.runs.copy().values():
            if (latest := (run.progress, run.stage)) != run.stored:
                with self._database.write(durable=False) as connection:
                    queue.report(connection, run.key, *latest)
                run.stored = latest

    def recover(self) -> None:
        """Deal with the jobs of processes that died. Each is tried once more, unless its caller went with them."""
        with self._database.read() as connection:
            waiting = queue.unfinished(connection)
        members = {member for job in waiting for member in (job.waiter, job.runner) if member}
        gone = self._database.dead_instances(members) if members else set()
        for job in waiting:
            deserted = not job.detached and (job.waiter is None or job.waiter in gone)
            stalled = job.state == "running" and (job.runner is None or job.runner in gone)
            if stalled and not deserted and job.attempts < _MOST_ATTEMPTS:
                with self._database.write(urgent=True) as connection:
                    queue.put_back(connection, job, counts=True)
            elif stalled or deserted:
                with self._database.write(urgent=True) as connection:
                    ended = queue.finish(connection, job.id, "failed", error=to_problem(RecserveError(*_INTERRUPTED)))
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
                    queue.finish(connection, job.id, "failed", error=to_problem(Unavailable(*_NO_WORKER)))
                    ended = queue.find(connection, job.id)
                self._settle_as(job.id, ended)
        if now - min(self._unattended.values(), default=now) > _TAKEOVER_SECONDS:
            raise Unavailable(*_NO_WORKER)

    def close(self, grace: float) -> None:
        """Take no more jobs. Those under way get `grace` seconds, and then go back to the queue or their callers."""
        with self.changed:
            self.closed = True
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.runs and not (self._database.shared and self._handles), grace)
            ids, forgotten = {*self._handles, *(run.job.id for run in self.runs.values())}, set()
        try:
            with self._database.write(urgent=True) as connection:
                rows = queue.among(connection, ids)
                for job in queue.unfinished(connection):
                    if job.waiter == self._database.instance_id:
                        queue.forget(connection, job.id)
                        forgotten.add(job.id)
                    elif job.runner == self._database.instance_id:
                        queue.put_back(connection, job, counts=False)
            for id, row in rows.items():
                if row.state not in queue.UNFINISHED:
                    self._settle_as(id, row)
        finally:
            for id in ids:
                self.settle(id, Unavailable(*_INTERRUPTED), keep_input=id not in forgotten)

    def get(self, id: str) -> dict[str, Any]:
        with self._database.read() as connection:
            job = queue.get(connection, id)
        self._heed(job)
        return self._view(job)

    def ending(self, id: str) -> Future[dict[str, Any]] | None:
        """What completes when the job ends, or None if it already has."""
        with self.changed, self._database.read() as connection:
            if queue.get(connection, id).state in queue.UNFINISHED and not self.closed:
                return self._handles.setdefault(id, JobHandle(id)).card
        return None

    def recent(self) -> list[dict[str, Any]]:
        with self._database.read() as connection:
            return [self._view(job) for job in queue.recent(connection)]

    def unfinished(self, name: str | None = None) -> list[queue.Job]:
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

    def _record_failure(self, run: Run, error: RecserveError) -> None:
        """Call it while holding `changed`: `look` must not find the row gone and the caller still waiting."""
        job = run.job
        with self._database.write(urgent=True) as connection:
            current = queue.find(connection, job.id)
            if current is None or current.artefact != run.key:
                return
            ended = queue.finish(connection, job.id, "failed", error=to_problem(error))
            # A caller who waits gets the error itself, and a refused request stores nothing.
            if ended and job.waiter == self._database.instance_id:
                queue.forget(connection, job.id)
        self.settle(job.id, error)

    def _wake(self) -> None:
        self._may_run = True
        self.changed.notify_all()

    def _settle_as(self, id: str, ended: queue.Job | None) -> None:
        if ended is None or not (ended.result or ended.error):
            return self.settle(id, Cancelled("The fit was cancelled, or its model deleted."))
        self._heed(ended)
        if ended.state == "failed" and ended.waiter == self._database.instance_id:
            with self._database.write(urgent=True) as connection:
                queue.forget(connection, id)
        return self.settle(id, ended.result or from_problem(ended.error))

    def _heed(self, job: queue.Job) -> None:
        """Whoever is told here that a fit is done must find its version here, even if the news is still on its way."""
        if self._database.shared and job.state == "succeeded":
            self._database.shared_state.notify(job.name)

    def _view(self, job: queue.Job) -> dict[str, Any]:
        progress, stage = float(job.state != "queued"), job.state
        if job.state == "running":
            # With several processes each goes by the row, so that progress never seems to fall.
            run = None if self._database.shared else self.runs.get(job.artefact)
            progress, stage = (run.progress, run.stage) if run else (job.progress or 0.0, job.stage or "starting")
        view = {"id": job.id, "model": job.name, "state": job.state, "progress": progress, "stage": stage}
        ends = {"result": job.result, "error": job.state == "failed" and job.error}
        return view | {"created_at": job.created_at} | {key: value for key, value in ends.items() if value}
