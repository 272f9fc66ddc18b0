"""The threads that take jobs from the queue, have a child process fit them, and record how they end."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from recserve.errors import Cancelled, RecserveError
from recserve.kernels.pool import thread_count
from recserve.service.child import Child, Preempted
from recserve.service.families import FAMILIES
from recserve.service.fitting import Task
from recserve.service.jobs import Jobs, Run
from recserve.service.keepers import Card
from recserve.service.memory import FitMemory
from recserve.service.models import Models
from recserve.settings import Settings
from recserve.store.artefacts import file_name
from recserve.store.disk import explain
from recserve.store.host import Fact
from recserve.store.outage import Outage
from recserve.store.whole import Store

log = logging.getLogger("recserve.jobs")

Result = TypeVar("Result")

_RETRY_SECONDS = 1.0


class Runner:
    def __init__(self, store: Store, models: Models, jobs: Jobs, settings: Settings) -> None:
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
        for thread in self._threads:
            if thread.is_alive():
                thread.join(grace)
        while self._idle:
            self._idle.pop().kill()

    def _work(self) -> None:
        while run := self._next():
            try:
                self._run(run)
            finally:
                self._jobs.release(run)

    def _next(self) -> Run | None:
        with self._jobs.changed:
            while not self._jobs.closed:
                try:
                    if run := self._jobs.claim():
                        return run
                    self._jobs.changed.wait()
                except Exception as failure:
                    if not isinstance(failure, Outage):
                        log.exception("could not take a job from the queue")
                    self._jobs.changed.wait(_RETRY_SECONDS)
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
            self._count(Fact.SUCCEEDED)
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
            return self._count(Fact.CANCELLED)
        error = explain(failure)
        if error is None:
            log.error("the fit of %s failed", run.job.name, exc_info=failure)
            error = RecserveError("The fit failed on a fault in recserve. The server's log has the details.")
        self._count(Fact.FAILED)
        while not run.cancelled.is_set():
            try:
                return self._jobs.fail(run, error)
            except Exception as unrecorded:
                log.warning("could not record the end of job %s: %r", run.job.id, unrecorded)
                run.cancelled.wait(_RETRY_SECONDS)
        return None

    def _count(self, ending: Fact) -> None:
        self._store.host.own[ending] += 1


def _patiently(run: Run, step: Callable[[], Result]) -> Result:
    """Wait out an outage. A caller is told of the bucket's at once; the database's leaves no way to end the job."""
    while True:
        try:
            return step()
        except Outage as outage:
            if (outage.code == "bucket_down" and not run.job.detached) or run.cancelled.wait(_RETRY_SECONDS):
                raise
