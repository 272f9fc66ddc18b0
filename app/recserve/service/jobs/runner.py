"""The threads that take jobs from the queue, have a child process fit them, and record how they end."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from recserve.errors import Cancelled, Invalid, RecserveError, TooLarge, Unreadable
from recserve.kernels.pool import thread_count
from recserve.schemas.models import Card
from recserve.service.failures import Failures
from recserve.service.families import FAMILIES
from recserve.service.jobs.child import Child
from recserve.service.jobs.fitting import FitTask, run_fit
from recserve.service.jobs.manager import OUTAGE_SECONDS, Attempt, Jobs
from recserve.service.memory import FitMemory, Preempted, fit_memory, total_memory
from recserve.service.models import Models
from recserve.settings import Settings
from recserve.store.files.artefacts import Artefact, file_name
from recserve.store.files.disk import explain
from recserve.store.outage import Outage, Refused
from recserve.store.shared_state import WorkerField
from recserve.store.store import Store

log = logging.getLogger("recserve.jobs")

Result = TypeVar("Result")

_RETRY_SECONDS = 1.0
# New credentials and rights take a moment to reach all of S3.
_REFUSAL_SECONDS = 10
# Once every running fit is this old, one more may start, so that long fits do not hold up a quick one.
_SLOW_SECONDS = 5
# Each of those needs a child process, so there is a limit, and a lower one on a machine with little memory.
_MOST_AT_ONCE, _BYTES_PER_FIT = 8, 1 << 30


class Runner:
    """Owns a thread for each fit that may run at once, and the idle child processes, which `Jobs.changed` guards."""

    def __init__(self, store: Store, models: Models, jobs: Jobs, failures: Failures, settings: Settings) -> None:
        self._failures = failures
        self._store, self._models, self._jobs, self._settings = store, models, jobs, settings
        self._idle: list[Child] = []
        self._memory = FitMemory(fit_memory(settings))
        # Each fit uses every core; a second slot only keeps small fits from waiting behind a long one.
        self.slots = min(2, thread_count()) if settings.max_running_jobs is None else settings.max_running_jobs
        most = self.slots
        if settings.max_running_jobs is None:
            most = max(self.slots, min(_MOST_AT_ONCE, total_memory() // _BYTES_PER_FIT))
        self._threads = [threading.Thread(target=self._work, name="runner", daemon=True) for _ in range(most)]

    def start(self) -> None:
        if self.slots:
            self._idle.append(self._start_child())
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
        while attempt := self._next():
            with self._failures.recording("jobs", attempt.job.name):
                self._execute(attempt)
            self._jobs.release(attempt)

    def _next(self) -> Attempt | None:
        with self._jobs.changed:
            while not self._jobs.closed:
                if (seconds := self._seconds_until_room()) > 0:
                    self._jobs.changed.wait(seconds)
                    continue
                pause: float | None = _RETRY_SECONDS
                with self._failures.recording("queue"):
                    if attempt := self._jobs.claim():
                        return attempt
                    pause = None
                self._jobs.changed.wait(pause)
        return None

    def _seconds_until_room(self) -> float:
        """Call it while holding `Jobs.changed`."""
        started = [attempt.started_at for attempt in self._jobs.attempts.values()]
        return 0 if len(started) < self.slots else max(started) + _SLOW_SECONDS - time.monotonic()

    def _execute(self, attempt: Attempt) -> None:
        """The commit protocol: fit, make the file durable, publish it, and only then add the row that names it."""
        try:
            fitted, artefact = _retrying(attempt, lambda: self._fit(attempt))
            model = self._store.artefacts.seal(attempt.key, FAMILIES[attempt.job.family].model)
            _retrying(attempt, lambda: self._store.files.publish(file_name(attempt.key)))
            card, pruned = _retrying(attempt, lambda: self._models.commit(attempt.job, fitted, artefact, model))
        except Exception as failure:
            self._store.discard(attempt.key)
            self._fail(attempt, failure)
        else:
            self._count(WorkerField.SUCCEEDED)
            log.info("fitted %s version %d in %.2f s", attempt.job.name, card.version, card.fit_seconds)
            self._jobs.resolve(attempt.job.id, card)
            self._store.remove_versions(pruned)

    def _fit(self, attempt: Attempt) -> tuple[Card, Artefact]:
        task = FitTask(attempt.job.name, attempt.job.family, self._jobs.submission(attempt.job), attempt.key)
        work, watch = partial(run_fit, task, self._settings), partial(self._memory.record, attempt.key)
        with self._memory.running(attempt.key):
            while True:
                child = self._take_child()
                try:
                    return child.run(work, attempt.report, attempt.cancelled, watch)
                except MemoryError:
                    raise TooLarge(
                        f"This fit ran out of memory; the limit is {self._memory.limit / 2**20:,.0f} MiB. "
                        f"Send less data, or raise {Settings.variable('max_fit_memory')}."
                    ) from None
                except ChildProcessError as death:
                    raise RecserveError(
                        f"The process that ran this fit died ({death}), most likely because the machine ran out of "
                        "memory. The earlier version is still live.",
                        "fit_died",
                    ) from None
                except Preempted:
                    self._store.files.path(file_name(attempt.key)).unlink(missing_ok=True)
                finally:
                    self._return_child(child)
                self._wait_for_earlier_fits(attempt)

    def _wait_for_earlier_fits(self, attempt: Attempt) -> None:
        """Once they have ended, nothing can preempt this one again."""
        log.info("the fit of %s will start again when the earlier fits have freed their memory", attempt.job.name)
        attempt.report(0, "waiting for memory")
        while self._memory.used_by_earlier(attempt.key):
            if attempt.cancelled.wait(_RETRY_SECONDS):
                raise Cancelled("The fit was cancelled.")

    def _start_child(self) -> Child:
        return Child(self._settings, preload=run_fit.__module__)

    def _take_child(self) -> Child:
        with self._jobs.changed:
            self._idle = [child for child in self._idle if child.alive()]
            if self._idle:
                return self._idle.pop()
        return self._start_child()

    def _return_child(self, child: Child) -> None:
        with self._jobs.changed:
            if child.alive() and len(self._idle) < self.slots:
                self._idle.append(child)
                return
            if not self._idle and not self._jobs.closed:
                self._idle.append(self._start_child())
        child.kill()

    def _fail(self, attempt: Attempt, failure: Exception) -> None:
        if isinstance(failure, Cancelled) or attempt.cancelled.is_set():
            # Whoever cancelled it has updated the row, and answers the caller.
            return self._count(WorkerField.CANCELLED)
        error = explain(failure)
        # A caller who waits is told of a refusal, and the request's own log line has it.
        if attempt.job.detached and isinstance(error, Invalid | Unreadable):
            log.warning(
                "the fit of %s failed on its input (%s): see job %s", attempt.job.name, error.code, attempt.job.id
            )
        elif attempt.job.detached or error is None:
            log.error("the fit of %s failed", attempt.job.name, exc_info=failure)
        self._count(WorkerField.FAILED)
        fault = RecserveError("The fit failed on a fault in recserve. The server's log has the details.")
        return self._jobs.fail(attempt, error or fault)

    def _count(self, field: WorkerField) -> None:
        self._store.shared_state.own_fields[field] += 1


def _retrying(attempt: Attempt, step: Callable[[], Result]) -> Result:
    """Retry a step for a while during an outage. If a caller is waiting, an outage of the bucket fails at once."""
    first_failure = None
    while True:
        try:
            return step()
        except Outage as outage:
            first_failure = first_failure or time.monotonic()
            limit = _REFUSAL_SECONDS if isinstance(outage, Refused) else OUTAGE_SECONDS
            waits = attempt.job.detached or outage.code == "database_down"
            if not waits or time.monotonic() > first_failure + limit or attempt.cancelled.wait(_RETRY_SECONDS):
                raise
