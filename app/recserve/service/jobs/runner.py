"""The threads that take jobs from the queue, have a child process fit them, and record how they end."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from recserve.errors import Cancelled, Invalid, RecserveError, Unreadable
from recserve.kernels.pool import thread_count
from recserve.service.failures import Failures
from recserve.service.families import FAMILIES
from recserve.service.hooks import Card
from recserve.service.jobs.child import Child, Preempted
from recserve.service.jobs.fitting import Task
from recserve.service.jobs.manager import OUTAGE_SECONDS, Jobs, Run
from recserve.service.memory import FitMemory
from recserve.service.models import Models
from recserve.settings import Settings
from recserve.store.files.artefacts import file_name
from recserve.store.files.disk import explain
from recserve.store.outage import Outage, Refused
from recserve.store.shared_state import WorkerField
from recserve.store.store import Store

log = logging.getLogger("recserve.jobs")

Result = TypeVar("Result")

_RETRY_SECONDS = 1.0
# New credentials and rights take a moment to reach all of S3.
_REFUSAL_SECONDS = 10


class Runner:
    """Owns a thread for each slot, and the idle child processes, which are under the lock of `Jobs`."""

    def __init__(self, store: Store, models: Models, jobs: Jobs, failures: Failures, settings: Settings) -> None:
        self._failures = failures
        self._store, self._models, self._jobs, self._settings = store, models, jobs, settings
        self._idle: list[Child] = []
        self._memory = FitMemory()
        # Each fit uses every core; a second slot only keeps small fits from waiting behind a long one.
        self.slots = min(2, thread_count()) if settings.max_running_jobs is None else settings.max_running_jobs
        self._threads = [threading.Thread(target=self._work, name="runner", daemon=True) for _ in range(self.slots)]

    def start(self) -> None:
        if self.slots:
            self._idle.append(Child(self._settings, self._memory))
        for thread in self._threads:
            thread.start()

    def stop(self, grace: float) -> None:
        """Give running fits `grace` seconds to finish, then suspend what is left."""
        try:
            self._jobs.close(grace)
        except Outage:
            log.warning("the database is down, so other servers will take this one's jobs for a crashed one's")
        except Exception:
            # The children must still be killed, or the process would wait for them for ever as it exits.
            log.exception("could not put the jobs back, so they will be taken for a crashed server's")
        for thread in self._threads:
            if thread.is_alive():
                thread.join(grace)
        while self._idle:
            self._idle.pop().kill()

    def _work(self) -> None:
        while run := self._next():
            with self._failures.recording("jobs", run.job.name):
                self._run(run)
            self._jobs.release(run)

    def _next(self) -> Run | None:
        with self._jobs.changed:
            while not self._jobs.closed:
                pause: float | None = _RETRY_SECONDS
                with self._failures.recording("queue"):
                    if run := self._jobs.claim():
                        return run
                    pause = None
                self._jobs.changed.wait(pause)
        return None

    def _run(self, run: Run) -> None:
        try:
            fitted = _patiently(run, lambda: self._fit(run))
            artefact, model = self._store.artefacts.seal(run.key, FAMILIES[run.job.family].model)
            _patiently(run, lambda: self._store.files.publish(file_name(run.key)))
            card, pruned = _patiently(run, lambda: self._models.commit(run.job, fitted, artefact, model))
        except Exception as failure:
            self._store.discard(run.key)
            self._fail(run, failure)
        else:
            self._count(WorkerField.SUCCEEDED)
            log.info("fitted %s version %d in %.2f s", run.job.name, card["version"], card["fit_seconds"])
            self._jobs.settle(run.job.id, card)
            self._store.remove_versions(pruned)

    def _fit(self, run: Run) -> Card:
        task = Task(run.job.name, run.job.family, self._jobs.submission(run.job), run.key)
        with self._memory.running(run.key):
            while True:
                child = self._take_child()
                try:
                    return child.fit(task, run.report, run.cancelled)
                except Preempted:
                    self._store.files.path(file_name(run.key)).unlink(missing_ok=True)
                finally:
                    self._give_back(child)
                self._wait_for_earlier_fits(run)

    def _wait_for_earlier_fits(self, run: Run) -> None:
        """Once they have ended, nothing can preempt this one again."""
        log.info("the fit of %s will start again when the earlier fits have freed their memory", run.job.name)
        run.report(0, "waiting for memory")
        while self._memory.used_by_earlier(run.key):
            if run.cancelled.wait(_RETRY_SECONDS):
                raise Cancelled("The fit was cancelled.")

    def _take_child(self) -> Child:
        with self._jobs.changed:
            self._idle = [child for child in self._idle if child.alive()]
            if self._idle:
                return self._idle.pop()
        return Child(self._settings, self._memory)

    def _give_back(self, child: Child) -> None:
        with self._jobs.changed:
            if child.alive():
                self._idle.append(child)
            elif not self._idle and not self._jobs.closed:
                self._idle.append(Child(self._settings, self._memory))

    def _fail(self, run: Run, failure: Exception) -> None:
        if isinstance(failure, Cancelled) or run.cancelled.is_set():
            # Whoever cancelled it has updated the row, and answers the caller.
            return self._count(WorkerField.CANCELLED)
        error = explain(failure)
        # A caller who waits is told of a refusal, and the request's own log line has it.
        if run.job.detached and isinstance(error, Invalid | Unreadable):
            log.warning("the fit of %s failed on its input (%s): see job %s", run.job.name, error.code, run.job.id)
        elif run.job.detached or error is None:
            log.error("the fit of %s failed", run.job.name, exc_info=failure)
        self._count(WorkerField.FAILED)
        fault = RecserveError("The fit failed on a fault in recserve. The server's log has the details.")
        return self._jobs.fail(run, error or fault)

    def _count(self, ending: WorkerField) -> None:
        self._store.shared_state.own_fields[ending] += 1


def _patiently(run: Run, step: Callable[[], Result]) -> Result:
    """Wait a while for an outage to end. A caller who waits is told of the bucket's at once."""
    first_failure = None
    while True:
        try:
            return step()
        except Outage as outage:
            first_failure = first_failure or time.monotonic()
            patience = _REFUSAL_SECONDS if isinstance(outage, Refused) else OUTAGE_SECONDS
            waits = run.job.detached or outage.code == "database_down"
            if not waits or time.monotonic() > first_failure + patience or run.cancelled.wait(_RETRY_SECONDS):
                raise
